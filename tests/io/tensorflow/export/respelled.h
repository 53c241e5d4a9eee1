// Graphs that TensorFlow runs only if the export writes them in another form. Each takes `x`, which
// is float32 [2, 4], and gives "y", which has the elements of all its results.
#pragma once

#include <vector>

#include "kiln/extended.h"
#include "kiln/kiln.h"

namespace kiln::test {

inline Output all_elements(const std::vector<Output>& results) {
  OperandList parts = {};
  for (const Output& result : results) {
    parts.push_back(ops::reshape(ops::cast(result, DType::kFloat32), {-1}));
  }
  return ops::concat(parts, 0, {.name = "y"});
}

// Scalars where TensorFlow needs vectors, and vectors of one where it needs scalars.
inline Output calls_with_loose_ranks(const Output& x) {
  const Graph graph = x.graph();
  const Output count = ops::size(x);
  const Output flat = ops::reshape(x, count);
  const Output rows = ops::tensor_list_from_tensor(x);
  const Output joined = ops::concat({x, x * 2}, {1});
  const Output rounded = ops::fake_quant_with_min_max_vars(x, {-1.0F}, {1.0F});
  const ops::QuantizedTensor codes = ops::quantize(x, {-3.0F}, {3.0F}, DType::kQUInt8);
  const std::vector<int> segments = {1, 0};
  const std::vector<Output> results = {
      flat,
      ops::reshape(x, {count}),
      ops::cond(
          count > 0, [&] { return ops::reshape(x, -1); }, [&] { return -flat; }),
      ops::ones(count),
      ops::fill(graph, {2}, {flat[0]}),
      ops::argmax(x, {1}),
      ops::argmin(x, {0}),
      joined,
      gradients(ops::square(joined), {x})[0],
      ops::split(x, 2, {.axis = {1}})[1],
      ops::split(x, {1, 3}, {.axis = {1}})[1],
      ops::gather(x, 2, {.axis = {1}}),
      ops::range({count / 4}, {count}, {2}),
      ops::unsorted_segment_sum(x, segments, {2}),
      ops::unsorted_segment_prod(x, segments, {2}),
      ops::unsorted_segment_min(x, segments, {2}),
      ops::unsorted_segment_max(x, segments, {2}),
      ops::tensor_list_length(ops::tensor_list(graph, DType::kFloat32, {count})),
      ops::tensor_list_stack(ops::tensor_list_resize(rows, {1})),
      ops::tensor_list_stack(ops::tensor_list_split(x, 2)),
      rounded,
      gradients(rounded, {x})[0],
      ops::quantize_and_dequantize(x, {-3.0F}, {3.0F}),
      ops::dequantize(codes.output, {-3.0F}, {3.0F})};
  return all_elements(results);
}

inline Output dilated_convolutions(const Output& x) {
  const Output image =
      ops::reshape(ops::sin(ops::tile(x, {3, 4}) * ops::range(x.graph(), 16.0F)), {1, 6, 8, 2});
  const Output filter = ops::reshape(ops::concat({x, x * x}, 0), {2, 2, 2, 2});
  const ops::Conv2DOptions window = {.padding = ops::Padding::kSame, .dilations = {2, 3}};
  const Output depthwise = ops::depthwise_conv2d(image, filter, window);
  std::vector<Output> results = gradients(ops::square(depthwise) / 100, {image, filter});
  results.push_back(depthwise);
  results.push_back(ops::depthwise_conv2d(image, filter, {.strides = 2, .dilations = 2}));
  results.push_back(ops::conv2d_transpose(image, filter, {1, 6, 8, 2}, window));
  return all_elements(results);
}

}  // namespace kiln::test
