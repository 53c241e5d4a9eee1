#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/nn.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::DataFormat;
using ops::Padding;
using List = std::vector<std::int64_t>;

Attrs window(const List& ksize, const List& strides, const char* padding = "VALID") {
  return {{"ksize", ksize}, {"strides", strides}, {"padding", padding}};
}

// Without ties, so that finite differences see one largest value.
Input spread(const Shape& shape) { return f32(shape).distinct(); }

}  // namespace

KILN_OP_CASES(cases) {
  cases
      .add("max_tiles", {spread({2, 4, 6, 3})},
           [](In x) { return ops::max_pool(x[0], 2, 2, Padding::kValid); })
      .second_order();
  cases.add("max_overlaps", {spread({1, 5, 6, 9})},
            [](In x) { return ops::max_pool(x[0], 3, 2, Padding::kSame); });
  cases.add("max_skips_pixels", {f64({1, 7, 8, 2}).distinct()},
            [](In x) { return ops::max_pool(x[0], {1, 2}, {2, 3}, Padding::kValid); });
  cases.add("max_explicit_padding", {spread({1, 4, 5, 2})}, [](In x) {
    return ops::max_pool(x[0], 3, 2, Padding::kValid, {.explicit_paddings = {{2, 0, 1, 2}}});
  });
  cases.add("max_integers", {i32({1, 3, 3, 2}), i64({1, 3, 3, 2}), u8({1, 3, 3, 2})}, [](In x) {
    Results results;
    for (const Output& image : x.all()) {
      results.tensors.push_back(ops::max_pool(image, 2, 1, Padding::kSame));
    }
    return results;
  });
  cases.add("max_over_channels", {spread({1, 2, 2, 6})},
            [](In x) { return add_tensor("MaxPool", {x[0]}, window({1, 1, 1, 3}, {1, 1, 1, 3})); });
  cases
      .add("max_v2", {spread({1, 4, 5, 2}), ints({1, 2, 3, 1}), ints({1, 2, 1, 1})},
           [](In x) { return add_tensor("MaxPoolV2", {x[0], x[1], x[2]}, {{"padding", "SAME"}}); })
      .second_order();
  cases.add("max_of_relu", {spread({2, 4, 4, 3})},
            [](In x) { return ops::max_pool(ops::relu(x[0] - 1.01), 2, 2, Padding::kSame); });
  cases.add("max_empty_batch", {f32({0, 4, 4, 2})},
            [](In x) { return ops::max_pool(x[0], 2, 2, Padding::kValid); });
  cases
      .add("average_tiles", {f32({2, 4, 6, 3})},
           [](In x) { return ops::avg_pool(x[0], 2, 2, Padding::kValid); })
      .second_order();
  cases.add("average_ignores_padding", {f64({1, 5, 6, 2})},
            [](In x) { return ops::avg_pool(x[0], {3, 4}, {2, 1}, Padding::kSame); });
  cases.add("average_window_larger_than_image", {f32({1, 2, 3, 9})},
            [](In x) { return ops::avg_pool(x[0], 7, 1, Padding::kSame); });
}

// TensorFlow's CPU kernels take only NHWC.
KILN_OP_CASES(cases) {
  const Tensor planes = Tensor::of<float>({1, 2, 2, 3}, {1, 2, 3, 4, 5, 6, 9, 8, 7, 0, 1, 2});
  cases
      .add("max_nchw", {Input(planes).differentiated()},
           [](In x) {
             return ops::max_pool(x[0], 2, {2, 1}, Padding::kValid,
                                  {.data_format = DataFormat::kNCHW});
           })
      .expect({Tensor::of<float>({1, 2, 1, 2}, {5, 6, 9, 8})});
  cases
      .add("average_nchw", {Input(planes).differentiated()},
           [](In x) {
             return ops::avg_pool(x[0], {1, 3}, 1, Padding::kValid,
                                  {.data_format = DataFormat::kNCHW});
           })
      .expect({Tensor::of<float>({1, 2, 2, 1}, {2, 5, 8, 1})});
  cases
      .add("max_v2_nchw", {planes, ints({1, 1, 2, 1})},
           [](In x) {
             return add_tensor("MaxPoolV2", {x[0], x[1], x[1]},
                               {{"padding", "SAME"}, {"data_format", "NCHW"}});
           })
      .expect({Tensor::of<float>({1, 2, 1, 3}, {4, 5, 6, 9, 8, 7})});
}

KILN_OP_CASES(cases) {
  const Attrs overlapping = window({1, 2, 2, 1}, {1, 1, 1, 1});
  const Input pooled = f32({1, 2, 3, 2}).differentiated(false);
  cases.add("max_grad_takes_first_of_ties",
            {Tensor::full<float>({1, 3, 4, 2}, 1), pooled, f32({1, 2, 3, 2})},
            [=](In x) { return add_tensor("MaxPoolGrad", x.all(), overlapping); });
  // TensorFlow finds the largest values by comparing with orig_output, so it needs the true one.
  const Builder with_true_output = [=](In x) {
    return add_tensor("MaxPoolGradGrad", {x[0], add_tensor("MaxPool", {x[0]}, overlapping), x[2]},
                      overlapping);
  };
  cases
      .add("max_grad_grad", {spread({1, 3, 4, 2}), pooled, f32({1, 3, 4, 2})},
           [=](In x) { return add_tensor("MaxPoolGradGrad", x.all(), overlapping); })
      .same_as(with_true_output);
  cases.add(
      "max_grad_v2",
      {spread({1, 3, 4, 2}), pooled, f32({1, 2, 3, 2}), ints({1, 2, 2, 1}), ints({1, 1, 1, 1})},
      [](In x) { return add_tensor("MaxPoolGradV2", x.all(), {{"padding", "VALID"}}); });
  cases
      .add(
          "max_grad_grad_v2",
          {spread({1, 3, 4, 2}), pooled, f32({1, 3, 4, 2}), ints({1, 2, 2, 1}), ints({1, 1, 1, 1})},
          [](In x) { return add_tensor("MaxPoolGradGradV2", x.all(), {{"padding", "VALID"}}); })
      .same_as(with_true_output);
  cases.add("max_grad_then_relu_grad",
            {f32({1, 3, 4, 2}, -2, 1).distinct(), pooled, f32({1, 2, 3, 2})}, [=](In x) {
              return add_tensor("ReluGrad",
                                {add_tensor("MaxPoolGrad", x.all(), overlapping), x[0]});
            });
  cases.add("average_grad", {ints({1, 3, 4, 2}), f32({1, 2, 3, 2})},
            [=](In x) { return add_tensor("AvgPoolGrad", x.all(), overlapping); });

  cases
      .add("window_too_large", {f32({1, 2, 2, 1})},
           [](In x) { return ops::max_pool(x[0], 5, 1, Padding::kValid); })
      .fails("does not fit");
  cases
      .add("zero_stride", {f32({1, 2, 2, 1})},
           [](In x) { return ops::avg_pool(x[0], 1, 0, Padding::kSame); })
      .fails("stride");
  cases
      .add("huge_window", {f32({1, 2, 2, 1})},
           [](In x) {
             return ops::max_pool(x[0], std::numeric_limits<std::int64_t>::max(), 1,
                                  Padding::kSame);
           })
      .fails("window's size");
  cases
      .add("padding_fills_a_window", {f32({1, 2, 2, 1})},
           [](In x) {
             return ops::max_pool(x[0], 2, 1, Padding::kValid,
                                  {.explicit_paddings = {{2, 0, 0, 0}}});
           })
      .fails("less than the window");
  cases
      .add("over_the_batch", {f32({2, 2, 2, 1})},
           [](In x) { return add_tensor("MaxPool", {x[0]}, window({2, 1, 1, 1}, {1, 1, 1, 1})); })
      .fails("batch");
  cases
      .add("gradient_of_another_shape", {ints({1, 9, 9, 2}), f32({1, 2, 3, 2})},
           [=](In x) { return add_tensor("AvgPoolGrad", x.all(), overlapping); })
      .fails("gradient");
}

}  // namespace kiln::test
