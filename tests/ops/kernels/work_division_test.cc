// The kernels' work divides evenly among 4 to 64 threads. Tasks are counted, and none is run.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "ops/kernels/attention.h"
#include "ops/kernels/blocking.h"
#include "ops/kernels/depthwise_block.h"
#include "ops/kernels/winograd.h"
#include "tests/ops/kernels/each_isa.h"

namespace kiln::kernels {
namespace {

// The least share of the time that the threads may be busy for, on average.
constexpr double kLeastUse = 0.75;

double use_by_equal_tasks(int64_t tasks, int threads) {
  return static_cast<double>(tasks) / static_cast<double>(round_up(tasks, threads));
}

class CountingWorkers : public Workers {
 public:
  void run(int64_t count, Task /*task*/) const override { counts.push_back(count); }

  mutable std::vector<int64_t> counts;
};

ConvShape square_conv(int64_t batch, int64_t size, int64_t channels, int64_t groups) {
  const ConvAxis axis = {.in = size, .out = size, .taps = 3, .pad = 1};
  return {batch, axis, axis, channels, channels, groups};
}

class WorkDivision : public EachIsa {
 protected:
  // With the caches of an AMD Zen 3, and of an Intel Sapphire Rapids.
  static std::vector<Target> targets() {
    std::vector<Target> all;
    for (const int threads : {4, 6, 8, 12, 16, 24, 32, 48, 64}) {
      all.push_back({GetParam(), threads, int64_t{32} << 10, int64_t{512} << 10});
      all.push_back({GetParam(), threads, int64_t{48} << 10, int64_t{2} << 20});
    }
    return all;
  }
};
KILN_TEST_EACH_ISA(WorkDivision);

TEST_P(WorkDivision, Products) {
  const ProductShape shapes[] = {
      {.rows = 3136, .columns = 256, .depth = 64},                 // Early in ResNet-50.
      {.rows = 196, .columns = 256, .segments = 9, .depth = 256},  // Its middle.
      {.rows = 49, .columns = 2048, .depth = 512},                 // Its end.
      {.rows = 128, .columns = 3072, .depth = 768},                // BERT.
      {.rows = 1, .columns = 4096, .depth = 4096},
      {.rows = 1024, .columns = 1024, .depth = 1024, .right = RightLayout::kPlain},
      // The gradient of a layer's weights.
      {.rows = 256,
       .columns = 64,
       .depth = 32768,
       .right = RightLayout::kPlain,
       .copies_left = true}};
  for (const Target& target : targets()) {
    for (const ProductShape& shape : shapes) {
      const Blocking blocking(shape, target, Panels(target.isa).width());
      int64_t most = 0;
      int64_t all = 0;
      for (int worker = 0; worker < target.threads; ++worker) {
        const Range tasks = share(blocking.task_count(), target.threads, worker);
        int64_t work = 0;
        for (int64_t index = tasks.begin; index < tasks.end; ++index) {
          auto [block, part, slices] = blocking.task(index);
          for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
            blocking.set_slice(slice, block);
            work += block.rows.size() * block.columns.size() * block.segments.size() *
                    block.depth.size();
          }
        }
        most = std::max(most, work);
        all += work;
      }
      EXPECT_EQ(all, shape.rows * shape.columns * shape.segments * shape.depth);
      EXPECT_GE(static_cast<double>(all) / static_cast<double>(most * target.threads), kLeastUse)
          << shape.rows << " x " << shape.columns << " on " << target.threads << " threads";
    }
  }
}

TEST_P(WorkDivision, EachStageOfWinograd) {
  for (const Target& target : targets()) {
    for (const ConvShape& shape :
         {square_conv(1, 224, 64, 1), square_conv(1, 56, 256, 1), square_conv(8, 28, 512, 1)}) {
      const Winograd winograd(shape, {}, target);
      std::vector<float> scratch(winograd.scratch_floats());
      const CountingWorkers workers;
      winograd.run({}, nullptr, {}, scratch.data(), workers);
      ASSERT_FALSE(workers.counts.empty());
      for (const int64_t tasks : workers.counts) {
        EXPECT_GE(use_by_equal_tasks(tasks, target.threads), kLeastUse)
            << shape.y.in << " rows on " << target.threads << " threads";
      }
    }
  }
}

TEST_P(WorkDivision, Attention) {
  for (const Target& target : targets()) {
    for (const AttentionShape& shape :
         {AttentionShape{12, 512, 512, 64, 64}, AttentionShape{1, 4096, 4096, 64, 64},
          AttentionShape{384, 128, 128, 64, 64}}) {
      const Attention attention(shape, target, /*backward=*/false);
      EXPECT_GE(use_by_equal_tasks(attention.task_count(), target.threads), kLeastUse)
          << shape.heads << " heads on " << target.threads << " threads";
    }
  }
}

TEST_P(WorkDivision, ABlockIsFusedOnlyIfItDividesEvenly) {
  for (const Target& target : targets()) {
    for (const int64_t size : {7, 28, 112}) {
      const DepthwiseBlock block({square_conv(1, size, 96, 96), 16, 24}, target);
      if (block.pays()) {
        EXPECT_EQ(block.task_count(), target.threads);
      }
    }
    EXPECT_FALSE(DepthwiseBlock({square_conv(1, 3, 96, 96), 96, 96}, target).pays());
    EXPECT_TRUE(DepthwiseBlock({square_conv(192, 28, 96, 96), 16, 24}, target).pays());
  }
}

}  // namespace
}  // namespace kiln::kernels
