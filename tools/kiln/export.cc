// `kiln export`: writes a model as a SavedModel.
#include <algorithm>
#include <iostream>

#include "commands.h"
#include "feed_shapes.h"
#include "job.h"
#include "kiln/error.h"
#include "kiln/text.h"
#include "summary.h"

namespace kiln::cli {
namespace {

using NamedOutputs = std::map<std::string, Output>;

// "logits" for "logits:0", and "split_1" for "split:1".
std::string default_key(const Output& tensor) {
  const std::string node = tensor.op().name();
  return tensor.index() == 0 ? node : node + "_" + std::to_string(tensor.index());
}

void add_named(NamedOutputs& named, const std::string& key, const Output& tensor) {
  if (!named.emplace(key, tensor).second) {
    throw InvalidArgumentError("two tensors would be called '" + printable(key) +
                               "'; name each as KEY=NAME");
  }
}

// From arguments of the form [KEY=]NAME.
NamedOutputs tensors_named(const Job& job, const std::vector<std::string>& arguments,
                           const Signature& own, Job::Role role) {
  const NamedOutputs& aliases = role == Job::Role::kInput ? own.inputs : own.outputs;
  NamedOutputs named;
  for (const std::string& argument : arguments) {
    const auto [first, second] = split_argument(argument);
    const Output tensor = job.find_tensor(second.empty() ? first : second, own, role);
    add_named(named, second.empty() && !aliases.contains(first) ? default_key(tensor) : first,
              tensor);
  }
  return named;
}

// Adds the placeholders that the outputs still need, under the names that `own` has for them.
void add_needed_inputs(Signature& signature, const Signature& own) {
  StepSpec run;
  for (const auto& [key, tensor] : signature.inputs) run.feeds.push_back(tensor);
  for (const auto& [key, tensor] : signature.outputs) run.fetches.push_back(tensor);
  for (const Output& input : find_unfed_inputs(run)) {
    const auto known = std::ranges::find(own.inputs, input, &NamedOutputs::value_type::second);
    add_named(signature.inputs, known != own.inputs.end() ? known->first : default_key(input),
              input);
  }
}

std::map<std::string, Signature> signatures_to_export(Job& job, const ExportArguments& arguments) {
  const Model& model = job.model();
  const std::string& chosen = arguments.job.signature;
  const bool names_tensors = !arguments.inputs.empty() || !arguments.outputs.empty();
  if (chosen.empty() && !names_tensors && !model.signature_names().empty()) {
    std::map<std::string, Signature> all;
    for (const std::string& name : model.signature_names()) all[name] = model.signature(name);
    return all;
  }
  Signature own;
  if (!chosen.empty()) {
    own = model.signature(chosen);
  } else if (std::ranges::count(model.signature_names(), "serving_default") > 0) {
    own = model.signature();
  }
  Signature signature{.inputs = tensors_named(job, arguments.inputs, own, Job::Role::kInput),
                      .outputs = tensors_named(job, arguments.outputs, own, Job::Role::kOutput)};
  if (!names_tensors) signature.inputs = own.inputs;
  if (signature.outputs.empty()) signature.outputs = own.outputs;
  if (signature.outputs.empty()) {
    for (const Output& output : likely_endpoints(job.session().graph(), model).outputs) {
      add_named(signature.outputs, default_key(output), output);
    }
  }
  if (signature.outputs.empty()) {
    throw InvalidArgumentError(printable(arguments.job.model) +
                               ": found no likely output; give --fetch");
  }
  add_needed_inputs(signature, own);
  return {{"serving_default", signature}};
}

void print_tensors(const char* role, const NamedOutputs& tensors) {
  for (const auto& [key, tensor] : tensors) {
    std::cout << "  " << role << ' ' << printable(key) << ": " << tensor.dtype() << ' '
              << tensor.shape() << ", " << printable(tensor.name()) << '\n';
  }
}

}  // namespace

void export_model(const ExportArguments& arguments) {
  Job job(arguments.job);
  job.require_restored();
  const std::map<std::string, Signature> signatures = signatures_to_export(job, arguments);
  export_saved_model(job.session(), arguments.folder, signatures, {.as_text = arguments.text});
  for (const auto& [name, signature] : signatures) {
    std::cout << "signature " << printable(name) << '\n';
    print_tensors("input", signature.inputs);
    print_tensors("output", signature.outputs);
  }
}

}  // namespace kiln::cli
