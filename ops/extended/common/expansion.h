// Short forms for a rewrite that expands one op into several core ops. All shapes are known.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/plan/rewriter.h"

namespace kiln {

inline Value* reshaped(Rewriter& rewriter, Value* value, const Shape& shape) {
  if (value->shape() == shape) return value;
  return rewriter.add("Reshape", {value, rewriter.ints({shape.begin(), shape.end()})});
}

// Moves the axis `from` to the position `to`, and keeps the order of the others.
inline Value* with_axis_moved(Rewriter& rewriter, Value* value, int from, int to) {
  if (from == to) return value;
  std::vector<std::int64_t> order;
  for (int axis = 0; axis < value->shape().rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return rewriter.add("Transpose", {value, rewriter.ints(order)});
}

// The `count` indices from `begin` on along one axis.
inline Value* sliced(Rewriter& rewriter, Value* value, int axis, std::int64_t begin,
                     std::int64_t count) {
  std::vector<std::int64_t> sizes(value->shape().begin(), value->shape().end());
  std::vector<std::int64_t> begins(sizes.size());
  begins[axis] = begin;
  sizes[axis] = count;
  return rewriter.add("Slice", {value, rewriter.ints(begins), rewriter.ints(sizes)});
}

inline Value* concatenated(Rewriter& rewriter, std::vector<Value*> values, int axis) {
  values.push_back(rewriter.constant(Tensor::scalar<std::int32_t>(axis)));
  return rewriter.add("ConcatV2", values);
}

inline Value* scalar_constant(Rewriter& rewriter, double number, DType dtype) {
  return rewriter.constant(Tensor::scalar(number).converted(dtype));
}

// Replaces each output of `instr` with the result at its position, reshaped to fit.
inline void replace_outputs(Rewriter& rewriter, Instr& instr, std::vector<Value*> results) {
  const std::vector<Value*> outputs = instr.outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    results[i] = reshaped(rewriter, results[i], outputs[i]->shape());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) rewriter.replace(outputs[i], results[i]);
}

}  // namespace kiln
