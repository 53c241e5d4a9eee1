// Every function of floats over its whole range, run by a session on the instruction set that
// KILN_ISA names. KILN_SWEEP_POINTS sets the number of random points, and prints the errors.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "ops/kernels/isa.h"
#include "ops/math/elementwise.h"
#include "ops/registry.h"
#include "tests/ops/kernels/float_functions.h"

namespace kiln::test {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

constexpr double kWrong = Limits<double>::infinity();

const char* requested_points() { return std::getenv("KILN_SWEEP_POINTS"); }

// Kernels read a denormal as zero.
template <class T>
Wide flushed(Wide value) {
  return std::abs(value) < Limits<T>::min() ? std::copysign(Wide{0}, value) : value;
}
template <class T>
Wide rounded(Wide value) {
  return flushed<T>(static_cast<T>(value));
}
Wide unrounded(Wide value) { return value; }

// In units in the last place. A wrong NaN, or a zero of the wrong sign, is infinitely wrong.
template <class T>
double error_of(T actual, Wide exact) {
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) == std::isnan(actual) ? 0 : kWrong;
  }
  const Wide result = flushed<T>(actual);
  if (exact == 0 && result == 0) return std::signbit(exact) == std::signbit(result) ? 0 : kWrong;
  if (std::isinf(exact)) return result == exact ? 0 : kWrong;
  // An infinite result stands for all numbers that are too large, and zero for all too small.
  Wide distance = std::abs(result - exact);
  if (std::isinf(result)) distance = Limits<T>::max() - (result > 0 ? exact : -exact);
  if (result == 0) distance = std::abs(exact) - Limits<T>::min();
  const int exponent = std::max(std::ilogb(exact), Limits<T>::min_exponent - 1);
  return static_cast<double>(
      std::ldexp(std::max<Wide>(distance, 0), Limits<T>::digits - 1 - exponent));
}

// Where functions overflow, underflow, change their method or have no value, with both signs.
template <class T>
std::vector<T> landmarks() {
  const T least = Limits<T>::min();
  const T most = Limits<T>::max();
  const T whole = 1 / Limits<T>::epsilon();  // From here on, all floats are whole numbers.
  std::vector<T> values = {0, 0.5, 1, 1.5, 2, 2.5, 3, std::numbers::pi_v<T>, 4, 6, 20, 0x1p31};
  values.insert(values.end(), {least / 4, least, 2 * least, std::sqrt(least), -std::log(least)});
  values.insert(values.end(), {1 / whole, (whole + 1) / 2, whole + 1, 2 * whole, std::log(most)});
  values.insert(values.end(), {std::sqrt(most), most, Limits<T>::infinity(), T{NAN}});
  for (std::size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

// At random: of any size, from 2^-24 to 2^24, within the range of exp(), near its two ends, next to
// a zero of sin() or cos(), or from -4 to 4.
template <class T>
T random_point(std::mt19937_64& random) {
  const auto between = [&](double low, double high) {
    return low + ((high - low) * std::ldexp(random() >> 11, -53));
  };
  const double overflow = std::log(Limits<T>::max());
  const T sign = random() % 2 == 0 ? 1 : -1;
  switch (random() % 6) {
    case 0:
      return sign * std::exp2(between(Limits<T>::min_exponent - 1, Limits<T>::max_exponent));
    case 1:
      return sign * std::exp2(between(-24, 24));
    case 2:
      return sign * between(0, 1.2 * overflow);
    case 3:
      return sign * between(overflow - 3, overflow + 1);
    case 4:
      return sign * std::floor(std::exp2(between(0, 20))) * std::numbers::pi / 2;
    default:
      return sign * between(0, 4);
  }
}

// Every pair of landmarks, the neighbours of each, and random pairs.
template <class T>
struct Points {
  Points() {
    for (const T first : landmarks<T>()) {
      for (const T second : landmarks<T>()) add(first, second);
      for (const T end : {-Limits<T>::infinity(), Limits<T>::infinity()}) {
        add(std::nextafter(first, end), 1);
      }
    }
    std::mt19937_64 random(1);
    const int count = requested_points() != nullptr ? std::stoi(requested_points()) : 10000;
    for (int i = 0; i < count; ++i) {
      const T first = random_point<T>(random);
      add(first, random_point<T>(random));
    }
  }

  void add(T first, T second) {
    x.push_back(first);
    y.push_back(second);
  }

  std::vector<T> x, y;
};

template <class T>
const Points<T>& points() {
  static const Points<T> kPoints;
  return kPoints;
}

template <class T>
Tensor tensor_of(const std::vector<T>& values) {
  Tensor tensor(kDTypeOf<T>, {std::ssize(values)});
  std::ranges::copy(values, tensor.mutable_values<T>().begin());
  return tensor;
}

// The value of `build(x, y)` at all the points.
template <class T, class Build>
std::vector<T> run_on_points(const Build& build, const Optimizations& optimizations = {}) {
  const Graph graph;
  const Output x = ops::placeholder(graph, kDTypeOf<T>, {kAny});
  const Output y = ops::placeholder(graph, kDTypeOf<T>, {kAny});
  const Output result = build(x, y);
  Session session(graph, {.threads = 1, .optimizations = optimizations});
  const Tensor tensor =
      session.run(result, {{x, tensor_of(points<T>().x)}, {y, tensor_of(points<T>().y)}})
          .converted(kDTypeOf<T>);
  const auto values = tensor.values<T>();
  return {values.begin(), values.end()};
}

Output apply(const FloatFunction& function, const Output& x, const Output& y) {
  return function.arity == 1 ? add_tensor(function.op, {x}) : add_tensor(function.op, {x, y});
}

// A result may be near the exact value, or near that of the formula with rounded operations and
// flushed operands. `exponent`, if it is set, takes the place of each y.
template <class T>
void expect_accurate(const FloatFunction& function, const std::vector<T>& results,
                     const T* exponent = nullptr) {
  double worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Wide x = points<T>().x[i];
    const Wide y = exponent != nullptr ? *exponent : points<T>().y[i];
    double error = error_of(results[i], function.exact(x, y, unrounded));
    if (error > worst)
      error = std::min(
          error, error_of(results[i], function.exact(flushed<T>(x), flushed<T>(y), rounded<T>)));
    if (error <= worst) continue;
    worst = error;
    at = i;
  }
  if (requested_points() != nullptr) {
    std::cout << function.op << ' ' << kDTypeOf<T> << ' ' << worst << '\n';
  }
  // The reference has 11 bits more than float64, and so a small error of its own.
  EXPECT_LE(worst, function.ulps * 1.002)
      << std::setprecision(Limits<T>::max_digits10) << kDTypeOf<T> << ' ' << function.op << '('
      << points<T>().x[at] << ", " << (exponent != nullptr ? *exponent : points<T>().y[at])
      << ") is " << results[at];
}

template <class T>
void expect_same(const std::vector<T>& actual, const std::vector<T>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(error_of(actual[i], flushed<T>(expected[i])), 0)
        << actual[i] << " is not " << expected[i] << ", at " << i;
  }
}

class FloatRange : public testing::Test {
 protected:
  void SetUp() override {
    try {
      kernels::active_isa();
    } catch (const InvalidArgumentError& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

class EachFunction : public FloatRange, public testing::WithParamInterface<FloatFunction> {
 protected:
  static Output alone(const Output& x, const Output& y) { return apply(GetParam(), x, y); }
};

TEST_P(EachFunction, IsAccurateInFloat32) {
  expect_accurate(GetParam(), run_on_points<float>(alone));
}
TEST_P(EachFunction, IsAccurateInFloat64) {
  expect_accurate(GetParam(), run_on_points<double>(alone));
}

TEST_P(EachFunction, GivesTheSameInAFusedChain) {
  const auto chain = [](const Output& x, const Output& y) {
    return ops::cast(alone(-x, y), DType::kFloat32) * 0.5;
  };
  expect_same(run_on_points<float>(chain), run_on_points<float>(chain, Optimizations::none()));
}

INSTANTIATE_TEST_SUITE_P(FloatRange, EachFunction,
                         testing::ValuesIn(float_functions().begin(), float_functions().end()),
                         [](const auto& info) { return info.param.op; });

const FloatFunction* find_function(std::string_view op) {
  const auto found = std::ranges::find(float_functions(), op, &FloatFunction::op);
  return found != float_functions().end() ? &*found : nullptr;
}

TEST_F(FloatRange, CoversEveryElementwiseOp) {
  for (const OpDef* op : builtin_ops().all()) {
    const ElementwiseOp* row = as_elementwise(*op);
    if (row == nullptr || !row->loops.dtypes.contains(DType::kFloat32)) continue;
    if (op->traits.internal) continue;  // No graph has one; see tests/ops/patterns.
    // These do no arithmetic.
    if (op->name == "SelectV2" || op->name == "Cast" || op->name == "Complex") continue;
    EXPECT_NE(find_function(row->name), nullptr) << op->name;
  }
}

// These exponents have loops or rewrites of their own, or are known traps for them.
TEST_F(FloatRange, PowersWithOneExponent) {
  for (const float exponent : {-1.0F, 0.0F, 0.5F, 1.0F, 2.0F, 3.0F, 4.0F}) {
    const auto power = [&](const Output& x, const Output& /*y*/) { return ops::pow(x, exponent); };
    expect_accurate(*find_function("Pow"), run_on_points<float>(power), &exponent);
  }
}

// With a depth of 1 and weights of 1, the epilogue gets the points as they are, but for -0.
TEST_F(FloatRange, EpiloguesGiveWhatTheirOpsGive) {
  for (const std::int64_t columns : {1, 5, 70}) {
    for (const char* activation : {"Identity", "Relu", "Relu6", "LeakyRelu"}) {
      SCOPED_TRACE(testing::Message() << activation << " on " << columns << " columns");
      const auto layer = [&](const Output& x, const Output& y) {
        const Output other = ops::tile(ops::expand_dims(y, 1), {1, columns});
        const Output product =
            ops::matmul(ops::expand_dims(x, 1), Tensor::full({1, columns}, 1.0F));
        const Output sum =
            ((product * Tensor::full({columns}, 2.0F)) + Tensor::full({columns}, 0.0F)) + other;
        return add_tensor("ReluGrad", {add_tensor(activation, {sum}), other});
      };
      expect_same(run_on_points<float>(layer), run_on_points<float>(layer, Optimizations::none()));
    }
  }
}

// Each row of logits is x, then y repeated.
template <class T>
void expect_softmaxes_accurate(std::int64_t classes) {
  const auto run = [&](const char* op, int output) {
    return run_on_points<T>([&](const Output& x, const Output& y) {
      const Output rest = ops::tile(ops::expand_dims(y, 1), {1, classes - 1});
      const Output logits = ops::concat({ops::expand_dims(x, 1), rest}, 1);
      const std::string_view name = op;
      if (!name.ends_with("Logits")) return add_tensor(op, {logits})[{kAll, 0}];
      const Output labels = name.starts_with("Sparse")
                                ? ops::zeros_like(ops::cast(x > 0, DType::kInt32))
                                : ops::ones_like(logits);
      const Output result = add_tensor(op, {logits, labels}).op().output(output);
      return output == 0 ? result : result[{kAll, 0}];
    });
  };
  const std::vector<T> softmax = run("Softmax", 0);
  const std::vector<T> log_softmax = run("LogSoftmax", 0);
  const std::vector<T> dense_loss = run("SoftmaxCrossEntropyWithLogits", 0);
  const std::vector<T> dense_gradient = run("SoftmaxCrossEntropyWithLogits", 1);
  const std::vector<T> sparse_loss = run("SparseSoftmaxCrossEntropyWithLogits", 0);
  const std::vector<T> sparse_gradient = run("SparseSoftmaxCrossEntropyWithLogits", 1);
  // Where 1 is added and taken away again, the error is a share of 1.
  const auto error_beside_one = [](T actual, Wide exact) {
    const auto absolute = static_cast<double>(std::abs(actual - exact) / Limits<T>::epsilon());
    return std::fmin(error_of(actual, exact), absolute);
  };
  double worst = 0;
  for (std::size_t i = 0; i < softmax.size(); ++i) {
    const Wide x = points<T>().x[i];
    const Wide y = points<T>().y[i];
    // As in TensorFlow, the largest logit is subtracted in the dtype.
    const Wide first = rounded<T>(static_cast<T>(x) - static_cast<T>(std::max(x, y)));
    const Wide others = rounded<T>(static_cast<T>(y) - static_cast<T>(std::max(x, y)));
    const Wide sum = std::exp(first) + ((classes - 1) * std::exp(others));
    const Wide probability = std::exp(first) / sum;
    const Wide loss = std::log(sum) - first;
    const double error = std::max(
        {error_of(softmax[i], probability), error_beside_one(log_softmax[i], -loss),
         error_beside_one(dense_loss[i], loss + ((classes - 1) * (std::log(sum) - others))) /
             classes,
         error_beside_one(dense_gradient[i], probability - 1),
         error_beside_one(sparse_loss[i], loss),
         error_beside_one(sparse_gradient[i], probability - 1)});
    // Each term of the sum adds a rounding.
    ASSERT_LE(error, 3 + classes) << kDTypeOf<T> << " logits " << x << " and " << classes - 1
                                  << " of " << y;
    worst = std::max(worst, error);
  }
  if (requested_points() != nullptr) {
    std::cout << "Softmax of " << classes << ' ' << kDTypeOf<T> << ' ' << worst << '\n';
  }
}

TEST_F(FloatRange, SoftmaxAndTheCrossEntropies) {
  for (const std::int64_t classes : {2, 83}) {
    expect_softmaxes_accurate<float>(classes);
    expect_softmaxes_accurate<double>(classes);
  }
}

}  // namespace
}  // namespace kiln::test
