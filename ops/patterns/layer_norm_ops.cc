// _LayerNorm(x, [scale], [offset]) and _LayerNormGrad(x, gradient, [scale]), which layer_norm.cc
// makes. The attributes "scale" and "offset" are the indices of those inputs. The gradient gives
// that of x and, if it has a "scale_shape", that of the scale.
#include <algorithm>

#include "ops/common/cost_rules.h"
#include "ops/common/epilogue_spec.h"
#include "ops/common/run_workers.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/rows.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kLayerNormCost = 7;  // For each element.
constexpr int kLayerNormGradCost = 16;

// A kernels::LayerNorm before the run.
class NormBinding {
 public:
  explicit NormBinding(const OpContext& context)
      : norm_{.columns = context.shape(0)[-1],
              .epsilon = context.attrs().get_float("epsilon"),
              .centers = context.attrs().get_bool("centers")},
        scale_(input_named(context.attrs(), "scale")),
        offset_(input_named(context.attrs(), "offset")) {}

  kernels::LayerNorm bind(const RunContext& run) const {
    kernels::LayerNorm norm = norm_;
    if (scale_ != EpilogueSpec::kAbsent) norm.scale = run.input<float>(scale_);
    if (offset_ != EpilogueSpec::kAbsent) norm.offset = run.input<float>(offset_);
    return norm;
  }

 private:
  static int input_named(const Attrs& attrs, const char* name) {
    return attrs.has(name) ? static_cast<int>(attrs.get_int(name)) : EpilogueSpec::kAbsent;
  }

  kernels::LayerNorm norm_;
  int scale_;
  int offset_;
};

Kernel prepare_layer_norm(PrepareContext& context) {
  const std::int64_t columns = context.shape(0)[-1];
  const std::int64_t rows = context.shape(0).num_elements() / columns;
  if (rows > 1) context.allow_in_place(0, 0);
  return [=, binding = NormBinding(context),
          loop = kernels::table<kernels::RowKernels>().layer_norm](RunContext& run) {
    const kernels::LayerNorm norm = binding.bind(run);
    run.parallel_ranges(rows, 30 + (0.6 * static_cast<double>(columns)),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          loop(norm, run.input<float>(0) + (begin * columns), end - begin,
                               run.output<float>(0) + (begin * columns));
                        });
  };
}

void infer_layer_norm_grad(InferContext& context) {
  context.add_output(DType::kFloat32, context.shape(0));
  if (context.attrs().has("scale_shape")) {
    context.add_output(DType::kFloat32, context.attrs().get_shape("scale_shape"));
  }
}

// The rows are dealt into a fixed number of parts, each with sums of its own for the scale.
Kernel prepare_layer_norm_grad(PrepareContext& context) {
  constexpr std::int64_t kPartElements = 8192;
  constexpr std::int64_t kPartsPerThread = 8;
  const std::int64_t columns = context.shape(0)[-1];
  const std::int64_t rows = context.shape(0).num_elements() / columns;
  const std::int64_t parts = std::min(
      {rows, divide_up(rows * columns, kPartElements), kPartsPerThread * context.threads()});
  const bool sums_scale = context.output_count() > 1;
  const std::int64_t stride = kernels::spread_stride(columns);
  const ScratchBlock scratch = reserve_floats(context, sums_scale ? parts * stride : 0);
  for (int input = 0; input < 2 && rows > 1; ++input) context.allow_in_place(0, input);
  return [=, binding = NormBinding(context),
          loop = kernels::table<kernels::RowKernels>().layer_norm_gradient,
          sum_parts = kernels::table<kernels::TileKernels>().sum_parts](RunContext& run) {
    const kernels::LayerNorm norm = binding.bind(run);
    run.parallel_for(parts, [&](std::int64_t part, int /*worker*/) {
      float* sums = sums_scale ? run.scratch<float>(scratch) + (part * stride) : nullptr;
      if (sums_scale) std::fill_n(sums, columns, 0.0F);
      const kernels::Range mine = kernels::share(rows, parts, part);
      const std::int64_t first = mine.begin * columns;
      loop(norm, run.input<float>(0) + first, run.input<float>(1) + first, mine.size(),
           run.output<float>(0) + first, sums);
    });
    if (!sums_scale) return;
    std::fill_n(run.output<float>(1), columns, 0.0F);
    sum_parts(run.scratch<float>(scratch), stride, static_cast<int>(parts), columns, {},
              run.output<float>(1), 0);
  };
}

}  // namespace

void register_layer_norm_ops(OpRegistry& registry) {
  const Param floats = input_list("T", "N", DTypeSet::of({DType::kFloat32}));
  registry.add({.name = "_LayerNorm",
                .inputs = {floats},
                .traits = {.internal = true},
                .infer = infer_like_first_input,
                .prepare = prepare_layer_norm,
                .cost = cost_per_output_element<kLayerNormCost>,
                .gradient = kNoGradient});
  registry.add({.name = "_LayerNormGrad",
                .inputs = {floats},
                .traits = {.internal = true},
                .infer = infer_layer_norm_grad,
                .prepare = prepare_layer_norm_grad,
                .cost = cost_per_output_element<kLayerNormGradCost>,
                .gradient = kNoGradient});
}

}  // namespace kiln
