// What the ops of connectionist temporal classification (CTC) share. Each takes logits of shape
// [time, batch, classes] as input 0, and the sequences' lengths as its last input. One class is the
// blank. They compute with logarithms of probabilities, in float64 whatever the dtype.
#pragma once

#include <cstdint>
#include <limits>

#include "runtime/op/op.h"

namespace kiln {

inline constexpr double kLogOfZero = -std::numeric_limits<double>::infinity();

// log(exp(a) + exp(b)).
double log_add(double a, double b);

// TensorFlow 1.14 lacks the type attribute "T", so a node has it only for float64.
inline constexpr Param kCtcLogits = input(nullptr, kFloats);
Attrs ctc_dtype_attrs(DType dtype);

// The shape of the logits, checked against the lengths.
Shape ctc_logits_shape(const OpContext& context);

struct CtcScores {
  explicit CtcScores(const OpContext& context);

  // Throws for a sequence that is longer than the logits.
  void check_lengths(const RunContext& run) const;
  std::int64_t length(const RunContext& run, std::int64_t sequence) const {
    return run.input<std::int32_t>(lengths_input)[sequence];
  }
  // Where one step of a sequence begins in the logits.
  std::int64_t offset(std::int64_t step, std::int64_t sequence) const {
    return ((step * batch) + sequence) * classes;
  }
  double logit(const RunContext& run, std::int64_t index) const {
    return dtype == DType::kFloat32 ? run.input<float>(0)[index] : run.input<double>(0)[index];
  }
  // What to subtract from the logits at `offset` to make them logarithms of probabilities.
  double normalizer(const RunContext& run, std::int64_t offset) const;
  // Writes an element of an output that has the logits' dtype.
  void write(const RunContext& run, int output, std::int64_t index, double value) const;

  DType dtype;
  int lengths_input;
  std::int64_t time;
  std::int64_t batch;
  std::int64_t classes;
};

}  // namespace kiln
