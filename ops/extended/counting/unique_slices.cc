// UniqueV2 and UniqueWithCountsV2: like Unique, for the slices of a tensor along an axis. An empty
// list of axes means the elements of a vector.
#include <algorithm>
#include <bit>

#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/extended/common/kernel_args.h"
#include "ops/extended/counting/comparer.h"

namespace kiln {
namespace {

int unique_axis(const Shape& shape, std::span<const std::int64_t> axes) {
  if (!axes.empty()) return normalize_axis(axes[0], shape.rank());
  with_rank(shape, 1, "x, without an axis,");
  return 0;
}

void infer_unique_slices(InferContext& context) {
  require(vector_length(context, 1, "axis") <= 1,
          "there can be at most one axis, but axis has shape ", context.shape(1));
  Shape shape = context.shape(0);
  require_min_rank(shape, 1, "x");
  std::int64_t length = kAny;
  if (const auto axes = context.ints(1); axes && shape.has_rank()) {
    const int axis = unique_axis(shape, *axes);
    length = shape[axis];
    shape.set(axis, kAny);
  } else if (shape.has_rank()) {
    shape = Shape::of_rank(shape.rank());
  }
  const DType dtype = index_dtype_attr(context, "out_idx");
  context.add_output(context.dtype(0), shape);
  context.add_output(dtype, {length});
  if (context.op().name == "UniqueWithCountsV2") context.add_output(dtype, {kAny});
}

// Input 0 as [outer, length, inner]. Slice i is all the elements whose second coordinate is i.
class Slices {
 public:
  Slices(const KernelArgs& args, int axis)
      : comparer_(ElementComparer::of(args.dtype(0))),
        data_(args.input(0)),
        shape_(around_axis(args.shape(0), axis)) {}

  std::int64_t length() const { return shape_[1]; }
  // The number of elements in a slice.
  std::int64_t size() const { return shape_[0] * shape_[2]; }

  bool equal(std::int64_t a, std::int64_t b) const {
    for (std::int64_t i = 0; i < size(); ++i) {
      if (!comparer_.equal(element(a, i), element(b, i))) return false;
    }
    return true;
  }
  std::uint64_t hash(std::int64_t slice) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    std::uint64_t hash = 0;
    for (std::int64_t i = 0; i < size(); ++i) {
      hash = (hash ^ comparer_.hash(element(slice, i))) * kGoldenRatio;
      hash ^= hash >> 32U;
    }
    return hash;
  }
  // Writes the tensor that has only these slices.
  void copy(std::span<const std::int64_t> slices, std::byte* next) const {
    for (std::int64_t first = 0; first < size() && !slices.empty(); first += shape_[2]) {
      for (const std::int64_t slice : slices) {
        next = std::copy_n(element(slice, first), shape_[2] * comparer_.size, next);
      }
    }
  }

 private:
  const std::byte* element(std::int64_t slice, std::int64_t i) const {
    const std::int64_t inner = shape_[2];
    return data_ + (((((i / inner * length()) + slice) * inner) + (i % inner)) * comparer_.size);
  }

  ElementComparer comparer_;
  const std::byte* data_;
  Shape shape_;
};

void run_unique_slices(const KernelArgs& args) {
  const int axis = unique_axis(args.shape(0), args.ints(1));
  const Slices slices(args, axis);
  const std::span<std::int64_t> numbers = args.temporary(slices.length());
  const std::span<std::int64_t> firsts = args.temporary(slices.length());
  const std::span<std::int64_t> counts = args.temporary(slices.length());
  // A hash table of the distinct slices' numbers, at most half full.
  constexpr std::int64_t kEmpty = -1;
  const std::size_t mask = std::bit_ceil(2 * (numbers.size() + 1)) - 1;
  const std::span<std::int64_t> table = args.temporary(static_cast<std::int64_t>(mask + 1));
  std::ranges::fill(table, kEmpty);

  std::int64_t distinct = 0;
  for (std::int64_t slice = 0; slice < slices.length(); ++slice) {
    numbers[slice] = distinct;
    // A slice with a NaN equals no other, and stays out of the table.
    if (slices.equal(slice, slice)) {
      std::size_t slot = slices.hash(slice) & mask;
      while (table[slot] != kEmpty && !slices.equal(firsts[table[slot]], slice))
        slot = (slot + 1) & mask;
      if (table[slot] == kEmpty) table[slot] = distinct;
      numbers[slice] = table[slot];
    }
    if (numbers[slice] == distinct) {
      firsts[distinct] = slice;
      counts[distinct++] = 0;
    }
    ++counts[numbers[slice]];
  }
  Shape shape = args.shape(0);
  shape.set(axis, distinct);
  slices.copy(firsts.first(distinct), args.output(0, shape));
  args.set_ints_output(1, numbers);
  if (args.output_count() == 3) args.set_ints_output(2, counts.first(distinct));
}

}  // namespace

void register_unique_slices_ops(OpRegistry& registry) {
  for (const char* name : {"UniqueV2", "UniqueWithCountsV2"}) {
    registry.add({.name = name,
                  .inputs = {input("T", kComparedDTypes), input("Taxis", kIndices)},
                  .attrs = {"out_idx"},
                  .defaults = {{"out_idx", DType::kInt32}},
                  .infer = infer_unique_slices,
                  .prepare = prepare_with_args<run_unique_slices>,
                  .gradient = kNoGradient});
  }
}

}  // namespace kiln
