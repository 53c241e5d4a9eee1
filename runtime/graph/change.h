// The one gate through which a graph changes.
//
//   Change change(graph, where, "add a layer");  // Throws if the graph is finalized.
//   const Node* product = change.add_node({.op = matmul, .inputs = {x, w}});
//   change.add_node({.op = add, .inputs = {{product, 0}, b}});
//
// If the second node is refused, the exception leaves the Change's scope, and the first node is
// removed again. Nodes are only appended, so that takes a truncation; every other write records how
// to undo itself.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/float_mode.h"
#include "runtime/base/function_ref.h"
#include "runtime/graph/graph_store.h"
#include "runtime/graph/unrunnable.h"

namespace kiln {

inline constexpr std::size_t kMostNodes = 10'000'000;

struct NodeSpec {
  enum class Naming : std::uint8_t {
    kInScope,   // Under the thread's name scope.
    kAbsolute,  // As given.
  };

  const OpDef* op = nullptr;
  std::string_view name{};  // If it is taken, it gets a suffix. By default, the op's.
  Naming naming = Naming::kInScope;
  std::vector<Edge> inputs{};
  std::vector<const Node*> controls{};  // Beside those of the thread's scopes.
  Attrs attrs{};
  std::vector<TensorInfo> outputs{};   // Only for an unsupported op; others infer theirs.
  std::string_view source{};           // The file that the node comes from.
  std::optional<Location> location{};  // In place of the change's. Its path is copied.
};

// A transaction on a graph. It throws GraphFinalizedError as it opens, keeps other threads out
// while it lives, and undoes everything if an exception leaves its scope. Changes nest: an inner
// one takes the outer one's origin, and its scratch.
class Change {
 public:
  // `what` completes "train.cc:41 tried to ...", and is called only for that message.
  Change(std::shared_ptr<GraphStore> store, Location where, FunctionRef<std::string()> what,
         Intent intent = Intent::kExpression);
  Change(const Graph& graph, Location where, std::string_view what,
         Intent intent = Intent::kExpression);
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change();

  GraphStore& store() const { return *store_; }
  Location location() const { return origin_->location; }
  const GraphBudget& budget() const { return contents().budget; }

  // Checks the node and infers its outputs. An error names the node.
  const Node* add_node(NodeSpec spec);
  // Gives a node of this change another absolute name, which must be free.
  void rename(const Node* node, std::string_view name);
  // Whether this change, or one inside it, added the node.
  bool added(const Node* node) const;

  // A definition for nodes that load and export, but fail any run that needs them.
  const OpDef* unsupported_op(std::string_view type, const Unrunnable& why = {});

  // These throw FailedPreconditionError in a scratch.
  void add_to_collection(std::string_view name, Edge item);
  void record_variable(const VariableRecord& record);
  void set_random_seed(std::int64_t seed);
  // Adds a user's op to this graph. It stays, should an enclosing change fail.
  const OpDef& register_op(OpDef op);

  void set_attachment(std::string_view key, std::shared_ptr<const AttrObject> value);

  // Takes the name for a scope: `name`, or the first of name_1, name_2... that is free.
  std::string claim_scope_name(std::string_view name);

 private:
  // `lock_` holds the store's mutex for as long as this lives, which Clang's analysis cannot follow
  // from one method to the next.
  GraphStore::Contents& contents() const ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return store_->contents_;
  }
  void roll_back() noexcept;
  void on_rollback(std::function<void()> undo);
  void refuse_in_scratch(std::string_view what) const;
  void check_limits() const;
  // A copy of the path that lasts as long as the store.
  const std::string& keep_path(std::string_view path);
  // The store's own copy of the origin for a node of this change.
  const Origin* keep_origin(const NodeSpec& spec);
  std::string free_name(std::string name, bool for_scope);
  // The bytes that the tensor adds to the graph: 0 if another node has the same buffer.
  std::size_t count_constant(const Tensor& tensor);
  void store_node(Node node, const std::vector<TensorInfo>& outputs);

  const FloatMode float_mode_;  // Builders and shape rules compute too.
  std::shared_ptr<GraphStore> store_;
  GraphLock root_lock_;  // A change to a scratch locks its graph too.
  GraphLock lock_;
  Origin own_origin_;  // Unused inside another change.
  const Origin* origin_ = &own_origin_;
  std::uint64_t scope_id_ = 0;
  bool outermost_ = false;
  int exceptions_ = 0;  // How many were in flight when the change opened.
  // The store's sizes when the change opened, which roll_back() returns to.
  std::size_t first_node_ = 0;
  std::size_t first_undo_ = 0;
  std::size_t first_info_ = 0;
  std::size_t bytes_before_ = 0;
};

}  // namespace kiln
