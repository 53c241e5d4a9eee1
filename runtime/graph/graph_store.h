// What a Graph or a Scratch holds. Reading is here; every write goes through a Change.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "kiln/graph.h"
#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

class GraphStore;
class GrowthWatch;
class InfoTable;
class NameTable;
class ScopeStacks;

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
  // The graph under a scratch; else this.
  GraphStore& root() { return parent_ ? *parent_ : *this; }
  const GraphStore& root() const { return parent_ ? *parent_ : *this; }

  // Keeps other threads from changing the store, so that several reads agree. It may be nested.
  std::unique_lock<std::recursive_mutex> lock() const;

  void finalize(Location where);
  bool finalized() const { return finalized_.load(std::memory_order_acquire); }
  // Whether the calling thread is in the middle of a change here.
  bool changing_on_this_thread() const { return changer_.load() == std::this_thread::get_id(); }

  // This store's own nodes, each after its inputs.
  std::size_t node_count() const;
  std::vector<const Node*> nodes(std::size_t first = 0) const;
  std::size_t bytes() const;
  // Null if the node was rolled back.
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

  // For scratches. After end(), handles throw; runs in progress keep the nodes alive.
  void add_user(const std::weak_ptr<ScratchUser>& user);
  void end() noexcept;
  bool ended() const { return ended_.load(std::memory_order_acquire); }

 private:
  friend class Change;
  struct Shared;  // What a graph has once for itself and its scratches.

  GraphStore(std::shared_ptr<GraphStore> parent, const OpRegistry* builtin_ops);
  Shared& shared() const { return *root().shared_; }
  std::uint64_t next_serial() const;
  OpRegistry& own_ops() const;

  const std::shared_ptr<GraphStore> parent_;
  const std::unique_ptr<Shared> shared_;

  mutable GraphMutex mutex_;
  std::atomic<bool> finalized_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<std::thread::id> changer_;
  Location finalized_at_;
  GraphBudget budget_;
  std::size_t bytes_ = 0;

  std::deque<Node> nodes_;
  std::unique_ptr<NameTable> names_;
  std::unique_ptr<InfoTable> infos_;
  std::unique_ptr<GrowthWatch> growth_watch_;
  HashSet<const void*> constant_buffers_;  // So that a shared one is counted once.
  HashMap<std::string, std::vector<Edge>> collections_;
  HashMap<const Node*, VariableRecord> variables_;
  HashMap<std::string, std::shared_ptr<const AttrObject>> attachments_;
  HashMap<std::string, std::unique_ptr<const OpDef>> unsupported_ops_;
  HashMap<std::string, std::unique_ptr<const std::string>> sources_;
  std::optional<std::int64_t> random_seed_;
  std::vector<std::function<void()>> undo_;  // Of the change in progress.
  std::vector<std::weak_ptr<ScratchUser>> users_;
};

}  // namespace kiln
