#include "tools/kiln/job.h"

#include <absl/strings/ascii.h>

#include <iostream>

#include "io/arrays/npy.h"
#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/images/codecs.h"
#include "kiln/gradients.h"

namespace kiln::cli {
namespace {

// "NAME=FILE" or "NAME". A file's name may have an "=" of its own; a node's may not.
Result split_argument(const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals == std::string::npos) return {.label = argument, .file = {}};
  return {.label = argument.substr(0, equals), .file = argument.substr(equals + 1)};
}

// With the channels and the rank that the tensor has, as far as they are known.
Tensor image_for(const Shape& wanted, std::string_view bytes) {
  const std::int64_t last = wanted.rank() >= 3 ? wanted[-1] : kAny;
  const bool has_channels = last >= 1 && last <= 4;
  const bool is_grey = wanted.rank() == 2 || (wanted.rank() == 3 && last > 4);
  const int channels = is_grey ? 1 : static_cast<int>(has_channels ? last : 0);
  const Tensor image =
      io::decode_image(bytes, {.channels = channels, .apply_exif_orientation = true});
  const Shape& shape = image.shape();
  if (wanted.rank() == 2) return image.reshaped({shape[0], shape[1]});
  if (is_grey) return image.reshaped({1, shape[0], shape[1]});
  return wanted.rank() == 3 ? image : image.reshaped({1, shape[0], shape[1], shape[2]});
}

Tensor read_feed(const Output& tensor, const std::string& file) {
  return io::about_file(file, [&] {
    const std::string bytes = io::read_file(file);
    const io::FileKind kind = io::kind_of(bytes);
    const bool is_image = kind == io::FileKind::kPng || kind == io::FileKind::kJpeg;
    if (!is_image && kind != io::FileKind::kNpy) {
      io::throw_wrong_kind(bytes, "a .npy file of numbers, or a PNG or JPEG image");
    }
    Tensor value = is_image ? image_for(tensor.shape(), bytes) : io::decode_npy(bytes);
    try {
      require(tensor.shape().is_compatible_with(value.shape()), "the file has the shape ",
              value.shape(), ", but the tensor has ", tensor.shape());
      return is_supported(tensor.dtype()) ? value.converted(tensor.dtype()) : value;
    } catch (Error& error) {
      error.add_context(cat("cannot feed ", io::quote(tensor.name())));
      throw;
    }
  });
}

void write_result(const io::Path& file, const Tensor& value) {
  const std::string extension = absl::AsciiStrToLower(file.extension().string());
  if (extension == ".png") {
    write_png(file, value);
  } else if (extension == ".jpg" || extension == ".jpeg") {
    write_jpeg(file, value);
  } else {
    write_npy(file, value);
  }
}

}  // namespace

Job::Job(const JobArguments& arguments)
    : model_(import_model(graph_, arguments.model, {.tags = arguments.tags}, Location())) {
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

  session_.emplace(graph_, SessionOptions{.threads = arguments.threads});
  if (!arguments.checkpoint.empty()) {
    require(!model_.saver().variables().empty(), printable(arguments.model),
            ": the model has no variables for --checkpoint to restore");
    model_.saver().restore(*session_, arguments.checkpoint);
  } else if (model_.checkpoint() || model_.kind() == ModelKind::kSavedModel) {
    model_.restore(*session_);
  }
}

Output Job::find_tensor(const std::string& name,
                        const std::map<std::string, Output>& aliases) const {
  if (const auto alias = aliases.find(name); alias != aliases.end()) return alias->second;
  try {
    return model_.tensor(name);
  } catch (NotFoundError& error) {
    std::string names;
    for (const auto& [alias, tensor] : aliases)
      names += cat(names.empty() ? "" : ", ", io::quote(alias));
    if (!names.empty()) error.add_context(cat("the signature has only ", names));
    throw;
  }
}

void Job::add_feeds(const JobArguments& arguments, const Signature& signature) {
  for (const std::string& argument : arguments.feeds) {
    const auto [name, file] = split_argument(argument);
    spec_.feeds.push_back(find_tensor(name, signature.inputs));
    feeds_.push_back(read_feed(spec_.feeds.back(), file));
    spec_.feed_shapes.push_back(feeds_.back().shape());
  }
}

void Job::add_fetches(const JobArguments& arguments, const Signature& signature) {
  for (const std::string& argument : arguments.fetches) {
    results_.push_back(split_argument(argument));
    spec_.fetches.push_back(find_tensor(results_.back().label, signature.outputs));
  }
  if (!arguments.fetches.empty() || !arguments.targets.empty() || !arguments.wrt.empty()) return;
  for (const auto& [name, tensor] : signature.outputs) {
    results_.push_back({.label = name, .file = {}});
    spec_.fetches.push_back(tensor);
  }
}

void Job::add_gradients(const JobArguments& arguments, const Signature& signature) {
  std::vector<Output> xs;
  for (const std::string& argument : arguments.wrt) {
    const auto [name, file] = split_argument(argument);
    xs.push_back(find_tensor(name, signature.inputs));
    results_.push_back({.label = cat("d ", arguments.gradient_of, " / d ", name), .file = file});
  }
  const Output y = find_tensor(arguments.gradient_of, signature.outputs);
  for (const Output& gradient : gradients(y, xs, {.unconnected = Unconnected::kZero}, Location())) {
    spec_.fetches.push_back(gradient);
  }
}

void Job::deliver(const std::vector<Tensor>& values) const {
  for (std::size_t i = 0; i < results_.size(); ++i) {
    if (results_[i].file.empty()) {
      std::cout << printable(results_[i].label) << " = " << values[i] << '\n';
    } else {
      std::cout.flush();  // The file may be standard output.
      write_result(results_[i].file, values[i]);
    }
  }
}

}  // namespace kiln::cli
