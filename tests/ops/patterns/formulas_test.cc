// Activations and layer norm, in the spellings of several frameworks.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "tests/ops/patterns/fusion_fixture.h"

namespace kiln::test {
namespace {

using Spelling = std::function<Output(const Output&)>;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Activations : public Fusion {
 protected:
  // The fused op alone, and so no chain of the spelling's ops.
  void expect_all(const std::vector<Spelling>& spellings, const std::string& fused) {
    for (const Spelling& spelling : spellings) {
      const Output y = spelling(x);
      expect_fused({y}, fused + "(", &Optimizations::fuse_activations);
      EXPECT_THAT(program_of({y}), Not(HasSubstr("_FusedElementwise")));
    }
  }
  // The gradient is one step of the chain that the sine's gradient begins.
  void expect_gradients(const std::vector<Spelling>& spellings, const std::string& fused) {
    for (const Spelling& spelling : spellings) {
      expect_fused(with_gradients(ops::sin(spelling(x)), {x}), fused,
                   &Optimizations::fuse_activations);
    }
  }

  Tensor points() {
    Tensor values = noise({5, 21}, 8);
    std::ranges::copy(std::vector<float>{0, NAN, 3, -3, 30, -30},
                      values.mutable_values<float>().begin());
    return values;
  }

  const Output x = input(points());
};

TEST_F(Activations, Gelu) {
  const std::vector<Spelling> spellings = {
      [](const Output& x) { return 0.5 * x * ops::erfc(-x * 0.70710678); },
      [](const Output& x) { return x * (0.5 * (1 + ops::erf(x / 1.4142135))); },
      [](const Output& x) { return (x + (x * ops::erf(0.70710678 * x))) / 2; }};
  expect_all(spellings, "_Gelu");
  expect_gradients(spellings, "gelu_grad");
}

TEST_F(Activations, GeluByTanh) {
  const std::vector<Spelling> spellings = {
      [](const Output& x) {
        return x * (0.5 * (1 + ops::tanh(0.7978846 * (x + (0.044715 * ops::pow(x, 3.0))))));
      },
      [](const Output& x) {
        return 0.5 * x * (1 + ops::tanh(x * 0.7978846 * (1 + (0.044715 * x * x))));
      },
      [](const Output& x) { return x * ops::sigmoid(1.5957691 * (x + (0.044715 * x * x * x))); }};
  expect_all(spellings, "_TanhGelu");
  expect_gradients(spellings, "tanh_gelu_grad");
}

TEST_F(Activations, Swish) {
  const std::vector<Spelling> spellings = {
      [](const Output& x) { return x * ops::sigmoid(x); },
      [](const Output& x) { return ops::sigmoid(1.702 * x) * x; },
      [](const Output& x) { return x * 0.5 * (1 + ops::tanh(x / 2)); }};
  expect_all(spellings, "_Swish");
  expect_all({[](const Output& x) { return x / (1 + ops::exp(-x)); }}, "_Swish");
  expect_gradients(spellings, "swish_grad");
}

TEST_F(Activations, HardSwish) {
  expect_all({[](const Output& x) { return x * (ops::relu6(x + 3) / 6); },
              [](const Output& x) { return x * ops::relu6(x + 3) * 0.16666667; },
              [](const Output& x) { return x * ops::clip_by_value((x / 6) + 0.5, 0, 1); }},
             "_HardSwish");
}

TEST_F(Activations, PreluAndLeakyRelu) {
  const Tensor alpha = noise({21});
  expect_all({[&](const Output& x) { return ops::relu(x) + (alpha * (x - ops::abs(x)) * 0.5); },
              [&](const Output& x) { return ops::relu(x) - (alpha * ops::relu(-x)); },
              [&](const Output& x) { return ops::maximum(0, x) + (alpha * ops::minimum(x, 0)); },
              [&](const Output& x) { return ops::where(x > 0, x, alpha * x); }},
             "_Prelu");
  expect_all({[](const Output& x) { return ops::maximum(0.1 * x, x); },
              [](const Output& x) { return (0.6 * x) + (0.4 * ops::abs(x)); }},
             "LeakyRelu");
}

TEST_F(Activations, NearMissesStayAsTheyAre) {
  expect_unfused({0.5 * x * (1 + ops::erf(x * 0.7071))}, "_Gelu");
  expect_unfused({x * (ops::relu6(x + 2.5) / 6)}, "_HardSwish");
  expect_unfused({input(x.shape()) * ops::sigmoid(x)}, "_Swish");
  expect_unfused({((x + 12582912.0) - 12582912.0) * ops::sigmoid(x)}, "_Swish");
  Output power = x;
  for (int i = 0; i < 32; ++i) power = ops::square(power);
  expect_unfused({power * x * ops::sigmoid(x)}, "_Swish");
  expect_unfused({ops::maximum(1.5 * x, x)}, "LeakyRelu");
}

TEST_F(Activations, AnIntermediateMayHaveOtherReaders) {
  const Output gate = ops::sigmoid(x);
  expect_fused({x * gate, gate}, "_Swish", &Optimizations::fuse_activations);
}

class LayerNorms : public Fusion {
 protected:
  static Output mean(const Output& x) { return ops::reduce_mean(x, -1, {.keepdims = true}); }

  std::vector<Spelling> spellings() const {
    return {// tf.nn.moments and tf.nn.batch_normalization
            [this](const Output& x) {
              const Output variance = mean(ops::squared_difference(x, ops::stop_gradient(mean(x))));
              const Output factor = ops::rsqrt(variance + 1e-3) * scale;
              return (x * factor) + (offset - (mean(x) * factor));
            },
            [this](const Output& x) {
              const Output centered = x - mean(x);
              return (centered / ops::sqrt(mean(ops::square(centered)) + 1e-5) * scale) + offset;
            },
            [](const Output& x) {
              const Output variance = mean(x * x) - ops::square(mean(x));
              return (x - mean(x)) * ops::rsqrt(1e-6 + variance);
            },
            [](const Output& x) {
              const Output centered = x - mean(x);
              return centered * ops::pow(mean(ops::pow(centered, 2.0)) + 1e-5, -0.5);
            },
            // An RMS norm.
            [this](const Output& x) {
              const Output squares = ops::expand_dims(ops::reduce_sum(ops::square(x), -1), -1);
              return scale * (x * ops::rsqrt((squares / kWidth) + 1e-6));
            }};
  }

  static constexpr int kWidth = 43;
  const Output scale = input({kWidth});
  const Output offset = input({kWidth});
};

TEST_F(LayerNorms, AreOneKernel) {
  Tensor values = noise({3, 7, kWidth}, 4);
  values.mutable_values<float>()[100] = NAN;
  const Output x = input(values);
  for (const Spelling& norm : spellings()) {
    const Output y = norm(x);
    expect_fused({y}, "_LayerNorm(", &Optimizations::fuse_layer_norm);
    EXPECT_THAT(program_of({y}), Not(ContainsRegex("Mean|Sum|Fused")));
  }
}

TEST_F(LayerNorms, TheirGradientsAreOneMore) {
  const Output x = input({2, 300, kWidth}, 4);
  for (const Spelling& norm : spellings()) {
    // With a residual, as around a block that normalizes first.
    const Output y = x + ops::sin(norm(x) * scale);
    const std::vector<Output> results = with_gradients(y, {x, scale});
    expect_fused(results, "_LayerNormGrad(", &Optimizations::fuse_layer_norm);
  }
}

TEST_F(LayerNorms, TheScalesGradientComesWithThatOfX) {
  const Output x = input({50, kWidth}, 4);
  const std::vector<Output> results = with_gradients(spellings()[0](x), {x, scale, offset});
  expect_fused(results, "scale_shape", &Optimizations::fuse_layer_norm);
  EXPECT_THAT(program_of(results), Not(HasSubstr("Mean")));
}

TEST_F(LayerNorms, OtherAxesAndFormulasStayAsTheyAre) {
  const Output x = input({kWidth, kWidth});
  const Output down = ops::reduce_mean(x, 0, {.keepdims = true});
  expect_unfused({(x - down) * ops::rsqrt(mean(ops::square(x - down)) + 1)}, "centers=true");
  expect_unfused({(x - mean(x)) / (ops::sqrt(mean(ops::square(x - mean(x)))) + 1)}, "_LayerNorm");
}

}  // namespace
}  // namespace kiln::test
