// The float32 products and convolutions, against naive sums in float64.
#include "ops/kernels/product.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "ops/kernels/convolution.h"
#include "ops/kernels/winograd_gradient.h"
#include "tests/ops/kernels/each_isa.h"

namespace kiln::kernels {
namespace {

using Activation = Epilogue::Activation;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// Floats that start as NaN and end where an unreadable page begins, so that an overrun is a crash.
class Guarded {
 public:
  explicit Guarded(int64_t size) : size_(size) {
    const int64_t page = sysconf(_SC_PAGESIZE);
    bytes_ = round_up(size * int64_t{sizeof(float)}, page) + page;
    pages_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void* guard = static_cast<char*>(pages_) + bytes_ - page;
    EXPECT_EQ(mprotect(guard, page, PROT_NONE), 0);
    data_ = static_cast<float*>(guard) - size;
    std::fill_n(data_, size, kNaN);
  }
  // Values between -1 and 1.
  Guarded(int64_t size, std::minstd_rand& random) : Guarded(size) {
    for (int64_t i = 0; i < size; ++i) data_[i] = static_cast<float>(random() % 2001) / 1000 - 1;
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(pages_, bytes_); }

  float* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  int64_t size_;
  int64_t bytes_;
  void* pages_;
  float* data_;
};

// Runs the tasks backwards and deals them round the workers, as no result may depend on either.
class ShuffledWorkers : public Workers {
 public:
  explicit ShuffledWorkers(int threads) : threads_(threads) {}
  void run(int64_t count, Task task) const override {
    for (int64_t i = count - 1; i >= 0; --i) task(i, static_cast<int>(i % threads_));
  }

 private:
  int threads_;
};

// An output with a random choice of the epilogue's operations.
class CheckedOutput {
 public:
  CheckedOutput(int64_t size, int64_t columns, bool with_epilogue, std::minstd_rand& random)
      : sums(size),
        out_(size),
        scale_(columns, random),
        bias_(columns, random),
        residual_(size, random),
        gate_(size, random) {
    const auto maybe = [&](const Guarded& values) {
      return random() % 2 ? values.data() : nullptr;
    };
    if (!with_epilogue) return;
    epilogue_ = {
        maybe(scale_), maybe(bias_), maybe(residual_), static_cast<Activation>(random() % 4),
        0.25F,         maybe(gate_)};
  }

  ProductOutput output() const { return {out_.data(), epilogue_}; }

  void expect_sums(int64_t depth) const {
    const double tolerance = 1e-5 * std::sqrt(static_cast<double>(depth) + 1);
    for (int64_t i = 0; i < out_.size(); ++i) {
      const double want = finish(i);
      if (!(std::abs(out_.data()[i] - want) <= tolerance)) {
        FAIL() << "element " << i << " is " << out_.data()[i] << ", not " << want;
      }
    }
  }

  std::vector<double> sums;

 private:
  double finish(int64_t i) const {
    double x = sums[i];
    if (epilogue_.scale) x *= epilogue_.scale[i % scale_.size()];
    if (epilogue_.bias) x += epilogue_.bias[i % bias_.size()];
    if (epilogue_.residual) x += epilogue_.residual[i];
    if (epilogue_.activation == Activation::kRelu) x = std::max(x, 0.0);
    if (epilogue_.activation == Activation::kRelu6) x = std::clamp(x, 0.0, 6.0);
    if (epilogue_.activation == Activation::kLeakyRelu && x < 0) x *= epilogue_.alpha;
    return epilogue_.gate && epilogue_.gate[i] <= 0 ? 0 : x;
  }

  Guarded out_;
  Guarded scale_;
  Guarded bias_;
  Guarded residual_;
  Guarded gate_;
  Epilogue epilogue_;
};

class ProductTest : public EachIsa {
 protected:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  // Small caches, so that small operands are cut into blocks.
  Target target() {
    return {GetParam(), static_cast<int>(between(1, 3)), int64_t{16} << 10, int64_t{64} << 10};
  }

  void check_product(ProductShape shape, bool pack_first) {
    const auto [m, n, k] = std::array{shape.rows, shape.columns, shape.depth};
    SCOPED_TRACE(testing::Message() << shape.batch << " of " << m << " x " << k << " x " << n);
    shape.narrow = is_narrow(k, n);
    const bool transposed = shape.right == RightLayout::kTransposed;
    const Guarded a(shape.batch * m * k, random_);
    const Guarded other(shape.batch * k * n, random_);
    const float* b = shape.symmetric ? a.data() : other.data();
    CheckedOutput out(shape.batch * m * n, n, !shape.symmetric, random_);
    for (int64_t at = 0; at < shape.batch * m * n; ++at) {
      const auto [batch, i, j] = std::array{at / (m * n), at / n % m, at % n};
      const float* left = a.data() + batch * m * k + (shape.copies_left ? i : i * k);
      const float* right = b + batch * k * n + (transposed ? j * k : j);
      double sum = 0;
      for (int64_t d = 0; d < k; ++d) {
        sum += double{left[shape.copies_left ? d * m : d]} * right[transposed ? d : d * n];
      }
      out.sums[at] = sum;
    }

    const Target machine = target();
    const ShuffledWorkers workers(machine.threads);
    const Matrices left = {a.data(), shape.copies_left ? m : k, m * k};
    Matrices right = {b, transposed ? k : n, k * n};
    const Guarded packed(shape.batch * Panels(machine.isa, shape.narrow).floats(k, n));
    if (pack_first) {
      pack_matrices(shape, machine.isa, right, packed.data(), workers);
      right = {.data = packed.data(), .batch_stride = packed.size() / shape.batch};
      shape.right = RightLayout::kPacked;
    }
    const Product product(shape, machine);
    const Guarded scratch(product.scratch_floats());
    const auto sweep_left = shape.copies_left ? sweep_transposed : sweep_plain;
    product.run([&](Sweep& sweep) { sweep_left(left, sweep); }, right, out.output(), scratch.data(),
                workers);
    out.expect_sums(k);
  }

  void check_any_layout(int64_t batch, int64_t rows, int64_t depth, int64_t columns) {
    check_product({.batch = batch,
                   .rows = rows,
                   .columns = columns,
                   .depth = depth,
                   .right = between(0, 1) ? RightLayout::kPlain : RightLayout::kTransposed,
                   .copies_left = between(0, 1) == 1},
                  between(0, 1) == 1);
  }

  // Any padding, even more than the window.
  ConvAxis random_axis(int64_t most_in, int64_t taps, int64_t most_stride) {
    ConvAxis axis = {.in = between(1, most_in),
                     .taps = taps,
                     .stride = between(1, most_stride),
                     .dilation = std::max<int64_t>(between(-1, 3), 1),
                     .pad = between(0, taps)};
    const int64_t room = axis.in + axis.pad + between(0, taps) - (taps - 1) * axis.dilation - 1;
    axis.out = std::max<int64_t>(room, 0) / axis.stride + 1;
    return axis;
  }

  ConvShape random_windows(int64_t groups, int64_t group_in, int64_t group_out) {
    return {between(1, 2),
            random_axis(7, between(1, 4), 3),
            random_axis(20, between(1, 4), 3),
            groups * group_in,
            groups * group_out,
            groups};
  }

  // Checks a convolution and, unless it has a `size` of Winograd's method, both of its gradients.
  void check_convolution(const ConvShape& shape, bool winograd = false,
                         std::optional<WinogradSize> size = {}) {
    const Guarded image(shape.offset(shape.batch, 0, 0), random_);
    const Guarded filter(shape.taps() * shape.group_in() * shape.out_channels, random_);
    const Guarded out_gradient(shape.out_pixels() * shape.out_channels, random_);
    CheckedOutput out(out_gradient.size(), shape.out_channels, true, random_);
    CheckedOutput image_gradient(image.size(), shape.in_channels, true, random_);
    CheckedOutput filter_gradient(filter.size(), 1, false, random_);
    const auto [x, w, dy] = std::array{image.data(), filter.data(), out_gradient.data()};
    const auto [y, dx, dw] =
        std::array{out.sums.data(), image_gradient.sums.data(), filter_gradient.sums.data()};
    const auto [group_in, group_out] = std::array{shape.group_in(), shape.group_out()};
    for (int64_t at = 0; at < shape.out_pixels() * shape.taps(); ++at) {
      const auto [pixel, tap] = std::array{at / shape.taps(), at % shape.taps()};
      const int64_t row = shape.y.source(pixel / shape.x.out % shape.y.out, tap / shape.x.taps);
      const int64_t column = shape.x.source(pixel % shape.x.out, tap % shape.x.taps);
      if (!shape.y.inside(row) || !shape.x.inside(column)) continue;
      const int64_t source = shape.offset(pixel / shape.x.out / shape.y.out, row, column);
      for (int64_t c = 0; c < shape.out_channels; ++c) {
        const int64_t o = pixel * shape.out_channels + c;
        int64_t i = source + c / group_out * group_in;
        int64_t f = tap * group_in * shape.out_channels + c;
        for (int64_t d = 0; d < group_in; ++d, ++i, f += shape.out_channels) {
          y[o] += double{x[i]} * w[f];
          dx[i] += double{dy[o]} * w[f];
          dw[f] += double{dy[o]} * x[i];
        }
      }
    }

    const Target machine = target();
    const ShuffledWorkers workers(machine.threads);
    for (const bool backward : {false, true}) {
      SCOPED_TRACE(backward ? "the input's gradient" : "forward");
      const ConvMethod method = {backward, winograd, size.value_or(WinogradSize{})};
      const Guarded packed(packed_filter_floats(shape, method, machine.isa));
      pack_filter(shape, method, machine.isa, w, packed.data(), workers);
      const Convolution convolution(shape, method, machine);
      const Guarded scratch(convolution.scratch_floats());
      const CheckedOutput& result = backward ? image_gradient : out;
      convolution.run(backward ? dy : x, packed.data(), result.output(), scratch.data(), workers);
      result.expect_sums(shape.taps() * (backward ? group_out : group_in));
      if (size) return;
    }
    const auto run = [&, x = x, dy = dy](const auto& gradient) {
      const Guarded scratch(gradient.scratch_floats());
      gradient.run(x, dy, filter_gradient.output().data, scratch.data(), workers);
    };
    winograd ? run(WinogradFilterGradient(shape, machine)) : run(FilterGradient(shape, machine));
    filter_gradient.expect_sums(shape.out_pixels());
  }

  std::minstd_rand random_{1};
};
KILN_TEST_EACH_ISA(ProductTest);

TEST_P(ProductTest, EveryRemainderOfTheTile) {
  const int width = table<TileKernels>(GetParam()).panel_width;
  for (int rows = 1; rows <= 2 * kTileRows + 1; ++rows) {
    const int most_columns = (rows <= 2 ? 5 : 2) * width + 1;  // Few rows take several panels.
    for (int columns = 1; columns <= most_columns; ++columns) {
      check_any_layout(1, rows, between(0, 19), columns);
    }
  }
}

TEST_P(ProductTest, BlocksBatchesAndPartsOfTheDepth) {
  for (int round = 0; round < 6; ++round) {
    check_any_layout(1, between(290, 600), between(1, 30), between(1, 40));
    check_any_layout(between(1, 3), between(1, 30), between(200, 600), between(30, 140));
    check_any_layout(between(1, 2), between(1, 12), between(3000, 9000), between(1, 16));
  }
}

TEST_P(ProductTest, NarrowProductsRunAlongTheDepth) {
  for (int columns = 1; columns <= kMaxNarrowColumns; ++columns) {
    for (int depth = 16; depth <= 33; ++depth) {
      check_any_layout(between(1, 2), between(1, 13), depth, columns);
      check_convolution(random_windows(between(1, 2), depth, columns));
    }
    check_any_layout(1, between(1, 13), between(600, 9000), columns);
  }
}

TEST_P(ProductTest, SymmetricProductsAreMirrored) {
  for (const auto& [size, depth] :
       {std::pair{1, 5}, {17, 3}, {3, 700}, {40, 1500}, {330, 9}, {100, 300}}) {
    for (const bool transposed_left : {false, true}) {
      check_product({.batch = between(1, 2),
                     .rows = size,
                     .columns = size,
                     .depth = depth,
                     .right = transposed_left ? RightLayout::kPlain : RightLayout::kTransposed,
                     .copies_left = transposed_left,
                     .symmetric = true},
                    false);
    }
  }
}

TEST_P(ProductTest, ActivationsKeepNaN) {
  const auto sum_parts = table<TileKernels>(GetParam()).sum_parts;
  for (const Activation activation :
       {Activation::kRelu, Activation::kRelu6, Activation::kLeakyRelu}) {
    float values[] = {kNaN, 7};
    sum_parts(nullptr, 0, 0, 2, {.activation = activation, .alpha = 0.5F}, values, 0);
    EXPECT_TRUE(std::isnan(values[0]));
    EXPECT_EQ(values[1], activation == Activation::kRelu6 ? 6 : 7);
  }
}

TEST_P(ProductTest, InfinityAtAnyDepthStaysInfinite) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr int64_t kDepth = 9;  // Odd, since a tile may take two depths at a time.
  for (const int64_t columns : {5, 16, 24, 40}) {
    const Product product(
        {.rows = 1, .columns = columns, .depth = kDepth, .right = RightLayout::kPlain}, target());
    const Guarded scratch(product.scratch_floats());
    for (int64_t k = 0; k < kDepth; ++k) {
      std::vector<float> left(kDepth, 1);
      std::vector<float> right(kDepth * columns, 1);
      std::vector<float> out(columns);
      left[k] = right[k * columns] = kInfinity;
      product.run([&](Sweep& sweep) { sweep_plain({left.data(), kDepth}, sweep); },
                  {right.data(), columns}, {out.data()}, scratch.data(), Workers());
      EXPECT_EQ(out, std::vector(columns, kInfinity)) << "at depth " << k;
    }
  }
}

TEST_P(ProductTest, ConvolutionsOverStridesDilationsAndPaddings) {
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    check_convolution(random_windows(1, between(1, 4), between(1, 40)));
    check_convolution(random_windows(1, between(14, 20), between(1, 20)));
    check_convolution(random_windows(between(2, 3), between(1, 5), between(1, 9)));
    check_convolution(random_windows(between(2, 50), 1, 1));
  }
}

TEST_P(ProductTest, ConvolutionsOfSeveralBlocks) {
  const ConvAxis wide = {.in = 12, .out = 12, .taps = 9, .pad = 4};
  const ConvAxis point = {.in = 19, .out = 19};
  for (int round = 0; round < 3; ++round) {
    SCOPED_TRACE(round);
    check_convolution(random_windows(1, 300, 9));
    check_convolution(random_windows(1, 5, 280));
    check_convolution(random_windows(1100, 1, 1));
    check_convolution({2, wide, wide, 3, 3, 3});
    check_convolution({1, wide, wide, 7, 2, 1});
    check_convolution({2, point, point, 18, 22, round == 0 ? 2 : 1});
  }
}

TEST_P(ProductTest, WinogradOverEdgesDilationsAndBlocks) {
  for (int round = 0; round < 30; ++round) {
    SCOPED_TRACE(round);
    check_convolution({between(1, 2), random_axis(13, 3, 1), random_axis(13, 3, 1), between(1, 20),
                       between(1, 20)},
                      true);
  }
  const ConvAxis large = {.in = 70, .out = 70, .taps = 3, .pad = 1};
  const ConvAxis small = {.in = 5, .out = 5, .taps = 3, .pad = 1};
  check_convolution({2, large, large, 5, 9}, true);
  check_convolution({1, small, small, 1030, 3}, true);
  check_convolution({20, small, small, 40, 35}, true);
}

TEST_P(ProductTest, WinogradInEverySizeOnAnyFilter) {
  const WinogradSize sizes[] = {{{4}, {4}}, {{3}, {3}}, {{1}, {4}},
                                {{1}, {3}}, {{4}, {1}}, {{3}, {1}}};
  for (int round = 0; round < 48; ++round) {
    SCOPED_TRACE(round);
    check_convolution({between(1, 2), random_axis(13, between(1, 9), 1),
                       random_axis(13, between(1, 9), 1), between(1, 20), between(1, 20)},
                      true, sizes[round % 6]);
  }
}

TEST_P(ProductTest, DepthwiseRowsOfEveryWidth) {
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const int64_t channels = between(4, 40);
    ConvShape shape = {between(1, 2), {}, {}, channels, channels, channels};
    for (ConvAxis* axis : {&shape.y, &shape.x}) {
      *axis = {.in = between(1, axis == &shape.x ? 30 : 6),
               .taps = 3 + 2 * between(0, 2),
               .stride = between(1, 2)};
      axis->pad = between(0, axis->taps);
      axis->out =
          std::max<int64_t>(axis->in + axis->pad + between(0, 7) - axis->taps, 0) / axis->stride +
          1;
    }
    check_convolution(shape);
  }
}

TEST(WinogradChoice, TakesOnlyWideLayersWithEnoughPixels) {
  const auto chosen = [](int64_t size, int64_t channels, int64_t stride, bool allowed) {
    const ConvAxis axis = {.in = size * stride, .out = size, .taps = 3, .stride = stride, .pad = 1};
    return choose_method({1, axis, axis, channels, 256}, false, allowed, false).winograd;
  };
  EXPECT_TRUE(chosen(28, 256, 1, true));
  EXPECT_FALSE(chosen(28, 256, 1, false));
  EXPECT_FALSE(chosen(28, 256, 2, true));
  EXPECT_FALSE(chosen(28, 3, 1, true));
  EXPECT_FALSE(chosen(4, 256, 1, true));
}

}  // namespace
}  // namespace kiln::kernels
