// Writing 16-bit PCM WAV files in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kiln/shape.h"

namespace kiln {

// Throws InvalidArgumentError if no file can hold audio of this shape, [frames, channels].
void check_wav_shape(const Shape& audio);
std::size_t wav_file_bytes(std::int64_t samples);
// Fills `file`, which has that many bytes. Samples outside [-1, 1] are clipped.
void write_wav(std::span<const float> samples, std::int64_t channels, std::int64_t sample_rate,
               std::span<char> file);

}  // namespace kiln
