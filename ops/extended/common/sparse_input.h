// Sparse and ragged tensors as the inputs of an op.
//
// A sparse tensor is three tensors: `indices`, a matrix with the coordinates of one entry in each
// row; `values`, a vector with the value of each entry; and `dense_shape`. Its entries are in order
// if their coordinates increase as in a dense row-major tensor.
//
// A ragged tensor is its values, and a vector of row splits for each ragged dimension: row i is
// the items from splits[i] up to splits[i + 1].
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ops/extended/common/kernel_args.h"

namespace kiln {

using IntSpan = std::span<const std::int64_t>;

inline constexpr Param kInt64Input = input(DType::kInt64);

// The positions of a sparse tensor's parts among an op's inputs.
struct SparseParts {
  // Three inputs that follow each other.
  constexpr SparseParts(int first) : SparseParts(first, first + 1, first + 2) {}
  constexpr SparseParts(int indices, int values, int dense_shape)
      : indices(indices), values(values), dense_shape(dense_shape) {}

  int indices;
  int values;
  int dense_shape;
};

// For shape rules. Either may be kAny.
struct SparseSizes {
  std::int64_t count = kAny;  // Of the entries.
  std::int64_t rank = kAny;
};
// Checks that the shapes of the parts agree.
SparseSizes sparse_sizes(const OpContext& context, SparseParts parts);
// Adds the three outputs of a sparse tensor.
void add_sparse_outputs(InferContext& context, DType dtype, SparseSizes sizes);

// A matrix with the coordinates of one entry in each row.
struct Coordinates {
  // Input `index`, a matrix of int32 or int64.
  static Coordinates of(const KernelArgs& args, int index);

  IntSpan operator[](std::int64_t entry) const {
    return {data + (entry * rank), static_cast<std::size_t>(rank)};
  }
  // Each throws InvalidArgumentError, naming the first entry at fault.
  void check_bounds(IntSpan dense_shape) const;
  void check_order() const;  // Refuses a repeated entry too.
  // The numbers of the entries, sorted by their coordinates. Equal entries keep their order.
  IntSpan sorted_order(const KernelArgs& args) const;

  const std::int64_t* data = nullptr;
  std::int64_t count = 0;
  std::int64_t rank = 0;
};

// Row-major order.
std::strong_ordering compare_coordinates(IntSpan a, IntSpan b);
// The position in a dense tensor, whose size must fit 63 bits, of coordinates that lie inside it.
std::int64_t dense_position(IntSpan coordinates, IntSpan dense_shape);
// Refuses a negative size, too high a rank, and a number of elements that overflows.
Shape checked_dense_shape(IntSpan dense_shape);

// For kernels, after sparse_sizes() has accepted the parts.
struct SparseInput {
  // Refuses a negative size, but does not look at the indices.
  SparseInput(const KernelArgs& args, SparseParts parts);

  std::int64_t count() const { return indices.count; }
  std::int64_t rank() const { return indices.rank; }
  const std::byte* value(std::int64_t entry) const { return values + (entry * value_size); }

  Coordinates indices;
  const std::byte* values;
  std::size_t value_size;
  IntSpan dense_shape;
};

// Makes the outputs for the indices and values of a sparse result, and fills them in turn.
class SparseWriter {
 public:
  SparseWriter(const KernelArgs& args, int indices_output, int values_output, SparseSizes sizes);

  // Returns the new entry's coordinates, which the caller may still change.
  std::span<std::int64_t> append(IntSpan coordinates, const std::byte* value);

 private:
  std::int64_t* next_index_;
  std::byte* next_value_;
  std::size_t value_size_;
};

// Refuses row splits unless they begin with 0 and never decrease, and, if `item_count` is not kAny,
// end with it.
void check_row_splits(IntSpan splits, std::int64_t item_count);
// Input `index`, after that check.
IntSpan checked_row_splits(const KernelArgs& args, int index, std::int64_t item_count);
// The length of the longest row.
std::int64_t longest_row(IntSpan splits);

}  // namespace kiln
