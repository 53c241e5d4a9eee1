// RandomGamma and its stateless forms, by the method of Marsaglia and Tsang ("A simple method for
// generating gamma variables", 2000). RandomGammaGrad gives a sample's derivative by alpha at a
// fixed quantile (Figurnov and others, "Implicit reparameterization gradients", 2018).
#include <cmath>
#include <unsupported/Eigen/SpecialFunctions>

#include "kiln/operators.h"
#include "kiln/ops/sampling.h"
#include "kiln/ops/stateless_random.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/sampling/samples.h"

namespace kiln {
namespace {

double draw_gamma(double alpha, const RandomBlocks& blocks, std::uint64_t block) {
  DoubleDraws uniform(blocks, block);
  if (alpha == 1) return -std::log1p(-uniform.next());
  DoubleDraws normal(blocks, block, normal_group<double>);
  // Below 1, a sample for alpha + 1 is scaled down.
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = normal.next();
    const double root = 1 + (c * x);
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = uniform.next();
    // The first test passes most draws whatever alpha is, so the loop ends even for NaN.
    if (u < 1 - (0.0331 * (x * x) * (x * x)) ||
        std::log(u) < (0.5 * x * x) + (d * (1 - v + std::log(v)))) {
      return alpha < 1 ? d * v * std::pow(uniform.next(), 1 / alpha) : d * v;
    }
  }
}

void infer_gamma_draws(InferContext& context) {
  context.add_output(context.dtype(layout_of(context.op()).parameters), samples_shape(context));
}

Kernel prepare_gamma_draws(PrepareContext& context) {
  const BatchParameter alphas(context, layout_of(context.op()).parameters, batch_shape(context));
  return [alphas, grid = SampleGrid(context), source = block_source(context)](RunContext& run) {
    const RandomBlocks blocks = source(run, grid.size() * kBlocksPerNumber);
    grid.fill(run, [&](std::int64_t member, std::uint64_t number) {
      return draw_gamma(alphas.at(run, member), blocks, number * kBlocksPerNumber);
    });
  };
}

void gamma_draws_gradient(GradientContext& context) {
  const int index = context.input_count() - 1;
  if (!context.needs(index)) return;
  const Output& alpha = context.input(index);
  const Output slope = add_tensor("RandomGammaGrad", {alpha, context.output()});
  context.set(index, unbroadcast(context.grad() * slope, alpha));
}

void infer_gamma_slopes(InferContext& context) {
  context.add_output(context.dtype(0), broadcast_shapes(context.shape(0), context.shape(1)));
}

Kernel prepare_gamma_slopes(PrepareContext& context) {
  const Shape& shape = context.output_shape(0);
  return [alphas = BatchParameter(context, 0, shape), samples = BatchParameter(context, 1, shape),
          dtype = context.dtype(0), count = shape.num_elements()](RunContext& run) {
    run.parallel_ranges(count, 1000, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        store_sample(dtype, run.output(0), i,
                     Eigen::numext::gamma_sample_der_alpha(alphas.at(run, i), samples.at(run, i)));
      }
    });
  };
}

}  // namespace

void register_gamma_draw_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const SamplerLayout& layout, std::vector<Param> inputs) {
    add_sampler(registry, {.name = name,
                           .layout = layout,
                           .inputs = std::move(inputs),
                           .infer = infer_gamma_draws,
                           .prepare = prepare_gamma_draws,
                           .gradient = gamma_draws_gradient});
  };
  const Param alpha = input("dtype", kFloats);
  add("RandomGamma", {.parameters = 1}, {shape_input("S"), input("T", kFloats)});
  add("StatelessRandomGammaV2", {.seeding = Seeding::kSeed, .seed = 1, .parameters = 2},
      {shape_input("T"), kSeedInput, alpha});
  add("StatelessRandomGammaV3", {.seeding = Seeding::kKeyCounter, .seed = 1, .parameters = 4},
      {shape_input("shape_dtype"), kKeyInput, kKeyInput, input(DType::kInt32), alpha});
  registry.add({.name = "RandomGammaGrad",
                .inputs = {input("T", kFloats), input("T", kFloats)},
                .infer = infer_gamma_slopes,
                .prepare = prepare_gamma_slopes,
                .gradient = kNoGradient});
}

namespace ops {

Output random_gamma(const Operand& shape, const Operand& alpha, const RandomGammaOptions& options,
                    Location where) {
  const Composite composite("random_gamma", {shape, alpha}, where);
  return add_tensor("RandomGamma", {shape, alpha}, seed_attrs(composite.graph(), options.seed),
                    options.name);
}

Output stateless_random_gamma(const Operand& shape, const Operand& seed, const Operand& alpha,
                              const OpOptions& options, Location where) {
  return add_tensor("StatelessRandomGammaV2", {shape, seed, alpha}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
