#include "io/tensorflow/export/graph_writer.h"

#include <algorithm>
#include <array>

#include "io/files/asset_folder.h"
#include "io/tensorflow/export/flat_writer.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/back_edges.h"
#include "io/tensorflow/format/encoded_ragged.h"
#include "io/tensorflow/format/import_record.h"
#include "io/tensorflow/format/node_name.h"
#include "io/tensorflow/format/shared_names.h"
#include "io/tensorflow/format/special_forms.h"
#include "ops/autodiff/own_gradient.h"
#include "runtime/graph/tables.h"
#include "runtime/op/file_op.h"
#include "runtime/op/signature.h"

namespace kiln::io {
namespace {

constexpr int kProducer = 38;  // TensorFlow 1.14's.
// Attributes that change no result, and that TensorFlow 1.14 would refuse.
constexpr std::array kNewerHints = {"allowed_devices", "debug_name", "grad_a",
                                    "grad_b",          "grad_x",     "grad_y"};

void write_attrs(const Attrs& attrs, tf::NodeDef& def) {
  for (const Attr& attr : attrs) {
    const bool is_internal = attr.name == BackEdges::kAttr || attr.name == kAssertMessage ||
                             attr.name == OwnGradient::kAttr || attr.name == TakenTable::kAttr ||
                             attr.name == AssetFolder::kAttr || attr.name == kVariantAttrs ||
                             attr.name == FileOp::kAttr || attr.name == NodeName::kAttr;
    if (!is_internal) set_attr(def, attr.name, attr.value);
  }
}

// Sets the attributes that TensorFlow needs in another form than Kiln holds them.
void respell(const Node& node, tf::NodeDef& def) {
  const std::string& op = node.op->name;
  if (op == "Const" && node.runnable()) set_attr(def, "dtype", node.outputs[0]->dtype);
  if (op != def.op()) set_attr(def, "T", DType::kVariant);
  if (node.runnable()) restore_variant_attrs(node.attrs, def);
  const tf::AttrValue* shape = op == "Variable" ? find_attr(def, "shape") : nullptr;
  if (shape != nullptr && shape->shape().unknown_rank()) set_attr(def, "shape", Shape());
}

// What a region's results do not need can never run, and need not be valid in TensorFlow.
std::vector<const Node*> without_dead_region_nodes(const std::vector<const Node*>& nodes) {
  std::vector<Edge> roots;
  for (const Node* node : nodes) {
    if (node->region == nullptr) roots.push_back({node, Edge::kWholeNode});
  }
  return roots.size() == nodes.size() ? nodes : needed_nodes(roots);
}

// The attributes that follow from the inputs that the node has in the file.
Attrs type_attrs(const Node& node, const GraphWriter& writer) {
  Attrs attrs = derived_attrs(node);
  std::vector<DType> dtypes;
  for (const Edge& input : writer.inputs_of(node)) dtypes.push_back(writer.dtype_in_file(input));
  if (needs_message(node)) {
    dtypes = attrs.get_dtypes("T");
    dtypes.insert(dtypes.begin(), DType::kString);
    attrs.set("T", dtypes);
  } else if (attrs.has("Tsegmentids") && attrs.get_dtype("Tsegmentids") == DType::kInt32) {
    attrs.erase("Tsegmentids");  // That is the default, and TensorFlow 1.14 lacks the attribute.
  } else if (node.op->traits.forwards_inputs) {
    const Param& param = node.op->inputs[0];
    attrs.set(param.type_attr, param.is_list ? AttrValue(dtypes) : AttrValue(dtypes[0]));
  }
  return attrs;
}

}  // namespace

std::vector<const Node*> all_nodes(const GraphStore& store) {
  // The scratch's nodes are listed first, so that the graph's list has all that they refer to, even
  // if another thread is adding to both.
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
  write_flat(*this, without_dead_region_nodes(all_nodes(store_)), [](const Node&, tf::NodeDef&) {});
  export_functions(store_, graph_);
}

void GraphWriter::write_frozen(const UsedPart& part, AdjustNode adjust) {
  is_frozen_ = true;
  write_part(part, adjust);
}

void GraphWriter::write_part(const UsedPart& part, AdjustNode adjust) {
  part_ = &part;
  write_placeholders(part.loose_inputs());
  write_flat(*this, part.nodes(), adjust);
  const auto may_need_function = [&](const Node* node) {
    return (!node->runnable() && !part.is_idle(*node)) || node->attrs.has(kGradientFunction);
  };
  if (std::ranges::any_of(part.nodes(), may_need_function)) export_functions(store_, graph_);
}

// A node with several outputs becomes an IdentityN of placeholders, so that each keeps its name.
void GraphWriter::write_placeholders(const std::vector<Edge>& inputs) {
  HashSet<const Node*> written;
  for (const Edge& input : inputs) {
    const Node& node = *input.node;
    if (!written.insert(&node).second) continue;
    const auto attrs_for = [](const TensorInfo& info) {
      const DType dtype = is_supported(info.dtype) ? info.dtype : DType::kFloat32;
      return Attrs{{"dtype", dtype}, {"shape", info.shape}};
    };
    if (node.outputs.size() == 1) {
      add_as(node, "Placeholder", {}, attrs_for(input.info()));
      continue;
    }
    std::vector<std::string> names;
    std::vector<DType> dtypes;
    for (const TensorInfo* output : node.outputs) {
      const Attrs attrs = attrs_for(*output);
      names.push_back(add(node.name + "/input", "Placeholder", {}, attrs).name());
      dtypes.push_back(attrs.get_dtype("dtype"));
    }
    add_as(node, "IdentityN", names, {{"T", dtypes}});
  }
}

std::vector<Edge> GraphWriter::inputs_of(const Node& node) const {
  return part_ != nullptr ? part_->inputs_of(node) : inputs_with_back_edges(node);
}

DType GraphWriter::dtype_in_file(const Edge& edge) const {
  const bool is_handle = is_resource(edge) || table_behind(edge) != nullptr;
  return is_frozen() && is_handle ? edge.info().dtype : file_dtype(edge);
}

tf::NodeDef& GraphWriter::write(const Node& node, const std::vector<std::string>& inputs) {
  try {
    Attrs attrs = node.attrs;
    if (node.runnable()) attrs.erase(kGrowsList);  // The list has been made long enough.
    if (node.runnable() && !node.op->traits.is_custom) {
      for (const char* hint : kNewerHints) attrs.erase(hint);
    }
    if (node.op->traits.is_variable) make_shared_name_unique(node, attrs);
    tf::NodeDef& def = append(node.name, file_op_name(*node.op), inputs, attrs);
    if (node.runnable()) write_attrs(type_attrs(node, *this), def);
    respell(node, def);
    return def;
  } catch (Error& error) {
    error.add_context(node.describe());
    throw;
  }
}

// Two variables, as from two imports, must not become one by having the same shared name.
void GraphWriter::make_shared_name_unique(const Node& variable, Attrs& attrs) {
  for (int suffix = 1;; ++suffix) {
    std::string key = variable_key(*variable.op, attrs, variable.name);
    if (key.empty() || variable_keys_.insert(std::move(key)).second) return;
    attrs.set("shared_name", cat(variable.name, "_", suffix));
  }
}

tf::NodeDef& GraphWriter::add_as(const Node& node, std::string_view op,
                                 const std::vector<std::string>& inputs, const Attrs& attrs) {
  return append(node.name, op, inputs, attrs);
}

tf::NodeDef& GraphWriter::add(std::string_view name, std::string_view op,
                              const std::vector<std::string>& inputs, const Attrs& attrs) {
  std::string unique(name);
  // Starting from the count keeps many requests for one name from taking quadratic time.
  for (std::size_t suffix = added_names_.size() + 1;
       store_.find(unique) != nullptr || !added_names_.insert(unique).second; ++suffix) {
    unique = cat(name, "_", suffix);
  }
  return append(unique, op, inputs, attrs);
}

tf::NodeDef& GraphWriter::append(const std::string& name, std::string_view op,
                                 const std::vector<std::string>& inputs, const Attrs& attrs) {
  tf::NodeDef& def = *graph_.add_node();
  def.set_name(name);
  def.set_op(std::string(op));
  for (const std::string& input : inputs) def.add_input(input);
  write_attrs(attrs, def);
  return def;
}

std::string GraphWriter::value_of(const Edge& edge, std::string_view reader) {
  if (!is_resource(edge)) return input_name(edge);
  return add(cat(reader, "/ReadVariableOp"), "ReadVariableOp", {input_name(edge)},
             {{"dtype", edge.info().dtype}})
      .name();
}

}  // namespace kiln::io
