#include "job.h"

#include <absl/strings/ascii.h>

#include <iostream>
#include <map>

#include "feed_shapes.h"
#include "kiln/error.h"
#include "kiln/gradients.h"
#include "kiln/text.h"
#include "summary.h"

namespace kiln::cli {
namespace {

std::string in_quotes(std::string_view name) { return "'" + printable(name) + "'"; }

void write_result(const std::filesystem::path& file, const Tensor& value) {
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (value.dtype() == DType::kString && value.num_elements() == 1 && extension != ".npy") {
    write_whole_file(file, value.item<std::string>());
  } else if (extension == ".png") {
    write_png(file, value);
  } else if (extension == ".jpg" || extension == ".jpeg") {
    write_jpeg(file, value);
  } else {
    write_npy(file, value);
  }
}

// The strings lie along the first axis. One is a scalar, unless the tensor has a higher rank.
Tensor strings_for(const Output& tensor, const std::vector<std::string>& texts) {
  if (tensor.dtype() != DType::kString) {
    throw InvalidArgumentError("--feed-string cannot feed " + in_quotes(tensor.name()) +
                               ", which is " + to_string(tensor.dtype()));
  }
  Shape shape;
  if (texts.size() > 1 || tensor.shape().rank() > 0) shape.push_back(std::ssize(texts));
  while (shape.rank() < tensor.shape().rank()) shape.push_back(1);
  return Tensor::of<std::string>(shape, texts);
}

// The texts of each NAME=TEXT, by name.
std::map<std::string, std::vector<std::string>> batches_of(
    const std::vector<std::string>& arguments) {
  std::map<std::string, std::vector<std::string>> batches;
  for (const std::string& argument : arguments) {
    const auto [name, text] = split_argument(argument);
    batches[name].push_back(text);
  }
  return batches;
}

// Mending a feed is no use if the run needs an op that Kiln lacks. A session lists those ops before
// it refuses a feed, so this gives it feeds that it must refuse.
void refuse_missing_ops(const Graph& graph, const StepSpec& spec) {
  Feeds feeds;
  for (const Output& tensor : spec.feeds) feeds.push_back({tensor, Tensor()});
  try {
    Session(graph).run(spec.fetches, feeds, spec.targets);
  } catch (const InvalidArgumentError&) {
    return;
  }
}

}  // namespace

NameAndValue split_argument(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals == std::string::npos) return {argument, ""};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

Job::Job(const JobArguments& arguments, Purpose purpose)
    : model_(import_model(graph_, arguments.model,
                          {.tags = arguments.tags, .assets_folder = arguments.assets},
                          Location())) {
  const Signature signature =
      arguments.signature.empty() ? Signature() : model_.signature(arguments.signature);
  add_feeds(arguments, signature);
  add_fetches(arguments, signature);
  for (const std::string& name : arguments.targets) {
    const bool names_tensor = name.find(':') != std::string::npos;
    spec_.targets.push_back(names_tensor ? model_.tensor(name).op() : model_.operation(name));
  }
  if (!arguments.gradient_of.empty()) add_gradients(arguments, signature);
  graph_.finalize();
  read_feeds(arguments);
  if (purpose == Purpose::kPlan) complete_for_planning(arguments, signature);

  session_.emplace(
      graph_, SessionOptions{.threads = arguments.threads, .memory_limit = arguments.memory_limit});
  if (!arguments.checkpoint.empty()) {
    if (model_.saver().variables().empty()) {
      throw InvalidArgumentError(printable(arguments.model) +
                                 ": the model has no variables for --checkpoint to restore");
    }
    model_.saver().restore(*session_, arguments.checkpoint);
    model_.run_init_op(*session_);
  } else if (model_.checkpoint() || model_.kind() == ModelKind::kSavedModel) {
    model_.restore(*session_);
  } else {
    is_restored_ = model_.saver().variables().empty();
    model_.run_init_op(*session_);
  }
}

void Job::require_restored() {
  if (!is_restored_) model_.restore(*session_);
}

Output Job::find_tensor(const std::string& name, const Signature& signature, Role role) const {
  std::string not_in_signature;
  try {
    return role == Role::kInput ? signature.input(name) : signature.output(name);
  } catch (const NotFoundError& error) {
    not_in_signature = error.what();
  }
  try {
    return model_.tensor(name);
  } catch (const NotFoundError& error) {
    if (signature.outputs.empty()) throw;
    throw NotFoundError(not_in_signature + "\n  " + error.what());
  }
}

void Job::add_feeds(const JobArguments& arguments, const Signature& signature) {
  for (const std::string& argument : arguments.feeds) {
    spec_.feeds.push_back(find_tensor(split_argument(argument).name, signature, Role::kInput));
  }
  for (const auto& [name, texts] : batches_of(arguments.strings)) {
    spec_.feeds.push_back(find_tensor(name, signature, Role::kInput));
  }
}

void Job::read_feeds(const JobArguments& arguments) try {
  auto tensor = spec_.feeds.begin();
  for (const std::string& argument : arguments.feeds) {
    feeds_.push_back(read_feed(split_argument(argument).value, *tensor++));
  }
  for (const auto& [name, texts] : batches_of(arguments.strings)) {
    feeds_.push_back(strings_for(*tensor++, texts));
  }
  for (const Tensor& value : feeds_) spec_.feed_shapes.push_back(value.shape());
} catch (const Error&) {
  refuse_missing_ops(graph_, spec_);
  throw;
}

void Job::add_fetches(const JobArguments& arguments, const Signature& signature) {
  for (const std::string& argument : arguments.fetches) {
    results_.push_back(split_argument(argument));
    spec_.fetches.push_back(find_tensor(results_.back().name, signature, Role::kOutput));
  }
  if (!arguments.fetches.empty() || !arguments.targets.empty() || !arguments.wrt.empty()) return;
  for (const auto& [name, tensor] : signature.outputs) {
    results_.push_back({name, ""});
    spec_.fetches.push_back(tensor);
  }
}

void Job::add_gradients(const JobArguments& arguments, const Signature& signature) {
  std::vector<Output> xs;
  for (const std::string& argument : arguments.wrt) {
    const auto [name, file] = split_argument(argument);
    xs.push_back(find_tensor(name, signature, Role::kInput));
    results_.push_back({"d " + arguments.gradient_of + " / d " + name, file});
  }
  const Output y = find_tensor(arguments.gradient_of, signature, Role::kOutput);
  for (const Output& gradient : gradients(y, xs, {.unconnected = Unconnected::kZero}, Location())) {
    spec_.fetches.push_back(gradient);
  }
}

void Job::complete_for_planning(const JobArguments& arguments, const Signature& signature) {
  for (const std::string& argument : arguments.shapes) {
    const auto [name, sizes] = split_argument(argument);
    feed_shape(spec_, find_tensor(name, signature, Role::kInput), parse_shape(sizes).value());
  }
  if (spec_.fetches.empty() && spec_.targets.empty()) {
    spec_.fetches = likely_endpoints(graph_, model_).outputs;
    if (spec_.fetches.empty()) {
      throw InvalidArgumentError(printable(arguments.model) +
                                 ": found no likely output; give --fetch or --target");
    }
  }
  feed_remaining_inputs(spec_);
}

void Job::print_or_write(const std::vector<Tensor>& values) const {
  for (std::size_t i = 0; i < results_.size(); ++i) {
    const auto& [label, file] = results_[i];
    if (file.empty()) {
      std::cout << printable(label) << " = " << values[i] << '\n';
    } else {
      std::cout.flush();  // The file may be standard output.
      write_result(file, values[i]);
    }
  }
}

}  // namespace kiln::cli
