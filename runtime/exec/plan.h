// A run, ready to execute: prepared kernels in order, and where each tensor is. A plan is
// immutable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/op/kernel.h"
#include "runtime/plan/request.h"

namespace kiln {

class KeptValue;

// A run's base addresses are the arena's, then one for each slot, then one for each constant. A
// slot holds a Tensor: a feed, a variable, a result, or a tensor whose shape depends on data.
inline constexpr std::uint32_t kArenaBase = 0;

// What a run needs to know of an input or output to handle it as a Tensor.
struct Port {
  TensorInfo info;
  bool fills_slot = false;  // Whether it is all of a slot's tensor.
  bool last_use = false;    // For an input: whether the slot may be emptied.
};

// Done around a step's kernel.
struct SlotAction {
  enum class Kind : std::uint8_t {
    kAllocate,  // Before: gives `output` its memory.
    kUpdate,    // Before: makes `input` the `output`, copying it if it is shared.
    kRelease,   // After: empties the slot `input`.
  };

  Kind kind = Kind::kAllocate;
  std::uint32_t input = 0;
  std::uint32_t output = 0;
};

struct KernelCall {
  Kernel kernel;
  const OpDef* op = nullptr;
  const Node* origin = nullptr;
  std::uint32_t first_address = 0;  // The inputs', then the outputs'.
  std::uint32_t input_count = 0;
  std::uint32_t first_port = 0;  // Likewise, but only for a step that needs them.
  std::uint32_t first_action = 0;
  std::uint32_t actions_before = 0;
  std::uint32_t actions_after = 0;
  std::size_t scratch_offset = 0;
};

struct PeakTensor {
  const Node* origin = nullptr;
  DType dtype = DType::kInvalid;
  Shape shape;
  std::size_t bytes = 0;
};

// Bytes of the arena.
struct Extent {
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

struct Plan {
  struct Input {
    std::uint32_t slot = 0;  // 0 if the plan does not use it.
    bool required = false;   // Whether it must have a value.
    const Node* origin = nullptr;
  };
  // Packed weights, which the session keeps for as long as their sources stay the same.
  struct Kept {
    std::shared_ptr<KeptValue> value;
    std::vector<int> sources;
    std::uint32_t slot = 0;  // 0 if it is a constant.
  };

  std::vector<Input> inputs;
  std::vector<Kept> kept;
  std::vector<KernelCall> steps;  // The last has no kernel; its inputs are the results.
  std::vector<Address> addresses;
  std::vector<Port> ports;
  std::vector<SlotAction> actions;
  std::uint32_t slot_count = 0;
  std::vector<std::shared_ptr<const Tensor>> constants;
  std::vector<VariableUse> variables;
  // Whether a branch or a loop that only reads runs after a variable has been updated in place.
  bool has_region_after_update = false;
  // By step, and only under AddressSanitizer: all that its kernel may touch of the arena.
  std::vector<std::vector<Extent>> reach;

  std::size_t arena_bytes = 0;
  std::size_t peak_bytes = 0;  // The arena, and the most that the slots it fills hold at once.
  bool peak_is_exact = true;
  std::vector<PeakTensor> peak_tensors;  // The largest first.

  std::size_t result_count() const { return steps.back().input_count; }
  // What the plan itself takes, with the small constants that it folded.
  std::size_t bytes() const;
};

// Throws ResourceExhaustedError, naming the largest tensors, if the plan needs more than is left of
// `limit` beside `held` bytes.
void check_memory(const Plan& plan, std::size_t held, std::size_t limit);

}  // namespace kiln
