// The methods of Model: finding a file's nodes and signatures, and restoring its state.
#include "io/model/model_impl.h"
#include "io/tensorflow/format/node_def.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

Output find_in_signature(const std::map<std::string, Output>& tensors, std::string_view role,
                         std::string_view name) {
  const auto found = tensors.find(std::string(name));
  if (found != tensors.end()) return found->second;
  throw NotFoundError(io::describe_missing(role, name, io::keys_of(tensors)));
}

}  // namespace

Output Signature::input(std::string_view name) const {
  return find_in_signature(inputs, "input", name);
}

Output Signature::output(std::string_view name) const {
  return find_in_signature(outputs, "output", name);
}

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
  const io::SignatureNames names =
      io::about_file(impl_->source, [&] { return io::find_signature(impl_->signatures, name); });
  Signature signature;
  for (const auto& [key, own] : names.inputs) signature.inputs[key] = tensor(own);
  for (const auto& [key, own] : names.outputs) signature.outputs[key] = tensor(own);
  return signature;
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
