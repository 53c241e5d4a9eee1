#include "runtime/graph/graph_store.h"

#include <algorithm>

#include "runtime/base/warning.h"
#include "runtime/base/weak_table.h"
#include "runtime/graph/growth_watch.h"
#include "runtime/graph/info_table.h"
#include "runtime/graph/name_table.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {

struct GraphStore::Shared {
  explicit Shared(const OpRegistry* builtin_ops) : ops(builtin_ops) {}

  OpRegistry ops;
  ScopeStacks scopes;
  WeakTable constants;
  std::atomic<std::uint64_t> last_serial = 0;
  TableMutex handler_mutex;
  WarningHandler handler ABSL_GUARDED_BY(handler_mutex) = print_warning;
};

GraphStore::GraphStore(std::shared_ptr<GraphStore> parent, const OpRegistry* builtin_ops)
    : parent_(std::move(parent)),
      shared_(parent_ ? nullptr : std::make_unique<Shared>(builtin_ops)) {
  contents_.names = std::make_unique<NameTable>(contents_.nodes);
  contents_.infos = std::make_unique<InfoTable>();
}

GraphStore::~GraphStore() = default;

std::shared_ptr<GraphStore> GraphStore::make_graph(const OpRegistry& builtin_ops) {
  return std::shared_ptr<GraphStore>(new GraphStore(nullptr, &builtin_ops));
}

std::shared_ptr<GraphStore> GraphStore::make_scratch(const std::shared_ptr<GraphStore>& graph) {
  require(!graph->is_scratch(),
          "a Scratch cannot stand on another Scratch; make it from the graph");
  return std::shared_ptr<GraphStore>(new GraphStore(graph, nullptr));
}

// To its callers the contents count as locked even if the graph is finalized and the mutex was not
// taken. Clang's analysis can follow neither that, nor a lock that is returned.
GraphLock GraphStore::lock() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (finalized()) return {};
  if (mutex_.was_interrupted()) {
    throw FailedPreconditionError(
        "the graph cannot be used here: the process forked while another thread was changing it");
  }
  return GraphLock(mutex_);
}

void GraphStore::finalize(Location where) {
  const auto guard = lock();
  if (finalized()) return;
  if (changing_on_this_thread()) {
    throw FailedPreconditionError(
        cat(where.to_string(), " cannot finalize the graph while it is building a part of it"));
  }
  contents_.finalized_at = where;
  contents_.growth_watch.reset();
  finalized_.store(true, std::memory_order_release);
}

std::size_t GraphStore::node_count() const {
  const auto guard = lock();
  return contents_.nodes.size();
}

std::vector<const Node*> GraphStore::nodes(std::size_t first) const {
  const auto guard = lock();
  std::vector<const Node*> nodes;
  nodes.reserve(contents_.nodes.size() - std::min(first, contents_.nodes.size()));
  for (std::size_t id = first; id < contents_.nodes.size(); ++id)
    nodes.push_back(&contents_.nodes[id]);
  return nodes;
}

std::size_t GraphStore::bytes() const {
  const auto guard = lock();
  return contents_.bytes;
}

const Node* GraphStore::node(std::uint32_t id, std::uint64_t serial) const {
  {
    const auto guard = lock();
    if (id < contents_.nodes.size() && contents_.nodes[id].serial == serial)
      return &contents_.nodes[id];
  }
  return parent_ ? parent_->node(id, serial) : nullptr;
}

const Node* GraphStore::find(std::string_view name) const {
  {
    const auto guard = lock();
    if (const Node* node = contents_.names->find(name)) return node;
  }
  return parent_ ? parent_->find(name) : nullptr;
}

const OpRegistry& GraphStore::ops() const { return shared().ops; }
OpRegistry& GraphStore::own_ops() const { return shared().ops; }
ScopeStacks& GraphStore::scopes() const { return shared().scopes; }
WeakTable& GraphStore::shared_constants() const { return shared().constants; }
std::uint64_t GraphStore::next_serial() const { return ++shared().last_serial; }

std::vector<Edge> GraphStore::collection(std::string_view name) const {
  const auto guard = root().lock();
  const auto found = root().contents_.collections.find(std::string(name));
  return found != root().contents_.collections.end() ? found->second : std::vector<Edge>();
}

std::vector<std::string> GraphStore::collection_names() const {
  const auto guard = root().lock();
  std::vector<std::string> names;
  for (const auto& [name, items] : root().contents_.collections) {
    if (!items.empty()) names.push_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

VariableRecord GraphStore::variable_record(const Node* variable) const {
  const auto guard = root().lock();
  const auto found = root().contents_.variables.find(variable);
  return found != root().contents_.variables.end() ? found->second
                                                   : VariableRecord{.node = variable};
}

std::optional<std::int64_t> GraphStore::random_seed() const {
  const auto guard = root().lock();
  return root().contents_.random_seed;
}

std::shared_ptr<const AttrObject> GraphStore::attachment(std::string_view key) const {
  {
    const auto guard = lock();
    const auto found = contents_.attachments.find(std::string(key));
    if (found != contents_.attachments.end() && found->second) return found->second;
  }
  return parent_ ? parent_->attachment(key) : nullptr;
}

void GraphStore::set_budget(GraphBudget budget) {
  const GraphLock guard(mutex_);
  contents_.budget = budget;
}

void GraphStore::set_warning_handler(WarningHandler handler) {
  const MutexLock guard(shared().handler_mutex);
  shared().handler.swap(handler);
}

void GraphStore::warn(const std::string& message) const {
  // The handler is the user's code, so a copy of it is called without the lock.
  WarningHandler handler;
  {
    const MutexLock guard(shared().handler_mutex);
    handler = shared().handler;
  }
  if (handler) handler(message);
}

void GraphStore::watch_growth() {
  std::vector<std::string> warnings;
  {
    const auto guard = lock();
    if (finalized()) return;
    if (!contents_.growth_watch)
      contents_.growth_watch = std::make_unique<GrowthWatch>(contents_.nodes.size());
    warnings =
        contents_.growth_watch->note_run(nodes(contents_.growth_watch->nodes_seen()), is_scratch());
  }
  for (const std::string& warning : warnings) warn(warning);
}

void GraphStore::add_user(const std::weak_ptr<ScratchUser>& user) {
  const GraphLock guard(mutex_);
  // Drops the users that are gone, and this one if it is listed already.
  std::erase_if(contents_.users, [&](const std::weak_ptr<ScratchUser>& other) {
    return other.expired() || !(other.owner_before(user) || user.owner_before(other));
  });
  contents_.users.push_back(user);
}

void GraphStore::end() noexcept {
  std::vector<std::weak_ptr<ScratchUser>> users;
  {
    const GraphLock guard(mutex_);
    ended_.store(true, std::memory_order_release);
    users.swap(contents_.users);
  }
  for (const auto& weak : users) {
    if (const auto user = weak.lock()) user->forget_scratch(*this);
  }
}

}  // namespace kiln
