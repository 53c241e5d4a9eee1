#include "ops/extended/recurrent/ctc_scores.h"

#include <algorithm>
#include <cmath>

namespace kiln {

double log_add(double a, double b) {
  if (a == kLogOfZero) return b;
  if (b == kLogOfZero) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Attrs ctc_dtype_attrs(DType dtype) {
  return dtype == DType::kFloat32 ? Attrs() : Attrs{{"T", dtype}};
}

Shape ctc_logits_shape(const OpContext& context) {
  Shape shape = with_rank(context.shape(0), 3, "the logits");
  const Shape lengths = with_rank(context.shape(context.input_count() - 1), 1, "sequence_length");
  shape.set(1, merge_dims(shape[1], lengths[0], "the batch size and the size of sequence_length"));
  require(shape[0] != 0, "max_time is 0");
  require(shape[2] != 0 && shape[2] <= std::numeric_limits<std::int32_t>::max(),
          "the logits cannot have ", shape[2], " classes");
  return shape;
}

CtcScores::CtcScores(const OpContext& context)
    : dtype(context.dtype(0)),
      lengths_input(context.input_count() - 1),
      time(context.shape(0)[0]),
      batch(context.shape(0)[1]),
      classes(context.shape(0)[2]) {}

void CtcScores::check_lengths(const RunContext& run) const {
  for (std::int64_t sequence = 0; sequence < batch; ++sequence) {
    require(length(run, sequence) <= time, "sequence_length(", sequence, ") <= ", time,
            " must hold, but it is ", length(run, sequence));
  }
}

double CtcScores::normalizer(const RunContext& run, std::int64_t offset) const {
  double largest = kLogOfZero;
  for (std::int64_t c = 0; c < classes; ++c) largest = std::max(largest, logit(run, offset + c));
  double sum = 0;
  for (std::int64_t c = 0; c < classes; ++c) sum += std::exp(logit(run, offset + c) - largest);
  return largest + std::log(sum);
}

void CtcScores::write(const RunContext& run, int output, std::int64_t index, double value) const {
  if (dtype == DType::kFloat32) {
    run.output<float>(output)[index] = static_cast<float>(value);
  } else {
    run.output<double>(output)[index] = value;
  }
}

}  // namespace kiln
