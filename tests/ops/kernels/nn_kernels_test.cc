// Pooling, normalization, resizing and Philox against naive loops, over the remainders of a vector.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "ops/kernels/loops/normalize.h"
#include "ops/kernels/loops/philox.h"
#include "ops/kernels/loops/pool.h"
#include "ops/kernels/loops/resize.h"
#include "tests/ops/kernels/each_isa.h"

namespace kiln::kernels {
namespace {

using Floats = std::vector<float>;
using NnKernelsTest = EachIsa;
KILN_TEST_EACH_ISA(NnKernelsTest);

constexpr int64_t kWidths[] = {1, 3, 4, 7, 8, 9, 16, 21, 32, 47, 64, 83};
constexpr float kUnwritten = 1e9F;

// Quarters in [-2, 2], so that there are ties and sums are exact.
Floats draw(int64_t count, unsigned seed) {
  std::minstd_rand random(seed);
  Floats values(count);
  for (float& value : values) value = (static_cast<float>(random() % 17) / 4) - 2;
  return values;
}

auto is_close_to(const Floats& expected) {
  return testing::Pointwise(testing::FloatNear(2e-5F), expected);
}

// What each of the pooling loops should give.
struct NaivePool {
  explicit NaivePool(const PoolShape& pool)
      : shape(pool),
        image(draw(pool.rows.input * pool.columns.input * pool.channels, 1)),
        image_gradient(draw(std::ssize(image), 2)),
        gradient(draw(pool.rows.output * pool.columns.output * pool.channels, 3)),
        max_gradient(image.size()),
        max_relu_gradient(image.size()),
        average_gradient(image.size()) {
    for (int64_t i = 0; i < std::ssize(gradient); ++i) add_window(i);
  }

  std::vector<int64_t> window(int64_t index) const {
    const auto& [rows, columns, channels] = shape;
    const int64_t top = (index / channels / columns.output * rows.stride) - rows.pad;
    const int64_t left = (index / channels % columns.output * columns.stride) - columns.pad;
    std::vector<int64_t> offsets;
    for (int64_t y = top; y < top + rows.size; ++y) {
      for (int64_t x = left; x < left + columns.size; ++x) {
        if (y < 0 || y >= rows.input || x < 0 || x >= columns.input) continue;
        offsets.push_back((((y * columns.input) + x) * channels) + (index % channels));
      }
    }
    return offsets;
  }

  void add_window(int64_t index) {
    const std::vector<int64_t> offsets = window(index);
    const auto count = static_cast<float>(offsets.size());
    int64_t best = offsets[0];
    float sum = 0;
    for (const int64_t at : offsets) {
      if (image[at] > image[best]) best = at;
      sum += image[at];
      average_gradient[at] += gradient[index] / count;
    }
    max.push_back(image[best]);
    max_select.push_back(image_gradient[best]);
    average.push_back(sum / count);
    max_gradient[best] += gradient[index];
    if (image[best] > 0) max_relu_gradient[best] += gradient[index];
  }

  // Runs `loop` on bands of `band` rows, the last first, so that a stray write would show.
  Floats run(PoolFn loop, bool unpools, int64_t band) const {
    Floats result(unpools ? image.size() : gradient.size(), kUnwritten);
    const float* incoming = unpools ? gradient.data() : image_gradient.data();
    for (int64_t end = unpools ? shape.rows.input : shape.rows.output; end > 0; end -= band) {
      loop(shape, {image.data(), incoming, result.data(), std::max<int64_t>(end - band, 0), end});
    }
    return result;
  }

  PoolShape shape;
  Floats image, image_gradient, gradient;
  Floats max, max_select, average;
  Floats max_gradient, max_relu_gradient, average_gradient;
};

TEST_P(NnKernelsTest, Pools) {
  const PoolLoops& loops = table<PoolKernels>(GetParam()).float32;
  // Windows that tile, tile with padding, leave a rest, overlap, skip pixels, and cover everything.
  const PoolAxis axes[] = {{4, 2, 2, 2, 0}, {4, 2, 3, 3, 1}, {5, 2, 2, 2, 0},
                           {5, 3, 3, 2, 1}, {5, 2, 1, 3, 0}, {3, 3, 7, 1, 3}};
  for (const PoolAxis& rows : axes) {
    for (const PoolAxis& columns : axes) {
      for (const int64_t channels : {3, 83}) {
        const NaivePool naive({rows, columns, channels});
        const int64_t band = channels == 3 ? 1 : 3;
        SCOPED_TRACE(testing::Message() << "axes " << &rows - axes << " and " << &columns - axes
                                        << ", " << channels << " channels");
        EXPECT_EQ(naive.run(loops.max, false, band), naive.max);
        EXPECT_EQ(naive.run(loops.max_select, false, band), naive.max_select);
        EXPECT_EQ(naive.run(loops.max_gradient, true, band), naive.max_gradient);
        EXPECT_EQ(naive.run(loops.max_relu_gradient, true, band), naive.max_relu_gradient);
        EXPECT_THAT(naive.run(loops.average, false, band), is_close_to(naive.average));
        EXPECT_THAT(naive.run(loops.average_gradient, true, band),
                    is_close_to(naive.average_gradient));
      }
    }
  }
}

TEST_P(NnKernelsTest, SoftmaxAndCrossEntropy) {
  const NormalizeLoops<float>& loops = table<NormalizeKernels>(GetParam()).float32;
  for (const int64_t count : kWidths) {
    SCOPED_TRACE(count);
    Floats logits = draw(count, 4);
    for (float& logit : logits) logit -= 200;  // A lane that is padded with zero would win.
    const Floats labels(count, 1 / static_cast<float>(count));
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    Floats logs;
    Floats probabilities;
    Floats gradient;
    double loss = 0;
    for (const double logit : logits) {
      logs.push_back(static_cast<float>(logit - std::log(sum)));
      probabilities.push_back(std::exp(logs.back()));
      gradient.push_back(probabilities.back() - labels[0]);
      loss -= labels[0] * logs.back();
    }
    Floats result = logits;
    loops.softmax(result.data(), result.data(), count);
    EXPECT_THAT(result, is_close_to(probabilities));
    loops.log_softmax(logits.data(), result.data(), count);
    EXPECT_THAT(result, is_close_to(logs));
    EXPECT_NEAR(loops.cross_entropy(logits.data(), labels.data(), result.data(), count), loss,
                1e-5);
    EXPECT_THAT(result, is_close_to(gradient));
  }
}

TEST_P(NnKernelsTest, SoftmaxOfMinusInfinityIsZero) {
  Floats row{1, -INFINITY, 1};
  table<NormalizeKernels>(GetParam()).float32.softmax(row.data(), row.data(), 3);
  EXPECT_EQ(row, (Floats{0.5F, 0, 0.5F}));
}

TEST_P(NnKernelsTest, ColumnDots) {
  constexpr int64_t kRows = 37;
  for (const int64_t columns : kWidths) {
    const Floats a = draw(kRows * columns, 5);
    const Floats b = draw(kRows * columns, 6);
    const Floats a_center = draw(columns, 7);
    const Floats b_center = draw(columns, 8);
    Floats expected(columns);
    for (int64_t i = 0; i < kRows * columns; ++i) {
      expected[i % columns] += (a[i] - a_center[i % columns]) * (b[i] - b_center[i % columns]);
    }
    Floats result(columns, kUnwritten);
    table<NormalizeKernels>(GetParam())
        .float32.column_dots({a.data(), a_center.data()}, {b.data(), b_center.data()}, kRows,
                             columns, result.data());
    EXPECT_EQ(result, expected) << columns << " columns";
  }
}

TEST_P(NnKernelsTest, InterpolatesPixelsBothWays) {
  const ResizeKernels& kernels = table<ResizeKernels>(GetParam());
  const std::vector<Between> positions{{0, 0, 0},     {0, 1, 0.25F}, {0, 1, 0.75F}, {1, 2, 0.5F},
                                       {1, 2, 0.75F}, {2, 2, 0.5F},  {2, 2, 0}};
  std::vector<Tap> taps;
  std::vector<int64_t> starts{0};
  for (const Between& at : positions) {
    taps.insert(taps.end(), {{at.lower, 1 - at.fraction}, {at.upper, at.fraction}});
    starts.push_back(std::ssize(taps));
  }
  for (const int64_t channels : kWidths) {
    SCOPED_TRACE(channels);
    const Floats row = draw(3 * channels, 9);
    Floats expected;
    for (const Between& at : positions) {
      for (int64_t i = 0; i < channels; ++i) {
        expected.push_back(
            std::lerp(row[(at.lower * channels) + i], row[(at.upper * channels) + i], at.fraction));
      }
    }
    expected.push_back(kUnwritten);
    Floats result(expected.size(), kUnwritten);
    kernels.interpolate_pixels(row.data(), positions.data(), std::ssize(positions), channels,
                               result.data());
    EXPECT_EQ(result, expected);
    result.assign(expected.size(), kUnwritten);
    kernels.float32.weighted_sums(row.data(), {starts.data(), taps.data()}, std::ssize(positions),
                                  channels, result.data());
    EXPECT_EQ(result, expected);
  }
}

TEST_P(NnKernelsTest, InterpolatesRowsAndFindsTheFirstLargestChannel) {
  const ResizeKernels& kernels = table<ResizeKernels>(GetParam());
  constexpr int64_t kChannels = 11;
  for (const int64_t width : kWidths) {
    SCOPED_TRACE(width);
    const Floats lower = draw(kChannels * width, 10);
    const Floats upper = draw(kChannels * width, 11);
    Floats blended;
    Floats choices(width);
    for (int64_t i = 0; i < kChannels * width; ++i) {
      blended.push_back(std::lerp(lower[i], upper[i], 0.25F));
      const int64_t channel = i / width;
      const int64_t x = i % width;
      if (blended[i] > blended[(static_cast<int64_t>(choices[x]) * width) + x]) {
        choices[x] = static_cast<float>(channel);
      }
    }
    Floats result(blended.size(), kUnwritten);
    kernels.interpolate_rows(lower.data(), upper.data(), 0.25F, kChannels * width, result.data());
    EXPECT_EQ(result, blended);
    result.assign(width, kUnwritten);
    kernels.largest_channels(lower.data(), upper.data(), 0.25F, width, kChannels, result.data());
    EXPECT_EQ(result, choices);
  }
}

TEST_P(NnKernelsTest, PhiloxGivesTheKnownAnswerAtEveryPlaceInABatch) {
  // The algorithm's usual test: the counter and the key are the digits of pi.
  constexpr PhiloxState kPi{0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E};
  constexpr int64_t kBlocks = 37;
  for (int64_t place = 0; place < kBlocks; ++place) {
    uint32_t words[kBlocks][kPhiloxWords];
    table<PhiloxKernels>(GetParam())
        .generate({kPi.key, kPi.counter_low - place, kPi.counter_high}, kBlocks, &words[0][0]);
    EXPECT_THAT(words[place], testing::ElementsAre(0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1));
  }
}

}  // namespace
}  // namespace kiln::kernels
