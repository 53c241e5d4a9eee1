// Finds the nodes of one import by the names that they had in the file.
//
// Nearly every node is in the graph under the import's prefix and its name in the file, so the
// graph's own table finds it, and a million nodes need no second table. Only the exceptions are
// listed here: if "x" was taken and the node became "x_1", then "x" is listed with that node.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/graph_store.h"

namespace kiln::io {

// Like a handle, it does not keep the graph alive, and throws FailedPreconditionError without it.
class NodesByName {
 public:
  NodesByName() = default;
  // `nodes` are all that the import added to `store`, in order.
  NodesByName(const std::shared_ptr<GraphStore>& store, const std::vector<const Node*>& nodes,
              std::string_view prefix);

  // Null if the import has no node of that name.
  const Node* find(std::string_view name) const;
  // Whether the import added the node.
  bool has(const Node& node) const {
    return first_ && node.serial >= first_serial_ && node.serial <= last_serial_;
  }
  // The name of one of its nodes, without the import's prefix.
  std::string_view name_within(const Node& node) const;
  // The graph or scratch that the nodes are in; nothing if the file had none.
  std::optional<Graph> graph() const;

  // Makes `name` give `node`, which may be null, unless it is listed already.
  void list(std::string_view name, const Node* node);
  // Whether the graph has `node` under the prefix and `name`, so that it need not be listed.
  bool kept_name(const Node& node, std::string_view name) const;

 private:
  Operation first_;
  std::uint64_t first_serial_ = 0;
  std::uint64_t last_serial_ = 0;
  std::string prefix_;
  HashMap<std::string, const Node*> exceptions_;
};

}  // namespace kiln::io
