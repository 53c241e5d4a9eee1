// The methods of Model: finding a file's nodes and signatures, and restoring its state.
#include <absl/strings/str_join.h>

#include "io/model/model_impl.h"
#include "io/model/root_functions.h"
#include "io/tensorflow/format/node_def.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

// The tensors that one entry of a signature stands for: what each adds to the key, and its name.
std::map<std::string, std::string> parts_of_entry(const tf::SignatureDef::TensorInfo& entry) {
  if (entry.has_coo_sparse()) {
    return {{"/indices", entry.coo_sparse().indices_tensor_name()},
            {"/values", entry.coo_sparse().values_tensor_name()},
            {"/dense_shape", entry.coo_sparse().dense_shape_tensor_name()}};
  }
  if (!entry.has_composite_tensor()) return {{"", entry.name()}};
  std::map<std::string, std::string> parts;
  for (const auto& component : entry.composite_tensor().components()) {
    parts.emplace(cat("/", parts.size()), component.name());
  }
  return parts;
}

}  // namespace

Model::Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

ModelKind Model::kind() const { return impl_->kind; }

Operation Model::operation(std::string_view name) const {
  if (const std::optional<Graph> graph = impl_->nodes.graph()) {
    if (const Node* node = impl_->nodes.find(name)) {
      return HandleAccess::operation(HandleAccess::store(*graph), node);
    }
    // The graph's own error suggests the nearest names.
    io::about_file(impl_->source,
                   [&] { return graph->get_operation_by_name(cat(impl_->saver.scope, name)); });
  }
  throw NotFoundError(cat(printable(impl_->source), ": there is no node named ", io::quote(name)));
}

Output Model::tensor(std::string_view name) const {
  const io::TensorName parsed = io::TensorName::parse(name);
  const Operation node = operation(parsed.node);
  const std::vector<Output> outputs = node.outputs();
  if (parsed.index >= 0 && parsed.index < std::ssize(outputs)) return outputs[parsed.index];
  throw NotFoundError(cat(printable(impl_->source), ": there is no tensor named ", io::quote(name),
                          ": its node (", printable(node.type()), ") has ", outputs.size(),
                          outputs.size() == 1 ? " output" : " outputs"));
}

std::vector<std::string> Model::signature_names() const {
  std::vector<std::string> names;
  names.reserve(impl_->signatures.size());
  for (const auto& [name, signature] : impl_->signatures) names.push_back(name);
  return names;
}

Signature Model::signature(std::string_view name) const {
  auto found = impl_->signatures.find(std::string(name));
  if (found == impl_->signatures.end() && name == "serving_default") {
    found = impl_->signatures.find(std::string(io::kCallSignature));
  }
  if (found == impl_->signatures.end()) {
    const std::string names = printable(absl::StrJoin(signature_names(), ", "));
    throw NotFoundError(cat(printable(impl_->source), ": there is no signature named ",
                            io::quote(name), "; it has ", names.empty() ? "none" : names));
  }
  const auto resolve = [&](const auto& entries) {
    std::map<std::string, Output> tensors;
    for (const tf::SignatureDef::Entry& entry : entries) {
      for (const auto& [suffix, part] : parts_of_entry(entry.value())) {
        tensors[entry.key() + suffix] = tensor(part);
      }
    }
    return tensors;
  };
  return {.inputs = resolve(found->second.inputs()), .outputs = resolve(found->second.outputs())};
}

Saver Model::saver() const { return SaverAccess::make(impl_->saver); }

std::optional<std::filesystem::path> Model::checkpoint() const { return impl_->checkpoint; }

void Model::restore(Session& session) const {
  const io::SaverSpec& spec = impl_->saver;
  if (!spec.variables.empty() && !impl_->checkpoint) {
    throw NotFoundError(cat(printable(impl_->source),
                            ": the model has variables, but no checkpoint was found beside it"));
  }
  const bool has_state = !spec.variables.empty() || !spec.tables.empty();
  if (impl_->checkpoint && (has_state || !spec.restore_warning.empty())) {
    saver().restore(session, *impl_->checkpoint);
  }
  run_init_op(session);
}

void Model::run_init_op(Session& session) const {
  io::run_main_op(impl_->main_op, impl_->source, session);
}

}  // namespace kiln
