// ParameterizedTruncatedNormal and its stateless form: normal numbers between any two bounds.
//
// They are drawn by rejection (Robert, "Simulation of truncated normal variables", 1995). The
// proposals are normal if the bounds hold much of the bell, uniform if they are close together, and
// otherwise exponential. TensorFlow's numbers depend on how it shares the work among threads; these
// are those of one thread.
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/stateless_random.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/sampling/samples.h"

namespace kiln {
namespace {

constexpr int kMostRejections = 1000;

template <class T>
class BoundedNormal {
 public:
  // Reads the blocks from `next_block` on.
  BoundedNormal(T mean, T stddev, T minval, T maxval, const RandomBlocks& blocks,
                std::uint64_t& next_block)
      : blocks_(blocks), next_block_(next_block), mean_(mean), scale_(stddev) {
    require(stddev > 0 && minval < maxval && (std::isfinite(minval) || std::isfinite(maxval)),
            "Invalid parameters: stddev must be positive, minval below maxval, and one of them "
            "finite, but they are ",
            stddev, ", ", minval, " and ", maxval);
    // Mirrored, so that a tail is always the upper one.
    if (std::isinf(minval) || maxval < mean) {
      std::swap(minval, maxval);
      scale_ = -stddev;
    }
    low_ = (minval - mean) / scale_;
    high_ = (maxval - mean) / scale_;
    const T root = std::sqrt((low_ * low_) + 4);
    rate_ = (low_ + root) / 2;
    const T narrow = 2 * std::exp(T{0.5} + (low_ * (low_ - root) / 4)) / (low_ + root);
    constexpr auto kWide = static_cast<T>(1.3);
    if ((low_ < -kWide && high_ >= 0) || (high_ > kWide && low_ <= 0)) {
      propose_ = &BoundedNormal::propose_normal;
    } else if (high_ - low_ < narrow) {
      propose_ = &BoundedNormal::propose_uniform;
    }
  }

  void draw(std::int64_t count, std::int64_t stride, T* result) {
    int rejections = 0;
    for (std::int64_t i = 0; i < count;) {
      accepted_ = 0;
      (this->*propose_)();
      rejections = accepted_ == 0 ? rejections + 1 : 0;
      require(rejections < kMostRejections,
              "TruncatedNormal rejection sampler failed to accept a sample");
      for (int k = 0; k < accepted_ && i < count; ++k) {
        result[stride * i++] = (samples_[k] * scale_) + mean_;
      }
    }
  }

 private:
  RandomGroup<T> next_group(RandomGroup<T> (*make)(const std::uint32_t*)) {
    std::uint32_t words[kPhiloxWords];
    blocks_.generate(next_block_++, 1, words);
    return make(words);
  }

  // Each makes a few proposals, and keeps those that it accepts in samples_.

  void propose_normal() {
    for (const T z : next_group(normal_group<T>)) {
      if (z >= low_ && z <= high_) samples_[accepted_++] = z;
    }
  }

  void propose_uniform() {
    const RandomGroup<T> places = next_group(uniform_group<T>);
    const RandomGroup<T> chances = next_group(uniform_group<T>);
    const T peak = low_ < 0 ? 0 : low_ * low_;
    for (int i = 0; i < kGroupSize<T>; ++i) {
      const T z = (places[i] * (high_ - low_)) + low_;
      if (chances[i] <= std::exp((peak - (z * z)) / 2)) samples_[accepted_++] = z;
    }
  }

  void propose_exponential() {
    const RandomGroup<T> uniform = next_group(uniform_group<T>);
    for (int i = 0; i < kGroupSize<T>; i += 2) {
      const T z = (-std::log(uniform[i]) / rate_) + low_;
      const T x = low_ < rate_ ? rate_ - z : low_ - rate_;
      if (uniform[i + 1] <= std::exp(-x * x / 2) && z < high_) samples_[accepted_++] = z;
    }
  }

  const RandomBlocks& blocks_;
  std::uint64_t& next_block_;
  T mean_;
  T scale_;
  T low_ = 0;  // The bounds, in standard deviations from the mean.
  T high_ = 0;
  T rate_ = 0;  // Of the exponential proposals.
  void (BoundedNormal::*propose_)() = &BoundedNormal::propose_exponential;
  RandomGroup<T> samples_{};
  int accepted_ = 0;
};

// Where the samples of each member of the batch go.
struct BoundedNormalLayout {
  Shape batch;
  std::int64_t samples = 0;
  bool interleaved = false;  // [samples, batch], or else [batch, samples].
};

bool is_batch_first(const OpContext& context) {
  return layout_of(context.op()).seeding == Seeding::kNode;
}

BoundedNormalLayout bounded_normal_layout(const SizedContext& context) {
  const std::int64_t size = context.output_shape(0).num_elements();
  if (!is_batch_first(context)) {
    const Shape batch = batch_shape(context);
    return {.batch = batch, .samples = size / batch.num_elements(), .interleaved = true};
  }
  // With one set of parameters, TensorFlow makes up a batch, which decides the numbers.
  constexpr std::int64_t kSamplesPerMember = 100;
  if (context.shape(1).num_elements() == 1 && context.shape(2).num_elements() == 1 &&
      context.shape(3).rank() == 0 && context.shape(4).rank() == 0) {
    return {.batch = {divide_up(size, kSamplesPerMember)}, .samples = kSamplesPerMember};
  }
  const std::int64_t rows = context.output_shape(0)[0];
  return {.batch = {rows}, .samples = size / rows};
}

void infer_bounded_normal(InferContext& context) {
  if (!is_batch_first(context)) {
    context.add_output(context.dtype(2), samples_shape(context));
    return;
  }
  const Shape shape = requested_shape(context);
  require_min_rank(shape, 1, "the result");
  for (int i = 1; i < context.input_count(); ++i) {
    const Shape& parameter = context.shape(i);
    require(parameter.rank() == 0 || parameter.is_compatible_with({1}) ||
                parameter.is_compatible_with({shape[0]}),
            "input ", i, " should be a scalar, or have length 1 or shape[0], but is ", parameter);
  }
  context.add_output(context.dtype(1), shape);
}

Kernel prepare_bounded_normal(PrepareContext& context) {
  const std::int64_t size = context.output_shape(0).num_elements();
  if (size == 0) return {};
  const BoundedNormalLayout layout = bounded_normal_layout(context);
  const std::int64_t members = layout.batch.num_elements();
  const std::uint64_t reserved =
      std::uint64_t{2} * kMostRejections / kPhiloxWords * members * (layout.samples + 3);
  std::vector<BatchParameter> parameters;
  for (int i = layout_of(context.op()).parameters; i < context.input_count(); ++i) {
    parameters.emplace_back(context, i, layout.batch);
  }
  return dispatch<kFloats>(context.output_dtype(0), [&]<class T>() -> Kernel {
    return [=, source = block_source(context)](RunContext& run) {
      const RandomBlocks blocks = source(run, reserved);
      std::uint64_t block = 0;
      for (std::int64_t member = 0; member < members; ++member) {
        const auto value = [&](int i) { return static_cast<T>(parameters[i].at(run, member)); };
        const std::int64_t first = layout.interleaved ? member : member * layout.samples;
        BoundedNormal<T>(value(0), value(1), value(2), value(3), blocks, block)
            .draw(std::min(layout.samples, size - first), layout.interleaved ? members : 1,
                  run.output<T>(0) + first);
      }
    };
  });
}

// As in TensorFlow: a sample moves with the mean and the deviation as if it had no bounds, and with
// each bound so as to keep its quantile.
void bounded_normal_gradient(GradientContext& context) {
  const auto standardized = [&](const Output& x) {
    return (x - context.input(2)) / context.input(3);
  };
  const auto set = [&](int index, const Output& gradient) {
    context.set(index, unbroadcast(gradient, context.input(index)));
  };
  const Output sample = standardized(context.output());
  if (context.needs(2)) set(2, context.grad());
  if (context.needs(3)) set(3, context.grad() * sample);
  if (!context.needs(4) && !context.needs(5)) return;

  const Output low = standardized(context.input(4));
  const Output high = standardized(context.input(5));
  const auto below = [](const Output& z) { return ops::erfc(z * -(std::numbers::sqrt2 / 2)); };
  const bool wide = sample.dtype() == DType::kFloat64;
  const Output quantile = ops::clip_by_value(
      (below(sample) - below(low)) / (below(high) - below(low)),
      wide ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min(),
      1 - (wide ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon()));
  const auto slope = [&](const Output& bound, const Output& log_share) {
    return ops::exp(((ops::square(sample) - ops::square(bound)) * 0.5) + log_share);
  };
  if (context.needs(4)) set(4, context.grad() * slope(low, ops::log1p(-quantile)));
  if (context.needs(5)) set(5, context.grad() * slope(high, ops::log(quantile)));
}

}  // namespace

void register_bounded_normal_ops(OpRegistry& registry) {
  const Param floats = input("dtype", kFloats);
  add_sampler(registry, {.name = "ParameterizedTruncatedNormal",
                         .layout = {.parameters = 1},
                         .inputs = {shape_input("T"), floats, floats, floats, floats},
                         .infer = infer_bounded_normal,
                         .prepare = prepare_bounded_normal});
  add_sampler(registry, {.name = "StatelessParameterizedTruncatedNormal",
                         .layout = {.seeding = Seeding::kSeed, .seed = 1, .parameters = 2},
                         .inputs = {shape_input("S"), kSeedInput, floats, floats, floats, floats},
                         .infer = infer_bounded_normal,
                         .prepare = prepare_bounded_normal,
                         .gradient = bounded_normal_gradient});
}

namespace ops {

Output stateless_parameterized_truncated_normal(const Operand& shape, const Operand& seed,
                                                const Operand& means, const Operand& stddevs,
                                                const Operand& minvals, const Operand& maxvals,
                                                const OpOptions& options, Location where) {
  return add_tensor("StatelessParameterizedTruncatedNormal",
                    {shape, seed, means, stddevs, minvals, maxvals}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
