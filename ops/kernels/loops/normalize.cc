#include "ops/kernels/loops/normalize.h"

#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

// Also writes exp(logit - largest) to `exponentials`, unless that is null.
template <class T>
Normalizer<T> normalizer(const T* logits, T* exponentials, int64_t count) {
  T largest = kMinusInfinity<T>;
  for_each_lanes<T>(count, [&](auto lanes, int64_t i) KILN_INLINE_BODY {
    largest = keep_larger(largest, lanes.largest(lanes.load(logits + i)));
  });
  double sum = 0;
  for_each_lanes<T>(count, [&](auto lanes, int64_t i) KILN_INLINE_BODY {
    const auto value = exp_of(lanes.load(logits + i) - lanes.all(largest));
    if (exponentials != nullptr) lanes.store(exponentials + i, value);
    sum += lanes.sum(value);
  });
  return {largest, static_cast<T>(sum)};
}

template <class T>
T log_of(T value) {
  return static_cast<T>(std::log(static_cast<double>(value)));
}

template <class T>
Normalizer<T> softmax(const T* logits, T* result, int64_t count) {
  const Normalizer<T> row = normalizer(logits, result, count);
  const T scale = 1 / row.sum;
  for_each_lanes<T, 1>(count, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
    lanes.store(result + i, lanes.load(result + i) * lanes.all(scale));
  });
  return row;
}

template <class T>
void log_softmax(const T* logits, T* result, int64_t count) {
  const Normalizer<T> row = normalizer<T>(logits, nullptr, count);
  const T log_sum = log_of(row.sum);
  for_each_lanes<T, 1>(count, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
    lanes.store(result + i, lanes.load(logits + i) - lanes.all(row.largest) - lanes.all(log_sum));
  });
}

template <class T>
T cross_entropy(const T* logits, const T* labels, T* gradient, int64_t count) {
  const Normalizer<T> row = normalizer(logits, gradient, count);
  const T log_sum = log_of(row.sum);
  const T scale = 1 / row.sum;
  double loss = 0;
  for_each_lanes<T>(count, [&](auto lanes, int64_t i) KILN_INLINE_BODY {
    const auto label = lanes.load(labels + i);
    const auto shifted = lanes.load(logits + i) - lanes.all(row.largest);
    loss += lanes.sum(label * (lanes.all(log_sum) - shifted));
    lanes.store(gradient + i, (lanes.load(gradient + i) * lanes.all(scale)) - label);
  });
  return static_cast<T>(loss);
}

template <class T>
void column_dots(Centered<T> a, Centered<T> b, int64_t rows, int64_t columns, T* result) {
  // Short runs of rows stay in the cache from one piece of the columns to the next, and summing
  // each on its own limits the rounding error.
  constexpr int64_t kRun = 32;
  std::memset(result, 0, columns * sizeof(T));
  for (int64_t first = 0; first < rows; first += kRun) {
    const int64_t end = (first + kRun < rows ? first + kRun : rows) * columns;
    for_each_lanes<T>(columns, [=](auto lanes, int64_t column) KILN_INLINE_BODY {
      const auto a_center = lanes.load(a.center + column);
      const auto b_center = lanes.load(b.center + column);
      auto sum = lanes.all(0);
      for (int64_t at = (first * columns) + column; at < end; at += columns) {
        sum = product_plus(lanes.load(a.values + at) - a_center,
                           lanes.load(b.values + at) - b_center, sum);
      }
      lanes.store(result + column, lanes.load(result + column) + sum);
    });
  }
}

template <class T>
constexpr NormalizeLoops<T> kLoops = {softmax<T>, log_softmax<T>, cross_entropy<T>, column_dots<T>};

}  // namespace

constinit const NormalizeKernels kNormalizeKernels = {kLoops<float>, kLoops<double>};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
