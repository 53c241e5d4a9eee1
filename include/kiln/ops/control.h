/// \file
/// Branches and loops inside the graph.
///
/// The functions that you pass are called once, immediately, to build their part of the graph. They
/// may use any tensor from outside, read and write variables, and make variables through
/// get_variable() or a layer. The tensors that they build cannot be used outside, except by
/// returning them, and as anywhere in a graph only what the returned tensors depend on runs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Builds a branch, and returns its results.
using Branch = std::function<std::vector<Output>()>;

/// The results of `if_true` where the bool scalar `predicate` holds, else those of `if_false`. Only
/// that branch runs, but tensors that were built outside it are computed either way. Both must give
/// the same number of results, with the same dtypes; the shapes may differ.
std::vector<Output> cond(const Output& predicate, const Branch& if_true, const Branch& if_false,
                         const OpOptions& options = {}, Location where = Location::here());
/// The same for branches with one result.
Output cond(const Output& predicate, const std::function<Output()>& if_true,
            const std::function<Output()>& if_false, const OpOptions& options = {},
            Location where = Location::here());

/// The results of the branch at `index`, an int32 scalar; of the last one if there is none there.
std::vector<Output> switch_case(const Output& index, const std::vector<Branch>& branches,
                                const OpOptions& options = {}, Location where = Location::here());

/// The values that a loop carries from one iteration to the next.
using LoopValues = std::vector<Output>;

/// The options of while_loop().
struct WhileOptions {
  /// The shape that each loop value keeps, with kAny where it may change. By default, the shape
  /// that it starts with.
  std::vector<Shape> shape_invariants{};
  /// Stops the loop after this many iterations, whatever the condition says.
  std::optional<std::int64_t> maximum_iterations{};
  std::string name{};  ///< The scope of the new nodes. By default, "while".
};

/// Replaces the loop values with `body`'s results for as long as `condition`, a bool scalar, holds,
/// and gives their last values. The graph and the memory of a run are the same for any number of
/// iterations, except that a gradient keeps what it needs of each.
///
///     const auto last = ops::while_loop(
///         [&](const LoopValues& v) { return v[0] < n; },
///         [&](const LoopValues& v) -> LoopValues { return {v[0] + 1, v[1] + x[v[0]]}; },
///         {ops::constant(graph, 0), 0.0f});
std::vector<Output> while_loop(const std::function<Output(const LoopValues&)>& condition,
                               const std::function<LoopValues(const LoopValues&)>& body,
                               const OperandList& initial_values, const WhileOptions& options = {},
                               Location where = Location::here());

/// The options of map_fn().
struct MapOptions {
  DType dtype = DType::kInvalid;  ///< The dtype of `function`'s result. By default, its input's.
  std::string name{};             ///< The scope of the new nodes. By default, "map".
};

/// Applies `function` to each row of `elements`, and stacks the results.
Output map_fn(const std::function<Output(const Output& row)>& function, const Output& elements,
              const MapOptions& options = {}, Location where = Location::here());

/// The options of scan().
struct ScanRowsOptions {
  bool reverse = false;  ///< Goes from the last row to the first; results stay in the rows' order.
  std::string name{};    ///< The scope of the new nodes. By default, "scan".
};

/// Carries a state over the rows of `elements`, as a recurrent net does over time: each row's state
/// is `function(previous state, row)`, starting from `initial`. Gives all the states, stacked.
Output scan(const std::function<Output(const Output& state, const Output& row)>& function,
            const Output& elements, const Operand& initial, const ScanRowsOptions& options = {},
            Location where = Location::here());
/// The same for a state of several tensors, such as an LSTM's. Gives each one's states, stacked.
std::vector<Output> scan(
    const std::function<LoopValues(const LoopValues& state, const Output& row)>& function,
    const Output& elements, const std::vector<Output>& initial, const ScanRowsOptions& options = {},
    Location where = Location::here());

/// The options of assert_that().
struct AssertOptions {
  std::vector<Output> data{};  ///< Tensors to show after the message.
  int summarize = 3;           ///< How many elements to show of each.
  std::string name{};          ///< The node's name.
};

/// TensorFlow's Assert: a node that fails the run with InvalidArgumentError unless the bool scalar
/// `condition` holds. Make it a target, or a control dependency of what it guards.
Operation assert_that(const Output& condition, const std::string& message,
                      const AssertOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
