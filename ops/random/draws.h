// The kernels of the core's random ops, for any source of blocks. The stateless ops and those of
// tf.random.Generator use them too.
#pragma once

#include <cstdint>

#include "ops/random/stream.h"
#include "runtime/op/op.h"

namespace kiln {

inline constexpr DTypeSet kRandomFloats = kFloats | kNarrowFloats;

enum class FloatDistribution : std::uint8_t { kUniform, kNormal, kTruncatedNormal };

// Fills output 0, which has one of kRandomFloats.
Kernel random_floats_kernel(const PrepareContext& context, FloatDistribution distribution,
                            const BlockSource& source);
// Fills output 0 with integers from that input's value up to the next input's.
Kernel random_integers_kernel(const PrepareContext& context, int minval_input,
                              const BlockSource& source);

// For an op whose first inputs are logits and a number of samples.
void infer_multinomial(InferContext& context);
Kernel multinomial_kernel(PrepareContext& context, const BlockSource& source);
double multinomial_cost(const SizedContext& context);

// For an op that shuffles input 0 along its first axis.
Kernel shuffle_kernel(PrepareContext& context, const BlockSource& source);
double shuffle_cost(const SizedContext& context);

}  // namespace kiln
