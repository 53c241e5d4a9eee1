#include "runtime/graph/graph_store.h"

#include <algorithm>
#include <cstdio>

#include "runtime/graph/growth.h"
#include "runtime/graph/info_table.h"
#include "runtime/graph/name_table.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

void print_warning(const std::string& message) {
  std::fputs(("kiln: warning: " + message + "\n").c_str(), stderr);
}

}  // namespace

struct GraphStore::Shared {
  explicit Shared(const OpRegistry* builtin_ops) : ops(builtin_ops) {}

  OpRegistry ops;
  ScopeStacks scopes;
  std::atomic<std::uint64_t> last_serial = 0;
  TableMutex handler_mutex;
  WarningHandler handler = print_warning;
};

GraphStore::GraphStore(std::shared_ptr<GraphStore> parent, const OpRegistry* builtin_ops)
    : parent_(std::move(parent)),
      shared_(parent_ ? nullptr : std::make_unique<Shared>(builtin_ops)),
      names_(std::make_unique<NameTable>()),
      infos_(std::make_unique<InfoTable>()) {}

GraphStore::~GraphStore() = default;

std::shared_ptr<GraphStore> GraphStore::make_graph(const OpRegistry& builtin_ops) {
  return std::shared_ptr<GraphStore>(new GraphStore(nullptr, &builtin_ops));
}

std::shared_ptr<GraphStore> GraphStore::make_scratch(const std::shared_ptr<GraphStore>& graph) {
  require(!graph->is_scratch(),
          "a Scratch cannot stand on another Scratch; make it from the graph");
  return std::shared_ptr<GraphStore>(new GraphStore(graph, nullptr));
}

std::unique_lock<std::recursive_mutex> GraphStore::lock() const {
  // Nothing changes a finalized graph, so its readers need not take turns.
  if (finalized()) return {};
  if (mutex_.was_interrupted()) {
    throw FailedPreconditionError(
        "the graph cannot be used here: the process forked while another thread was changing it");
  }
  return std::unique_lock<std::recursive_mutex>(mutex_);
}

void GraphStore::finalize(Location where) {
  const auto guard = lock();
  if (finalized()) return;
  if (changing_on_this_thread()) {
    throw FailedPreconditionError(
        cat(where.to_string(), " cannot finalize the graph while it is building a part of it"));
  }
  finalized_at_ = where;
  growth_watch_.reset();
  finalized_.store(true, std::memory_order_release);
}

std::size_t GraphStore::node_count() const {
  const auto guard = lock();
  return nodes_.size();
}

std::vector<const Node*> GraphStore::nodes(std::size_t first) const {
  const auto guard = lock();
  std::vector<const Node*> nodes;
  nodes.reserve(nodes_.size() - std::min(first, nodes_.size()));
  for (std::size_t id = first; id < nodes_.size(); ++id) nodes.push_back(&nodes_[id]);
  return nodes;
}

std::size_t GraphStore::bytes() const {
  const auto guard = lock();
  return bytes_;
}

const Node* GraphStore::node(std::uint32_t id, std::uint64_t serial) const {
  {
    const auto guard = lock();
    if (id < nodes_.size() && nodes_[id].serial == serial) return &nodes_[id];
  }
  return parent_ ? parent_->node(id, serial) : nullptr;
}

const Node* GraphStore::find(std::string_view name) const {
  {
    const auto guard = lock();
    if (const Node* node = names_->find(name)) return node;
  }
  return parent_ ? parent_->find(name) : nullptr;
}

const OpRegistry& GraphStore::ops() const { return shared().ops; }
OpRegistry& GraphStore::own_ops() const { return shared().ops; }
ScopeStacks& GraphStore::scopes() const { return shared().scopes; }
std::uint64_t GraphStore::next_serial() const { return ++shared().last_serial; }

std::vector<Edge> GraphStore::collection(std::string_view name) const {
  const auto guard = root().lock();
  const auto found = root().collections_.find(std::string(name));
  return found != root().collections_.end() ? found->second : std::vector<Edge>();
}

std::vector<std::string> GraphStore::collection_names() const {
  const auto guard = root().lock();
  std::vector<std::string> names;
  for (const auto& [name, items] : root().collections_) {
    if (!items.empty()) names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

VariableRecord GraphStore::variable_record(const Node* variable) const {
  const auto guard = root().lock();
  const auto found = root().variables_.find(variable);
  return found != root().variables_.end() ? found->second : VariableRecord{.node = variable};
}

std::optional<std::int64_t> GraphStore::random_seed() const {
  const auto guard = root().lock();
  return root().random_seed_;
}

std::shared_ptr<const AttrObject> GraphStore::attachment(std::string_view key) const {
  {
    const auto guard = lock();
    const auto found = attachments_.find(std::string(key));
    if (found != attachments_.end() && found->second) return found->second;
  }
  return parent_ ? parent_->attachment(key) : nullptr;
}

void GraphStore::set_budget(GraphBudget budget) {
  const std::lock_guard guard(mutex_);
  budget_ = budget;
}

void GraphStore::set_warning_handler(WarningHandler handler) {
  const std::lock_guard guard(shared().handler_mutex);
  shared().handler.swap(handler);
}

void GraphStore::warn(const std::string& message) const {
  std::unique_lock guard(shared().handler_mutex);
  const WarningHandler handler = shared().handler;
  guard.unlock();
  if (handler) handler(message);
}

void GraphStore::watch_growth() {
  std::vector<std::string> warnings;
  {
    const auto guard = lock();
    if (finalized()) return;
    if (!growth_watch_) growth_watch_ = std::make_unique<GrowthWatch>(nodes_.size());
    warnings = growth_watch_->note_run(nodes(growth_watch_->nodes_seen()), is_scratch());
  }
  for (const std::string& warning : warnings) warn(warning);
}

void GraphStore::add_user(const std::weak_ptr<ScratchUser>& user) {
  const std::lock_guard guard(mutex_);
  std::erase_if(users_, [&](const std::weak_ptr<ScratchUser>& other) {
    return other.expired() || !(other.owner_before(user) || user.owner_before(other));
  });
  users_.push_back(user);
}

void GraphStore::end() noexcept {
  std::vector<std::weak_ptr<ScratchUser>> users;
  {
    const std::lock_guard guard(mutex_);
    ended_.store(true, std::memory_order_release);
    users.swap(users_);
  }
  for (const auto& weak : users) {
    if (const auto user = weak.lock()) user->forget_scratch(*this);
  }
}

}  // namespace kiln
