// What each elementwise function of floats should give, in long double.
#pragma once

#include <span>

namespace kiln::test {

using Wide = long double;

// Applied to each operation of a formula. It either leaves the value alone, or rounds it to the
// dtype as TensorFlow's kernels would, so that it may overflow on the way.
using Rounding = Wide (*)(Wide);

struct FloatFunction {
  const char* op;
  int arity;
  // The largest error allowed, in units in the last place. A formula is allowed 1 for each rounding
  // on the way, and 0.5 for its last.
  double ulps;
  Wide (*exact)(Wide x, Wide y, Rounding rounded);
};

std::span<const FloatFunction> float_functions();

}  // namespace kiln::test
