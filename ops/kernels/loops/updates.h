/// \file
/// The optimizers' update rules, each in one pass over a variable, its slots and its gradient.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// The slots and the scalars of each rule, in the order of its op's inputs.
enum class UpdateRule : uint8_t {
  kGradientDescent,  ///< No slot. Learning rate.
  kMomentum,         ///< Accumulator. Learning rate, momentum. The flag is Nesterov's form.
  kAdam,             ///< m, v. Both powers, learning rate, both betas, epsilon. The same flag.
  kRmsProp,          ///< Mean square, momentum. Learning rate, decay, momentum, epsilon.
  kCenteredRmsProp,  ///< Mean, and then as kRmsProp.
  kAdagrad,          ///< Accumulator. Learning rate, epsilon. The flag lets the slot change.
};

/// The operands of one update.
template <typename T>
struct Update {
  UpdateRule rule;
  bool flag;
  T* variable;
  T* slots[3];
  T scalars[6];
};

/// Each updates `count` elements from `first` on. `gradient` holds just those.
struct UpdateKernels {
  void (*apply_float)(const Update<float>& update, int64_t first, const float* gradient,
                      int64_t count);
  void (*apply_double)(const Update<double>& update, int64_t first, const double* gradient,
                       int64_t count);
};

KILN_DECLARE_KERNELS(UpdateKernels)

}  // namespace kiln::kernels
