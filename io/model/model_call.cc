// Model::call(): from the caller's names to the tensors that node_copier.h takes.
#include "io/model/model_impl.h"
#include "io/model/node_copier.h"
#include "io/tensorflow/import/import_nodes.h"
#include "kiln/scopes.h"
#include "runtime/graph/handle_access.h"

namespace kiln::io {
namespace {

// `name` is among `known`, the signature's inputs or outputs, or else a tensor's.
Edge find_for_call(const Model& model, const TensorNames& known, std::string_view role,
                   const std::string& name) {
  const auto alias = known.find(name);
  try {
    const Edge edge =
        HandleAccess::resolve(model.tensor(alias != known.end() ? alias->second : name)).edge;
    require(edge.node->region == nullptr, "a call cannot take ", quote(name), " as an ", role,
            ": it is inside a branch or a loop");
    return edge;
  } catch (const NotFoundError& error) {
    if (known.empty() || alias != known.end()) throw;
    throw NotFoundError(cat(describe_missing(role, name, keys_of(known)), "\n  ", error.what()));
  }
}

// As in TensorFlow, a signature fixes its inputs' shapes, and a tensor's name only its dtype.
void check_call_input(const std::string& name, const TensorInfo& wanted, const TensorInfo& given,
                      bool is_of_signature) {
  require(wanted.dtype == DType::kInvalid || wanted.dtype == given.dtype, "the call gives ",
          given.dtype, " for ", quote(name), ", which is ", wanted.dtype);
  require(!is_of_signature || wanted.shape.is_compatible_with(given.shape),
          "the call gives the shape ", given.shape, " for ", quote(name), ", which has ",
          wanted.shape);
}

// Where an input map has replaced a tensor, the model's nodes take the replacement in its place.
Edge as_the_model_takes(const ImportedModel& model, Edge edge, const std::string& name) {
  const auto bound = model.bound_inputs.find(edge);
  if (bound == model.bound_inputs.end()) return edge;
  const auto is_same = [&](const auto& other) { return other.second == bound->second; };
  require(std::ranges::count_if(model.bound_inputs, is_same) == 1,
          "the input map gave one tensor for ", quote(name),
          " and for another input, so a call cannot tell them apart");
  return bound->second;
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

std::vector<Output> Model::call(const std::map<std::string, Output>& inputs,
                                const std::vector<std::string>& outputs, const CallOptions& options,
                                Location where) const {
  const std::optional<Graph> graph = impl_->nodes.graph();
  require(graph.has_value(), printable(impl_->source), ": the model has no nodes to call");
  std::shared_ptr<GraphStore> store = HandleAccess::store(*graph);
  std::vector<std::string> input_names;
  for (const auto& [name, tensor] : inputs) {
    store = join_stores(store, HandleAccess::resolve(tensor));
    input_names.push_back(name);
  }
  Change change(store, where, [&] { return "add a call of " + impl_->source; });
  store = change.store().shared_from_this();

  const io::SignatureNames signature = io::about_file(impl_->source, [&] {
    return options.signature.empty() ? io::likely_signature(impl_->signatures, input_names, outputs)
                                     : io::find_signature(impl_->signatures, options.signature);
  });
  HashMap<Edge, Edge> replaced;
  for (const auto& [name, tensor] : inputs) {
    const Edge own = io::find_for_call(*this, signature.inputs, "input", name);
    const Edge given = HandleAccess::resolve(tensor).edge;
    io::about_file(impl_->source, [&, &name = name] {
      io::check_call_input(name, own.info(), given.info(), signature.inputs.contains(name));
      require(!replaced.contains(own), "the call gives ", io::quote(own.name()), " twice");
      replaced[own] = replaced[io::as_the_model_takes(*impl_, own, name)] = given;
    });
  }
  std::vector<Edge> wanted;
  for (const std::string& name : outputs) {
    wanted.push_back(io::find_for_call(*this, signature.outputs, "output", name));
  }

  const std::string prefix =
      NameScope(HandleAccess::graph(store), options.name.empty() ? "call" : options.name).prefix();
  std::vector<Output> results;
  for (const Edge& edge : io::copy_nodes(change, impl_->nodes, replaced, wanted, prefix)) {
    results.push_back(HandleAccess::output(store, edge));
  }
  return results;
}

}  // namespace kiln
