// Random graphs, with views, variables and control edges, give the same results whatever the
// planner is allowed to do.
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <random>

#include "kiln/kiln.h"

namespace kiln {
namespace {

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed), size_(seed % 3 == 0 ? 72 : 8) {
    input = ops::placeholder(graph, DType::kFloat32, {kAny, size_});
    feed = noise({size_, size_});
    pool_ = {input, ops::constant(graph, noise({size_, size_}))};
    for (int i = 0; i < 2; ++i) {
      variables_.push_back(ops::variable(ops::constant(graph, noise({size_, size_}))));
      pool_.push_back(variables_.back());
    }
    for (int i = 0; i < 40; ++i) {
      std::optional<ControlDependencies> after;
      if (pick(6) == 0) after.emplace(graph, std::vector<Operation>{any()});
      pool_.push_back(add_op());
    }
    fetches = {pool_.back(), any(), any(), variables_[0], variables_[1]};
  }

  Graph graph;
  Output input;
  Tensor feed;
  std::vector<Output> fetches;
  Targets targets;

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }
  // Mostly a recent tensor, so that chains form.
  Output any() { return pool_[pool_.size() - 1 - pick(pick(3) == 0 ? pool_.size() : 3)]; }

  Tensor noise(const Shape& shape) {
    Tensor tensor(DType::kFloat32, shape);
    for (float& value : tensor.mutable_values<float>()) {
      value = (static_cast<float>(pick(2001)) / 1000) - 1;
    }
    return tensor;
  }

  Output write(const Output& update) {
    targets.push_back(update);
    return update;
  }

  Output add_op() {
    const Output a = any();
    const Output b = any();
    const Variable& variable = variables_[pick(2)];
    switch (pick(17)) {
      case 0:
        return (a + b) * 0.5;
      case 1:
        return ops::tanh(a) * b;
      case 2:
        return ops::relu(a);
      case 3:
        return a + noise({size_});
      case 4:
        return a * noise({size_});
      case 5:
      case 6:
        return ops::matmul(a, b, {.transpose_a = pick(2) == 0, .transpose_b = pick(2) == 0}) /
               size_;
      case 7:
        return ops::transpose(a);
      case 8:
        return ops::reshape(ops::sigmoid(ops::reshape(a, {-1})), ops::shape(b));
      case 9:
        return ops::concat({ops::split(a, 2)[1], -ops::split(b, 2)[0]}, 0);
      case 10:
        return ops::add_n({a, b, any(), a}) * 0.25;
      case 11:
        return a - ops::reduce_mean(b, 1, {.keepdims = true});
      case 12:
        return ops::identity(a);
      case 13:
        return ops::reshape(ops::boolean_mask(a, ops::is_finite(b)), {size_, size_});
      case 14:
        return write(ops::assign(variable, ops::tanh(a)));
      case 15:
        return write(ops::assign_add(variable, ops::tanh(a) * 0.1));
      default:
        return ops::read_value(variable);
    }
  }

  std::mt19937 random_;
  std::int64_t size_;
  std::vector<Variable> variables_;
  std::vector<Output> pool_;
};

std::vector<Tensor> third_run(const RandomGraph& example, int threads,
                              Optimizations optimizations) {
  Session session(example.graph, {.threads = threads, .optimizations = optimizations});
  session.initialize();
  Step step = session.prepare({{example.input}, example.fetches, example.targets});
  step({example.feed});
  step({example.feed});
  return step({example.feed});
}

// The largest difference, as a share of the largest value.
double difference(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return HUGE_VAL;
  const Values<float> a = got.values<float>();
  const Values<float> b = want.values<float>();
  double error = 0;
  double scale = 1;
  for (std::size_t i = 0; i < a.size(); ++i) {
    error = std::isnan(a[i]) ? HUGE_VAL : std::fmax(error, std::abs(a[i] - b[i]));
    scale = std::fmax(scale, std::abs(b[i]));
  }
  return error / scale;
}

TEST(RandomGraphs, AgreeWithAndWithoutOptimizations) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const RandomGraph example(seed);
    const std::vector<Tensor> want = third_run(example, 1, Optimizations::none());
    const auto bit = [seed](int index) { return (seed >> index & 1) != 0; };
    for (const Optimizations optimizations :
         {Optimizations(), Optimizations{bit(0), bit(1), bit(2), true, bit(3), bit(4)}}) {
      const std::vector<Tensor> got = third_run(example, 2, optimizations);
      for (std::size_t i = 0; i < want.size(); ++i)
        ASSERT_LT(difference(got[i], want[i]), 1e-4) << i;
    }
  }
}

}  // namespace
}  // namespace kiln
