/// \file
/// Fourier transforms, and features of audio.
///
/// A transform works on the last one, two or three dimensions, and those before are a batch. It
/// takes O(n log n) time for any length n up to 2^27, and is fastest if n has no prime factor but
/// 2, 3 and 5. As in NumPy, the forward transform is not scaled, and the inverse divides by n.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The discrete Fourier transform of the last dimension of a complex tensor.
Output fft(const Operand& input, const OpOptions& options = {}, Location where = Location::here());
/// fft() over the last two dimensions.
Output fft2d(const Operand& input, const OpOptions& options = {},
             Location where = Location::here());
/// fft() over the last three dimensions.
Output fft3d(const Operand& input, const OpOptions& options = {},
             Location where = Location::here());
/// The inverse of fft().
Output ifft(const Operand& input, const OpOptions& options = {}, Location where = Location::here());
/// The inverse of fft2d().
Output ifft2d(const Operand& input, const OpOptions& options = {},
              Location where = Location::here());
/// The inverse of fft3d().
Output ifft3d(const Operand& input, const OpOptions& options = {},
              Location where = Location::here());

/// The first `n / 2 + 1` frequencies of a real signal; the others are their conjugates.
///
/// `fft_length` is the int32 vector `{n}`: the signal is cropped, or padded with zeros, to that
/// length. By default it is the signal's own.
Output rfft(const Operand& input, const Operand& fft_length = std::nullopt,
            const OpOptions& options = {}, Location where = Location::here());
/// rfft() over the last two dimensions, with two lengths. Only the last dimension is halved.
Output rfft2d(const Operand& input, const Operand& fft_length = std::nullopt,
              const OpOptions& options = {}, Location where = Location::here());
/// rfft() over the last three dimensions, with three lengths. Only the last dimension is halved.
Output rfft3d(const Operand& input, const Operand& fft_length = std::nullopt,
              const OpOptions& options = {}, Location where = Location::here());

/// The inverse of rfft(): the real signal of `fft_length` samples that has these frequencies.
///
/// The frequencies are cropped or padded to fit. By default, m of them give `2 * (m - 1)` samples.
Output irfft(const Operand& input, const Operand& fft_length = std::nullopt,
             const OpOptions& options = {}, Location where = Location::here());
/// The inverse of rfft2d().
Output irfft2d(const Operand& input, const Operand& fft_length = std::nullopt,
               const OpOptions& options = {}, Location where = Location::here());
/// The inverse of rfft3d().
Output irfft3d(const Operand& input, const Operand& fft_length = std::nullopt,
               const OpOptions& options = {}, Location where = Location::here());

/// The options of hann_window() and hamming_window().
struct SignalWindowOptions {
  /// Whether a window of even length is one period of its cosine, as spectra need; or symmetric.
  /// As in TensorFlow, one of odd length is always symmetric.
  bool periodic = true;
  DType dtype = DType::kFloat32;  ///< The type of the elements.
  std::string name{};             ///< The node's name.
};

/// A constant vector that rises from 0 to 1 and falls again, along a cosine.
Output hann_window(const Graph& graph, std::int64_t window_length,
                   const SignalWindowOptions& options = {}, Location where = Location::here());
/// Like hann_window(), but from 0.08.
Output hamming_window(const Graph& graph, std::int64_t window_length,
                      const SignalWindowOptions& options = {}, Location where = Location::here());

/// The options of frame().
struct FrameOptions {
  bool pad_end = false;  ///< Whether to keep the frames that run past the end, by padding them.
  Operand pad_value = std::nullopt;  ///< A scalar, for `pad_end`. By default, 0.
  std::int64_t axis = -1;            ///< The dimension to cut.
  std::string name{};                ///< The result's name.
};

/// Cuts a dimension into frames that begin `frame_step` apart, and may overlap: `[..., samples]`
/// gives `[..., frames, frame_length]`.
Output frame(const Operand& signal, std::int64_t frame_length, std::int64_t frame_step,
             const FrameOptions& options = {}, Location where = Location::here());

/// The options of stft().
struct StftOptions {
  /// The length of each transform. By default, the least power of two that holds a frame.
  std::optional<std::int64_t> fft_length{};
  Operand window = std::nullopt;  ///< What each frame is multiplied by. By default, hann_window().
  bool pad_end = false;           ///< As for frame().
  std::string name{};             ///< The result's name.
};

/// The short-time Fourier transform: real `[..., samples]` gives complex
/// `[..., frames, fft_length / 2 + 1]`.
Output stft(const Operand& signals, std::int64_t frame_length, std::int64_t frame_step,
            const StftOptions& options = {}, Location where = Location::here());

/// The options of audio_spectrogram().
struct AudioSpectrogramOptions {
  bool magnitude_squared = false;  ///< Whether to square the magnitudes, as mfcc() needs.
  std::string name{};              ///< The node's name.
};

/// The magnitudes of the frequencies in Hann windows that begin `stride` samples apart.
///
/// float32 `[samples, channels]` gives `[channels, frames, n / 2 + 1]`, where n is the least power
/// of two that holds a window. It cannot be differentiated; stft() can.
Output audio_spectrogram(const Operand& input, std::int64_t window_size, std::int64_t stride,
                         const AudioSpectrogramOptions& options = {},
                         Location where = Location::here());

/// The options of mfcc().
struct MfccOptions {
  /// In hertz. As in TensorFlow, one that lies past the spectrogram's last bin gives only zeros.
  double upper_frequency_limit = 4000;
  double lower_frequency_limit = 20;           ///< In hertz.
  std::int64_t filterbank_channel_count = 40;  ///< The number of mel bands; at most 65,536.
  std::int64_t dct_coefficient_count = 13;     ///< At most the number of bands.
  std::string name{};                          ///< The node's name.
};

/// Mel-frequency cepstral coefficients, `[channels, frames, dct_coefficient_count]`, from the
/// squared magnitudes of audio_spectrogram(). `sample_rate` is an int32 scalar. It cannot be
/// differentiated.
Output mfcc(const Operand& spectrogram, const Operand& sample_rate, const MfccOptions& options = {},
            Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
