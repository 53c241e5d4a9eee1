/// \file
/// Running a graph.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "kiln/explanation.h"
#include "kiln/graph.h"
#include "kiln/reports.h"
#include "kiln/session_options.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

class SessionCore;

/// A value to use in place of a tensor of the graph. Any tensor can be fed. Feeding copies nothing.
struct Feed {
  Output tensor;  ///< The tensor to replace.
  Tensor value;   ///< Its value, of the same dtype and a compatible shape.
};

/// The feeds of a run, in any order: `{{x, images}, {y, labels}}`.
using Feeds = std::vector<Feed>;

/// Nodes to run for their effects, such as a training step.
using Targets = std::vector<Operation>;

/// What a Step takes, returns and runs.
struct StepSpec {
  std::vector<Output> feeds{};       ///< The tensors that each call gives values for, in order.
  std::vector<Output> fetches{};     ///< The tensors that each call returns, in order.
  Targets targets{};                 ///< The nodes that each call runs.
  std::vector<Shape> feed_shapes{};  ///< Optional: the shapes to plan for at once, one a feed.
};

/// One kind of run, prepared by Session::prepare(). It skips the plan cache, and with steady shapes
/// and the previous results let go, a call allocates nothing.
///
/// A Step is for one thread at a time; give each thread its own. After its session is closed or
/// destroyed, calls throw FailedPreconditionError.
class Step {
 public:
  Step(Step&& other) noexcept;             ///< Moves.
  Step& operator=(Step&& other) noexcept;  ///< Moves.
  ~Step();

  /// Runs with one value for each feed and returns one for each fetch. The next call overwrites the
  /// vector; copy a Tensor out of it to keep it. The shapes may differ from call to call.
  const std::vector<Tensor>& operator()(std::span<const Tensor> feeds,
                                        const RunOptions& options = {});
  /// Runs with a braced list of values: `step({images, labels})`.
  const std::vector<Tensor>& operator()(std::initializer_list<Tensor> feeds = {},
                                        const RunOptions& options = {});

  /// Runs, and leaves each fetch's elements at the start of the memory that `results` has for it.
  /// A kernel writes them straight there where it can. Returns their shapes, which the next call
  /// overwrites.
  ///
  /// The memory may have any alignment, and may be that of a feed. Throws InvalidArgumentError if
  /// it is too small, which is before anything runs unless the result's size depends on data; if
  /// two overlap; or for a fetch of strings. After an error in the run its contents are undefined.
  const std::vector<Shape>& run_into(std::span<const Tensor> feeds,
                                     std::span<const std::span<std::byte>> results,
                                     const RunOptions& options = {});
  /// The same with braced lists: `step.run_into({frame}, {std::as_writable_bytes(scores)})`.
  const std::vector<Shape>& run_into(std::initializer_list<Tensor> feeds,
                                     std::initializer_list<std::span<std::byte>> results,
                                     const RunOptions& options = {});
  /// The same with a braced list of results.
  const std::vector<Shape>& run_into(std::span<const Tensor> feeds,
                                     std::initializer_list<std::span<std::byte>> results,
                                     const RunOptions& options = {});
  /// The same with a braced list of feeds.
  const std::vector<Shape>& run_into(std::initializer_list<Tensor> feeds,
                                     std::span<const std::span<std::byte>> results,
                                     const RunOptions& options = {});

  /// The memory that a call needs, known before it runs. Throws FailedPreconditionError if there is
  /// no plan yet, because the feeds' shapes were neither known nor given.
  PeakMemory peak_memory() const;

  /// What the planner made of the step: its kernels and the nodes behind each, what was folded,
  /// fused and packed, and where each tensor lives. It plans again, for the shapes of the last
  /// call, and runs nothing. Throws as peak_memory() does.
  Explanation explain(const ExplainOptions& options = {}) const;

  /// Runs once, as a call does, and times each kernel, also inside branches and loops.
  Profile profile(std::span<const Tensor> feeds);
  /// The same with a braced list of values.
  Profile profile(std::initializer_list<Tensor> feeds = {});

 private:
  friend class Session;
  class Impl;
  explicit Step(std::unique_ptr<Impl> impl);
  Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

/// Runs a graph, and holds the values of its variables and the streams of its random ops.
///
/// Every call is safe from many threads. Runs that write variables take turns, and a run sees all
/// of another's writes or none. A run that throws names the node at fault and leaves the session
/// usable; the writes that it made before the fault may stay.
class Session {
 public:
  /// A session on `graph`, which it keeps alive. The graph need not be finalized.
  explicit Session(const Graph& graph, const SessionOptions& options = {},
                   Location where = Location::here());
  Session(Session&& other) noexcept;             ///< Moves; `other` can then only be destroyed.
  Session& operator=(Session&& other) noexcept;  ///< Closes this session, then moves.
  ~Session();                                    ///< Closes.

  /// Computes one tensor, and runs `targets`.
  Tensor run(const Output& fetch, const Feeds& feeds = {}, const Targets& targets = {},
             const RunOptions& options = {});
  /// Computes several tensors in one pass, and runs `targets`.
  std::vector<Tensor> run(const std::vector<Output>& fetches, const Feeds& feeds = {},
                          const Targets& targets = {}, const RunOptions& options = {});
  /// Computes a braced list of tensors, however short, and runs `targets`.
  std::vector<Tensor> run(std::initializer_list<Output> fetches, const Feeds& feeds = {},
                          const Targets& targets = {}, const RunOptions& options = {});
  /// Runs one node for its effects.
  void run(const Operation& target, const Feeds& feeds = {}, const RunOptions& options = {});

  /// Runs several nodes for their effects, in one pass.
  void run(const Targets& targets, const Feeds& feeds = {}, const RunOptions& options = {});

  /// Prepares a run that will be repeated. It plans at once if the feeds' shapes are known or
  /// given, and otherwise at the first call.
  Step prepare(const StepSpec& spec);

  /// Gives every global and local variable its initial value. Adds no node.
  void initialize(const Feeds& feeds = {}, const RunOptions& options = {});
  /// Gives these variables their initial values. Adds no node.
  void initialize_only(const std::vector<Variable>& variables, const Feeds& feeds = {},
                       const RunOptions& options = {});
  /// Whether the variable has a value.
  bool is_initialized(const Variable& variable) const;
  /// The variable's value, without a copy. Adds no node.
  Tensor read(const Variable& variable) const;
  /// Sets the variable to a value of its dtype and shape, which is copied only if it is borrowed.
  /// Adds no node.
  void write(const Variable& variable, const Tensor& value);
  /// Sets several at once: `write({{w, new_w}, {b, new_b}})`. A run sees all the new values or
  /// none, and if this throws, none is set.
  void write(const std::vector<std::pair<Variable, Tensor>>& values);

  /// What the session holds now, with the memory of the runs in progress.
  SessionMemory memory() const;
  /// Frees the working memory that no run is using. Plans and packed weights stay.
  void trim();
  /// The session's graph.
  Graph graph() const;

  /// Cancels the runs in progress, waits for them, and gives all memory back. Later calls throw
  /// FailedPreconditionError. Tensors that were fetched stay valid. Calling it again does nothing.
  void close() noexcept;

 private:
  friend struct SessionAccess;
  SessionCore& core() const;

  std::shared_ptr<SessionCore> core_;
};

}  // namespace kiln

#pragma GCC visibility pop
