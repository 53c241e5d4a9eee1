// The kernel of an op that only moves elements, to positions that are known at plan time. This pads
// a vector of 3 elements with 2 zeros in front:
//
//   const Grid output(context.output_shape(0));
//   return CopyList(context)
//       .fill(CopyList::kZero, Grid(output).narrow(0, 0, 2))
//       .copy(0, Grid(context.shape(0)), Grid(output).narrow(0, 2, 3))
//       .kernel();
#pragma once

#include <vector>

#include "ops/array/grid.h"
#include "runtime/op/kernel.h"

namespace kiln {

// Strided copies that run in the order they were added. Grids are of the whole input or output.
class CopyList {
 public:
  // In place of an input's index: the element zero.
  static constexpr int kZero = -1;
  // In place of an input's index: what earlier copies wrote to the same output.
  static constexpr int kOutput = -2;

  explicit CopyList(PrepareContext& context);
  CopyList(const CopyList&) = delete;
  CopyList& operator=(const CopyList&) = delete;
  ~CopyList();

  CopyList& copy(int input, const Grid& from, const Grid& to, int output = 0);
  // Copies a grid of an input to the whole of an output, in the grid's order.
  CopyList& extract(int input, const Grid& from, int output = 0);
  // Sets a grid of output 0 to a scalar input.
  CopyList& fill(int input, const Grid& to);

  // An output that is just a run of one input's bytes becomes a view, and is not copied.
  Kernel kernel();

 private:
  struct Entry;
  bool make_view(const Entry& entry);

  PrepareContext& context_;
  std::vector<Entry> entries_;
};

}  // namespace kiln
