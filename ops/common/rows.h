// From indices to row numbers, for the ops that gather and scatter.
//
// The indices choose along a tensor's leading dimensions, and a row is all that lies under one
// choice. With indices of shape [n, 2] into a tensor of shape [3, 4, 5], there are 12 rows of 5
// elements, and the index (2, 1) names row 2 * 4 + 1 = 9.
#pragma once

#include <cstdint>

#include "runtime/op/kernel.h"

namespace kiln {

// Whether the op's bad_indices_policy says to skip an index that is out of range, rather than fail.
// Throws UnimplementedError for a policy that Kiln does not know.
bool ignores_bad_indices(const Attrs& attrs);
// The attributes that give the ops of a gradient the same policy.
Attrs bad_indices_attrs(const Attrs& attrs);

// Checks an input of indices as the kernel runs, and turns it into row numbers.
class RowFinder {
 public:
  // The row number for an index that is out of range, if the op ignores those.
  static constexpr std::int64_t kNoRow = -1;

  // The input is an array of shape `positions`, each of whose entries has one coordinate for every
  // dimension of `dims`. Rows are numbered through `dims` in row-major order.
  RowFinder(PrepareContext& context, int input, const Shape& positions, const Shape& dims);

  std::int64_t count() const { return count_; }
  bool may_find_no_row() const { return ignores_bad_indices_; }
  // count() row numbers, in the kernel's scratch memory.
  const std::int64_t* operator()(const RunContext& run) const;

 private:
  template <class Index>
  void find(const Index* indices, std::int64_t* rows) const;
  [[noreturn]] void refuse(const void* indices, std::int64_t position) const;

  int input_;
  DType dtype_;
  Shape positions_;
  Shape dims_;
  std::int64_t count_;
  ScratchBlock rows_;
  bool ignores_bad_indices_;
};

// How GatherNd's or ScatterNd's indices divide a tensor's shape. The size of their last dimension
// is the number of the tensor's dimensions that they choose along.
struct NdIndexing {
  Shape positions;  // Of the indices, without their last dimension.
  Shape indexed;    // The dimensions that the indices choose along.
  Shape row;        // The other dimensions.

  // Parts that cannot be known yet have unknown rank.
  NdIndexing(const Shape& tensor, const Shape& indices);
};

}  // namespace kiln
