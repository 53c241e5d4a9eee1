// What the planner hands the executor: kernels in order, and where each of their tensors is. A Plan
// never changes, so threads share it.
//
// A tensor's Address is an offset from one of the run's bases. There are three kinds of base:
//   the arena    one block for all intermediate tensors, at offsets that were fixed in advance
//   a slot       a whole Tensor: a feed, a variable, a result, or one whose shape depends on data
//   a constant
// For y = relu(x + 1) with fusion off, the calls are
//   AddV2   reads slot 1 (x) and constant 1, writes the arena at 0
//   Relu    reads the arena at 0, writes slot 2, which a SlotAction allocates first
//   (end)   takes slot 2 as the result
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/base/memory_account.h"
#include "runtime/graph/node.h"
#include "runtime/op/kernel.h"

namespace kiln {

class KeptValue;
struct KeptConstant;

// The bases are numbered: the arena, then the slots, then the constants.
inline constexpr std::uint32_t kArenaBase = 0;

// What a run needs to know of an input or output to handle it as a Tensor.
struct Port {
  const TensorInfo& info;   // One of Plan::port_infos.
  bool fills_slot = false;  // Whether it is all of a slot's tensor.
  bool last_use = false;    // For an input: whether the slot may be emptied.
  bool is_pooled = false;   // Whether the executor gives that slot its memory.
};

// Done around a call's kernel.
struct SlotAction {
  enum class Kind : std::uint8_t {
    kAllocate,    // Before: gives `output` its memory.
    kUpdate,      // Before: makes `input` the `output`, copying it if it is shared.
    kOwnStrings,  // After: gives the strings of `output` their own characters.
    kRelease,     // After: empties the slot `input`.
  };

  Kind kind = Kind::kAllocate;
  std::uint32_t input = 0;
  std::uint32_t output = 0;
};

// One entry of the plan. Its addresses, ports and actions are ranges in the plan's arrays.
struct KernelCall {
  Kernel kernel;
  const OpDef* op = nullptr;
  const Node* origin = nullptr;
  std::uint32_t first_address = 0;  // The inputs', then the outputs'.
  std::uint32_t input_count = 0;
  std::uint32_t first_port = 0;  // Likewise, but only for a call that needs them.
  std::uint32_t first_action = 0;
  std::uint32_t actions_before = 0;
  std::uint32_t actions_after = 0;
  std::size_t scratch_offset = 0;
};

// The calls from `first` up to `end`, in lanes that need nothing of one another; see lanes.h.
struct CallGroup {
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::vector<std::vector<std::uint32_t>> lanes;  // Each lists its calls, in order.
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

// A variable that a plan uses. The plan holds only while the variable has this shape.
struct VariableUse {
  const Node* node = nullptr;
  Shape shape;
  int input = 0;                  // Its value before the run, among the plan's inputs.
  int result = -1;                // Its value after, among the results, if the run writes it.
  bool updated_in_place = false;  // Whether a kernel may write the buffer that comes in.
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
    std::uint32_t slot = 0;
  };
  // See Recomputation in kiln/reports.h.
  struct Recomputed {
    std::size_t kernels = 0;
    double added_work = 0;
    std::size_t saved_bytes = 0;
    std::vector<PeakTensor> tensors;
  };

  std::vector<Input> inputs;
  std::vector<Kept> kept;
  std::vector<std::shared_ptr<const KeptConstant>> kept_constants;  // Some of `constants`.
  std::vector<KernelCall> calls;  // The last has no kernel; its inputs are the results.
  std::vector<CallGroup> groups;  // In order.
  std::vector<Address> addresses;
  std::vector<Port> ports;
  std::vector<std::unique_ptr<const TensorInfo>> port_infos;  // Most ports share theirs.
  std::vector<SlotAction> actions;
  std::uint32_t slot_count = 0;
  std::vector<std::shared_ptr<const Tensor>> constants;
  std::vector<VariableUse> variables;
  // Whether a branch or a loop that only reads runs after a variable has been updated in place.
  bool has_region_after_update = false;
  bool acts_outside = false;  // Whether one of its ops does; see Traits.
  // By call, and only under AddressSanitizer: all that its kernel may touch of the arena.
  std::vector<std::vector<Extent>> accessible;

  std::size_t arena_bytes = 0;
  std::size_t heap_bytes = 0;    // See PrepareContext::allocates_in_run().
  std::size_t peak_bytes = 0;    // Those two, and the most that the slots it fills hold at once.
  std::size_t weight_bytes = 0;  // Of all that is kept for it.
  std::size_t shape_constant_bytes = 0;  // The part of those that depends on its input shapes.
  std::size_t table_bytes = 0;           // What its kernels and its own constants hold.
  std::size_t state_bytes = 0;           // What its kernels keep in each frame.
  bool peak_is_exact = true;
  std::vector<PeakTensor> peak_tensors;  // The largest first.
  Recomputed recomputed;
  // The bytes of variables that it was made to fit beside. With more, another plan may still fit.
  std::size_t variable_bytes = 0;
  std::size_t held_bytes = 0;  // Those, and the most that it takes to make and keep its weights.
  // What to plan within if a run is refused on its way; 0 if no smaller plan is worth trying.
  std::size_t tighter_room = 0;

  std::size_t result_count() const { return calls.back().input_count; }
  const Port& result_port(std::size_t index) const {
    return ports[calls.back().first_port + index];
  }
  // What the plan itself takes, with the small constants that it folded.
  std::size_t bytes() const;
};

// What the limit leaves for the plan's peak, beside the session's variables and the plan's weights.
inline std::size_t room_for(const Plan& plan, const MemoryAccount& memory) {
  return memory.room_beside(memory.of(MemoryKind::kVariable) + plan.weight_bytes);
}

}  // namespace kiln
