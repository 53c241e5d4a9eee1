#include "io/graph/graph_writer.h"

#include "io/graph/attr_proto.h"
#include "io/graph/back_edges.h"
#include "io/graph/import_record.h"
#include "runtime/graph/signature.h"

namespace kiln::io {
namespace {

constexpr int kProducer = 38;  // TensorFlow 1.14's.

std::string input_name(const Edge& edge) { return edge.index == 0 ? edge.node->name : edge.name(); }

// Whether TensorFlow's op wants a variable's handle, not its value, as input `index`.
bool takes_handle(const Node& node, int index) {
  if (!node.runnable() || node.op->traits.forwards_inputs) return true;
  const Param::Use use = param_of(*node.op, index, static_cast<int>(node.inputs.size())).use;
  if (use == Param::Use::kUpdated || use == Param::Use::kOverwritten ||
      use == Param::Use::kProbed) {
    return true;
  }
  const std::string& op = node.op->name;
  return index == 0 &&
         (op == "ReadVariableOp" || op == "VariableShape" || op.starts_with("Resource"));
}

// The consumer is the variable's reader, so the read waits for all that the consumer waits for.
std::vector<std::string> controls_of_read(const Node& consumer) {
  std::vector<std::string> controls;
  absl::flat_hash_set<const Node*> seen;
  const auto wait_for = [&](const Node* node) {
    if (seen.insert(node).second) controls.push_back("^" + node->name);
  };
  for (const Node* control : consumer.controls) wait_for(control);
  for (const Edge& input : consumer.inputs) {
    if (!input.node->inputs.empty() || !input.node->controls.empty()) wait_for(input.node);
  }
  return controls;
}

void write_attrs(const Attrs& attrs, tf::NodeDef& def) {
  for (const Attr& attr : attrs) {
    if (attr.name != BackEdges::kAttr) set_attr(def, attr.name, attr.value);
  }
}

// What TensorFlow needs spelt otherwise than Kiln holds it.
void respell(const Node& node, tf::NodeDef& def) {
  const std::string& op = node.op->name;
  if (op == "Const" && node.runnable()) set_attr(def, "dtype", node.outputs[0]->dtype);
  const tf::AttrValue* shape = op == "Variable" ? find_attr(def, "shape") : nullptr;
  if (shape != nullptr && shape->shape().unknown_rank()) set_attr(def, "shape", Shape());
}

// An op that forwards a handle has the handle's dtype in TensorFlow, not the variable's.
void mark_handles(const Node& node, tf::NodeDef& def) {
  const auto count = static_cast<int>(node.inputs.size());
  for (int i = 0; i < count; ++i) {
    const char* name = param_of(*node.op, i, count).type_attr;
    if (!is_resource(node.inputs[i]) || name == nullptr) continue;
    for (tf::AttrEntry& attr : *def.mutable_attr()) {
      if (attr.key() != name) continue;
      if (i < attr.value().list().type_size()) {
        attr.mutable_value()->mutable_list()->set_type(i, tf::DT_RESOURCE);
      } else {
        attr.mutable_value()->set_type(tf::DT_RESOURCE);
      }
    }
  }
}

}  // namespace

std::vector<const Node*> all_nodes(const GraphStore& store) {
  // The scratch first: by then the graph has all that its nodes refer to.
  std::vector<const Node*> own = store.nodes();
  if (!store.is_scratch()) return own;
  std::vector<const Node*> nodes = store.root().nodes();
  nodes.insert(nodes.end(), own.begin(), own.end());
  return nodes;
}

GraphWriter::GraphWriter(const GraphStore& store, tf::GraphDef& graph)
    : store_(store), graph_(graph) {
  graph.mutable_versions()->set_producer(kProducer);
}

void GraphWriter::write_all() {
  for (const Node* node : all_nodes(store_)) write(*node);
  export_functions(store_, graph_);
}

void GraphWriter::write(const Node& node) {
  std::vector<std::pair<int, std::string>> reads;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!is_resource(node.inputs[i]) || takes_handle(node, i)) continue;
    reads.emplace_back(i, value_of(node.inputs[i], node.name, controls_of_read(node)));
  }
  tf::NodeDef& def = write_on_values(node);
  for (const auto& [index, name] : reads) def.set_input(index, name);
  if (node.runnable() && node.op->traits.forwards_inputs) mark_handles(node, def);
}

tf::NodeDef& GraphWriter::write_on_values(const Node& node) {
  tf::NodeDef& def = *graph_.add_node();
  def.set_name(node.name);
  def.set_op(node.op->name);
  for (const Edge& input : inputs_with_back_edges(node)) def.add_input(input_name(input));
  for (const Node* control : node.controls) def.add_input("^" + control->name);
  try {
    write_attrs(node.attrs, def);
    if (node.runnable()) write_attrs(derived_attrs(node), def);
  } catch (Error& error) {
    error.add_context(node.describe());
    throw;
  }
  respell(node, def);
  return def;
}

tf::NodeDef& GraphWriter::add(std::string_view name, std::string_view op,
                              const std::vector<std::string>& inputs, const Attrs& attrs) {
  std::string unique(name);
  // Starting from the count keeps many requests for one name from taking quadratic time.
  for (std::size_t suffix = added_names_.size() + 1;
       store_.find(unique) != nullptr || !added_names_.insert(unique).second; ++suffix) {
    unique = cat(name, "_", suffix);
  }
  tf::NodeDef& def = *graph_.add_node();
  def.set_name(unique);
  def.set_op(std::string(op));
  for (const std::string& input : inputs) def.add_input(input);
  write_attrs(attrs, def);
  return def;
}

std::string GraphWriter::value_of(const Edge& edge, std::string_view reader,
                                  const std::vector<std::string>& controls) {
  if (!is_resource(edge)) return input_name(edge);
  tf::NodeDef& read = add(cat(reader, "/ReadVariableOp"), "ReadVariableOp", {input_name(edge)},
                          {{"dtype", edge.info().dtype}});
  for (const std::string& control : controls) read.add_input(control);
  return read.name();
}

}  // namespace kiln::io
