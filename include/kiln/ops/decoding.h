/// \file
/// Tensors from the bytes in strings: raw numbers, lines of CSV, and WAV audio.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of decode_raw().
struct DecodeRawOptions {
  bool little_endian = true;  ///< The order of the bytes in each number.
  /// The int32 number of bytes to cut each string to, or to pad it to with zeros. Without it, the
  /// strings must be equally long.
  Operand fixed_length = std::nullopt;
  std::string name{};  ///< The node's name.
};

/// The bytes of each string as numbers of `out_type`, along a new last axis.
Output decode_raw(const Operand& input_bytes, DType out_type, const DecodeRawOptions& options = {},
                  Location where = Location::here());

/// The options of decode_csv().
struct DecodeCsvOptions {
  char field_delim = ',';       ///< What separates the fields.
  bool use_quote_delim = true;  ///< Whether a field may be in double quotes, as in RFC 4180.
  std::string na_value{};       ///< A field with this text counts as empty.
  std::vector<std::int64_t> select_cols{};  ///< The columns to read, in ascending order; or all.
  std::string name{};                       ///< The node's name.
};

/// One tensor for each column of `records`, whose strings are lines of CSV. A column has the dtype
/// of its item in `record_defaults`: float32, float64, int32, int64 or string. That item is the
/// value of an empty field; if it has no elements, an empty field is an error.
std::vector<Output> decode_csv(const Operand& records, const OperandList& record_defaults,
                               const DecodeCsvOptions& options = {},
                               Location where = Location::here());

/// The options of decode_wav().
struct DecodeWavOptions {
  /// Drops channels, or repeats the last, to have this many; -1 keeps those of the file.
  int desired_channels = -1;
  /// Cuts the audio, or pads it with silence, to this length; -1 keeps that of the file.
  int desired_samples = -1;
  std::string name{};  ///< The node's name.
};

/// The results of decode_wav().
struct DecodedWav {
  Output audio;        ///< float32 from -1 to 1, `[samples, channels]`.
  Output sample_rate;  ///< An int32 scalar: samples a second.
};

/// Decodes a scalar string that holds a 16-bit PCM WAV file.
DecodedWav decode_wav(const Operand& contents, const DecodeWavOptions& options = {},
                      Location where = Location::here());

/// A scalar string that holds float32 `audio`, `[samples, channels]`, as a 16-bit PCM WAV file.
/// Samples are clamped to the range from -1 to 1.
Output encode_wav(const Operand& audio, const Operand& sample_rate, const OpOptions& options = {},
                  Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
