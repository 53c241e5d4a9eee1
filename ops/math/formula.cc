#include "ops/math/formula.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "ops/math/tiling.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

using kernels::Loop;

// Below this, a kernel does not even ask whether its work is worth sharing.
constexpr double kSmallWork = 2000;
constexpr std::size_t kCacheLine = 64;

// One step over inputs that need no tiles: the common case, and so the cheapest to call.
class FlatKernel {
 public:
  FlatKernel(const PrepareContext& context, const Tiling& tiling, const ProgramStep& step)
      : step_(step),
        count_(context.output_shape(0).num_elements()),
        output_size_(static_cast<int>(size_of(step.dtype))),
        repeated_(step.has_parameter ? 1U << step.arity : 0U) {
    for (int k = 0; k < step.arity; ++k) {
      if (tiling.access(step.operands[k]) == Tiling::Access::kOne) {
        repeated_ |= 1U << k;
      } else {
        sizes_[k] = static_cast<int>(size_of(context.dtype(step.operands[k])));
      }
    }
  }

  void operator()(RunContext& run) const {
    if (static_cast<double>(count_) * step_.cycles < kSmallWork) return compute(run, 0, count_);
    // Workers get whole cache lines.
    constexpr std::int64_t kGrain = kCacheLine;
    run.parallel_ranges(divide_up(count_, kGrain), step_.cycles * kGrain,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          compute(run, begin * kGrain, std::min(end * kGrain, count_));
                        });
  }

 private:
  void compute(const RunContext& run, std::int64_t begin, std::int64_t end) const {
    const auto operand = [&](int k) -> const void* {
      if (k >= step_.arity) return &step_.parameter;
      return run.input(step_.operands[k]) + (begin * sizes_[k]);
    };
    step_.loop(run.output(0) + (begin * output_size_), operand(0), operand(1), operand(2),
               end - begin, repeated_);
  }

  ProgramStep step_;
  std::int64_t count_;
  int output_size_;
  unsigned repeated_;
  int sizes_[3] = {};  // Of an operand's elements; 0 if it is repeated.
};

// The next two loops lay a broadcast input out in a register. Their second operand is the length of
// a row, and they may write up to a cache line past the end.

template <class T>
void repeat_row(void* out, const void* row, const void* columns, const void* /*unused*/,
                std::int64_t count, unsigned /*repeated*/) {
  auto* to = static_cast<std::byte*>(out);
  const std::size_t total = count * sizeof(T);
  std::size_t done = *static_cast<const std::int64_t*>(columns) * sizeof(T);
  std::memcpy(to, row, done);
  for (; done < total; done *= 2) std::memcpy(to + done, to, std::min(done, total - done));
}

template <class T>
void repeat_elements(void* out, const void* elements, const void* columns, const void* /*unused*/,
                     std::int64_t count, unsigned /*repeated*/) {
  constexpr std::int64_t kBurst = 32 / sizeof(T);
  const std::int64_t length = *static_cast<const std::int64_t*>(columns);
  const auto* from = static_cast<const std::byte*>(elements);
  auto* to = static_cast<std::byte*>(out);
  for (std::int64_t row = 0; row < count; row += length, from += sizeof(T)) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    T burst[kBurst];
    for (T& element : burst) element = value;
    for (std::int64_t i = 0; i < length; i += kBurst) {
      std::memcpy(to + ((row + i) * sizeof(T)), burst, sizeof(burst));
    }
  }
}

Loop layout_loop(Tiling::Access access, DType dtype) {
  const bool rows = access == Tiling::Access::kSameRow;
  switch (size_of(dtype)) {
    case 1:
      return rows ? repeat_row<std::uint8_t> : repeat_elements<std::uint8_t>;
    case 4:
      return rows ? repeat_row<std::uint32_t> : repeat_elements<std::uint32_t>;
    default:
      return rows ? repeat_row<std::uint64_t> : repeat_elements<std::uint64_t>;
  }
}

// A program whose operands have become slots in a table of addresses: the inputs, the output, the
// length of a row, the parameters, and last the registers, which hold a tile each.
struct Code {
  struct Instruction {
    Loop loop = nullptr;
    int result = 0;
    std::array<int, 3> operands{};
    unsigned repeated = 0;
  };

  int output_slot() const { return input_count; }
  int columns_slot() const { return input_count + 1; }
  int parameter_slot(int index) const { return input_count + 2 + index; }
  int register_slot(int index) const {
    return parameter_slot(static_cast<int>(parameters.size())) + index;
  }

  int input_count = 0;
  int register_count = 0;
  std::vector<LoopParameter> parameters;
  std::vector<Instruction> instructions;
};

// Turns steps into Code, and uses a register again as soon as its value has been read last.
class Assembler {
 public:
  Assembler(const PrepareContext& context, const Tiling& tiling, std::span<const ProgramStep> steps)
      : context_(context), tiling_(tiling), slots_(steps.size()), reads_left_(steps.size()) {
    code_.input_count = context.input_count();
    for (const ProgramStep& step : steps) {
      if (step.has_parameter) code_.parameters.push_back(step.parameter);
      for (int k = 0; k < step.arity; ++k) {
        if (const int source = step.operands[k] - code_.input_count; source >= 0) {
          ++reads_left_[source];
        }
      }
    }
    code_.instructions.reserve(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      slots_[i] = add_step(steps[i], i + 1 == steps.size());
    }
  }

  Code take() { return std::move(code_); }

 private:
  int add_step(const ProgramStep& step, bool is_last) {
    Code::Instruction instruction{.loop = step.loop};
    for (int k = 0; k < step.arity; ++k) {
      const int operand = step.operands[k];
      if (operand >= code_.input_count) {
        instruction.operands[k] = read_result(operand - code_.input_count);
        continue;
      }
      instruction.operands[k] = read_input(operand);
      if (tiling_.access(operand) == Tiling::Access::kOne) instruction.repeated |= 1U << k;
    }
    if (step.has_parameter) {
      instruction.operands[step.arity] = code_.parameter_slot(parameters_used_++);
      instruction.repeated |= 1U << step.arity;
    }
    // The result takes no operand's register, since their elements may differ in size.
    instruction.result = is_last ? code_.output_slot() : take_register();
    free_.insert(free_.end(), free_after_step_.begin(), free_after_step_.end());
    free_after_step_.clear();
    code_.instructions.push_back(instruction);
    return instruction.result;
  }

  int read_result(int step) {
    if (--reads_left_[step] == 0) free_after_step_.push_back(slots_[step]);
    return slots_[step];
  }

  int read_input(int input) {
    const Tiling::Access access = tiling_.access(input);
    if (access == Tiling::Access::kRun || access == Tiling::Access::kOne) return input;
    const int slot = take_register();
    code_.instructions.push_back({.loop = layout_loop(access, context_.dtype(input)),
                                  .result = slot,
                                  .operands = {input, code_.columns_slot()}});
    free_after_step_.push_back(slot);
    return slot;
  }

  int take_register() {
    if (free_.empty()) return code_.register_slot(code_.register_count++);
    const int slot = free_.back();
    free_.pop_back();
    return slot;
  }

  const PrepareContext& context_;
  const Tiling& tiling_;
  Code code_;
  std::vector<int> slots_;  // Of each step's result.
  std::vector<int> reads_left_;
  std::vector<int> free_;
  std::vector<int> free_after_step_;
  int parameters_used_ = 0;
};

class TiledKernel {
 public:
  TiledKernel(PrepareContext& context, Tiling tiling, std::span<const ProgramStep> steps)
      : tiling_(std::move(tiling)), code_(Assembler(context, tiling_, steps).take()) {
    std::size_t widest = 0;
    for (int i = 0; i < context.input_count(); ++i) {
      widest = std::max(widest, size_of(context.dtype(i)));
    }
    for (const ProgramStep& step : steps) {
      widest = std::max(widest, size_of(step.dtype));
      tile_cycles_ += step.cycles * static_cast<double>(tiling_.full_tile());
    }
    register_bytes_ = ((tiling_.full_tile() * widest / kCacheLine) + 2) * kCacheLine;
    registers_ = context.reserve_worker_scratch(code_.register_count * register_bytes_);
    slots_ = context.reserve_worker_scratch(code_.register_slot(code_.register_count) *
                                            sizeof(const void*));
  }

  void operator()(RunContext& run) const {
    if (tiling_.tile_count() == 1) return compute(run, 0, 1, 0);
    run.parallel_ranges(tiling_.tile_count(), tile_cycles_,
                        [&](std::int64_t begin, std::int64_t end, int worker) {
                          compute(run, begin, end, worker);
                        });
  }

 private:
  const void** fill_fixed_slots(const RunContext& run, int worker) const {
    const void** slots = run.scratch<const void*>(slots_, worker);
    const void** next = slots + code_.columns_slot();
    *next++ = &tiling_.columns();
    for (const LoopParameter& parameter : code_.parameters) *next++ = &parameter;
    for (int i = 0; i < code_.register_count; ++i) {
      *next++ = run.scratch(registers_, worker) + (i * register_bytes_);
    }
    return slots;
  }

  void compute(const RunContext& run, std::int64_t begin, std::int64_t end, int worker) const {
    const void** slots = fill_fixed_slots(run, worker);
    Tiling::Cursor cursor = tiling_.cursor_at(begin);
    for (std::int64_t tile = begin; tile < end; ++tile, tiling_.advance(cursor)) {
      for (int i = 0; i < code_.input_count; ++i) {
        slots[i] = run.input(i) + (tile == 0 ? 0 : tiling_.offset_at(cursor, i));
      }
      slots[code_.output_slot()] = run.output(0) + tiling_.offset_at(cursor, code_.output_slot());
      const std::int64_t count = tiling_.elements_at(cursor);
      for (const auto& [loop, result, operands, repeated] : code_.instructions) {
        loop(const_cast<void*>(slots[result]), slots[operands[0]], slots[operands[1]],
             slots[operands[2]], count, repeated);
      }
    }
  }

  Tiling tiling_;
  Code code_;
  double tile_cycles_ = 0;
  std::size_t register_bytes_ = 0;
  ScratchBlock registers_;
  ScratchBlock slots_;
};

}  // namespace

Kernel prepare_program(PrepareContext& context, std::span<const ProgramStep> steps) {
  const std::int64_t count = context.output_shape(0).num_elements();
  if (count == 0) return {};
  // Only the last step writes the output, and by then the others are done with that tile.
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.shape(i).num_elements() == count &&
        size_of(context.dtype(i)) == size_of(context.output_dtype(0))) {
      context.allow_in_place(0, i);
    }
  }
  Tiling tiling(context);
  if (steps.size() == 1 && tiling.is_flat()) return FlatKernel(context, tiling, steps[0]);
  return TiledKernel(context, std::move(tiling), steps);
}

}  // namespace kiln
