// Seeded random graphs, with views, variables, control edges, convolutions, branches, loops and
// gradients. Every tensor is a square matrix, so that any op can take any other's result.
#pragma once

#include <random>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::test {

class RandomGraph {
 public:
  // One seed gives the same graph, and the same numbers, in either dtype.
  explicit RandomGraph(unsigned seed, DType dtype = DType::kFloat32, int op_count = 40);

  Graph graph;
  Output input;
  Tensor feed;
  std::vector<Output> fetches;
  Targets targets;

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }
  Output any();
  Tensor noise(const Shape& shape);
  Output add_op();
  Output add_image_op(const Output& a);
  Output add_control_flow(const Output& a, const Output& b);
  Output add_state_op(const Output& a);

  std::mt19937 random_;
  DType dtype_;
  std::int64_t size_;
  // Such a graph writes no variable, and has no op whose slope jumps, since rounding could then
  // put a value on either side of the jump.
  bool differentiated_;
  std::vector<Variable> variables_;
  std::vector<Output> pool_;
};

}  // namespace kiln::test
