/// \file
/// Quantization: storing floats as small integers, and training a model to bear that.
///
/// A quantized tensor holds integer codes, and two floats beside it give the range that the codes
/// stand for. The range is two scalars; with an `axis`, it is two vectors over that axis.
#pragma once

#include <cstdint>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// How codes are laid over a range.
enum class QuantizeMode : std::uint8_t {
  kMinCombined,  ///< Evenly, from the minimum to the maximum.
  kMinFirst,     ///< Likewise, but shifted so that zero falls on a code.
  kScaled,       ///< Code 0 is zero, and the step is the least that covers the range.
};

/// The options of quantize().
struct QuantizeOptions {
  QuantizeMode mode = QuantizeMode::kMinCombined;  ///< How the codes are laid.
  bool round_half_to_even = false;     ///< For kScaled. By default, ties go away from zero.
  bool narrow_range = false;           ///< For kScaled: whether the lowest code stays unused.
  std::int64_t axis = -1;              ///< The axis with a range for each index; -1 for none.
  float ensure_minimum_range = 0.01F;  ///< The range's least width, relative to its bounds or 1.
  std::string name{};                  ///< The node's name.
};

/// The results of quantize().
struct QuantizedTensor {
  Output output;      ///< The codes.
  Output output_min;  ///< The range that was used, which includes zero: its lower bound.
  Output output_max;  ///< Its upper bound.
};

/// The codes of a float32 tensor, in a quantized `dtype` such as DType::kQUInt8.
QuantizedTensor quantize(const Operand& input, const Operand& min_range, const Operand& max_range,
                         DType dtype, const QuantizeOptions& options = {},
                         Location where = Location::here());

/// The options of dequantize().
struct DequantizeOptions {
  QuantizeMode mode = QuantizeMode::kMinCombined;  ///< How the codes are laid.
  bool narrow_range = false;      ///< For kScaled: whether the lowest code is unused.
  std::int64_t axis = -1;         ///< The axis with a range for each index; -1 for none.
  DType dtype = DType::kFloat32;  ///< The result's dtype: float32 or bfloat16.
  std::string name{};             ///< The node's name.
};

/// The floats that codes stand for. A session computes those of constants once.
Output dequantize(const Operand& input, const Operand& min_range, const Operand& max_range,
                  const DequantizeOptions& options = {}, Location where = Location::here());

/// The options of the three fake_quant functions.
struct FakeQuantOptions {
  std::int64_t num_bits = 8;  ///< The bits of a code, from 2 to 16.
  bool narrow_range = false;  ///< Whether the lowest code stays unused.
  std::string name{};         ///< The node's name.
};

/// Clamps float32 `inputs` to a range, which is first shifted so that zero falls on a code, and
/// rounds them to what codes can stand for. The gradient passes inside the range.
Output fake_quant_with_min_max_args(const Operand& inputs, float min = -6, float max = 6,
                                    const FakeQuantOptions& options = {},
                                    Location where = Location::here());

/// The same with scalar tensors for bounds, which get the gradients of the elements beyond them.
Output fake_quant_with_min_max_vars(const Operand& inputs, const Operand& min, const Operand& max,
                                    const FakeQuantOptions& options = {},
                                    Location where = Location::here());

/// The same with vectors for bounds: a range for each index along the last axis.
Output fake_quant_with_min_max_vars_per_channel(const Operand& inputs, const Operand& min,
                                                const Operand& max,
                                                const FakeQuantOptions& options = {},
                                                Location where = Location::here());

/// The options of quantize_and_dequantize() and quantize_and_dequantize_v2().
struct QuantizeAndDequantizeOptions {
  bool signed_input = true;    ///< Whether the codes are signed.
  std::int64_t num_bits = 8;   ///< The bits of a code.
  bool range_given = false;    ///< Whether to use the given range, and not the input's own.
  bool round_half_up = false;  ///< By default, ties go to the even code.
  bool narrow_range = false;   ///< Whether the lowest signed code stays unused.
  std::int64_t axis = -1;      ///< The axis with a range for each index; -1 for none.
  std::string name{};          ///< The node's name.
};

/// Rounds floats to what codes of QuantizeMode::kScaled can stand for. The gradient passes as it
/// is.
Output quantize_and_dequantize(const Operand& input, const Operand& input_min,
                               const Operand& input_max,
                               const QuantizeAndDequantizeOptions& options = {},
                               Location where = Location::here());

/// The same, but the gradient is zero outside [input_min, input_max], even without `range_given`.
Output quantize_and_dequantize_v2(const Operand& input, const Operand& input_min,
                                  const Operand& input_max,
                                  const QuantizeAndDequantizeOptions& options = {},
                                  Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
