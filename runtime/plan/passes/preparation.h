#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>

#include "runtime/op/kernel.h"

namespace kiln {

struct Instr;

// What an op's prepare half decided.
struct Preparation {
  struct View {
    int output = 0;
    int input = 0;
    std::size_t offset = 0;
  };
  struct InPlace {
    int output = 0;
    int input = 0;
    bool operator==(const InPlace& other) const = default;
  };

  Kernel kernel;
  std::size_t scratch_bytes = 0;
  bool sets_own_outputs = false;
  absl::InlinedVector<View, 1> views;
  absl::InlinedVector<InPlace, 2> in_place;
};

// An error names the instruction's node.
Preparation prepare(const Instr& instr, const PlanEnvironment& environment);

}  // namespace kiln
