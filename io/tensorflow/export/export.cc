// Exporting a graph as it is, and frozen.
#include "kiln/io/export.h"

#include <algorithm>

#include "io/tensorflow/export/frozen_tables.h"
#include "io/tensorflow/export/graph_writer.h"
#include "io/tensorflow/export/needed_nodes.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/node_def.h"
#include "io/tensorflow/format/proto_file.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/tables.h"
#include "runtime/session/session_access.h"

namespace kiln::io {
namespace {

bool uses_variable_as(const Node& node, Param::Use use) {
  return std::ranges::find(node.op->inputs, use, &Param::use) != node.op->inputs.end();
}

bool is_variable_resource(const Edge& edge) {
  return is_resource(edge) && table_behind(edge) == nullptr;
}

void check_freezable(const Node& node) {
  if (takes_table(*node.op)) return;
  if (uses_variable_as(node, Param::Use::kUpdated) ||
      uses_variable_as(node, Param::Use::kOverwritten)) {
    fail("cannot freeze: the outputs need ", node.describe(), ", which writes a variable");
  }
  if (!node.runnable() && std::ranges::any_of(node.inputs, is_variable_resource)) {
    throw UnimplementedError(
        cat("cannot freeze: ", node.describe(), " takes a variable's handle, not its value"));
  }
}

void make_constant(tf::NodeDef& def, const Tensor& value) {
  def.set_op("Const");
  // The inputs become control inputs, which keep it in its branch or loop.
  for (std::string& input : *def.mutable_input()) input = cat("^", TensorName::parse(input).node);
  def.clear_attr();
  set_attr(def, "dtype", value.dtype());
  set_attr(def, "value", value);
}

// In a frozen graph a variable is a constant. This turns an op that reads through a handle into the
// op that does the same with a value.
void read_from_value(const Node& node, tf::NodeDef& def, GraphWriter& writer) {
  const std::string& op = node.op->name;
  const auto become = [&](const char* value_op, const Attrs& attrs) {
    def.set_op(value_op);
    def.clear_attr();
    for (const Attr& attr : attrs) set_attr(def, attr.name, attr.value);
    if (is_on_demand(node)) set_attr(def, kOnDemand, true);
  };
  const auto dtype = [&](int input) { return node.inputs[input].info().dtype; };
  if (op == "ReadVariableOp") {
    become("Identity", {{"T", dtype(0)}});
  } else if (op == "VariableShape") {
    become("Shape", {{"T", dtype(0)}, {"out_type", node.outputs[0]->dtype}});
  } else if (op == "ResourceGatherNd") {
    become("GatherNd", {{"Tparams", dtype(0)}, {"Tindices", dtype(1)}});
  } else if (op == "ResourceGather") {
    const std::int64_t axis = node.attrs.has("batch_dims") ? node.attrs.get_int("batch_dims") : 0;
    become("GatherV2", {{"Tparams", dtype(0)},
                        {"Tindices", dtype(1)},
                        {"Taxis", DType::kInt64},
                        {"batch_dims", axis}});
    tf::NodeDef& constant = writer.add(node.name + "/axis", "Const");
    if (node.region != nullptr) constant.add_input(def.input(1));
    make_constant(constant, Tensor::scalar(axis));
    def.add_input(constant.name());
    def.mutable_input()->SwapElements(2, def.input_size() - 1);  // Control inputs come last.
  }
}

// Returns the tables that the part writes.
HashSet<const Node*> check_table_writes(const UsedPart& part,
                                        const HashMap<const Node*, Tensor>& values) {
  HashSet<const Node*> tables;
  for (const Node* node : part.nodes()) {
    if (part.is_idle(*node) || !takes_table(*node->op) || written_inputs(*node).empty()) continue;
    const Node* table = table_behind(node->inputs[0]);
    check_frozen_table_write(*node, *table, values.at(table));
    tables.insert(table);
  }
  return tables;
}

void freeze(const Session& session, const std::vector<Output>& outputs, tf::GraphDef& graph) {
  require(!outputs.empty(), "cannot freeze a graph without naming its outputs");
  std::shared_ptr<GraphStore> store = HandleAccess::store(session.graph());
  std::vector<Edge> roots;
  for (const Output& output : outputs) {
    const Resolved resolved = HandleAccess::resolve(output);
    store = join_stores(store, resolved);
    roots.push_back(resolved.edge);
  }
  UsedPart part;
  part.add(roots);
  std::vector<Variable> variables;
  for (const Node* node : part.nodes()) {
    if (part.is_idle(*node)) continue;
    check_freezable(*node);
    if (node->op->traits.is_variable) {
      variables.emplace_back(HandleAccess::output(store, {node, 0}));
    }
  }
  const SavedState state = SessionAccess::snapshot(session, variables);

  HashMap<const Node*, Tensor> values;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    values[HandleAccess::resolve(variables[i]).edge.node] = state.values[i];
  }
  const HashSet<const Node*> written_tables = check_table_writes(part, values);

  GraphWriter writer(*store, graph);
  writer.write_frozen(part, [&](const Node& node, tf::NodeDef& def) {
    if (is_table(node)) {
      if (freeze_table(node, values.at(&node), def, writer) || written_tables.contains(&node))
        return;
      store->warn(cat(node.describe(), " was frozen before it was filled, so look-ups will fail."));
    } else if (takes_table(*node.op)) {
      use_second_version(def);
    } else if (node.op->traits.is_variable) {
      def.clear_input();
      make_constant(def, values.at(&node));
    } else if (uses_variable_as(node, Param::Use::kProbed)) {
      make_constant(def, Tensor::scalar(true));
    } else if (node.runnable()) {
      read_from_value(node, def, writer);
    } else if (def.op() == "RefSwitch" || def.op() == "RefEnter") {
      def.set_op(def.op().substr(3));
    }
  });
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void export_graph_def(const Graph& graph, const std::filesystem::path& file,
                      const ExportOptions& options) {
  tf::GraphDef proto;
  io::GraphWriter(*HandleAccess::store(graph), proto).write_all();
  io::write_message_file(file, proto, options.as_text);
}

void export_frozen_graph(const Session& session, const std::vector<Output>& outputs,
                         const std::filesystem::path& file, const ExportOptions& options) {
  tf::GraphDef proto;
  io::freeze(session, outputs, proto);
  io::write_message_file(file, proto, options.as_text);
}

}  // namespace kiln
