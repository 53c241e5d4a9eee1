/// \file
/// Attention, softmax(Q K') V, and its gradient, for a batch of heads.
///
/// A task packs a head's keys and values, and then takes a band of its queries at a time. Their
/// scores are computed, normalized and used while they are in the cache. So the memory is linear in
/// the length, and each row's softmax is the one that the separate ops would give. The gradient
/// computes the scores again.
#pragma once

#include <cstdint>

#include "ops/kernels/product.h"

namespace kiln::kernels {

/// Queries are `[queries, depth]`, keys `[keys, depth]` and values `[keys, value_depth]`. No size
/// is zero.
struct AttentionShape {
  int64_t heads = 1;  ///< Of all examples.
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t value_depth = 1;
};

/// The points at which the caller may change a band of scores, as a scale, a mask or dropout does.
enum class ScoreStage : uint8_t {
  kLogits,           ///< Before the softmax.
  kWeights,          ///< After it.
  kWeightsGradient,  ///< Before the softmax's gradient.
  kLogitsGradient,   ///< After it.
};

/// Takes the stage, the head, the queries, and their rows of scores.
using AdjustScores = FunctionRef<void(ScoreStage, int64_t, Range, float*)>;

/// A result: one matrix for each head, laid out as Matrices says.
struct ResultMatrices {
  float* data = nullptr;
  int64_t row_stride = 0;
  const BatchMap* map = nullptr;  ///< In floats.
};

struct AttentionOperands {
  Matrices queries;
  Matrices keys;
  Matrices values;
};

class Attention {
 public:
  Attention(const AttentionShape& shape, const Target& target, bool backward);

  int64_t task_count() const { return shape_.heads * parts_; }
  int64_t scratch_floats() const { return worker_floats_ * threads_; }

  void run(const AttentionOperands& operands, AdjustScores adjust, const ResultMatrices& result,
           float* scratch, const Workers& workers) const;

  /// `gradients` are those of the queries, the keys and the values.
  void run_backward(const AttentionOperands& operands, const Matrices& result_gradient,
                    AdjustScores adjust, const ResultMatrices (&gradients)[3], float* scratch,
                    const Workers& workers) const;

 private:
  class Head;

  void each_task(float* scratch, const Workers& workers,
                 FunctionRef<void(Head&, Range)> body) const;

  AttentionShape shape_;
  Target target_;  // For the products, each of which has one thread.
  int threads_ = 1;
  int64_t parts_ = 1;  // Of each head's queries.
  int64_t band_ = 1;
  int64_t worker_floats_ = 0;
};

}  // namespace kiln::kernels
