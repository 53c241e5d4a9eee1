// From a graph's nodes to a file's NodeDefs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/tensorflow/export/needed_nodes.h"
#include "io/tensorflow/format/graph.pb.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/graph_store.h"

namespace kiln::io {

// The store's nodes, after those of the graph under it if it is a scratch.
std::vector<const Node*> all_nodes(const GraphStore& store);

inline bool is_resource(const Edge& edge) {
  return edge.info().kind == TensorInfo::Kind::kResourceVariable;
}

// Whether TensorFlow has the tensor as a reference to a variable.
inline bool is_reference(const Edge& edge) {
  return edge.info().kind == TensorInfo::Kind::kReferenceVariable ||
         (edge.node->op->traits.returns_variable && edge.index == 0);
}

inline std::string input_name(const Edge& edge) {
  return edge.index == 0 ? edge.node->name : edge.name();
}

// Changes what has just been written for a node.
using AdjustNode = FunctionRef<void(const Node&, tf::NodeDef&)>;

// Adds NodeDefs to `graph`. flat_writer.h decides their order and how they are connected.
class GraphWriter {
 public:
  GraphWriter(const GraphStore& store, tf::GraphDef& graph);

  // Writes every node, and the functions.
  void write_all();
  // Writes `part`, with placeholders for its loose inputs, and any functions that it may need.
  void write_part(const UsedPart& part, AdjustNode adjust);
  // The same as if no variable were a handle or a reference; `adjust` has to make that so.
  void write_frozen(const UsedPart& part, AdjustNode adjust);
  bool is_frozen() const { return is_frozen_; }
  bool is_writing_part() const { return part_ != nullptr; }
  // These two take account of what a part leaves out; see UsedPart.
  bool is_idle(const Node& node) const { return part_ != nullptr && part_->is_idle(node); }
  std::vector<Edge> inputs_of(const Node& node) const;
  DType dtype_in_file(const Edge& edge) const;

  // Writes an ordinary node, whose data and control inputs have these names.
  tf::NodeDef& write(const Node& node, const std::vector<std::string>& inputs);
  // Writes something else under the node's name.
  tf::NodeDef& add_as(const Node& node, std::string_view op, const std::vector<std::string>& inputs,
                      const Attrs& attrs);
  // Adds a node that exists only in the file, under `name` or a free one like it.
  tf::NodeDef& add(std::string_view name, std::string_view op,
                   const std::vector<std::string>& inputs = {}, const Attrs& attrs = {});
  // The name of a tensor with the value of `edge`, which is read first if it is a handle.
  std::string value_of(const Edge& edge, std::string_view reader);

 private:
  void write_placeholders(const std::vector<Edge>& inputs);
  void make_shared_name_unique(const Node& variable, Attrs& attrs);
  tf::NodeDef& append(const std::string& name, std::string_view op,
                      const std::vector<std::string>& inputs, const Attrs& attrs);

  const GraphStore& store_;
  tf::GraphDef& graph_;
  HashSet<std::string> added_names_;
  HashSet<std::string> variable_keys_;
  const UsedPart* part_ = nullptr;
  bool is_frozen_ = false;
};

}  // namespace kiln::io
