// AudioSpectrogram. As in TensorFlow, it computes in float64 and rounds the squared magnitudes.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <memory>
#include <vector>

#include "kiln/ops/signal.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/signal/fourier.h"
#include "ops/extended/signal/windows.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

struct Framing {
  explicit Framing(const Attrs& attrs)
      : window(attrs.get_int("window_size")), stride(attrs.get_int("stride")) {
    require(window > 1 && window <= kMaxFourierLength, "window_size must be from 2 to ",
            kMaxFourierLength, ", but is ", window);
    require(stride > 0, "stride must be positive, but is ", stride);
  }

  std::int64_t fft_length() const {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(window)));
  }
  std::int64_t bins() const { return (fft_length() / 2) + 1; }
  std::int64_t frames(std::int64_t samples) const {
    if (samples == kAny) return kAny;
    return samples < window ? 0 : 1 + ((samples - window) / stride);
  }

  std::int64_t window;
  std::int64_t stride;
};

void infer_spectrogram(InferContext& context) {
  const Framing framing(context.attrs());
  context.attrs().get_bool("magnitude_squared");
  const Shape audio = with_rank(context.shape(0), 2, "the audio");
  context.add_output(DType::kFloat32, {audio[1], framing.frames(audio[0]), framing.bins()});
}

class Spectrogram {
 public:
  using Complex = std::complex<double>;

  explicit Spectrogram(PrepareContext& context)
      : framing_(context.attrs()),
        channels_(context.output_shape(0)[0]),
        frames_(context.output_shape(0)[1]),
        squared_(context.attrs().get_bool("magnitude_squared")),
        samples_(context.reserve_worker_scratch(framing_.fft_length() * sizeof(double))),
        bins_and_work_(context.reserve_worker_scratch(
            (framing_.bins() + fourier_work_size(framing_.fft_length())) * sizeof(Complex))),
        weights_(raised_cosine(framing_.window, framing_.window, kHannMean)),
        fourier_(std::make_unique<RealFourier<double>>(framing_.fft_length())) {}

  void operator()(RunContext& run) const {
    run.parallel_ranges(channels_ * frames_, fourier_cost(framing_.fft_length()),
                        [&](std::int64_t begin, std::int64_t end, int worker) {
                          for (std::int64_t row = begin; row < end; ++row) {
                            compute_row(run, row, worker);
                          }
                        });
  }

 private:
  void compute_row(const RunContext& run, std::int64_t row, int worker) const {
    const std::int64_t first_sample = row % frames_ * framing_.stride;
    const float* audio = run.input<float>(0) + (first_sample * channels_) + (row / frames_);
    auto* samples = run.scratch<double>(samples_, worker);
    for (std::int64_t i = 0; i < framing_.window; ++i) {
      samples[i] = audio[i * channels_] * weights_[i];
    }
    std::fill(samples + framing_.window, samples + framing_.fft_length(), 0.0);

    const std::int64_t count = framing_.bins();
    auto* bins = run.scratch<Complex>(bins_and_work_, worker);
    fourier_->forward(samples, bins, bins + count);
    float* out = run.output<float>(0) + (row * count);
    for (std::int64_t i = 0; i < count; ++i) {
      const auto power = static_cast<float>(std::norm(bins[i]));
      out[i] = squared_ ? power : std::sqrt(power);
    }
  }

  Framing framing_;
  std::int64_t channels_;
  std::int64_t frames_;
  bool squared_;
  ScratchBlock samples_;
  ScratchBlock bins_and_work_;
  std::vector<double> weights_;
  std::unique_ptr<RealFourier<double>> fourier_;
};

Kernel prepare_spectrogram(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  return Spectrogram(context);
}

double spectrogram_cost(const SizedContext& context) {
  return known_elements(sub_shape(context.output_shape(0), 0, 2)) *
         fourier_cost(Framing(context.attrs()).fft_length());
}

}  // namespace

void register_spectrogram_op(OpRegistry& registry) {
  registry.add({.name = "AudioSpectrogram",
                .inputs = {input(DType::kFloat32)},
                .attrs = {"window_size", "stride", "magnitude_squared"},
                .defaults = {{"magnitude_squared", false}},
                .infer = infer_spectrogram,
                .prepare = prepare_spectrogram,
                .cost = spectrogram_cost,
                .gradient = refuse_gradient});
}

namespace ops {

Output audio_spectrogram(const Operand& input, std::int64_t window_size, std::int64_t stride,
                         const AudioSpectrogramOptions& options, Location where) {
  return add_tensor("AudioSpectrogram", {input},
                    {{"window_size", window_size},
                     {"stride", stride},
                     {"magnitude_squared", options.magnitude_squared}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
