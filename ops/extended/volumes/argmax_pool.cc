// MaxPoolWithArgmax, and its gradient ops, which scatter and gather by its indices.
#include <cstring>
#include <limits>

#include "kiln/ops/volumes.h"
#include "ops/array/row_loops.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"
#include "ops/extended/volumes/pool_cells.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

PoolCells argmax_cells(const OpContext& context) {
  choice_attr(context.attrs(), "padding", {"SAME", "VALID"});
  const std::vector<std::int64_t>& size = context.attrs().get_ints("ksize");
  require(size.size() == 4, "ksize must have 4 values, but is ", size);
  require_implemented(size[0] == 1 && size[3] == 1,
                      "ksize must be 1 for the batch and the channels, but is ", size);
  require(size[1] > 0 && size[2] > 0, "ksize must be positive, but is ", size);
  const Shape image = with_rank(context.shape(0), 4, "the input");
  const Window window = window_of(context.attrs(), image, {size[1], size[2]});
  return {
      .batch = image[0], .rows = {window.rows}, .columns = {window.columns}, .channels = image[3]};
}

Shape argmax_shape(const OpContext& context) {
  const PoolCells pool = argmax_cells(context);
  return {pool.batch, pool.rows.window.output, pool.columns.window.output, pool.channels};
}

void infer_argmax_pool(InferContext& context) {
  const Shape pooled = argmax_shape(context);
  const DType index = index_dtype_attr(context, "Targmax");
  const int first_axis = context.attrs().get_bool("include_batch_in_index") ? 0 : 1;
  require(index == DType::kInt64 ||
              product_of_dims(with_rank(context.shape(0), 4, "the input"), first_axis, 4) <=
                  std::numeric_limits<std::int32_t>::max(),
          "int32 cannot index an input of shape ", context.shape(0));
  context.add_output(context.dtype(0), pooled);
  context.add_output(index, pooled);
}

Kernel prepare_argmax_pool(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const PoolCells pool = argmax_cells(context);
  const ScratchBlock scratch = reserve_places(context, pool.channels);
  const bool with_batch = context.attrs().get_bool("include_batch_in_index");
  const DType dtype = context.dtype(0);
  return [=, index = context.output_dtype(1), copy = row_copier(dtype)](RunContext& run) {
    const MutableIndexView argmax(index, run.output(1));
    const std::size_t bytes = size_of(dtype);
    pool.each(run, [&](const Cell& cell, int worker) {
      auto* places = run.scratch<std::int64_t>(scratch, worker);
      find_largest(cell, dtype, run.input(0), places);
      const std::int64_t origin = with_batch ? 0 : cell.image * pool.input_size();
      for (std::int64_t c = 0; c < pool.channels; ++c) {
        copy(run.input(0) + (places[c] * bytes), run.output(0) + ((cell.output + c) * bytes), 1);
        argmax.set(cell.output + c, places[c] - origin);
      }
    });
  };
}

// MaxPoolGradWithArgmax takes a pooled gradient to the image's shape, and the GradGrad op back.
bool scatters_by_argmax(std::string_view type) { return type == "MaxPoolGradWithArgmax"; }

void infer_argmax_grad(InferContext& context) {
  const bool scatters = scatters_by_argmax(context.op().name);
  const Shape image = with_rank(context.shape(0), 4, "the input");
  const Shape pooled = merge_shapes(argmax_shape(context), context.shape(2),
                                    "the shapes of the pool's result and of argmax");
  merge_shapes(context.shape(1), scatters ? pooled : image,
               "the shapes of the gradient and of the tensor that it belongs to");
  context.add_output(context.dtype(0), scatters ? image : pooled);
}

Kernel prepare_argmax_grad(PrepareContext& context) {
  const DType dtype = context.dtype(0);
  const std::size_t output_bytes = byte_size(dtype, context.output_shape(0));
  if (output_bytes == 0) return {};
  const std::int64_t count = context.shape(2).num_elements();
  // An index counts within the whole batch, or within one image.
  const std::int64_t parts =
      context.attrs().get_bool("include_batch_in_index") ? 1 : context.shape(0)[0];
  const std::int64_t limit = context.shape(0).num_elements() / parts;
  const bool scatters = scatters_by_argmax(context.op().name);
  const RowFn move = scatters ? row_adder(dtype) : row_copier(dtype);
  return [=, index = context.dtype(2)](RunContext& run) {
    const IndexView argmax(index, run.input(2));
    const std::size_t bytes = size_of(dtype);
    if (scatters) std::memset(run.output(0), 0, output_bytes);
    for (std::int64_t i = 0; i < count; ++i) {
      require(argmax[i] >= 0 && argmax[i] < limit, "argmax has the index ", argmax[i],
              ", which is not in [0, ", limit, ")");
      const std::int64_t place = (i / (count / parts) * limit) + argmax[i];
      move(run.input(1) + ((scatters ? i : place) * bytes),
           run.output(0) + ((scatters ? place : i) * bytes), 1);
    }
  };
}

Attrs argmax_attrs(const GradientContext& context) {
  Attrs attrs;
  for (const char* name : {"ksize", "strides", "padding", "include_batch_in_index"}) {
    attrs.set(name, *context.attrs().find(name));
  }
  return attrs;
}

void argmax_pool_gradient(GradientContext& context) {
  context.set(
      0, add_tensor("MaxPoolGradWithArgmax", {context.input(0), context.grad(), context.output(1)},
                    argmax_attrs(context)));
}

// Each of the two gradient ops is the other's transpose.
void argmax_grad_gradient(GradientContext& context) {
  if (!context.needs(1)) return;
  const char* type = scatters_by_argmax(context.op().type()) ? "MaxPoolGradGradWithArgmax"
                                                             : "MaxPoolGradWithArgmax";
  context.set(1, add_tensor(type, {context.input(0), context.grad(), context.input(2)},
                            argmax_attrs(context)));
}

}  // namespace

void register_argmax_pool_ops(OpRegistry& registry) {
  const Param tensor = input("T", kNumbers);
  registry.add({.name = "MaxPoolWithArgmax",
                .inputs = {tensor},
                .attrs = {"ksize", "strides", "padding", "include_batch_in_index", "Targmax"},
                .defaults = {{"include_batch_in_index", false}, {"Targmax", DType::kInt64}},
                .infer = infer_argmax_pool,
                .prepare = prepare_argmax_pool,
                .gradient = argmax_pool_gradient});
  for (const char* name : {"MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax"}) {
    registry.add({.name = name,
                  .inputs = {tensor, tensor, input("Targmax", kIndices)},
                  .attrs = {"ksize", "strides", "padding", "include_batch_in_index"},
                  .defaults = {{"include_batch_in_index", false}},
                  .infer = infer_argmax_grad,
                  .prepare = prepare_argmax_grad,
                  .gradient = argmax_grad_gradient});
  }
}

namespace ops {

MaxPoolWithArgmaxResult max_pool_with_argmax(const Operand& input, Size2D ksize, Size2D strides,
                                             Padding padding,
                                             const MaxPoolWithArgmaxOptions& options,
                                             Location where) {
  Attrs attrs = window_attrs(strides, padding, DataFormat::kNHWC);
  attrs.erase("data_format");
  attrs.set("ksize", window_list(ksize, DataFormat::kNHWC))
      .set("Targmax", options.output_dtype)
      .set("include_batch_in_index", options.include_batch_in_index);
  const Operation node = add_op("MaxPoolWithArgmax", {input}, attrs, options.name, where);
  return {.output = node.output(0), .argmax = node.output(1)};
}

}  // namespace ops
}  // namespace kiln
