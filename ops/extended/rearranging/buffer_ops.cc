// The ops with which a TensorFlow graph manages its own buffers. Kiln's planner does that by
// itself, so each expands into the ordinary op with the same result. The Inplace ops leave their
// input as it was for its other readers.
#include <string>

#include "ops/array/scatter.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/rows.h"
#include "ops/extended/common/expansion.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_accumulate_n(InferContext& context) {
  Shape shape = context.attrs().get_shape("shape");
  for (int i = 0; i < context.input_count(); ++i) {
    shape = merge_shapes(shape, context.shape(i), "the shapes of the inputs and of the result");
  }
  context.add_output(context.dtype(0), shape);
}

void expand_accumulate_n(Rewriter& rewriter, Instr& instr) {
  rewriter.replace(instr.outputs[0], rewriter.add("AddN", instr.inputs));
}

void accumulate_n_gradient(GradientContext& context) {
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i)) context.set(i, context.grad());
  }
}

// Each input is one row of the result.
void infer_parallel_concat(InferContext& context) {
  Shape shape = context.attrs().get_shape("shape");
  require(shape.is_fully_defined() && shape.rank() > 0 && shape[0] == context.input_count(),
          "the attribute shape must be fully defined, with a row for each of the ",
          context.input_count(), " inputs, but is ", shape);
  context.add_output(context.dtype(0), shape);
  shape.set(0, 1);
  for (int i = 0; i < context.input_count(); ++i) {
    merge_shapes(context.shape(i), shape, "the shapes of an input and of one row of the result");
  }
}

void expand_parallel_concat(Rewriter& rewriter, Instr& instr) {
  const std::vector<Value*>& rows = instr.inputs;
  rewriter.replace(instr.outputs[0], rows.size() == 1 ? rows[0] : concatenated(rewriter, rows, 0));
}

void infer_inplace(InferContext& context) {
  Shape rows = context.shape(0);
  require_min_rank(rows, 1, "x");
  const std::int64_t count = with_rank(context.shape(1), 1, "i")[0];
  if (rows.has_rank()) rows.set(0, count);
  merge_shapes(context.shape(2), rows, "the shapes of v and of the rows of x that i names");
  context.add_output(context.dtype(0), context.shape(0));
}

// The indices wrap around.
void expand_inplace(Rewriter& rewriter, Instr& instr) {
  Value* x = instr.inputs[0];
  if (instr.inputs[2]->shape().num_elements() == 0 || x->shape().num_elements() == 0) {
    return rewriter.replace(instr.outputs[0], x);
  }
  Value* wide = rewriter.add("Cast", {instr.inputs[1]}, {{"DstT", DType::kInt64}});
  Value* rows = rewriter.add("FloorMod", {wide, rewriter.constant(Tensor::scalar(x->shape()[0]))});
  const std::string type = "TensorScatter" + instr.op->name.substr(std::size("Inplace") - 1);
  Value* indices = reshaped(rewriter, rows, {rows->shape()[0], 1});
  rewriter.replace(instr.outputs[0], rewriter.add(type, {x, indices, instr.inputs[2]}));
}

void infer_empty(InferContext& context) {
  with_rank(context.shape(0), 1, "the shape");
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kByteCopyable);
  context.add_output(dtype, context.shape_from(0));
}

void expand_empty(Rewriter& rewriter, Instr& instr) {
  Value* zero = rewriter.constant(Tensor(instr.outputs[0]->dtype(), Shape()));
  rewriter.replace(instr.outputs[0], rewriter.add("Fill", {instr.inputs[0], zero}));
}

void expand_non_aliasing_add(Rewriter& rewriter, Instr& instr) {
  const Attrs policy = bad_indices_attrs(*instr.attrs);
  rewriter.replace(instr.outputs[0], rewriter.add("TensorScatterAdd", instr.inputs, policy));
}

void non_aliasing_add_gradient(GradientContext& context) {
  if (context.needs(0)) context.set(0, context.grad());
  if (!context.needs(2)) return;
  context.set(2, add_tensor("GatherNd", {context.grad(), context.input(1)},
                            bad_indices_attrs(context.attrs())));
}

}  // namespace

void register_buffer_ops(OpRegistry& registry) {
  registry.add({.name = "AccumulateNV2",
                .inputs = {input_list("T", "N", kNumbers)},
                .attrs = {"shape"},
                .infer = infer_accumulate_n,
                .gradient = accumulate_n_gradient,
                .rewrites = {.expand = expand_accumulate_n}});
  registry.add({.name = "ParallelConcat",
                .inputs = {input_list("T", "N", kByteCopyable)},
                .attrs = {"shape"},
                .infer = infer_parallel_concat,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_parallel_concat}});
  const auto add_inplace = [&](const char* name, DTypeSet dtypes) {
    registry.add({.name = name,
                  .inputs = {input("T", dtypes), input(DType::kInt32), input("T", dtypes)},
                  .infer = infer_inplace,
                  .gradient = refuse_gradient,
                  .rewrites = {.expand = expand_inplace}});
  };
  add_inplace("InplaceUpdate", kByteCopyable);
  add_inplace("InplaceAdd", kNumbers);
  add_inplace("InplaceSub", kNumbers);
  registry.add({.name = "Empty",
                .inputs = {input(DType::kInt32).at_plan_time()},
                .attrs = {"dtype"},
                .ignored_attrs = {"init"},  // The result is always zeros.
                .defaults = {{"init", false}},
                .infer = infer_empty,
                .gradient = kNoGradient,
                .rewrites = {.expand = expand_empty}});
  registry.add({.name = "ScatterNdNonAliasingAdd",
                .inputs = {input("T", kNumbers), input("Tindices", kIndices), input("T", kNumbers)},
                .attrs = {"bad_indices_policy"},
                .infer = infer_tensor_scatter,
                .gradient = non_aliasing_add_gradient,
                .rewrites = {.expand = expand_non_aliasing_add}});
}

}  // namespace kiln
