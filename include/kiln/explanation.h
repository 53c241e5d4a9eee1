/// \file
/// What the planner made of a step. See Step::explain().
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "kiln/dtype.h"
#include "kiln/location.h"
#include "kiln/reports.h"
#include "kiln/shape.h"

#pragma GCC visibility push(default)

namespace kiln {

/// A node of the graph, as an Explanation names it.
struct ExplainedNode {
  std::string name;   ///< Its name.
  std::string op;     ///< Its op.
  Location location;  ///< The line that made or imported it.
  std::string file;   ///< The model file that it was imported from, or empty.
};

/// A tensor that a kernel reads or writes, or that the step returns.
struct ExplainedTensor {
  /// Where a tensor's elements are during a run.
  enum class Place : std::uint8_t {
    kArena,  ///< At `offset` in the one block that is planned in advance.
    /// In a buffer of its own: a result, what goes into or comes out of a branch or a loop, or a
    /// tensor whose size depends on data.
    kOwnBuffer,
    kFeed,      ///< In the caller's tensor; in a region, a loop value or a tensor from outside.
    kVariable,  ///< In a variable.
    kConstant,  ///< In a constant of the graph, or one that was folded.
    kPacked,    ///< In weights that the session has laid out for a kernel, and keeps.
  };
  /// How a tensor uses another's memory.
  enum class Sharing : std::uint8_t {
    kNone,     ///< It does not.
    kView,     ///< It is all or part of the other's elements, so no kernel writes it.
    kInPlace,  ///< Its kernel writes it over the other, which nothing needs any more.
  };

  std::string name;                  ///< The node that it comes from, or empty.
  DType dtype = DType::kInvalid;     ///< Its dtype; kVariant for a tensor list.
  Shape shape;                       ///< Its shape, with kAny for a size that depends on data.
  std::size_t bytes = 0;             ///< Its size; 0 if that depends on data.
  Place place = Place::kArena;       ///< Where it is.
  std::size_t offset = 0;            ///< Its first byte in the arena, if it is there.
  Sharing sharing = Sharing::kNone;  ///< Whether it uses the memory of `shares_with`.
  int shares_with = -1;              ///< An earlier index in Explanation::tensors, or -1.
  /// Its lifetime, as indices in Explanation::kernels, both included: from the kernel that writes
  /// it to the last that reads it or a view of it. A result lives until `kernels.size()`.
  int first = 0;
  int last = 0;  ///< See `first`.
};

struct ExplainedRegion;

/// One call of a kernel in each run.
struct ExplainedKernel {
  std::string op;  ///< The op that runs. The planner's own begin with "_".
  /// The nodes whose work it does, in the order they were built. More than one were fused. A
  /// node whose work is split is in several kernels.
  std::vector<ExplainedNode> nodes;
  std::vector<int> inputs;   ///< Indices in Explanation::tensors.
  std::vector<int> outputs;  ///< Likewise.
  /// An estimate of its arithmetic; a multiply-add counts as two. 0 if it has `regions`, whose
  /// kernels have their own, or is `planned_in_run`.
  double cost = 0;
  std::size_t scratch_bytes = 0;   ///< The working memory that it has in the arena.
  std::size_t scratch_offset = 0;  ///< Where that begins.
  bool planned_in_run = false;     ///< Whether its inputs' shapes are known only during the run.
  /// For a branch or a loop, the plan of each region for the shapes that are known in advance.
  std::vector<ExplainedRegion> regions;
  bool recomputes = false;  ///< Whether it repeats an earlier kernel, whose results were not kept.
  /// Neighbouring kernels in different lanes run side by side; -1 for one that is in no lane.
  int lane = -1;
};

/// Weights that the session lays out once, and again only after their variable is written.
struct ExplainedPacking {
  std::vector<ExplainedNode> nodes;  ///< The weights, and the ops on them that are done with it.
  int tensor = 0;                    ///< The result, as an index in Explanation::tensors.
};

/// The planner's program after one pass.
struct ExplainedPass {
  std::string name;     ///< The pass, as docs/architecture.md lists it.
  std::string program;  ///< One line for each instruction. The form may change between releases.
};

/// The plan of a step. Each node that the step needs is in a kernel, a packing, `folded`, `merged`,
/// `assigned` or `removed`, or else is a source: a constant, a variable or a placeholder.
struct Explanation {
  std::size_t nodes_in_graph = 0;  ///< All the nodes of the graph, or of the region.
  std::size_t nodes_needed = 0;    ///< Those that the fetches and targets need.

  std::vector<ExplainedKernel> kernels;  ///< In the order they run.
  std::vector<ExplainedTensor> tensors;  ///< In the order they are first used.
  std::vector<int> results;              ///< The fetches, as indices in `tensors`.

  std::vector<ExplainedNode> folded;  ///< Computed once, from constants and shapes.
  std::vector<ExplainedNode> merged;  ///< Equal to an earlier node, whose result they use.
  /// These need no kernel, since their input simply becomes a variable's new value.
  std::vector<ExplainedNode> assigned;
  /// These only pass a tensor on, reshape it or order others; or they cancel out, or are not read.
  std::vector<ExplainedNode> removed;
  std::vector<ExplainedPacking> packed;  ///< The weights that are kept in a kernel's layout.

  std::size_t arena_bytes = 0;  ///< The size of the arena.
  std::size_t peak_bytes = 0;   ///< As PeakMemory::bytes.
  bool peak_is_exact = true;    ///< As PeakMemory::exact.

  std::vector<ExplainedPass> passes;  ///< Empty unless ExplainOptions::passes is set.
  Recomputation recomputed{};         ///< As PeakMemory::recomputed.

  /// Writes an SVG picture of the arena: each tensor's place against its lifetime.
  void write_svg(std::ostream& out) const;
};

/// A branch, or a loop's condition or body.
struct ExplainedRegion {
  std::string name;   ///< "then", "else", "branch 2", "condition" or "body".
  Explanation plan;   ///< Its own plan, with its own arena. Empty if there is an `error`.
  std::string error;  ///< Why it cannot be planned, which fails only a run that enters it.
};

/// The options of Step::explain().
struct ExplainOptions {
  bool passes = false;  ///< Also print the planner's program after each pass.
};

/// Prints the kernels in order with their nodes and lines, then what was folded, fused and packed.
std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace kiln

#pragma GCC visibility pop
