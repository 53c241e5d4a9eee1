// All that the passes hand one to the next while a plan is made.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/exec/plan.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/plan/dependencies.h"
#include "runtime/plan/lane_window.h"
#include "runtime/plan/passes/builder.h"
#include "runtime/plan/request.h"
#include "runtime/plan/storage.h"

namespace kiln {

// A value that the session keeps between runs, and the program's inputs that it is made from.
struct Hoisted {
  Value* value = nullptr;
  const Instr* producer = nullptr;  // It is no longer in the program.
  std::vector<int> sources{};
  std::shared_ptr<KeptValue> kept{};               // If it has sources.
  std::shared_ptr<const KeptConstant> constant{};  // If it has none.
  bool is_for_shape = false;                       // Whether the value was open.
};

struct Compilation {
  explicit Compilation(const PlanEnvironment& environment, Provenance* provenance = nullptr)
      : program(environment, provenance) {}

  const PlanRequest* request = nullptr;  // Null if the program is built by hand.
  Program program;
  Builder builder{program};
  std::function<void(std::string_view pass)> after_each_pass;  // Optional.

  // Each of these is filled by the pass that is named beside it.
  PrunedGraph needed;                        // prune; specialize frees it, unless it is explained
  std::vector<Hoisted> hoisted;              // hoist_invariants
  std::vector<WideSum> sums;                 // split_sums
  Preparations preparations;                 // prepare_kernels
  std::optional<StorageMap> storage;         // assign_storage
  std::vector<std::size_t> offsets;          // place; in the arena, by storage
  std::vector<std::size_t> scratch_offsets;  // place; by position in the order
  std::vector<LaneWindow> windows;           // overlap; lower empties it
  std::vector<std::uint32_t> kernel_positions;  // lower; of the instructions that have a kernel
  Plan plan;                                    // specialize, and place and those after it
};

}  // namespace kiln
