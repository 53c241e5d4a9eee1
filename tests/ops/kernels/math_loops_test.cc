// The float32 loops of each instruction set, against plain arithmetic in float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "ops/common/scalar_math.h"
#include "ops/kernels/loops/reduce.h"
#include "ops/math/elementwise.h"
#include "ops/registry.h"
#include "tests/ops/kernels/each_isa.h"

namespace kiln::kernels {
namespace {

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

using MathLoops = EachIsa;
KILN_TEST_EACH_ISA(MathLoops);

// Of either sign and of sizes from 1e-6 to 100, with special values among them.
std::vector<float> samples(std::size_t count, unsigned seed) {
  constexpr float kSpecial[] = {0, -0.0F, 1,      -1,   0.5F,  -2.5F, 3,
                                6, 1e10F, -1e10F, kInf, -kInf, kNan};
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> exponent(-6, 2);
  std::vector<float> values(count);
  for (float& value : values) {
    const float sign = random() % 2 == 0 ? 1 : -1;
    value = random() % 8 == 0 ? kSpecial[random() % std::size(kSpecial)]
                              : sign * std::pow(10.0F, exponent(random));
  }
  return values;
}

// The ops whose fast loop takes floats only.
std::vector<const ElementwiseOp*> fast_ops() {
  std::vector<const ElementwiseOp*> rows;
  for (const OpDef* op : builtin_ops().all()) {
    const ElementwiseOp* row = as_elementwise(*op);
    if (row != nullptr && row->fast != nullptr && op->name != "SelectV2") rows.push_back(row);
  }
  return rows;
}

// The results as doubles, which are 0 or 1 for a comparison.
template <class T>
std::vector<double> apply(const ElementwiseOp& op, Loop loop, std::size_t count,
                          unsigned repeated) {
  std::vector<T> operands[3];
  for (unsigned k = 0; k < 3; ++k) {
    const std::vector<float> values = samples((repeated >> k & 1U) != 0 ? 1 : count, k);
    operands[k].assign(values.begin(), values.end());
  }
  const auto run = [&](auto results) {
    loop(results.data(), operands[0].data(), operands[1].data(), operands[2].data(), count,
         repeated);
    EXPECT_EQ(results.back(), 42) << op.name << " wrote past the end";
    return std::vector<double>(results.begin(), results.end() - 1);
  };
  return op.loops.gives_bool ? run(std::vector<std::uint8_t>(count + 1, 42))
                             : run(std::vector<T>(count + 1, 42));
}

bool is_close(double actual, double exact, double slack) {
  if (!std::isfinite(static_cast<float>(exact))) {
    return std::isnan(exact) ? std::isnan(actual) : actual == static_cast<float>(exact);
  }
  return std::abs(actual - exact) <= (5e-7 * std::abs(exact)) + slack;
}

// The error that an op may have beside its roundings, from the sizes of its operands.
double slack_of(std::string_view name, double first, double second) {
  // These subtract rounded numbers, or scale a result that underflows, so they err by a share of
  // the gradient.
  if (name == "TanhGrad") return 2e-7 * second;
  if (name == "SeluGrad") return 2e-7 * first;
  if (name == "SoftplusGrad") return 1e-37 * (1 + first);
  // A gate errs by a share of 1, and so its product by a share of the other factor.
  if (name.find("Gelu") != name.npos || name.find("Swish") != name.npos)
    return (6e-7 * first) + 1e-37;
  // In float32, the quotient may round to the next whole number.
  if (name == "FloorDiv" || name == "TruncateDiv") return first / second > 1e3 ? 1 : 0;
  return 1e-37;  // Others may only flush what is nearly denormal.
}

void expect_accurate(const ElementwiseOp& op, Isa isa, std::size_t count, unsigned repeated) {
  const auto actual = apply<float>(op, table<ElementwiseKernels>(isa).*op.fast, count, repeated);
  const auto exact = apply<double>(op, op.loops.for_dtype(DType::kFloat64), count, repeated);
  const auto first = samples(count, 0);
  const auto second = samples(count, 1);
  const std::string_view name = op.name;
  for (std::size_t i = 0; i < count; ++i) {
    const auto size = [&](const std::vector<float>& values, unsigned bit) {
      return std::abs(values[(repeated & bit) != 0 ? 0 : i]);
    };
    // A gate that underflows turns an infinite gradient into NaN, in float32 sooner.
    if (op.name[0] == '_' && name.ends_with("Grad") && std::isinf(size(first, 1))) continue;
    const double slack = slack_of(name, size(first, 1), size(second, 2));
    ASSERT_TRUE(is_close(actual[i], exact[i], slack))
        << name << "(" << first[i] << ", " << second[i] << ") is " << actual[i] << ", not "
        << exact[i] << ", at " << i << " of " << count << " with operands " << repeated
        << " repeated";
  }
}

TEST_P(MathLoops, AreAccurateToAFewRoundings) {
  ASSERT_GT(fast_ops().size(), 50);
  for (const ElementwiseOp* op : fast_ops()) expect_accurate(*op, GetParam(), 5000, 0);
}

TEST_P(MathLoops, TakeAnyLengthAndRepeatedOperands) {
  for (const ElementwiseOp* op : fast_ops()) {
    for (const std::size_t count : {1, 3, 8, 17, 85}) {
      for (unsigned repeated = 0; repeated < 1U << op->loops.arity; ++repeated) {
        expect_accurate(*op, GetParam(), count, repeated);
      }
    }
  }
}

TEST_P(MathLoops, SelectAndCastAcrossChunks) {
  const auto& loops = table<ElementwiseKernels>(GetParam());
  constexpr int kCount = 1101;
  std::vector<std::uint8_t> flags(kCount);
  std::vector<std::int32_t> numbers(kCount);
  std::iota(numbers.begin(), numbers.end(), -5);
  for (int i = 0; i < kCount; ++i) flags[i] = i % 3 == 0 ? 1 : 0;
  std::vector<float> xs(kCount);
  std::vector<float> ys(kCount);
  loops.from_int32(xs.data(), numbers.data(), nullptr, nullptr, kCount, 0);
  loops.from_uint8(ys.data(), flags.data(), nullptr, nullptr, kCount, 0);
  for (unsigned repeated = 0; repeated < 8; ++repeated) {
    std::vector<float> out(kCount);
    loops.select(out.data(), flags.data(), xs.data(), ys.data(), kCount, repeated);
    for (int i = 0; i < kCount; ++i) {
      const auto at = [&](unsigned bit) { return (repeated & bit) != 0 ? 0 : i; };
      ASSERT_EQ(out[i], flags[at(1)] != 0 ? numbers[at(2)] : flags[at(4)]) << i;
    }
  }
}

// Sums and products of these are exact in any order.
std::vector<float> powers_of_two(std::size_t count) {
  constexpr float kValues[] = {1, -1, 2, 0.5F, -2, -0.5F};
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float& value : values) value = kValues[random() % std::size(kValues)];
  return values;
}

template <class Op>
void expect_reduces(const ReduceLoops& loops, int columns, bool squares = false) {
  constexpr int kRows = 3;
  const int stride = columns + 2;
  std::vector<float> matrix = powers_of_two(kRows * stride);
  matrix[stride + (columns / 2)] = kNan;
  std::vector<float> rows(kRows, Op::template identity<float>());
  std::vector<float> totals(columns, rows[0]);
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const float value = matrix[(row * stride) + column];
      for (float* total : {&rows[row], &totals[column]}) {
        *total = Op::combine(*total, squares ? value * value : value);
      }
    }
  }
  for (const auto& [loop, expected] :
       {std::pair(loops.each_row, rows), {loops.each_column, totals}}) {
    std::vector<float> actual(expected.size());
    loop(actual.data(), matrix.data(), kRows, columns, stride);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      ASSERT_TRUE(is_close(actual[i], expected[i], 0)) << i << " of " << columns << " columns";
    }
  }
}

TEST_P(MathLoops, ReduceRowsAndColumnsOfAnyLength) {
  const auto& loops = table<ReduceKernels>(GetParam());
  for (int columns = 1; columns < 220; ++columns) {
    expect_reduces<scalar::Sum>(loops.sum, columns);
    expect_reduces<scalar::Sum>(loops.sum_of_squares, columns, /*squares=*/true);
    expect_reduces<scalar::Product>(loops.product, columns);
    expect_reduces<scalar::Max>(loops.max, columns);
    expect_reduces<scalar::Min>(loops.min, columns);
  }
}

TEST_P(MathLoops, FindTheFirstExtremeAndPassOverNan) {
  const auto& loops = table<ReduceKernels>(GetParam());
  for (int columns = 2; columns < 70; ++columns) {
    std::vector<float> row = powers_of_two(columns);
    std::int64_t largest = std::max_element(row.begin() + 1, row.end()) - row.begin();
    std::int64_t smallest = std::min_element(row.begin() + 1, row.end()) - row.begin();
    row[0] = kNan;
    std::int64_t found = -1;
    loops.argmax(&found, row.data(), 1, columns);
    EXPECT_EQ(found, largest);
    loops.argmin(&found, row.data(), 1, columns);
    EXPECT_EQ(found, smallest);
  }
}

}  // namespace
}  // namespace kiln::kernels
