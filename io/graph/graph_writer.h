// From a graph's nodes to a file's NodeDefs.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <string>
#include <string_view>
#include <vector>

#include "io/proto/graph.pb.h"
#include "runtime/graph/graph_store.h"

namespace kiln::io {

// The store's nodes, after those of the graph under it if it is a scratch.
std::vector<const Node*> all_nodes(const GraphStore& store);

inline bool is_resource(const Edge& edge) {
  return edge.info().kind == TensorInfo::Kind::kResourceVariable;
}

class GraphWriter {
 public:
  GraphWriter(const GraphStore& store, tf::GraphDef& graph);

  // Writes every node, and the functions.
  void write_all();
  // Writes the node, after a read of each resource variable that it takes as a value.
  void write(const Node& node);
  // Writes the node alone, with the type attributes that it would have if no input were a handle.
  tf::NodeDef& write_on_values(const Node& node);

  // Adds a node that exists only in the file, under `name` or a free one like it.
  tf::NodeDef& add(std::string_view name, std::string_view op,
                   const std::vector<std::string>& inputs = {}, const Attrs& attrs = {});
  // The name of a tensor with the value of `edge`, which is read first if it is a handle.
  std::string value_of(const Edge& edge, std::string_view reader,
                       const std::vector<std::string>& controls = {});

 private:
  const GraphStore& store_;
  tf::GraphDef& graph_;
  absl::flat_hash_set<std::string> added_names_;
};

}  // namespace kiln::io
