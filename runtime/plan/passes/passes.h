// The planner's passes, in the order they run. Each is a function in the file of its name, in this
// folder, and that file opens with what it does. To add one, write the file, declare it here and
// give it a row.
//
// A pass finds Program::order() sorted, and leaves it so: after changing the program it calls
// Program::sort(), as Builder::rewrite_all() does. From prepare_kernels on, a pass may add no
// instruction without preparing it, and after schedule it must not sort, which would undo the
// schedule.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/plan/passes/compilation.h"

namespace kiln {

namespace passes {

void prune(Compilation& compilation);
void specialize(Compilation& compilation);
void drop_unread(Compilation& compilation);
void simplify(Compilation& compilation);
void recognize(Compilation& compilation);
void fuse_products(Compilation& compilation);
void hoist_invariants(Compilation& compilation);
void fuse_chains(Compilation& compilation);
void fuse_blocks(Compilation& compilation);
void split_sums(Compilation& compilation);
void prepare_kernels(Compilation& compilation);
void read_before_update(Compilation& compilation);
void schedule(Compilation& compilation);
void join_sums(Compilation& compilation);
void assign_storage(Compilation& compilation);
void place(Compilation& compilation);
void measure_peak(Compilation& compilation);
void recompute(Compilation& compilation);
void overlap(Compilation& compilation);
void lower(Compilation& compilation);

}  // namespace passes

// Not every program needs every pass. A pass runs for the programs that start at its stage or at an
// earlier one. So an optimization is kOptimize wherever it stands in the list, and only a pass
// that no Plan can do without is kLower.
enum class Stage : std::uint8_t {
  kBuild,     // Makes the program from the graph. A run, a branch and a loop's body start here.
  kOptimize,  // An op that is planned during the run starts here.
  kLower,     // Makes the Plan. What is computed at plan time starts here.
};

struct Pass {
  std::string_view name;
  void (*run)(Compilation&);
  Stage stage;
  bool Optimizations::* option = nullptr;  // The switch that turns it off, if there is one.

  bool is_on(const Optimizations& optimizations) const {
    return option == nullptr || optimizations.*option;
  }
};

inline constexpr auto kPasses = std::to_array<Pass>({
    {"prune", passes::prune, Stage::kBuild},
    {"specialize", passes::specialize, Stage::kBuild},

    {"drop_unread", passes::drop_unread, Stage::kOptimize, &Optimizations::fuse},
    {"simplify", passes::simplify, Stage::kOptimize, &Optimizations::fuse},
    {"recognize", passes::recognize, Stage::kOptimize, &Optimizations::fuse},
    {"fuse_products", passes::fuse_products, Stage::kOptimize, &Optimizations::fuse},
    {"hoist_invariants", passes::hoist_invariants, Stage::kOptimize},
    {"fuse_chains", passes::fuse_chains, Stage::kOptimize, &Optimizations::fuse},
    {"fuse_blocks", passes::fuse_blocks, Stage::kOptimize, &Optimizations::fuse},

    {"split_sums", passes::split_sums, Stage::kOptimize, &Optimizations::schedule},
    {"prepare_kernels", passes::prepare_kernels, Stage::kLower},
    {"read_before_update", passes::read_before_update, Stage::kOptimize},
    {"schedule", passes::schedule, Stage::kOptimize, &Optimizations::schedule},
    {"join_sums", passes::join_sums, Stage::kOptimize, &Optimizations::schedule},

    {"assign_storage", passes::assign_storage, Stage::kLower},
    {"place", passes::place, Stage::kLower},
    {"measure_peak", passes::measure_peak, Stage::kLower},
    {"recompute", passes::recompute, Stage::kOptimize, &Optimizations::recompute},
    {"overlap", passes::overlap, Stage::kLower, &Optimizations::run_side_by_side},
    {"lower", passes::lower, Stage::kLower},
});

// Runs the passes of `first` and of the later stages, which leave their result in
// `compilation.plan`. Tests and sanitizer builds verify the program after each; see verifier.h.
void run_passes(Compilation& compilation, Stage first);

}  // namespace kiln
