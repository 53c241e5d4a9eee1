#include "tests/runtime/plan/random_graph.h"

#include <optional>

namespace kiln::test {

RandomGraph::RandomGraph(unsigned seed, DType dtype, int op_count)
    : random_(seed), dtype_(dtype), size_(seed % 3 == 0 ? 48 : 8), differentiated_(seed % 4 == 1) {
  input = ops::placeholder(graph, dtype, {kAny, size_});
  feed = noise({size_, size_});
  pool_ = {input, ops::constant(graph, noise({size_, size_}))};
  for (int i = 0; i < 2; ++i) {
    variables_.push_back(ops::variable(ops::constant(graph, noise({size_, size_}))));
    pool_.push_back(variables_.back());
  }
  for (int i = 0; i < op_count; ++i) {
    std::optional<ControlDependencies> after;
    if (pick(6) == 0) after.emplace(graph, std::vector<Operation>{any()});
    pool_.push_back(add_op());
  }
  fetches = {pool_.back(), any(), any(), variables_[0], variables_[1]};
  if (differentiated_) {
    const std::vector<Output> sources = {input, variables_[0], variables_[1]};
    const Output cost = ops::reduce_sum(ops::tanh(pool_.back()) * ops::add_n(sources));
    for (const Output& gradient : gradients(cost, sources)) fetches.push_back(gradient);
  }
}

// Mostly a recent tensor, so that chains form.
Output RandomGraph::any() {
  return pool_[pool_.size() - 1 - pick(pick(3) == 0 ? pool_.size() : 3)];
}

Tensor RandomGraph::noise(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>()) {
    value = (static_cast<float>(pick(2001)) / 1000) - 1;
  }
  return tensor.converted(dtype_);
}

Output RandomGraph::add_op() {
  const Output a = any();
  const Output b = any();
  switch (pick(20)) {
    case 0:
      return (a + b) * 0.5;
    case 1:
      return ops::tanh(a) * b;
    case 2:
      return differentiated_ ? ops::elu(a) : ops::relu(a);
    case 3:
      return a + noise({size_});
    case 4:
      return a * noise({size_});
    case 5:
    case 6:
      return ops::matmul(a, b, {.transpose_a = pick(2) == 0, .transpose_b = pick(2) == 0}) / size_;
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
    case 15:
      return ops::reshape(add_image_op(a), {size_, size_});
    case 16:
      return add_control_flow(a, b);
    default:
      return add_state_op(a);
  }
}

Output RandomGraph::add_image_op(const Output& a) {
  const std::int64_t channels = size_ == 8 ? 4 : 16;
  const Output image = ops::reshape(a, {1, size_ == 8 ? 4 : 12, -1, channels});
  switch (pick(4)) {
    case 0:
      return ops::avg_pool(image, 3, 1, ops::Padding::kSame);
    case 1:
      return ops::depthwise_conv2d(image, noise({3, 3, channels, 1}),
                                   {.padding = ops::Padding::kSame}) /
             4;
    default:
      const std::int64_t side = pick(2) == 0 ? 1 : 3;
      const Output filter = ops::constant(graph, noise({side, side, channels, channels}));
      const Output scaled = filter / (side * channels);
      const Output sum =
          ops::conv2d(image, scaled, {.padding = ops::Padding::kSame}) + noise({channels});
      return differentiated_ ? sum + image : ops::relu(sum + image);
  }
}

Output RandomGraph::add_control_flow(const Output& a, const Output& b) {
  if (pick(2) == 0) {
    const Output taken = ops::reduce_all(ops::is_finite(a)) & (pick(2) == 0);
    return ops::cond(taken, [&] { return ops::sin(a) * b; }, [&] { return ops::transpose(b); });
  }
  const auto trips = static_cast<int>(pick(4));
  return ops::while_loop([&](const ops::LoopValues& v) { return v[0] < trips; },
                         [&](const ops::LoopValues& v) {
                           return ops::LoopValues{
                               v[0] + 1, ops::tanh(ops::matmul(v[1], b) / size_) + v[1] * 0.5};
                         },
                         {ops::constant(graph, 0), a}, {.shape_invariants = {{}, {kAny, kAny}}})[1];
}

Output RandomGraph::add_state_op(const Output& a) {
  const Variable& variable = variables_[pick(2)];
  const std::size_t kind = pick(3);
  if (differentiated_ || kind == 0) return ops::read_value(variable);
  Output update = kind == 1 ? ops::assign(variable, ops::tanh(a))
                            : ops::assign_add(variable, ops::tanh(a) * 0.1);
  targets.push_back(update);
  return update;
}

}  // namespace kiln::test
