// Fourier transforms, frames and windows, and features of audio.
#include <complex>
#include <string>

#include "kiln/gradients.h"
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/signal.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Input spectrum(const Shape& shape) { return uniform(DType::kComplex64, shape, -1, 1); }
Input wide_spectrum(const Shape& shape) { return uniform(DType::kComplex128, shape, -1, 1); }
Input sample_rate(std::int32_t hertz) { return Tensor::scalar(hertz); }

Builder raw(const std::string& type, const Attrs& attrs = {}) {
  return [=](In x) { return add_tensor(type, x.all(), attrs); };
}

}  // namespace

KILN_OP_CASES(cases) {
  // Each radix, lengths with other factors, and halves of both kinds.
  for (const int length : {1, 2, 3, 7, 14, 16, 30, 45, 101}) {
    const std::string suffix = "_" + std::to_string(length);
    cases.add("fft" + suffix, {spectrum({2, length})}, [](In x) { return ops::fft(x[0]); });
    cases.add("ifft" + suffix, {wide_spectrum({length})}, [](In x) { return ops::ifft(x[0]); });
    cases.add("rfft" + suffix, {f64({2, length})}, [](In x) { return ops::rfft(x[0]); });
    cases.add("irfft" + suffix, {spectrum({2, (length / 2) + 1})},
              [length](In x) { return ops::irfft(x[0], {length}); });
  }
  cases.add("fft2d", {spectrum({2, 3, 4})}, [](In x) { return ops::fft2d(x[0]); }).second_order();
  cases.add("ifft2d", {spectrum({7, 2})}, [](In x) { return ops::ifft2d(x[0]); });
  cases.add("fft3d", {wide_spectrum({3, 2, 4})}, [](In x) { return ops::fft3d(x[0]); });
  cases.add("ifft3d", {spectrum({2, 3, 1, 4})}, [](In x) { return ops::ifft3d(x[0]); });
  cases.add("fft_empty", {spectrum({0, 4})}, [](In x) { return ops::fft(x[0]); });
  cases.add("fft_of_length_0", {spectrum({2, 0})}, [](In x) { return ops::fft2d(x[0]); });
  cases.add("fft_large_prime", {wide_spectrum({10007}).differentiated(false)},
            [](In x) { return ops::fft(x[0]) / 100; });
  cases.add("rfft_many_frames", {f32({40, 256}).differentiated(false)},
            [](In x) { return ops::rfft(x[0]) / 16; });
  cases.add("fft_low_rank", {spectrum({4})}, [](In x) { return ops::fft2d(x[0]); }).fails("rank");
  cases.add("fft_of_reals", {f32({4})}, [](In x) { return ops::fft(x[0]); }).fails("complex64");
}

KILN_OP_CASES(cases) {
  cases.add("rfft_cropped", {f32({2, 9})}, [](In x) { return ops::rfft(x[0], {6}); })
      .second_order();
  cases.add("rfft_padded", {f32({2, 5})}, [](In x) { return ops::rfft(x[0], {8}); });
  cases.add("rfft_fed_length", {f32({2, 5}), ints({7})},
            [](In x) { return ops::rfft(x[0], x[1]); });
  cases.add("irfft_default", {wide_spectrum({2, 5})}, [](In x) { return ops::irfft(x[0]); })
      .second_order();
  cases.add("irfft_cropped", {spectrum({6})}, [](In x) { return ops::irfft(x[0], {5}); });
  cases.add("irfft_padded", {spectrum({3})}, [](In x) { return ops::irfft(x[0], {10}); });
  cases.add("rfft2d", {f32({2, 3, 4})}, [](In x) { return ops::rfft2d(x[0]); });
  cases.add("rfft2d_resized", {f64({5, 3})}, [](In x) { return ops::rfft2d(x[0], {4, 5}); });
  cases.add("irfft2d", {spectrum({2, 3, 3})}, [](In x) { return ops::irfft2d(x[0]); });
  cases.add("irfft2d_resized", {wide_spectrum({3, 5})},
            [](In x) { return ops::irfft2d(x[0], {4, 5}); });
  cases.add("rfft3d", {f32({3, 2, 4})}, [](In x) { return ops::rfft3d(x[0]); });
  cases.add("rfft3d_cropped", {f64({2, 3, 3, 4}), ints({2, 2, 3})},
            [](In x) { return ops::rfft3d(x[0], x[1]); });
  cases.add("irfft3d", {spectrum({3, 2, 3})}, [](In x) { return ops::irfft3d(x[0]); });
  cases.add("irfft3d_cropped", {wide_spectrum({3, 3, 4})},
            [](In x) { return ops::irfft3d(x[0], {2, 3, 3}); });
  cases.add("rfft_of_length_0", {f32({2, 0})}, [](In x) { return ops::rfft(x[0]); });
  // TensorFlow leaves this result uninitialized.
  cases.add("rfft_of_nothing", {f32({2, 0}).differentiated(false), ints({4})}, raw("RFFT"))
      .expect({Tensor(DType::kComplex64, {2, 3})});
  cases.add("rfft_too_short", {f32({3}), ints({4})}, raw("RFFT"))
      .fails("must have length of at least 4");
  cases.add("irfft_too_short", {spectrum({2}), ints({4})}, raw("IRFFT"))
      .fails("must have length of at least 3");
  cases.add("negative_length", {f32({3}), ints({-1})}, raw("RFFT")).fails("must not be negative");
  cases.add("two_lengths", {f32({3}), ints({2, 2})}, raw("RFFT")).fails("must have shape [1]");
  cases
      .add("mixed_precision", {f32({4}), ints({4})},
           raw("RFFT", {{"Tcomplex", DType::kComplex128}}))
      .fails("is complex64, not complex128");
}

KILN_OP_CASES(cases) {
  cases
      .add("windows", {},
           [](In x) {
             return Results{ops::hann_window(x.graph(), 4), ops::hann_window(x.graph(), 5),
                            ops::hamming_window(x.graph(), 4, {.periodic = false}),
                            ops::hann_window(x.graph(), 1)};
           })
      .expect({Tensor::of<float>({4}, {0, 0.5F, 1, 0.5F}),
               Tensor::of<float>({5}, {0, 0.5F, 1, 0.5F, 0}),
               Tensor::of<float>({4}, {0.08F, 0.77F, 0.77F, 0.08F}), Tensor::of<float>({1}, {1})});
  const Input samples = floats({1, 2, 3, 4, 5, 6}).differentiated();
  cases.add("frame", {samples}, [](In x) { return ops::frame(x[0], 3, 2); })
      .expect({Tensor::of<float>({2, 3}, {1, 2, 3, 3, 4, 5})});
  cases
      .add("frame_padded", {samples},
           [](In x) { return ops::frame(x[0], 3, 2, {.pad_end = true, .pad_value = -1}); })
      .expect({Tensor::of<float>({3, 3}, {1, 2, 3, 3, 4, 5, 5, 6, -1})});
  cases.add("frame_too_long", {samples}, [](In x) { return ops::frame(x[0], 8, 2); })
      .expect({Tensor(DType::kFloat32, {0, 8})});
  cases.add("frame_first_axis", {f32({5, 2})},
            [](In x) { return ops::frame(x[0], 2, 3, {.pad_end = true, .axis = 0}); });
  cases.add("frame_step_0", {samples}, [](In x) { return ops::frame(x[0], 3, 0); })
      .fails("frame_step must be from 1");
  cases.add("stft_by_hand", {samples}, [](In x) { return ops::stft(x[0], 4, 2); })
      .expect({Tensor::of<std::complex<float>>({2, 3}, {6, {-3, 1}, 0, 10, {-5, 1}, 0})});
  cases.add("stft", {f32({2, 20})}, [](In x) { return ops::abs(ops::stft(x[0], 6, 4)); });
  cases.add("stft_options", {f64({11}), f64({4})}, [](In x) {
    return ops::stft(x[0], 4, 3, {.fft_length = 7, .window = x[1], .pad_end = true});
  });
}

KILN_OP_CASES(cases) {
  cases.add("spectrogram", {f32({30, 2})}, [](In x) { return ops::audio_spectrogram(x[0], 7, 5); });
  cases.add("spectrogram_squared", {f32({700, 1})}, [](In x) {
    return ops::audio_spectrogram(x[0], 128, 200, {.magnitude_squared = true});
  });
  cases.add("spectrogram_least_window", {f32({5, 1})},
            [](In x) { return ops::audio_spectrogram(x[0], 2, 1); });
  cases.add("spectrogram_too_short", {f32({5, 2})},
            [](In x) { return ops::audio_spectrogram(x[0], 8, 1); });
  cases
      .add("spectrogram_window_1", {f32({5, 1})},
           [](In x) { return ops::audio_spectrogram(x[0], 1, 1); })
      .fails("window_size must be from 2");
  cases
      .add("spectrogram_stride_0", {f32({5, 1})},
           [](In x) { return ops::audio_spectrogram(x[0], 2, 0); })
      .fails("stride must be positive");
  cases
      .add("spectrogram_of_a_vector", {f32({5})},
           [](In x) { return ops::audio_spectrogram(x[0], 2, 1); })
      .fails("rank 2");

  cases
      .add("spectrogram_gradient", {f32({5, 1})},
           [](In x) { return gradients({ops::audio_spectrogram(x[0], 2, 1), x[0] * 2}, {x[0]}); })
      .fails("AudioSpectrogram cannot be differentiated");

  const auto mfcc_with = [](const ops::MfccOptions& options) -> Builder {
    return [options](In x) { return ops::mfcc(x[0], x[1], options); };
  };
  const Input powers = f32({2, 2, 129}, 0, 9);
  cases.add("mfcc", {powers, sample_rate(16000)}, mfcc_with({}));
  cases.add("mfcc_options", {powers, sample_rate(22050)},
            mfcc_with({.upper_frequency_limit = 11025,
                       .lower_frequency_limit = 300,
                       .filterbank_channel_count = 10,
                       .dct_coefficient_count = 10}));
  cases.add("mfcc_empty_bands", {f32({1, 2, 9}, 0, 9), sample_rate(8000)},
            mfcc_with({.lower_frequency_limit = 0}));
  cases.add("mfcc_past_the_last_bin", {powers, sample_rate(4000)}, mfcc_with({}));
  cases.add("mfcc_no_frames", {f32({1, 0, 9}), sample_rate(16000)}, mfcc_with({}));
  cases.add("mfcc_rate_0", {powers, sample_rate(0)}, mfcc_with({})).fails("must be positive");
  cases.add("mfcc_one_bin", {f32({1, 1, 1}), sample_rate(8000)}, mfcc_with({})).fails("2 bins");
  cases.add("mfcc_limits", {powers, sample_rate(8000)}, mfcc_with({.upper_frequency_limit = 10}))
      .fails("0 <= lower < upper");
  cases
      .add("mfcc_coefficients", {powers, sample_rate(8000)},
           mfcc_with({.dct_coefficient_count = 41}))
      .fails("dct_coefficient_count must be");
  cases
      .add("mfcc_many_bands", {powers, sample_rate(8000)},
           mfcc_with({.filterbank_channel_count = 1 << 30}))
      .fails("filterbank_channel_count must be");
}

}  // namespace kiln::test
