// MaxPool3D, AvgPool3D and their gradients.
//
// A maximum or a mean over a box can be taken one direction after another. So the two pools, and
// AvgPool3DGrad, expand into two 2-D ops: one over each plane, and one along the depth.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kiln/ops/volumes.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/expansion.h"
#include "ops/extended/volumes/pool_cells.h"
#include "ops/extended/volumes/volume_window.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

VolumeWindow pool3d_window(const Attrs& attrs, const Shape& volume) {
  return volume_window_of(attrs, volume, volume_size_attr(attrs, "ksize"));
}

// In NDHWC order.
Shape pooled_volume(const OpContext& context) {
  const bool takes_sizes = context.op().name == "AvgPool3DGrad";
  if (takes_sizes) with_rank(context.shape(0), 1, "the input's shape");
  return to_ndhwc(takes_sizes ? context.shape_from(0) : context.shape(0),
                  volume_format_of(context.attrs()), "the input");
}

void infer_pool3d(InferContext& context) {
  const VolumeFormat format = volume_format_of(context.attrs());
  const Shape ndhwc = pooled_volume(context);
  const Shape volume = from_ndhwc(ndhwc, format);
  const Shape pooled =
      from_ndhwc(pool3d_window(context.attrs(), ndhwc).output(ndhwc[0], ndhwc[4]), format);
  const bool unpools = context.op().name.ends_with("3DGrad");
  const int last = context.input_count() - 1;
  if (last == 2) {
    merge_shapes(context.shape(1), pooled, "the shapes of orig_output and of the pool's result");
  }
  if (last > 0) {
    merge_shapes(context.shape(last), unpools ? pooled : volume,
                 "the shapes of the gradient and of the tensor that it belongs to");
  }
  context.add_output(context.dtype(last), unpools ? volume : pooled);
}

double pool3d_cost(const SizedContext& context) {
  const Shape volume = pooled_volume(context);
  const VolumeWindow window = pool3d_window(context.attrs(), volume);
  double cost = known_elements(window.output(volume[0], volume[4]));
  for (const WindowAxis& axis : {window.planes, window.rows, window.columns}) {
    cost *= static_cast<double>(std::min(axis.size, axis.input));
  }
  return cost;
}

// One of the two 2-D pools that make a 3-D one.
struct PoolStage {
  Shape input;
  Shape output;
  Attrs attrs;
  bool changes_nothing;
};

std::array<PoolStage, 2> pool_stages(const Attrs& attrs, const Shape& volume) {
  const VolumeWindow window = pool3d_window(attrs, volume);
  const auto stage = [&](std::int64_t images, const WindowAxis& rows, const WindowAxis& columns) {
    return PoolStage{{images, rows.input, columns.input, volume[4]},
                     {images, rows.output, columns.output, volume[4]},
                     {{"ksize", window_list({rows.size, columns.size}, DataFormat::kNHWC)},
                      {"strides", window_list({rows.stride, columns.stride}, DataFormat::kNHWC)},
                      {"padding", attrs.get_string("padding")}},
                     std::max({rows.size, columns.size, rows.stride, columns.stride}) == 1};
  };
  const std::int64_t pixels = multiply_dims(window.rows.output, window.columns.output);
  return {stage(multiply_dims(volume[0], volume[1]), window.rows, window.columns),
          stage(volume[0], window.planes, {.input = pixels, .output = pixels})};
}

void expand_pool3d(Rewriter& rewriter, Instr& instr) {
  if (expand_ncdhw(rewriter, instr, {.images = {0}})) return;
  Value* value = instr.inputs[0];
  for (const PoolStage& stage : pool_stages(*instr.attrs, value->shape())) {
    if (stage.changes_nothing) continue;
    value = rewriter.add(instr.is("MaxPool3D") ? "MaxPool" : "AvgPool",
                         {reshaped(rewriter, value, stage.input)}, stage.attrs);
  }
  replace_outputs(rewriter, instr, {value});
}

void expand_avg_pool3d_grad(Rewriter& rewriter, Instr& instr) {
  if (expand_ncdhw(rewriter, instr, {.images = {1}, .lists = {0}})) return;
  const std::array<PoolStage, 2> stages = pool_stages(*instr.attrs, instr.outputs[0]->shape());
  Value* value = instr.inputs[1];
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    if (stage->changes_nothing) continue;
    Value* sizes = rewriter.ints({stage->input.begin(), stage->input.end()});
    value = rewriter.add("AvgPoolGrad", {sizes, reshaped(rewriter, value, stage->output)},
                         stage->attrs);
  }
  replace_outputs(rewriter, instr, {value});
}

void expand_max_pool3d_grad(Rewriter& rewriter, Instr& instr) {
  expand_ncdhw(rewriter, instr, {.images = {0, 1, 2}});
}

PoolCells pool3d_cells(const OpContext& context) {
  const Shape& volume = context.shape(0);
  const VolumeWindow window = pool3d_window(context.attrs(), volume);
  return {volume[0], {window.planes}, {window.rows}, {window.columns}, volume[4]};
}

// Unlike MaxPoolGrad, TensorFlow's kernel gives a window's whole gradient to each value that is
// close to the largest.
Kernel prepare_max_pool3d_grad(PrepareContext& context) {
  static constexpr float kClose = 1e-5F;
  if (context.output_shape(0).num_elements() == 0) return {};
  return [pool = pool3d_cells(context), count = context.shape(0).num_elements()](RunContext& run) {
    const auto* volume = run.input<float>(0);
    auto* sums = run.output<float>(0);
    std::fill_n(sums, count, 0.0F);
    pool.each_by_image(run, [&](const Cell& cell, int /*worker*/) {
      const float* largest = run.input<float>(1) + cell.output;
      const float* gradient = run.input<float>(2) + cell.output;
      cell.each_pixel([&](std::int64_t pixel) {
        for (std::int64_t c = 0; c < pool.channels; ++c) {
          sums[pixel + c] += std::abs(volume[pixel + c] - largest[c]) < kClose ? gradient[c] : 0;
        }
      });
    });
  };
}

// Takes from input 2 what lies where each window is largest.
Kernel prepare_max_pool3d_grad_grad(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const PoolCells pool = pool3d_cells(context);
  return [pool, scratch = reserve_places(context, pool.channels)](RunContext& run) {
    pool.each(run, [&](const Cell& cell, int worker) {
      auto* places = run.scratch<std::int64_t>(scratch, worker);
      find_largest(cell, DType::kFloat32, run.input(0), places);
      for (std::int64_t c = 0; c < pool.channels; ++c) {
        run.output<float>(0)[cell.output + c] = run.input<float>(2)[places[c]];
      }
    });
  };
}

// The node's attributes without its dtypes, which differ among these ops.
Attrs pool3d_attrs(const GradientContext& context) {
  Attrs attrs;
  for (const char* name : {"ksize", "strides", "padding", "data_format"}) {
    attrs.set(name, *context.attrs().find(name));
  }
  return attrs;
}

void max_pool3d_gradient(GradientContext& context) {
  context.set(0, add_tensor("MaxPool3DGrad", {context.input(0), context.output(), context.grad()},
                            pool3d_attrs(context)));
}

// MaxPool3DGrad and MaxPool3DGradGrad are linear in their third input, and without ties each is the
// other's transpose.
void max_pool3d_grad_gradient(GradientContext& context) {
  for (const int index : {0, 1}) {
    if (context.needs(index)) context.set(index, add_tensor("ZerosLike", {context.input(index)}));
  }
  if (!context.needs(2)) return;
  const char* type = context.op().type() == "MaxPool3DGrad" ? "MaxPool3DGradGrad" : "MaxPool3DGrad";
  context.set(2, add_tensor(type, {context.input(0), context.input(1), context.grad()},
                            pool3d_attrs(context)));
}

void avg_pool3d_gradient(GradientContext& context) {
  context.set(0, add_tensor("AvgPool3DGrad", {shape_tensor(context.input(0)), context.grad()},
                            pool3d_attrs(context)));
}

void avg_pool3d_grad_gradient(GradientContext& context) {
  context.set(1, add_tensor("AvgPool3D", {context.grad()}, pool3d_attrs(context)));
}

Output add_pool3d(const char* type, const Operand& input, Size3D ksize, Size3D strides,
                  Padding padding, const ops::Pool3DOptions& options, Location where) {
  Attrs attrs = volume_window_attrs(strides, padding, options.data_format);
  attrs.set("ksize", volume_list(ksize, options.data_format));
  return add_tensor(type, {input}, attrs, options.name, where);
}

}  // namespace

void register_pool3d_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, std::vector<Param> inputs, RewriteFn expand,
                       PrepareFn prepare, GradientFn gradient) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .attrs = {"ksize", "strides", "padding", "data_format"},
                  .defaults = {{"data_format", "NDHWC"}},
                  .infer = infer_pool3d,
                  .prepare = prepare,
                  .cost = pool3d_cost,
                  .gradient = gradient,
                  .rewrites = {.expand = expand}});
  };
  // TensorFlow's MaxPool3D takes no float64.
  const Param single = input("T", DTypeSet::of({DType::kFloat32}));
  const Param original = input("TInput", single.dtypes);
  add("MaxPool3D", {single}, expand_pool3d, nullptr, max_pool3d_gradient);
  add("MaxPool3DGrad", {original, original, single}, expand_max_pool3d_grad,
      prepare_max_pool3d_grad, max_pool3d_grad_gradient);
  add("MaxPool3DGradGrad", {single, single, single}, expand_max_pool3d_grad,
      prepare_max_pool3d_grad_grad, max_pool3d_grad_gradient);
  add("AvgPool3D", {input("T", kFloats)}, expand_pool3d, nullptr, avg_pool3d_gradient);
  add("AvgPool3DGrad", {input(DType::kInt32).at_plan_time(), input("T", kFloats)},
      expand_avg_pool3d_grad, nullptr, avg_pool3d_grad_gradient);
}

namespace ops {

Output max_pool3d(const Operand& input, Size3D ksize, Size3D strides, Padding padding,
                  const Pool3DOptions& options, Location where) {
  return add_pool3d("MaxPool3D", input, ksize, strides, padding, options, where);
}

Output avg_pool3d(const Operand& input, Size3D ksize, Size3D strides, Padding padding,
                  const Pool3DOptions& options, Location where) {
  return add_pool3d("AvgPool3D", input, ksize, strides, padding, options, where);
}

}  // namespace ops
}  // namespace kiln
