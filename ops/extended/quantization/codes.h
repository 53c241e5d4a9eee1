// The arithmetic of TensorFlow's quantized tensors.
//
// A quantized tensor holds integer *codes*. Its *range*, two floats that travel beside it, says
// what the lowest and the highest code stand for. A *step* is the distance between neighbouring
// codes.
//
// TensorFlow converts between codes and reals in two ways, which differ in the last bit: in float64
// for single values, and in float32 for whole tensors. Each op here uses the one that TensorFlow's
// uses, since a code that is off by one can grow into a visible difference.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "runtime/op/op.h"

namespace kiln {

inline constexpr DTypeSet kQUInt8s = DTypeSet::of({DType::kQUInt8});
inline constexpr DTypeSet kQInt32s = DTypeSet::of({DType::kQInt32});
inline constexpr DTypeSet kByteCodes = DTypeSet::of({DType::kQInt8, DType::kQUInt8});

struct RealRange {
  float min = 0;
  float max = 0;
};

// The codes of a quantized dtype.
struct CodeLimits {
  explicit CodeLimits(DType dtype);

  double steps() const { return static_cast<double>(highest - lowest); }
  // `code` without its fraction, or the nearest limit. NaN becomes 0.
  std::int32_t saturate(double code) const {
    if (std::isnan(code)) return 0;
    return static_cast<std::int32_t>(
        std::clamp(code, static_cast<double>(lowest), static_cast<double>(highest)));
  }

  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

// Codes of one dtype with their range, which is shifted so that zero falls on a code.
class CodeScale {
 public:
  CodeScale(DType dtype, RealRange range);

  float step() const { return (range_.max - range_.min) / static_cast<float>(limits_.steps()); }

  // In float64.
  float exact_real(std::int64_t code) const;
  double unbounded_code(float real) const;
  std::int32_t exact_code(float real) const { return limits_.saturate(unbounded_code(real)); }

  // In float32.
  float real(std::int32_t code) const {
    return real_of_zero_code_ + (static_cast<float>(code) * real_per_code_);
  }
  std::int32_t code(float real) const {
    constexpr float kLargestInt32 = 2147483520.0F;  // That a float can hold.
    return limits_.saturate(std::min(std::round(real * codes_per_real_) - shift_, kLargestInt32));
  }

 private:
  CodeLimits limits_;
  RealRange range_;
  float real_per_code_;
  float real_of_zero_code_;
  float codes_per_real_;
  float shift_;
};

// Reading and writing codes, so that a kernel need not be compiled for each dtype.
std::int32_t load_code(DType dtype, const std::byte* codes, std::int64_t index);
void store_code(DType dtype, std::byte* codes, std::int64_t index, std::int64_t code);

// TensorFlow widens a code by way of float32, which drops the low bits of a large one.
inline std::int64_t widened_code(std::int64_t code) {
  return static_cast<std::int64_t>(static_cast<float>(code));
}

// `real` without its fraction, within +-2^62. NaN becomes 0.
std::int64_t bounded_integer(double real);

// The range in inputs or outputs `first` and `first + 1`.
RealRange input_range(const RunContext& run, int first);
void set_output_range(RunContext& run, int first, RealRange range);

// For shape rules: checks that inputs [first, first + count) each have one element.
void check_range_inputs(const OpContext& context, int first, int count);
// Adds an output of codes, and two for its range.
void add_quantized_outputs(InferContext& context, DType dtype, const Shape& shape);
// The dtype attribute `name`, which must be one of `dtypes`.
DType code_dtype_attr(const OpContext& context, const char* name, DTypeSet dtypes);

// The OpDef::data of a quantized op that shares a shape rule with an op on floats.
struct FloatOp {
  const OpDef* op = nullptr;
  std::vector<const char*> attrs{};  // That the two ops share.

  static const FloatOp& of(const OpDef& quantized);
  Attrs attrs_from(const Attrs& quantized) const;
};

// The shape that this op would give for floats in the shapes of `inputs`. Integer inputs are passed
// as they are.
Shape shape_of_float_op(const OpContext& context, const std::vector<int>& inputs);

// A signature that ends in `count` bounds of ranges.
std::vector<Param> with_range_inputs(std::vector<Param> inputs, int count);

}  // namespace kiln
