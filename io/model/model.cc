// The methods of Model: finding a file's nodes and signatures, and restoring its variables.
#include <absl/strings/str_join.h>

#include "io/model/model_impl.h"
#include "io/tensorflow/format/node_def.h"
#include "runtime/graph/handle_access.h"

namespace kiln {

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
  const auto found = impl_->signatures.find(std::string(name));
  if (found == impl_->signatures.end()) {
    const std::string names = printable(absl::StrJoin(signature_names(), ", "));
    throw NotFoundError(cat(printable(impl_->source), ": there is no signature named ",
                            io::quote(name), "; it has ", names.empty() ? "none" : names));
  }
  const auto resolve = [&](const auto& entries) {
    std::map<std::string, Output> tensors;
    for (const tf::SignatureDef::Entry& entry : entries) {
      if (entry.value().name().empty()) {
        throw UnimplementedError(cat(printable(impl_->source), ": ", io::quote(entry.key()),
                                     " in signature ", io::quote(name), " is sparse or ragged"));
      }
      tensors[entry.key()] = tensor(entry.value().name());
    }
    return tensors;
  };
  return {.inputs = resolve(found->second.inputs()), .outputs = resolve(found->second.outputs())};
}

Saver Model::saver() const { return SaverAccess::make(impl_->saver); }

std::optional<std::filesystem::path> Model::checkpoint() const { return impl_->checkpoint; }

void Model::restore(Session& session) const {
  if (impl_->saver.variables.empty() &&
      (impl_->saver.restore_warning.empty() || !impl_->checkpoint)) {
    return;
  }
  if (!impl_->checkpoint) {
    throw NotFoundError(cat(printable(impl_->source),
                            ": the model has variables, but no checkpoint was found beside it"));
  }
  saver().restore(session, *impl_->checkpoint);
}

}  // namespace kiln
