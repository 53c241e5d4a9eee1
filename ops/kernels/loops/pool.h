/// \file
/// Pooling over NHWC images, and its gradients.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// Output i pools the inputs from i * stride - pad on. Each window overlaps the image.
struct PoolAxis {
  int64_t input;
  int64_t output;
  int64_t size;
  int64_t stride;
  int64_t pad;

  /// Whether each input is in exactly one window.
  [[gnu::always_inline]] constexpr bool tiles() const {
    return size == stride && (output * stride) - pad >= input;
  }
};

struct PoolShape {
  PoolAxis rows;
  PoolAxis columns;
  int64_t channels;

  /// If so, a gradient may overwrite the image, as long as no two tasks share a window.
  [[gnu::always_inline]] constexpr bool tiles() const { return rows.tiles() && columns.tiles(); }
};

/// One image, and the rows [begin, end) of its result. The pointers are to the image's start.
struct PoolTask {
  const void* image;     ///< What was pooled.
  const void* gradient;  ///< For the gradients: the one that comes in.
  void* result;
  int64_t begin;
  int64_t end;
};

using PoolFn = void (*)(const PoolShape&, const PoolTask&);

/// The loops for a float dtype.
struct PoolLoops {
  PoolFn max;
  PoolFn average;
  PoolFn max_gradient;       ///< Gives a window's gradient to the first of its largest values.
  PoolFn max_relu_gradient;  ///< The same, if that value is above zero.
  PoolFn max_select;         ///< Pools `gradient` by taking what lies where `image` is largest.
  PoolFn average_gradient;   ///< Does not read `image`.
};

struct PoolKernels {
  PoolLoops float32;
  PoolLoops float64;
  PoolFn max_int32;
  PoolFn max_int64;
  PoolFn max_uint8;
};
KILN_DECLARE_KERNELS(PoolKernels)

}  // namespace kiln::kernels
