// The kernel of an op that only moves elements, to places that the plan knows.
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
  // Makes a whole output of the grid.
  CopyList& extract(int input, const Grid& from, int output = 0);
  // Sets a grid of output 0 to a scalar input.
  CopyList& fill(int input, const Grid& to);

  // An output that is just a run of one input's bytes becomes a view, and is not copied.
  Kernel kernel();

 private:
  struct Step;
  bool make_view(const Step& step);

  PrepareContext& context_;
  std::vector<Step> steps_;
};

}  // namespace kiln
