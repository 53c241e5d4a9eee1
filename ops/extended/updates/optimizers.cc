// The fused updates of the optimizers that the core lacks; see ops/state/apply.h. A rule is a
// function that updates one element.
#include <algorithm>
#include <cmath>

#include "ops/state/apply.h"

namespace kiln {
namespace {

// One element of the variable and of its slots.
template <class T>
struct Weight {
  T& variable() const { return update.variable[index]; }
  T& slot(int i) const { return update.slots[i][index]; }
  T scalar(int i) const { return update.scalars[i]; }

  const kernels::Update<T>& update;
  std::int64_t index;
  T gradient;
};

template <class T, void (*kRule)(Weight<T>)>
void update_elements(const kernels::Update<T>& shared, std::int64_t first, const T* gradient,
                     std::int64_t count) {
  const kernels::Update<T> update = shared;  // A copy, which no write to a variable can change.
  for (std::int64_t i = 0; i < count; ++i) kRule({update, first + i, gradient[i]});
}

template <void (*kFloatRule)(Weight<float>), void (*kDoubleRule)(Weight<double>)>
constexpr kernels::UpdateKernels kLoopsOf = {update_elements<float, kFloatRule>,
                                             update_elements<double, kDoubleRule>};

template <class T>
T sign_of(T x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}

// Moves `x` towards zero by `amount`, but not past it.
template <class T>
T shrunk(T x, T amount) {
  return amount > 0 ? sign_of(x) * std::max<T>(std::abs(x) - amount, 0) : x;
}

// Slots: the mean squares of the gradients and of the steps. Scalars: rate, decay, epsilon.
template <class T>
void adadelta(Weight<T> w) {
  const T decay = w.scalar(1);
  const T epsilon = w.scalar(2);
  w.slot(0) = (w.slot(0) * decay) + (w.gradient * w.gradient * (1 - decay));
  const T step = std::sqrt(w.slot(1) + epsilon) / std::sqrt(w.slot(0) + epsilon) * w.gradient;
  w.variable() -= step * w.scalar(0);
  w.slot(1) = (w.slot(1) * decay) + (step * step * (1 - decay));
}

// Slots: the sums of the gradients and of their squares. Scalars: rate, l1, l2, global step.
template <class T>
void adagrad_dual_averaging(Weight<T> w) {
  const T rate = w.scalar(0);
  const T steps = w.scalar(3);
  w.slot(0) += w.gradient;
  w.slot(1) += w.gradient * w.gradient;
  w.variable() = -rate * shrunk(w.slot(0), steps * w.scalar(1)) /
                 ((w.scalar(2) * steps * rate) + std::sqrt(w.slot(1)));
}

// Scalars: rate, l1, l2.
template <class T>
void proximal_step(Weight<T> w, T rate) {
  w.variable() =
      shrunk(w.variable() - (rate * w.gradient), rate * w.scalar(1)) / (1 + (rate * w.scalar(2)));
}

template <class T>
void proximal_gradient_descent(Weight<T> w) {
  proximal_step(w, w.scalar(0));
}

// Slot: the sum of the gradients' squares.
template <class T>
void proximal_adagrad(Weight<T> w) {
  w.slot(0) += w.gradient * w.gradient;
  proximal_step(w, w.scalar(0) / std::sqrt(w.slot(0)));
}

// Slots: the sum of the gradients' squares, and the linear term, which with the flag is kept times
// the rate. Scalars: rate, l1, l2, in the second version the shrinkage, and the rate's power.
template <class T, bool kHasShrinkage>
void ftrl(Weight<T> w) {
  const T rate = w.scalar(0);
  const T power = -w.scalar(kHasShrinkage ? 4 : 3);
  const auto raised = [power](T x) { return power == T(0.5) ? std::sqrt(x) : std::pow(x, power); };
  const T before = raised(w.slot(0));
  w.slot(0) += w.gradient * w.gradient;
  const T after = raised(w.slot(0));
  const T gradient = kHasShrinkage ? w.gradient + (2 * w.scalar(3) * w.variable()) : w.gradient;
  const T factor = w.update.flag ? rate : 1;
  const T divisor = w.update.flag ? 1 : rate;
  const T linear = w.slot(1) += (gradient * factor) - ((after - before) / divisor * w.variable());
  const T l1 = w.scalar(1) * factor;
  const T quadratic = (after / divisor) + (2 * w.scalar(2) * factor);
  w.variable() = std::abs(linear) > l1 ? -shrunk(linear, l1) / quadratic : 0;
}

// Slots: m, and the decaying largest gradient. Scalars: beta1's power, rate, both betas, epsilon.
template <class T>
void adamax(Weight<T> w) {
  w.slot(0) += (w.gradient - w.slot(0)) * (1 - w.scalar(2));
  w.slot(1) = std::max(w.scalar(3) * w.slot(1), std::abs(w.gradient));
  w.variable() -= w.scalar(1) / (1 - w.scalar(0)) * (w.slot(0) / (w.slot(1) + w.scalar(4)));
}

// Slots: m, v, and the largest v so far. Scalars: both powers, rate, both betas, epsilon.
template <class T>
void amsgrad(Weight<T> w) {
  const T rate = w.scalar(2) * std::sqrt(1 - w.scalar(1)) / (1 - w.scalar(0));
  w.slot(0) += (w.gradient - w.slot(0)) * (1 - w.scalar(3));
  w.slot(1) += ((w.gradient * w.gradient) - w.slot(1)) * (1 - w.scalar(4));
  w.slot(2) = std::max(w.slot(2), w.slot(1));
  w.variable() -= w.slot(0) * rate / (std::sqrt(w.slot(2)) + w.scalar(5));
}

// Slot: the velocity. Scalars: rate, momentum. The flag is Nesterov's form.
template <class T>
void keras_momentum(Weight<T> w) {
  const T step = w.gradient * w.scalar(0);
  w.slot(0) = (w.slot(0) * w.scalar(1)) - step;
  w.variable() += w.update.flag ? (w.slot(0) * w.scalar(1)) - step : w.slot(0);
}

// Updates the mean gradient, and returns the sign's decay if the gradient agrees with the mean, and
// its negative if not. Scalars: rate, alpha or the base's logarithm, the sign's decay, beta.
template <class T>
T agreement(Weight<T> w) {
  w.slot(0) = (w.slot(0) * w.scalar(3)) + (w.gradient * (1 - w.scalar(3)));
  return w.scalar(2) * sign_of(w.gradient) * sign_of(w.slot(0));
}

template <class T>
void add_sign(Weight<T> w) {
  w.variable() -= w.scalar(0) * (w.scalar(1) + agreement(w)) * w.gradient;
}

template <class T>
void power_sign(Weight<T> w) {
  w.variable() -= w.scalar(0) * std::exp(w.scalar(1) * agreement(w)) * w.gradient;
}

void check_rate_and_penalties(const double* scalars, bool allows_zero_rate) {
  require(scalars[0] > 0 || (allows_zero_rate && scalars[0] == 0),
          "lr is not a positive scalar: ", scalars[0]);
  require(scalars[1] >= 0, "l1 regularization strength is not a non-negative scalar: ", scalars[1]);
  require(scalars[2] >= 0, "l2 regularization strength is not a non-negative scalar: ", scalars[2]);
}

template <bool kHasShrinkage>
void check_ftrl(const double* scalars, bool multiplies_by_rate) {
  check_rate_and_penalties(scalars, multiplies_by_rate);
  require(!kHasShrinkage || scalars[3] >= 0,
          "l2 shrinkage regularization strength is not a non-negative scalar: ", scalars[3]);
  const double power = scalars[kHasShrinkage ? 4 : 3];
  require(power <= 0, "lr_power is not a non-positive scalar: ", power);
}

template <bool kHasShrinkage>
constexpr ApplySignature kFtrl = {
    .loops = &kLoopsOf<ftrl<float, kHasShrinkage>, ftrl<double, kHasShrinkage>>,
    .operations = 25,
    .slots = 2,
    .scalars_after = kHasShrinkage ? 5 : 4,
    .flag = "multiply_linear_by_lr",
    .flag_is_new = true,
    .check = check_ftrl<kHasShrinkage>};

}  // namespace

void register_optimizer_update_ops(OpRegistry& registry) {
  add_dense_and_sparse_apply_ops(registry, "ApplyFtrl", kFtrl<false>);
  add_dense_and_sparse_apply_ops(registry, "ApplyFtrlV2", kFtrl<true>);
  add_dense_and_sparse_apply_ops(
      registry, "ApplyAdadelta",
      {.loops = &kLoopsOf<adadelta, adadelta>, .operations = 20, .slots = 2, .scalars_before = 3});
  add_dense_and_sparse_apply_ops(
      registry, "ApplyAdagradDA",
      {.loops = &kLoopsOf<adagrad_dual_averaging, adagrad_dual_averaging>,
       .operations = 14,
       .slots = 2,
       .scalars_after = 4,
       .ends_with_step = true});
  add_dense_and_sparse_apply_ops(
      registry, "ApplyProximalGradientDescent",
      {.loops = &kLoopsOf<proximal_gradient_descent, proximal_gradient_descent>,
       .operations = 9,
       .scalars_before = 3});
  add_dense_and_sparse_apply_ops(registry, "ApplyProximalAdagrad",
                                 {.loops = &kLoopsOf<proximal_adagrad, proximal_adagrad>,
                                  .operations = 18,
                                  .slots = 1,
                                  .scalars_before = 3,
                                  .check = check_rate_and_penalties});
  add_dense_and_sparse_apply_ops(registry, "ApplyKerasMomentum",
                                 {.loops = &kLoopsOf<keras_momentum, keras_momentum>,
                                  .operations = 4,
                                  .slots = 1,
                                  .scalars_before = 1,
                                  .scalars_after = 1,
                                  .flag = "use_nesterov",
                                  .has_reference_form = false});
  add_apply_op(
      registry, "ApplyAdaMax",
      {.loops = &kLoopsOf<adamax, adamax>, .operations = 12, .slots = 2, .scalars_before = 5});
  add_apply_op(registry, "ApplyAdamWithAmsgrad",
               {.loops = &kLoopsOf<amsgrad, amsgrad>,
                .operations = 14,
                .slots = 3,
                .scalars_before = 6,
                .has_reference_form = false});
  add_apply_op(
      registry, "ApplyAddSign",
      {.loops = &kLoopsOf<add_sign, add_sign>, .operations = 11, .slots = 1, .scalars_before = 4});
  add_apply_op(registry, "ApplyPowerSign",
               {.loops = &kLoopsOf<power_sign, power_sign>,
                .operations = 21,
                .slots = 1,
                .scalars_before = 4});
}

}  // namespace kiln
