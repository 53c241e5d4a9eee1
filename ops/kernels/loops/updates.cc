// Plain loops, which the compiler vectorizes. Eigen's arrays would make a pass for each slot, and
// its square root is approximate. Each loop reads all of an element before it writes any.
#include "ops/kernels/loops/updates.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

float root(float x) { return __builtin_sqrtf(x); }
double root(double x) { return __builtin_sqrt(x); }

template <typename T>
void gradient_descent(const Update<T> update, const T* gradient, int64_t count) {
  for (int64_t i = 0; i < count; ++i) update.variable[i] -= update.scalars[0] * gradient[i];
}

template <typename T>
void momentum(const Update<T> update, const T* gradient, int64_t count) {
  const T rate = update.scalars[0];
  const T keep = update.scalars[1];
  for (int64_t i = 0; i < count; ++i) {
    const T g = gradient[i];
    const T velocity = (update.slots[0][i] * keep) + g;
    update.variable[i] -= rate * (update.flag ? g + (velocity * keep) : velocity);
    update.slots[0][i] = velocity;
  }
}

template <typename T>
void adam(const Update<T> update, const T* gradient, int64_t count) {
  const auto [power1, power2, rate, beta1, beta2, epsilon] = update.scalars;
  const T corrected_rate = rate * root(1 - power2) / (1 - power1);
  for (int64_t i = 0; i < count; ++i) {
    const T g = gradient[i];
    const T m = update.slots[0][i] + ((g - update.slots[0][i]) * (1 - beta1));
    const T v = update.slots[1][i] + (((g * g) - update.slots[1][i]) * (1 - beta2));
    const T direction = update.flag ? (g * (1 - beta1)) + (m * beta1) : m;
    update.variable[i] -= direction * corrected_rate / (root(v) + epsilon);
    update.slots[0][i] = m;
    update.slots[1][i] = v;
  }
}

template <bool kCentered, typename T>
void rms_prop(const Update<T> update, const T* gradient, int64_t count) {
  const T rate = update.scalars[0];
  const T fresh = 1 - update.scalars[1];
  const T keep = update.scalars[2];
  const T epsilon = update.scalars[3];
  T* const means = update.slots[0];
  T* const squares = update.slots[kCentered ? 1 : 0];
  T* const changes = update.slots[kCentered ? 2 : 1];
  for (int64_t i = 0; i < count; ++i) {
    const T g = gradient[i];
    const T mean = kCentered ? means[i] + ((g - means[i]) * fresh) : 0;
    const T square = squares[i] + (((g * g) - squares[i]) * fresh);
    const T change = (changes[i] * keep) + (g * rate / root(square - (mean * mean) + epsilon));
    update.variable[i] -= change;
    if constexpr (kCentered) means[i] = mean;
    squares[i] = square;
    changes[i] = change;
  }
}

template <typename T>
void adagrad(const Update<T> update, const T* gradient, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T g = gradient[i];
    const T sum = update.flag ? update.slots[0][i] + (g * g) : update.slots[0][i];
    update.variable[i] -= g * update.scalars[0] / (root(sum) + update.scalars[1]);
    update.slots[0][i] = sum;
  }
}

template <typename T>
void apply(const Update<T>& whole, int64_t first, const T* gradient, int64_t count) {
  Update<T> part = whole;
  part.variable += first;
  for (T*& slot : part.slots) {
    if (slot != nullptr) slot += first;
  }
  switch (part.rule) {
    case UpdateRule::kGradientDescent:
      return gradient_descent(part, gradient, count);
    case UpdateRule::kMomentum:
      return momentum(part, gradient, count);
    case UpdateRule::kAdam:
      return adam(part, gradient, count);
    case UpdateRule::kRmsProp:
      return rms_prop<false>(part, gradient, count);
    case UpdateRule::kCenteredRmsProp:
      return rms_prop<true>(part, gradient, count);
    case UpdateRule::kAdagrad:
      return adagrad(part, gradient, count);
  }
}

}  // namespace

constinit const UpdateKernels kUpdateKernels = {apply<float>, apply<double>};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
