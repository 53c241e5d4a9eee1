// Mfcc. For each frame of a spectrogram it sums the magnitudes under triangles, called bands, that
// are evenly spaced on the mel scale. The result is the cosine transform of those sums' logarithms.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kiln/ops/signal.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr std::int64_t kMaxMelBands = 65536;
// Keeps the logarithm of an empty band finite.
constexpr double kLeastBandSum = 1e-12;

double hertz_to_mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

Attrs mfcc_attrs(const ops::MfccOptions& options) {
  return {{"upper_frequency_limit", options.upper_frequency_limit},
          {"lower_frequency_limit", options.lower_frequency_limit},
          {"filterbank_channel_count", options.filterbank_channel_count},
          {"dct_coefficient_count", options.dct_coefficient_count}};
}

struct MelBands {
  explicit MelBands(const Attrs& attrs)
      : lower(attrs.get_float("lower_frequency_limit")),
        upper(attrs.get_float("upper_frequency_limit")),
        count(attrs.get_int("filterbank_channel_count")),
        coefficients(attrs.get_int("dct_coefficient_count")) {
    require(lower >= 0 && upper > lower && std::isfinite(upper),
            "the frequency limits must be finite, with 0 <= lower < upper, but are ", lower,
            " and ", upper);
    require(count >= 1 && count <= kMaxMelBands, "filterbank_channel_count must be from 1 to ",
            kMaxMelBands, ", but is ", count);
    require(coefficients >= 1 && coefficients <= count,
            "dct_coefficient_count must be from 1 to filterbank_channel_count, but is ",
            coefficients);
  }

  double cost_per_frame(std::int64_t bins) const {
    return (kTranscendentalCost * static_cast<double>(bins + count)) +
           (kMultiplyAddCost * static_cast<double>(count * coefficients));
  }

  double lower;
  double upper;
  std::int64_t count;
  std::int64_t coefficients;
};

void infer_mfcc(InferContext& context) {
  const MelBands bands(context.attrs());
  const Shape shape = with_rank(context.shape(0), 3, "the spectrogram");
  with_rank(context.shape(1), 0, "the sample rate");
  require(shape[2] == kAny || shape[2] >= 2, "the spectrogram must have at least 2 bins, but has ",
          shape[2]);
  context.add_output(DType::kFloat32, {shape[0], shape[1], bands.coefficients});
}

class Mfcc {
 public:
  explicit Mfcc(PrepareContext& context)
      : bands_(context.attrs()),
        bins_(context.shape(0)[2]),
        frames_(context.shape(0).num_elements() / bins_),
        shares_(context.reserve_scratch(frames_ == 0 ? 0 : bins_ * sizeof(BinShare))),
        sums_(context.reserve_worker_scratch((bands_.count + 2) * sizeof(double))),
        cosines_(4 * bands_.count) {
    const auto count = static_cast<double>(bands_.count);
    for (std::size_t i = 0; i < cosines_.size(); ++i) {
      const double angle = std::numbers::pi * static_cast<double>(i) / (2 * count);
      cosines_[i] = std::sqrt(2 / count) * std::cos(angle);
    }
  }

  void operator()(RunContext& run) const {
    const std::int32_t rate = *run.input<std::int32_t>(1);
    require(rate > 0, "the sample rate must be positive, but is ", rate);
    if (frames_ == 0) return;
    const double bin_width = 0.5 * rate / static_cast<double>(bins_ - 1);
    if (bands_.upper / bin_width >= static_cast<double>(bins_)) {
      // This is TensorFlow's result for bands that reach past the spectrogram.
      std::fill_n(run.output<float>(0), frames_ * bands_.coefficients, 0.0F);
      return;
    }
    // The first bin is never 0, which only holds the signal's mean.
    const auto first = static_cast<std::int64_t>(1.5 + (bands_.lower / bin_width));
    const auto last = static_cast<std::int64_t>(bands_.upper / bin_width);
    auto* shares = run.scratch<BinShare>(shares_);
    share_out_bins(first, last, bin_width, shares);
    run.parallel_ranges(
        frames_, bands_.cost_per_frame(bins_),
        [&](std::int64_t begin, std::int64_t end, int worker) {
          auto* sums = run.scratch<double>(sums_, worker);
          for (std::int64_t frame = begin; frame < end; ++frame) {
            sum_bands(run.input<float>(0) + (frame * bins_), first, last, shares, sums);
            transform_logarithms(sums + 1, run.output<float>(0) + (frame * bands_.coefficients));
          }
        });
  }

 private:
  // The bands peak at marks 1 to count, and the limits are marks 0 and count + 1. A bin lies
  // between two marks, and is shared between them.
  struct BinShare {
    std::int64_t mark_below;
    double weight_below;
  };

  void share_out_bins(std::int64_t first, std::int64_t last, double bin_width,
                      BinShare* shares) const {
    const double lowest = hertz_to_mel(bands_.lower);
    const double spacing =
        (hertz_to_mel(bands_.upper) - lowest) / static_cast<double>(bands_.count + 1);
    const auto mel_at = [&](std::int64_t mark) {
      return lowest + (spacing * static_cast<double>(mark));
    };
    std::int64_t mark = 0;
    for (std::int64_t bin = first; bin <= last; ++bin) {
      const double mel = hertz_to_mel(static_cast<double>(bin) * bin_width);
      while (mark < bands_.count && mel_at(mark + 1) < mel) ++mark;
      shares[bin] = {mark, (mel_at(mark + 1) - mel) / (mel_at(mark + 1) - mel_at(mark))};
    }
  }

  // Gives a sum for each mark.
  void sum_bands(const float* powers, std::int64_t first, std::int64_t last, const BinShare* shares,
                 double* sums) const {
    std::fill_n(sums, bands_.count + 2, 0.0);
    for (std::int64_t bin = first; bin <= last; ++bin) {
      const double magnitude = std::sqrt(static_cast<double>(powers[bin]));
      const double below = magnitude * shares[bin].weight_below;
      sums[shares[bin].mark_below] += below;
      sums[shares[bin].mark_below + 1] += magnitude - below;
    }
  }

  void transform_logarithms(double* sums, float* out) const {
    for (std::int64_t band = 0; band < bands_.count; ++band) {
      sums[band] = std::log(std::max(sums[band], kLeastBandSum));
    }
    const std::int64_t period = std::ssize(cosines_);
    for (std::int64_t i = 0; i < bands_.coefficients; ++i) {
      double total = 0;
      // The phase is i * (2 * band + 1), within one period.
      for (std::int64_t band = 0, phase = i; band < bands_.count; ++band, phase += 2 * i) {
        if (phase >= period) phase -= period;
        total += cosines_[phase] * sums[band];
      }
      out[i] = static_cast<float>(total);
    }
  }

  MelBands bands_;
  std::int64_t bins_;
  std::int64_t frames_;
  ScratchBlock shares_;
  ScratchBlock sums_;
  std::vector<double> cosines_;  // One period, scaled.
};

Kernel prepare_mfcc(PrepareContext& context) { return Mfcc(context); }

double mfcc_cost(const SizedContext& context) {
  return known_elements(sub_shape(context.output_shape(0), 0, 2)) *
         MelBands(context.attrs()).cost_per_frame(context.shape(0)[2]);
}

}  // namespace

void register_mfcc_op(OpRegistry& registry) {
  registry.add({.name = "Mfcc",
                .inputs = {input(DType::kFloat32), input(DType::kInt32)},
                .attrs = {"upper_frequency_limit", "lower_frequency_limit",
                          "filterbank_channel_count", "dct_coefficient_count"},
                .defaults = mfcc_attrs({}),
                .infer = infer_mfcc,
                .prepare = prepare_mfcc,
                .cost = mfcc_cost,
                .gradient = refuse_gradient});
}

namespace ops {

Output mfcc(const Operand& spectrogram, const Operand& sample_rate, const MfccOptions& options,
            Location where) {
  return add_tensor("Mfcc", {spectrogram, sample_rate}, mfcc_attrs(options), options.name, where);
}

}  // namespace ops
}  // namespace kiln
