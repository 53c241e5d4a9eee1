#include "tests/ops/patterns/fusion_fixture.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "ops/kernels/isa.h"
#include "tests/support/allocations.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;

void expect_close(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  const auto want = expected.values<float>();
  const auto got = actual.values<float>();
  float largest = 0;
  for (const float value : want) {
    if (std::isfinite(value)) largest = std::fmax(largest, std::abs(value));
  }
  for (std::size_t i = 0; i < want.size(); ++i) {
    const bool agree = std::isnan(want[i])
                           ? std::isnan(got[i])
                           : got[i] == want[i] || std::abs(got[i] - want[i]) <= 2e-5F * largest;
    ASSERT_TRUE(agree) << "element " << i << " is " << got[i] << ", not " << want[i];
  }
}

}  // namespace

void Fusion::SetUp() {
  try {
    kernels::active_isa();
  } catch (const InvalidArgumentError& error) {
    GTEST_SKIP() << error.what();
  }
}

Tensor Fusion::noise(const Shape& shape, float size) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& x : tensor.mutable_values<float>()) {
    x = size * ((static_cast<float>(random_() % 20001) / 10000) - 1);
  }
  return tensor;
}

Output Fusion::input(const Tensor& value) {
  feeds_.push_back(value);
  return fed_.emplace_back(ops::placeholder(graph, value.dtype(), value.shape()));
}

Output Fusion::mask(const Shape& shape) {
  Tensor tensor(DType::kBool, shape);
  for (bool& x : tensor.mutable_values<bool>()) x = random_() % 4 != 0;
  return input(tensor);
}

std::vector<Output> Fusion::with_gradients(const Output& y, const std::vector<Output>& xs) {
  std::vector<Output> results = gradients(ops::reduce_sum(y * input(y.shape())), xs);
  results.push_back(y);
  return results;
}

StepSpec Fusion::spec_for(const std::vector<Output>& results) const {
  return {.feeds = fed_, .fetches = results};
}

std::string Fusion::program_of(const std::vector<Output>& results,
                               const Optimizations& optimizations) {
  Session session(graph, {.threads = 1, .optimizations = optimizations});
  return session.prepare(spec_for(results)).explain({.passes = true}).passes.back().program;
}

void Fusion::expect_same_results(const std::vector<Output>& results,
                                 const Optimizations& reference) {
  Session plain(graph, {.threads = 1, .optimizations = reference});
  const std::vector<Tensor> expected = plain.prepare(spec_for(results))(feeds_);
  for (const int threads : {1, 3}) {
    Session session(graph, {.threads = threads});
    Step step = session.prepare(spec_for(results));
    step(feeds_);
    const AllocationCounter allocations;
    const std::vector<Tensor>& actual = step(feeds_);
    EXPECT_TRUE(threads > 1 || allocations.count() == 0);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "result " << i << " on " << threads << " threads");
      expect_close(actual[i], expected[i]);
    }
  }
}

void Fusion::expect_fused(const std::vector<Output>& results, const std::string& fused,
                          Switch option) {
  Optimizations without;
  without.*option = false;
  EXPECT_THAT(program_of(results), HasSubstr(fused));
  EXPECT_THAT(program_of(results, without), Not(HasSubstr(fused)));
  expect_same_results(results, without);
}

void Fusion::expect_unfused(const std::vector<Output>& results, const std::string& fused) {
  EXPECT_THAT(program_of(results), Not(HasSubstr(fused)));
  expect_same_results(results, Optimizations::none());
}

}  // namespace kiln::test
