// Local response normalization: LRN and LRNGrad. Each channel is divided by a power of its norm,
// which sums over a window of neighbouring channels. With a depth_radius of 1,
//
//   norm[i] = bias + alpha * (x[i - 1]^2 + x[i]^2 + x[i + 1]^2)
//   y[i] = x[i] * norm[i]^-beta
#include <algorithm>
#include <cmath>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// The arithmetic on one pixel's channels.
template <class T>
class Response {
 public:
  Response(const Attrs& attrs, std::int64_t channels)
      : channels_(channels),
        radius_(std::min(attrs.get_int("depth_radius"), channels)),
        bias_(attrs.get_float("bias")),
        alpha_(attrs.get_float("alpha")),
        beta_(attrs.get_float("beta")) {}

  void forward(const T* x, T* y) const {
    for (std::int64_t i = 0; i < channels_; ++i) y[i] = x[i] * inverse_power(norm(x, i));
  }

  void backward(const T* dy, const T* x, const T* y, T* dx) const {
    std::fill_n(dx, channels_, T{0});
    for (std::int64_t i = 0; i < channels_; ++i) {
      const T base = norm(x, i);
      const T through_norm = -2 * alpha_ * beta_ * y[i] * dy[i] / base;
      dx[i] += dy[i] * inverse_power(base);
      for (std::int64_t k = first(i); k < end(i); ++k) dx[k] += through_norm * x[k];
    }
  }

 private:
  std::int64_t first(std::int64_t i) const { return std::max<std::int64_t>(i - radius_, 0); }
  std::int64_t end(std::int64_t i) const { return std::min(i + radius_ + 1, channels_); }

  T norm(const T* x, std::int64_t i) const {
    T sum = 0;
    for (std::int64_t k = first(i); k < end(i); ++k) sum += x[k] * x[k];
    return bias_ + (alpha_ * sum);
  }

  // The usual exponents are much cheaper as roots.
  T inverse_power(T base) const {
    if (beta_ == T{0.5}) return 1 / std::sqrt(base);
    if (beta_ == T{0.75}) return 1 / (std::sqrt(base) * std::sqrt(std::sqrt(base)));
    return std::pow(base, -beta_);
  }

  std::int64_t channels_;
  std::int64_t radius_;
  T bias_;
  T alpha_;
  T beta_;
};

void infer_response(InferContext& context) {
  const std::int64_t radius = context.attrs().get_int("depth_radius");
  require(radius >= 0, "depth_radius must not be negative, but is ", radius);
  Shape shape = with_rank(context.shape(0), 4, "the input");
  for (int index = 1; index < context.input_count(); ++index) {
    shape = merge_shapes(shape, context.shape(index), "the shapes of the inputs");
  }
  context.add_output(context.dtype(0), shape);
}

template <bool kBackward>
Kernel prepare_response(PrepareContext& context) {
  if (context.shape(0).num_elements() == 0) return {};
  const std::int64_t channels = context.shape(0)[3];
  const std::int64_t pixels = context.shape(0).num_elements() / channels;
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    return [=, response = Response<T>(context.attrs(), channels)](RunContext& run) {
      const auto do_pixels = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
        for (std::int64_t at = begin * channels; at < end * channels; at += channels) {
          if constexpr (kBackward) {
            response.backward(run.input<T>(0) + at, run.input<T>(1) + at, run.input<T>(2) + at,
                              run.output<T>(0) + at);
          } else {
            response.forward(run.input<T>(0) + at, run.output<T>(0) + at);
          }
        }
      };
      run.parallel_ranges(pixels, 20 * static_cast<double>(channels), do_pixels);
    };
  });
}

// Each element takes a multiply-add for each channel of its window, and a power. The gradient goes
// over the window a second time.
template <bool kBackward>
double response_cost(const SizedContext& context) {
  const auto radius = static_cast<double>(context.attrs().get_int("depth_radius"));
  const double window = std::min((2 * radius) + 1, known_elements({context.shape(0)[3]}));
  return (((kBackward ? 2 : 1) * kMultiplyAddCost * window) + kTranscendentalCost) *
         known_elements(context.shape(0));
}

void response_gradient(GradientContext& context) {
  context.set(0, add_tensor("LRNGrad", {context.grad(), context.input(0), context.output()},
                            context.attrs()));
}

// LRNGrad(dy, x, y) = dy * norm^-beta + c * x * window(dy * y / norm), with c = -2 * alpha * beta.
void response_grad_gradient(GradientContext& context) {
  const double alpha = context.attrs().get_float("alpha");
  const double beta = context.attrs().get_float("beta");
  const double c = -2 * alpha * beta;
  const Output& dy = context.input(0);
  const Output& x = context.input(1);
  const Output& y = context.input(2);
  const Output channel = ops::cast(ops::range(shape_tensor(x)[3]), DType::kInt64);
  const Output distance = ops::abs(ops::expand_dims(channel, 1) - channel);
  const Output band = ops::cast(distance <= context.attrs().get_int("depth_radius"), x.dtype());
  const auto window = [&](const Output& images) {
    return add_tensor("BatchMatMulV2", {images, band});
  };
  const Output norm = window(ops::square(x)) * alpha + context.attrs().get_float("bias");
  const Output direct = context.grad() * ops::pow(norm, -beta);
  const Output indirect = window(context.grad() * x) * c / norm;
  if (context.needs(0)) context.set(0, direct + indirect * y);
  if (context.needs(2)) context.set(2, indirect * dy);
  if (!context.needs(1)) return;
  const Output d_norm = -(direct * beta + indirect * y) * dy / norm;
  context.set(1, context.grad() * window(dy * y / norm) * c + x * window(d_norm) * (2 * alpha));
}

Attrs response_attrs(const ops::LocalResponseNormalizationOptions& options) {
  return {{"depth_radius", options.depth_radius},
          {"bias", options.bias},
          {"alpha", options.alpha},
          {"beta", options.beta}};
}

}  // namespace

void register_local_response_ops(OpRegistry& registry) {
  const std::vector<const char*> attrs = {"depth_radius", "bias", "alpha", "beta"};
  registry.add({.name = "LRN",
                .inputs = {input("T", kFloats)},
                .attrs = attrs,
                .defaults = response_attrs({}),
                .infer = infer_response,
                .prepare = prepare_response<false>,
                .cost = response_cost<false>,
                .gradient = response_gradient});
  registry.add({.name = "LRNGrad",
                .inputs = std::vector<Param>(3, input("T", kFloats)),
                .attrs = attrs,
                .defaults = response_attrs({}),
                .infer = infer_response,
                .prepare = prepare_response<true>,
                .cost = response_cost<true>,
                .gradient = response_grad_gradient});
}

namespace ops {

Output local_response_normalization(const Operand& input,
                                    const LocalResponseNormalizationOptions& options,
                                    Location where) {
  return add_tensor("LRN", {input}, response_attrs(options), options.name, where);
}

}  // namespace ops
}  // namespace kiln
