// What the tests of recomputation and of replayed loops share.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/runtime/session/limited.h"
#include "tests/support/allocations.h"

namespace kiln::test {

class Recompute : public testing::Test {
 protected:
  Recompute() {
    graph.set_random_seed(1);
    register_op(graph, {.name = "Counted",
                        .inputs = {{{DType::kFloat32}}},
                        .shape_rule = [](const ShapeContext& context) { return context.inputs; },
                        .kernel =
                            [this](KernelContext& context) {
                              ++effects;
                              std::ranges::copy(context.input<float>(0),
                                                context.output<float>(0).begin());
                            },
                        .differentiable = false,
                        .stateful = true});
  }

  // A factor of one, from an op that counts how often it runs.
  Output counted_one(const Output& like) const {
    return ops::custom(graph, "Counted", {ops::stop_gradient(ops::reduce_max(like) * 0 + 1)})
        .output(0);
  }

  Output residual_net(int blocks) const {
    Output h = x;
    for (int block = 0; block < blocks; ++block) {
      const Output wide = ops::tanh(layers::dense(h, 32));
      h = h + 0.1F * layers::dense(block % 8 != 0 ? wide : ops::dropout(wide, 0.1F), 16);
    }
    return h;
  }

  StepSpec training(const Output& y) const {
    const Output loss = ops::reduce_mean(y * y);
    return {{x}, {loss}, {train::Momentum({.learning_rate = 1e-3}).minimize(loss)}, {feed.shape()}};
  }

  // Trains with a share of the working memory, which must change no bit of any result.
  PeakMemory expect_same_within(const StepSpec& spec, double share) {
    Limited free(spec, 0);
    effects = 0;
    const std::vector<Tensor> want = free.train(feed);
    const int wanted_effects = std::exchange(effects, 0);
    EXPECT_EQ(free.step.peak_memory().recomputed.kernels, 0);
    EXPECT_TRUE(free.step.peak_memory().recomputed.loops.empty());

    const std::size_t limit = free.limit_for(share);
    Limited tight(spec, limit);
    EXPECT_TRUE(tight.train(feed) == want);
    EXPECT_EQ(effects, wanted_effects);
    EXPECT_LE(tight.session.memory().total(), limit);
    return tight.step.peak_memory();
  }

  void expect_no_allocation_when_warm(const StepSpec& spec, double share) {
    Limited free(spec, 0);
    free.step({feed});
    Limited tight(spec, free.limit_for(share));
    for (int i = 0; i < 5; ++i) tight.step({feed});
    const AllocationCounter allocations;
    tight.step({feed});
    EXPECT_EQ(allocations.count(), 0) << tight.session.memory();
  }

  int effects = 0;
  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 16});
  Tensor feed = waves({512, 16});
};

}  // namespace kiln::test
