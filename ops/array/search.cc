// Ops that find elements by their values, so that their results' sizes depend on data: Where,
// Unique and ListDiff, and the masks that are built on them.
//
// For x = [7 3 7 0], Where gives the coordinates [[0] [1] [2]], Unique gives the values [7 3 0] and
// the indices [0 1 0 2], and ListDiff with y = [7] gives the values [3 0] and the indices [1 3].
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"

namespace kiln {
namespace {

void infer_where(InferContext& context) {
  const Shape& shape = context.shape(0);
  context.add_output(DType::kInt64, {kAny, shape.has_rank() ? shape.rank() : kAny});
}

Kernel prepare_where(PrepareContext& context) {
  return dispatch < kNumbersAndBool |
         kComplexes > (context.dtype(0), [&]<class T>() -> Kernel {
           return [shape = context.shape(0),
                   count = context.shape(0).num_elements()](RunContext& run) {
             const T* values = run.input<T>(0);
             const int rank = shape.rank();
             const std::int64_t found = count - std::count(values, values + count, T{0});
             auto* next = run.allocate_output<std::int64_t>(0, {found, rank});
             std::array<std::int64_t, kMaxRank> position{};
             for (std::int64_t i = 0; i < count; ++i) {
               if (values[i] != T{0}) next = std::copy_n(position.begin(), rank, next);
               for (int axis = rank - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis) {
                 position[axis] = 0;
               }
             }
           };
         });
}

constexpr DTypeSet kHashed = kNumbersAndBool | kStrings;

// A hash table, in a kernel's scratch memory, from each value in a vector to its first index.
template <class T>
class FirstIndexTable {
 public:
  static constexpr std::int64_t kEmpty = -1;

  // At most half of the slots are ever used.
  static std::size_t slots_for(std::int64_t count) {
    return std::bit_ceil(static_cast<std::size_t>(multiply_dims(count + 1, 2)));
  }
  static ScratchBlock reserve(PrepareContext& context, std::int64_t count) {
    return context.reserve_scratch(
        byte_size(DType::kInt64, {static_cast<std::int64_t>(slots_for(count))}));
  }

  FirstIndexTable(const T* values, std::int64_t count, std::int64_t* slots)
      : values_(values), slots_(slots), mask_(slots_for(count) - 1) {
    std::fill_n(slots_, mask_ + 1, kEmpty);
  }

  // Adds the value at `index`, and returns the first index that was added with that value. A NaN
  // equals no other.
  std::int64_t add(std::int64_t index) {
    if (is_nan(values_[index])) return index;
    std::int64_t& slot = slot_of(values_[index]);
    if (slot == kEmpty) slot = index;
    return slot;
  }
  bool contains(T value) { return slot_of(value) != kEmpty; }

 private:
  static bool is_nan(T value) {
    if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
    return false;
  }

  std::int64_t& slot_of(T value) {
    std::uint64_t hash = 0;
    if constexpr (std::is_same_v<T, std::string_view>) {
      hash = std::hash<T>()(value);
    } else {
      static_assert(sizeof(T) <= sizeof(hash));
      if (value != T{0}) std::memcpy(&hash, &value, sizeof(T));  // So that -0.0 is 0.0.
    }
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    hash = (hash ^ (hash >> 32U)) * kGoldenRatio;
    std::size_t slot = (hash ^ (hash >> 32U)) & mask_;
    while (slots_[slot] != kEmpty && values_[slots_[slot]] != value) slot = (slot + 1) & mask_;
    return slots_[slot];
  }

  const T* values_;
  std::int64_t* slots_;
  std::size_t mask_;
};

// The dtype of the indices into input 0, a vector.
DType out_idx_dtype(const OpContext& context) {
  const DType dtype = index_dtype_attr(context, "out_idx");
  const std::int64_t length = vector_length(context, 0, "x");
  require(dtype == DType::kInt64 || length <= std::numeric_limits<std::int32_t>::max(),
          "int32 cannot index ", length, " elements");
  return dtype;
}

void infer_unique(InferContext& context) {
  const DType dtype = out_idx_dtype(context);
  context.add_output(context.dtype(0), {kAny});
  context.add_output(dtype, {context.shape(0)[0]});
  if (context.op().name == "UniqueWithCounts") context.add_output(dtype, {kAny});
}

void count_appearances(RunContext& run, DType dtype, std::int64_t count, std::int64_t distinct) {
  std::byte* output = run.allocate_output(2, {distinct});
  std::memset(output, 0, distinct * size_of(dtype));
  const MutableIndexView counts(dtype, output);
  const IndexView numbers(dtype, run.output(1));
  for (std::int64_t i = 0; i < count; ++i) counts.set(numbers[i], counts[numbers[i]] + 1);
}

Kernel prepare_unique(PrepareContext& context) {
  const std::int64_t count = context.shape(0)[0];
  return dispatch<kHashed>(context.dtype(0), [&]<class T>() -> Kernel {
    return [count, dtype = context.output_dtype(1), counts = context.output_count() == 3,
            table = FirstIndexTable<T>::reserve(context, count)](RunContext& run) {
      const T* values = run.input<T>(0);
      FirstIndexTable<T> seen(values, count, run.scratch<std::int64_t>(table));
      const MutableIndexView numbers(dtype, run.output(1));
      std::int64_t distinct = 0;
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t first = seen.add(i);
        numbers.set(i, first == i ? distinct++ : numbers[first]);
      }
      T* result = run.allocate_output<T>(0, {distinct});
      for (std::int64_t i = count - 1; i >= 0; --i) result[numbers[i]] = values[i];
      if (counts) count_appearances(run, dtype, count, distinct);
    };
  });
}

void infer_list_diff(InferContext& context) {
  const DType dtype = out_idx_dtype(context);
  vector_length(context, 1, "y");
  context.add_output(context.dtype(0), {kAny});
  context.add_output(dtype, {kAny});
}

Kernel prepare_list_diff(PrepareContext& context) {
  const std::int64_t removed = context.shape(1)[0];
  return dispatch<kHashed>(context.dtype(0), [&]<class T>() -> Kernel {
    return [removed, count = context.shape(0)[0], dtype = context.output_dtype(1),
            table = FirstIndexTable<T>::reserve(context, removed)](RunContext& run) {
      FirstIndexTable<T> unwanted(run.input<T>(1), removed, run.scratch<std::int64_t>(table));
      for (std::int64_t i = 0; i < removed; ++i) unwanted.add(i);
      const T* values = run.input<T>(0);
      std::int64_t kept = 0;
      for (std::int64_t i = 0; i < count; ++i) kept += unwanted.contains(values[i]) ? 0 : 1;
      T* result = run.allocate_output<T>(0, {kept});
      const MutableIndexView indices(dtype, run.allocate_output(1, {kept}));
      for (std::int64_t i = 0, next = 0; i < count; ++i) {
        if (unwanted.contains(values[i])) continue;
        result[next] = values[i];
        indices.set(next++, i);
      }
    };
  });
}

// The first axis that a mask covers. Refuses a mask that does not fit there.
int masked_axis(const Shape& shape, const Output& flags, std::int64_t given) {
  const int covered = flags.shape().rank();
  require(flags.dtype() == DType::kBool, "the mask must be bool, but is ", flags.dtype());
  require(covered >= 1, "the mask must have a known rank of at least 1, but has shape ",
          flags.shape());
  require(given >= 0 || shape.has_rank(), "a negative axis needs a tensor of known rank");
  const int axis = normalize_axis(given, shape.has_rank() ? shape.rank() : kMaxRank);
  require_min_rank(shape, axis + covered, "the tensor");
  merge_shapes(sub_shape(shape, axis, axis + covered), flags.shape(),
               "the shapes of the mask and of the dimensions that it covers");
  return axis;
}

}  // namespace

void register_search_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::vector<Param>& inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults, InferFn infer,
                       PrepareFn prepare) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = attrs,
                  .defaults = defaults,
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = kNoGradient});
  };
  const Attrs out_idx = {{"out_idx", DType::kInt32}};
  add("Where", {input("T", kNumbersAndBool | kComplexes)}, {}, {}, infer_where, prepare_where);
  add("Unique", {input("T", kHashed)}, {"out_idx"}, out_idx, infer_unique, prepare_unique);
  add("UniqueWithCounts", {input("T", kHashed)}, {"out_idx"}, out_idx, infer_unique,
      prepare_unique);
  add("ListDiff", {input("T", kHashed), input("T", kHashed)}, {"out_idx"}, out_idx, infer_list_diff,
      prepare_list_diff);
}

namespace ops {

Output where(const Operand& condition, const OpOptions& options, Location where) {
  return add_tensor("Where", {condition}, {}, options.name, where);
}

Output boolean_mask(const Operand& tensor, const Operand& mask, const BooleanMaskOptions& options,
                    Location where) {
  const Composite composite("boolean_mask", {tensor, mask}, options.name, where);
  const Output values = composite.tensor(tensor);
  const Output flags = composite.tensor(mask, DType::kBool);
  const int covered = flags.shape().rank();
  int axis = 0;
  check_call("boolean_mask", where,
             [&] { axis = masked_axis(values.shape(), flags, options.axis); });

  // Merging the covered dimensions by the mask's size makes a run check that they fit it.
  const Output sizes = ops::shape(values);
  const Output merged = reshape(values, concat({sizes[Slice(kOpen, axis)], as_vector(size(flags)),
                                                sizes[Slice(axis + covered, kOpen)]},
                                               0));
  const Output kept = squeeze(ops::where(reshape(flags, {-1})), 1);
  return composite.result(gather(merged, kept, {.axis = axis}));
}

Output sequence_mask(const Operand& lengths, const Operand& maxlen,
                     const SequenceMaskOptions& options, Location where) {
  const Composite composite("sequence_mask", {lengths, maxlen.has_value() ? maxlen : lengths},
                            options.name, where);
  const Output limits = composite.tensor(lengths);
  const Output width =
      maxlen.has_value() ? composite.tensor(maxlen) : maximum(reduce_max(limits), 0);
  const Output mask = range(width) < as_dtype(expand_dims(limits, -1), width.dtype());
  return composite.result(options.dtype == DType::kBool ? mask : cast(mask, options.dtype));
}

UniqueResult unique(const Operand& x, const UniqueOptions& options, Location where) {
  const Operation op = add_op("Unique", {x}, {{"out_idx", options.out_idx}}, options.name, where);
  return {.y = op.output(0), .idx = op.output(1)};
}

UniqueWithCountsResult unique_with_counts(const Operand& x, const UniqueOptions& options,
                                          Location where) {
  const Operation op =
      add_op("UniqueWithCounts", {x}, {{"out_idx", options.out_idx}}, options.name, where);
  return {.y = op.output(0), .idx = op.output(1), .count = op.output(2)};
}

SetDiffResult setdiff1d(const Operand& x, const Operand& y, const UniqueOptions& options,
                        Location where) {
  const Operation op =
      add_op("ListDiff", {x, y}, {{"out_idx", options.out_idx}}, options.name, where);
  return {.out = op.output(0), .idx = op.output(1)};
}

}  // namespace ops
}  // namespace kiln
