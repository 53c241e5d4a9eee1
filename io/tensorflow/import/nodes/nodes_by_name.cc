#include "io/tensorflow/import/nodes/nodes_by_name.h"

#include "runtime/graph/handle_access.h"

namespace kiln::io {

NodesByName::NodesByName(const std::shared_ptr<GraphStore>& store,
                         const std::vector<const Node*>& nodes, std::string_view prefix)
    : prefix_(prefix) {
  if (nodes.empty()) return;
  first_ = HandleAccess::operation(store, nodes.front());
  first_serial_ = nodes.front()->serial;
  last_serial_ = nodes.back()->serial;
}

const Node* NodesByName::find(std::string_view name) const {
  if (!first_) return nullptr;
  const std::shared_ptr<GraphStore> store = HandleAccess::resolve(first_).store;
  if (const auto listed = exceptions_.find(name); listed != exceptions_.end()) {
    return listed->second;
  }
  const Node* node = store->find(cat(prefix_, name));
  return node != nullptr && has(*node) ? node : nullptr;
}

std::string_view NodesByName::name_within(const Node& node) const {
  return std::string_view(node.name).substr(node.name.starts_with(prefix_) ? prefix_.size() : 0);
}

std::optional<Graph> NodesByName::graph() const {
  return first_ ? std::optional(first_.graph()) : std::nullopt;
}

void NodesByName::list(std::string_view name, const Node* node) {
  exceptions_.try_emplace(std::string(name), node);
}

bool NodesByName::kept_name(const Node& node, std::string_view name) const {
  return node.name.size() == prefix_.size() + name.size() && node.name.starts_with(prefix_) &&
         node.name.ends_with(name);
}

}  // namespace kiln::io
