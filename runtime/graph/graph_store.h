// What a Graph or a Scratch holds. Reading is here; every write goes through a Change.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "kiln/graph.h"
#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"
#include "runtime/graph/origin.h"

namespace kiln {

class GraphStore;
class GrowthWatch;
class InfoTable;
class NameTable;
class ScopeStacks;
class WeakTable;

// What the graph knows of a variable beyond its node. Any but `node` may be missing.
struct VariableRecord {
  const Node* node = nullptr;
  const Node* initializer = nullptr;
  Edge initial_value{};
  Edge snapshot{};  // TensorFlow's "name/read:0".
  bool trainable = false;
};

// Something that keeps plans or streams for a scratch's nodes, and must drop them when it ends.
class ScratchUser {
 public:
  virtual ~ScratchUser() = default;
  virtual void forget_scratch(const GraphStore& scratch) noexcept = 0;
};

// Every method is safe from any thread. A scratch's look-ups fall back on its graph.
class GraphStore : public std::enable_shared_from_this<GraphStore> {
 public:
  static std::shared_ptr<GraphStore> make_graph(const OpRegistry& builtin_ops);
  static std::shared_ptr<GraphStore> make_scratch(const std::shared_ptr<GraphStore>& graph);
  GraphStore(const GraphStore&) = delete;
  GraphStore& operator=(const GraphStore&) = delete;
  ~GraphStore();

  bool is_scratch() const { return parent_ != nullptr; }
  // The graph that a scratch was made from; for a graph, itself.
  GraphStore& root() { return parent_ ? *parent_ : *this; }
  const GraphStore& root() const { return parent_ ? *parent_ : *this; }

  // Keeps other threads from changing the store, so that several reads agree. It may be nested.
  // A finalized graph never changes, so for one this locks nothing.
  GraphLock lock() const ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex_);

  void finalize(Location where);
  bool finalized() const { return finalized_.load(std::memory_order_acquire); }
  // Whether the calling thread is in the middle of a change here.
  bool changing_on_this_thread() const {
    return changing_thread_.load() == std::this_thread::get_id();
  }

  // This store's own nodes, each after its inputs.
  std::size_t node_count() const;
  std::vector<const Node*> nodes(std::size_t first = 0) const;
  std::size_t bytes() const;
  // The node that a handle refers to, or null if it was rolled back.
  const Node* node(std::uint32_t id, std::uint64_t serial) const;
  const Node* find(std::string_view name) const;

  // The built-in ops and the user's own.
  const OpRegistry& ops() const;
  std::vector<Edge> collection(std::string_view name) const;
  std::vector<std::string> collection_names() const;
  // Only `node` is set if nothing was recorded.
  VariableRecord variable_record(const Node* variable) const;
  std::optional<std::int64_t> random_seed() const;
  // What another layer keeps with the graph, such as a file's function library; or null.
  std::shared_ptr<const AttrObject> attachment(std::string_view key) const;

  void set_budget(GraphBudget budget);
  void set_warning_handler(WarningHandler handler);
  void warn(const std::string& message) const;

  // Called at each run: warns about lines that keep adding nodes between runs.
  void watch_growth();

  ScopeStacks& scopes() const;
  // What the graph's sessions have computed from its constants, and share; see weight_cache.h.
  WeakTable& shared_constants() const;

  // For scratches. end() calls forget_scratch() on each user. After it, handles throw, but runs in
  // progress keep the nodes alive.
  void add_user(const std::weak_ptr<ScratchUser>& user);
  void end() noexcept;
  bool ended() const { return ended_.load(std::memory_order_acquire); }

 private:
  friend class Change;
  struct Shared;  // What a graph has once for itself and its scratches.

  struct Contents {
    Location finalized_at;
    GraphBudget budget;
    std::size_t bytes = 0;
    std::deque<Node> nodes;
    std::unique_ptr<NameTable> names;
    std::unique_ptr<InfoTable> infos;
    std::unique_ptr<GrowthWatch> growth_watch;
    HashMap<std::string, std::vector<Edge>> collections;
    HashMap<const Node*, VariableRecord> variables;
    HashMap<std::string, std::shared_ptr<const AttrObject>> attachments;
    HashMap<std::string, std::unique_ptr<const OpDef>> unsupported_ops;
    HashMap<std::string, std::unique_ptr<const std::string>> paths;  // That nodes point to.
    HashSet<Origin> origins;                                         // Likewise.
    std::optional<std::int64_t> random_seed;
    std::vector<std::function<void()>> undo;  // Of the change in progress.
    std::vector<std::weak_ptr<ScratchUser>> users;
  };

  GraphStore(std::shared_ptr<GraphStore> parent, const OpRegistry* builtin_ops);
  Shared& shared() const { return *root().shared_; }
  std::uint64_t next_serial() const;
  OpRegistry& own_ops() const;

  const std::shared_ptr<GraphStore> parent_;
  const std::unique_ptr<Shared> shared_;

  mutable GraphMutex mutex_;
  Contents contents_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> finalized_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<std::thread::id> changing_thread_;
};

}  // namespace kiln
