#include "ops/extended/common/sparse_input.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace kiln {
namespace {

void require_no_negative_size(IntSpan dense_shape) {
  for (const std::int64_t size : dense_shape) {
    require(size >= 0, "a dense shape must have no negative size, but is ", dense_shape);
  }
}

}  // namespace

SparseSizes sparse_sizes(const OpContext& context, SparseParts parts) {
  const Shape indices = with_rank(context.shape(parts.indices), 2, "a sparse tensor's indices");
  const Shape values = with_rank(context.shape(parts.values), 1, "a sparse tensor's values");
  const Shape shape = with_rank(context.shape(parts.dense_shape), 1, "a sparse tensor's shape");
  return {merge_dims(indices[0], values[0], "the numbers of indices and of values"),
          merge_dims(indices[1], shape[0], "the ranks of the indices and of the dense shape")};
}

void add_sparse_outputs(InferContext& context, DType dtype, SparseSizes sizes) {
  context.add_output(DType::kInt64, {sizes.count, sizes.rank});
  context.add_output(dtype, {sizes.count});
  context.add_output(DType::kInt64, {sizes.rank});
}

Coordinates Coordinates::of(const KernelArgs& args, int index) {
  return {args.ints(index).data(), args.shape(index)[0], args.shape(index)[1]};
}

void Coordinates::check_bounds(IntSpan dense_shape) const {
  for (std::int64_t entry = 0; entry < count; ++entry) {
    const IntSpan index = (*this)[entry];
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      if (index[axis] >= 0 && index[axis] < dense_shape[axis]) continue;
      fail("indices[", entry, "] = ", index, " is out of bounds: need 0 <= index < ", dense_shape);
    }
  }
}

void Coordinates::check_order() const {
  for (std::int64_t entry = 1; entry < count; ++entry) {
    const std::strong_ordering order = compare_coordinates((*this)[entry - 1], (*this)[entry]);
    if (std::is_lt(order)) continue;
    fail("indices[", entry, "] = ", (*this)[entry],
         std::is_eq(order) ? " is repeated" : " is out of order. sparse_reorder() sorts entries.");
  }
}

IntSpan Coordinates::sorted_order(const KernelArgs& args) const {
  const std::span<std::int64_t> entries = args.temporary(count);
  std::iota(entries.begin(), entries.end(), 0);
  const auto precedes = [this](std::int64_t a, std::int64_t b) {
    const std::strong_ordering order = compare_coordinates((*this)[a], (*this)[b]);
    return std::is_eq(order) ? a < b : std::is_lt(order);
  };
  if (!std::is_sorted(entries.begin(), entries.end(), precedes)) {
    std::sort(entries.begin(), entries.end(), precedes);
  }
  return entries;
}

std::strong_ordering compare_coordinates(IntSpan a, IntSpan b) {
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) return a[axis] <=> b[axis];
  }
  return std::strong_ordering::equal;
}

std::int64_t dense_position(IntSpan coordinates, IntSpan dense_shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < dense_shape.size(); ++axis) {
    position = (position * dense_shape[axis]) + coordinates[axis];
  }
  return position;
}

Shape checked_dense_shape(IntSpan dense_shape) {
  require_no_negative_size(dense_shape);
  const Shape shape(dense_shape);
  product_of_dims(shape, 0, shape.rank());
  return shape;
}

SparseInput::SparseInput(const KernelArgs& args, SparseParts parts)
    : indices(Coordinates::of(args, parts.indices)),
      values(args.input(parts.values)),
      value_size(size_of(args.dtype(parts.values))),
      dense_shape(args.ints(parts.dense_shape)) {
  require_no_negative_size(dense_shape);
}

SparseWriter::SparseWriter(const KernelArgs& args, int indices_output, int values_output,
                           SparseSizes sizes)
    : next_index_(args.output<std::int64_t>(indices_output, {sizes.count, sizes.rank})),
      next_value_(args.output(values_output, {sizes.count})),
      value_size_(size_of(args.output_dtype(values_output))) {}

std::span<std::int64_t> SparseWriter::append(IntSpan coordinates, const std::byte* value) {
  const std::span<std::int64_t> written(next_index_, coordinates.size());
  next_index_ = std::copy(coordinates.begin(), coordinates.end(), next_index_);
  std::memcpy(next_value_, value, value_size_);
  next_value_ += value_size_;
  return written;
}

void check_row_splits(IntSpan splits, std::int64_t item_count) {
  require(!splits.empty(), "row splits may not be empty");
  require(splits[0] == 0, "row splits must start with 0, not with ", splits[0]);
  for (std::size_t i = 1; i < splits.size(); ++i) {
    require(splits[i] >= splits[i - 1], "row splits must be sorted, but ", splits[i], " follows ",
            splits[i - 1]);
  }
  require(item_count == kAny || splits.back() == item_count,
          "row splits must end with the number of values, ", item_count, ", not with ",
          splits.back());
}

IntSpan checked_row_splits(const KernelArgs& args, int index, std::int64_t item_count) {
  const IntSpan splits = args.ints(index);
  check_row_splits(splits, item_count);
  return splits;
}

std::int64_t longest_row(IntSpan splits) {
  std::int64_t longest = 0;
  for (std::size_t i = 1; i < splits.size(); ++i) {
    longest = std::max(longest, splits[i] - splits[i - 1]);
  }
  return longest;
}

}  // namespace kiln
