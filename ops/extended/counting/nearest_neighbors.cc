// NearestNeighbors, with which TensorFlow's k-means finds the k nearest centres of each point, and
// their squared distances. It expands into |p|^2 - 2 p c + |c|^2 and a TopKV2.
#include <algorithm>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/common/expansion.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_nearest_neighbors(InferContext& context) {
  const Shape points = with_rank(context.shape(0), 2, "the points");
  const Shape centres = with_rank(context.shape(1), 2, "the centres");
  merge_dims(points[1], centres[1], "the dimensions of the points and the centres");
  with_rank(context.shape(2), 0, "k");
  const auto k = context.int_scalar(2);
  require(k.value_or(0) >= 0, "k must not be negative");
  const Shape shape = {points[0], k && centres[0] != kAny ? std::min(*k, centres[0]) : kAny};
  context.add_output(DType::kInt64, shape);
  context.add_output(DType::kFloat32, shape);
}

void expand_nearest_neighbors(Rewriter& rewriter, Instr& instr) {
  const auto squared_lengths = [&](Value* rows) {
    return rewriter.add("Sum", {rewriter.add("Square", {rows}), rewriter.ints({1})});
  };
  Value* points = instr.inputs[0];
  Value* centres = instr.inputs[1];
  Value* products = rewriter.add("MatMul", {points, centres}, {{"transpose_b", true}});
  Value* nearness =
      rewriter.add("Sub", {rewriter.add("AddV2", {products, products}), squared_lengths(centres)});
  Value* wanted = rewriter.add(
      "Minimum", {instr.inputs[2], rewriter.constant(Tensor::scalar(centres->shape()[0]))});
  const std::vector<Value*> top = rewriter.add_outputs(
      "TopKV2", {nearness, rewriter.add("Cast", {wanted}, {{"DstT", DType::kInt32}})});
  Value* lengths = reshaped(rewriter, squared_lengths(points), {points->shape()[0], 1});
  Value* indices = rewriter.add("Cast", {top[1]}, {{"DstT", DType::kInt64}});
  Value* distances = rewriter.add("Sub", {lengths, top[0]});
  replace_outputs(rewriter, instr, {indices, distances});
}

}  // namespace

void register_nearest_neighbors_op(OpRegistry& registry) {
  registry.add({.name = "NearestNeighbors",
                .inputs = {input(DType::kFloat32), input(DType::kFloat32),
                           input(DType::kInt64).at_plan_time()},
                .infer = infer_nearest_neighbors,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_nearest_neighbors}});
}

}  // namespace kiln
