/// \file
/// The graph, and temporary graphs on top of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/growth.h"
#include "kiln/handles.h"
#include "kiln/location.h"

#pragma GCC visibility push(default)

namespace kiln {

/// Receives a warning's text, on the thread that caused it.
using WarningHandler = std::function<void(const std::string& message)>;

/// TensorFlow's names for the collections that Kiln itself uses.
namespace collections {
/// The variables that are initialized and saved.
inline constexpr std::string_view kGlobalVariables = "variables";
/// The variables that are initialized but not saved.
inline constexpr std::string_view kLocalVariables = "local_variables";
/// The variables that optimizers update by default.
inline constexpr std::string_view kTrainableVariables = "trainable_variables";
/// Updates to run with each training step, such as batch norm's moving averages.
inline constexpr std::string_view kUpdateOps = "update_ops";
/// The variable that counts training steps.
inline constexpr std::string_view kGlobalStep = "global_step";
}  // namespace collections

/// A dataflow graph. Build it with the functions in kiln::ops, call finalize(), and run it in a
/// Session.
///
/// A Graph is a shared handle: a copy is the same graph, which lives as long as any copy, session
/// or Scratch does. Every call is safe from any thread. A change that throws leaves the graph
/// exactly as it was.
class Graph {
 public:
  /// A point in a graph's history. See mark().
  class Mark {
   public:
    /// The start of any graph.
    Mark() = default;

   private:
    friend class Graph;
    std::weak_ptr<GraphStore> store_;
    std::size_t nodes_ = 0;
  };

  /// A new, empty graph.
  Graph();
  /// The same graph. Moving copies too, so a Graph is never empty.
  Graph(const Graph& other) = default;
  /// Refers to the same graph as `other`.
  Graph& operator=(const Graph& other) = default;
  ~Graph() = default;

  /// Makes the graph read-only, for good: from here on every change throws GraphFinalizedError,
  /// which names this line and the line that tried. Calling it again does nothing. If another
  /// thread is in the middle of a change, this waits for it.
  void finalize(Location where = Location::here()) const;
  /// Whether finalize() was called.
  bool finalized() const;

  /// The number of nodes.
  std::size_t node_count() const;
  /// The heap memory that the graph holds: nodes, names, attributes and constants.
  std::size_t bytes() const;
  /// The present point, to pass to growth_since() later.
  Mark mark() const;
  /// What was added after `mark`, by source line and its callers. `growth_since({})` covers the
  /// whole graph.
  GrowthReport growth_since(const Mark& mark) const;
  /// Makes any change that would pass `budget` throw ResourceExhaustedError with the growth report.
  void set_budget(GraphBudget budget) const;

  /// The tensor "scope/name:0"; "scope/name" means its first output. Throws NotFoundError, which
  /// suggests the nearest names.
  Output get_tensor_by_name(std::string_view name) const;
  /// The node "scope/name". Throws NotFoundError, which suggests the nearest names.
  Operation get_operation_by_name(std::string_view name) const;
  /// The node "scope/name", or an empty handle.
  Operation find_operation(std::string_view name) const;
  /// Every node, each after its inputs.
  std::vector<Operation> get_operations() const;

  /// Appends a tensor to the collection `name`.
  void add_to_collection(std::string_view name, const Output& tensor,
                         Location where = Location::here()) const;
  /// Appends a node to the collection `name`.
  void add_to_collection(std::string_view name, const Operation& operation,
                         Location where = Location::here()) const;
  /// The tensors in the collection `name`; none if there is no such collection.
  std::vector<Output> get_collection(std::string_view name) const;
  /// Everything in the collection `name` as nodes; a tensor gives the node that makes it.
  std::vector<Operation> get_collection_ops(std::string_view name) const;
  /// The names of the collections, sorted.
  std::vector<std::string> collection_names() const;
  /// The variables in collections::kGlobalVariables, in the order they were made.
  std::vector<Variable> global_variables() const;
  /// The variables in collections::kLocalVariables.
  std::vector<Variable> local_variables() const;
  /// The variables in collections::kTrainableVariables.
  std::vector<Variable> trainable_variables() const;

  /// Seeds the random ops that are added from here on, so that sessions repeat their results.
  void set_random_seed(std::int64_t seed, Location where = Location::here()) const;
  /// The seed, if one was set.
  std::optional<std::int64_t> random_seed() const;

  /// Replaces what receives the warnings of this graph and its sessions. The first handler writes
  /// to standard error; an empty one drops them. Allowed after finalize().
  void set_warning_handler(WarningHandler handler) const;

  /// Whether both are the same graph.
  bool operator==(const Graph& other) const { return store_ == other.store_; }

 private:
  friend struct HandleAccess;
  explicit Graph(std::shared_ptr<GraphStore> store);

  std::shared_ptr<GraphStore> store_;
};

/// A temporary graph on top of another, finalized or not, for an expression that is needed late:
///
///     kiln::Scratch scratch(graph);
///     session.run(ops::reduce_sum(scratch(features)), feeds);
///
/// An op with an input from a scratch joins that scratch. Any session of the graph runs it, with
/// its own variables. When the scratch ends, so do its nodes, plans and packed weights, and its
/// handles throw. Many can live at once, on many threads, but one op cannot mix two. A scratch
/// holds no variables and changes no collection of the graph.
class Scratch {
 public:
  /// An empty scratch on top of `graph`.
  explicit Scratch(const Graph& graph);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// The same tensor, marked so that ops on it join this scratch. Adds no node.
  Output operator()(const Output& tensor) const;

  /// The scratch as a graph, for counts and look-ups.
  const Graph& graph() const { return graph_; }
  /// Lets ops without inputs join the scratch: `ops::constant(scratch, 1.0f)`.
  operator const Graph&() const { return graph_; }

 private:
  Graph graph_;
};

}  // namespace kiln

#pragma GCC visibility pop
