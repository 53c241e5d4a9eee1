#include "ops/math/formula.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "ops/math/tiling.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

using kernels::Loop;

// Below this many cycles, a kernel does not even ask whether its work is worth sharing.
constexpr double kSmallWork = 2000;
constexpr std::size_t kCacheLine = 64;

// One operation over inputs that need no tiles: the common case, and so the cheapest to call.
class FlatKernel {
 public:
  FlatKernel(const PrepareContext& context, const Tiling& tiling, const FormulaOperation& operation)
      : operation_(operation),
        count_(context.output_shape(0).num_elements()),
        output_size_(static_cast<int>(size_of(operation.dtype))),
        repeated_(operation.has_parameter ? 1U << operation.arity : 0U) {
    for (int k = 0; k < operation.arity; ++k) {
      if (tiling.access(operation.operands[k]) == Tiling::Access::kOne) {
        repeated_ |= 1U << k;
      } else {
        sizes_[k] = static_cast<int>(size_of(context.dtype(operation.operands[k])));
      }
    }
  }

  void operator()(RunContext& run) const {
    if (static_cast<double>(count_) * operation_.cycles < kSmallWork) {
      return compute(run, 0, count_);
    }
    // Workers get whole cache lines.
    constexpr std::int64_t kGrain = kCacheLine;
    run.parallel_ranges(divide_up(count_, kGrain), operation_.cycles * kGrain,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          compute(run, begin * kGrain, std::min(end * kGrain, count_));
                        });
  }

 private:
  void compute(const RunContext& run, std::int64_t begin, std::int64_t end) const {
    const auto operand = [&](int k) -> const void* {
      if (k >= operation_.arity) return &operation_.parameter;
      return run.input(operation_.operands[k]) + (begin * sizes_[k]);
    };
    operation_.loop(run.output(0) + (begin * output_size_), operand(0), operand(1), operand(2),
                    end - begin, repeated_);
  }

  FormulaOperation operation_;
  std::int64_t count_;
  int output_size_;
  unsigned repeated_;
  int sizes_[3] = {};  // Of an operand's elements; 0 if it is repeated.
};

// The next two loops expand a broadcast input to a whole tile, in a register. With rows of 3,
// repeat_row turns `a b c` into `a b c a b c`, and repeat_elements turns `a b` into `a a a b b b`.
// Their second operand is the length of a row, and they may write up to a cache line past the end.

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
  using TwoWords = std::array<std::uint64_t, 2>;
  const bool rows = access == Tiling::Access::kSameRow;
  switch (size_of(dtype)) {
    case 1:
      return rows ? repeat_row<std::uint8_t> : repeat_elements<std::uint8_t>;
    case 2:
      return rows ? repeat_row<std::uint16_t> : repeat_elements<std::uint16_t>;
    case 4:
      return rows ? repeat_row<std::uint32_t> : repeat_elements<std::uint32_t>;
    case 8:
      return rows ? repeat_row<std::uint64_t> : repeat_elements<std::uint64_t>;
    case 16:
      return rows ? repeat_row<TwoWords> : repeat_elements<TwoWords>;
    default:
      throw_unsupported_dtype(dtype, kByteCopyable);
  }
}

// A formula whose operands have become slots in a table of addresses: the inputs, the output, the
// length of a row, the parameters, and last the registers, which hold a tile each.
struct CompiledFormula {
  struct LoopCall {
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
  std::vector<LoopCall> calls;
};

// Gives each operand and result its slot. A register is reused after the last read of its value.
class FormulaCompiler {
 public:
  FormulaCompiler(const PrepareContext& context, const Tiling& tiling,
                  std::span<const FormulaOperation> formula)
      : context_(context), tiling_(tiling), slots_(formula.size()), reads_left_(formula.size()) {
    compiled_.input_count = context.input_count();
    for (const FormulaOperation& operation : formula) {
      if (operation.has_parameter) compiled_.parameters.push_back(operation.parameter);
      for (int k = 0; k < operation.arity; ++k) {
        if (const int source = operation.operands[k] - compiled_.input_count; source >= 0) {
          ++reads_left_[source];
        }
      }
    }
    compiled_.calls.reserve(formula.size());
    for (std::size_t i = 0; i < formula.size(); ++i) {
      slots_[i] = add_operation(formula[i], i + 1 == formula.size());
    }
  }

  CompiledFormula take() { return std::move(compiled_); }

 private:
  int add_operation(const FormulaOperation& operation, bool is_last) {
    CompiledFormula::LoopCall call{.loop = operation.loop};
    for (int k = 0; k < operation.arity; ++k) {
      const int operand = operation.operands[k];
      if (operand >= compiled_.input_count) {
        call.operands[k] = read_result(operand - compiled_.input_count);
        continue;
      }
      call.operands[k] = read_input(operand);
      if (tiling_.access(operand) == Tiling::Access::kOne) call.repeated |= 1U << k;
    }
    if (operation.has_parameter) {
      call.operands[operation.arity] = compiled_.parameter_slot(parameters_used_++);
      call.repeated |= 1U << operation.arity;
    }
    // The result takes no operand's register, since their elements may differ in size.
    call.result = is_last ? compiled_.output_slot() : take_register();
    free_.insert(free_.end(), free_after_operation_.begin(), free_after_operation_.end());
    free_after_operation_.clear();
    compiled_.calls.push_back(call);
    return call.result;
  }

  int read_result(int operation) {
    if (--reads_left_[operation] == 0) free_after_operation_.push_back(slots_[operation]);
    return slots_[operation];
  }

  int read_input(int input) {
    const Tiling::Access access = tiling_.access(input);
    if (access == Tiling::Access::kRun || access == Tiling::Access::kOne) return input;
    const int slot = take_register();
    compiled_.calls.push_back({.loop = layout_loop(access, context_.dtype(input)),
                               .result = slot,
                               .operands = {input, compiled_.columns_slot()}});
    free_after_operation_.push_back(slot);
    return slot;
  }

  int take_register() {
    if (free_.empty()) return compiled_.register_slot(compiled_.register_count++);
    const int slot = free_.back();
    free_.pop_back();
    return slot;
  }

  const PrepareContext& context_;
  const Tiling& tiling_;
  CompiledFormula compiled_;
  std::vector<int> slots_;  // Of each operation's result.
  std::vector<int> reads_left_;
  std::vector<int> free_;
  std::vector<int> free_after_operation_;
  int parameters_used_ = 0;
};

// The general case: any number of operations, and any broadcasting.
class TiledKernel {
 public:
  TiledKernel(PrepareContext& context, Tiling tiling, std::span<const FormulaOperation> formula)
      : tiling_(std::move(tiling)), compiled_(FormulaCompiler(context, tiling_, formula).take()) {
    std::size_t widest = 0;
    for (int i = 0; i < context.input_count(); ++i) {
      widest = std::max(widest, size_of(context.dtype(i)));
    }
    for (const FormulaOperation& operation : formula) {
      widest = std::max(widest, size_of(operation.dtype));
      tile_cycles_ += operation.cycles * static_cast<double>(tiling_.full_tile());
    }
    context.holds_tables(tiling_.bytes() + heap_bytes(compiled_.calls.capacity() *
                                                      sizeof(CompiledFormula::LoopCall)));
    register_bytes_ = ((tiling_.full_tile() * widest / kCacheLine) + 2) * kCacheLine;
    registers_ = context.reserve_worker_scratch(compiled_.register_count * register_bytes_);
    slots_ = context.reserve_worker_scratch(compiled_.register_slot(compiled_.register_count) *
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
    const void** next = slots + compiled_.columns_slot();
    *next++ = &tiling_.columns();
    for (const LoopParameter& parameter : compiled_.parameters) *next++ = &parameter;
    for (int i = 0; i < compiled_.register_count; ++i) {
      *next++ = run.scratch(registers_, worker) + (i * register_bytes_);
    }
    return slots;
  }

  void compute(const RunContext& run, std::int64_t begin, std::int64_t end, int worker) const {
    const void** slots = fill_fixed_slots(run, worker);
    Tiling::Cursor cursor = tiling_.cursor_at(begin);
    for (std::int64_t tile = begin; tile < end; ++tile, tiling_.advance(cursor)) {
      for (int i = 0; i < compiled_.input_count; ++i) {
        slots[i] = run.input(i) + (tile == 0 ? 0 : tiling_.offset_at(cursor, i));
      }
      slots[compiled_.output_slot()] =
          run.output(0) + tiling_.offset_at(cursor, compiled_.output_slot());
      const std::int64_t count = tiling_.elements_at(cursor);
      for (const auto& [loop, result, operands, repeated] : compiled_.calls) {
        loop(const_cast<void*>(slots[result]), slots[operands[0]], slots[operands[1]],
             slots[operands[2]], count, repeated);
      }
    }
  }

  Tiling tiling_;
  CompiledFormula compiled_;
  double tile_cycles_ = 0;
  std::size_t register_bytes_ = 0;
  ScratchBlock registers_;
  ScratchBlock slots_;
};

}  // namespace

Kernel prepare_formula(PrepareContext& context, std::span<const FormulaOperation> formula) {
  const std::int64_t count = context.output_shape(0).num_elements();
  if (count == 0) return {};
  // The output may overwrite an input: only the last operation writes it, and by then the others
  // are done with that tile.
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.shape(i).num_elements() == count &&
        size_of(context.dtype(i)) == size_of(context.output_dtype(0))) {
      context.allow_in_place(0, i);
    }
  }
  Tiling tiling(context);
  if (formula.size() == 1 && tiling.is_flat()) return FlatKernel(context, tiling, formula[0]);
  return TiledKernel(context, std::move(tiling), formula);
}

}  // namespace kiln
