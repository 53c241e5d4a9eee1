#include "kiln/ops/nn.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::DataFormat;

// Running statistics get no gradient.
Input mean(std::int64_t channels) { return f32({channels}).differentiated(false); }
Input variance(std::int64_t channels) { return f32({channels}, 0.5, 2).differentiated(false); }

Results first_three(const std::string& type, In x, const Attrs& attrs) {
  const Operation node = add_op(type, x.all(), attrs, {}, Location::here());
  return {node.output(0), node.output(1), node.output(2)};
}

}  // namespace

KILN_OP_CASES(cases) {
  cases
      .add("training", {f32({2, 3, 2, 3}), f32({3}), f32({3})},
           [](In x) { return ops::fused_batch_norm(x[0], x[1], x[2]).y; })
      .second_order();
  cases
      .add("training_nchw", {f32({2, 3, 2, 2}), f32({3}), f32({3})},
           [](In x) {
             return ops::fused_batch_norm(x[0], x[1], x[2], {.data_format = DataFormat::kNCHW}).y;
           })
      .second_order();
  cases
      .add("training_volumes", {f32({2, 2, 2, 2, 3}), f32({3}), f32({3})},
           [](In x) { return ops::fused_batch_norm(x[0], x[1], x[2]).y; })
      .needs_rank();
  cases
      .add("running_statistics",
           {f32({3, 10, 10, 9}, 99, 101), f32({9}), f32({9}), mean(9), variance(9)},
           [](In x) {
             const ops::FusedBatchNorm norm = ops::fused_batch_norm(
                 x[0], x[1], x[2],
                 {.mean = x[3], .variance = x[4], .exponential_avg_factor = 0.25});
             return Results{norm.mean, norm.variance};
           })
      .skip_gradient();
  cases
      .add("inference", {f32({2, 2, 2, 3}), f32({3}), f32({3}), mean(3), variance(3)},
           [](In x) {
             return ops::fused_batch_norm(x[0], x[1], x[2],
                                          {.mean = x[3], .variance = x[4], .is_training = false})
                 .y;
           })
      .second_order();
  for (const std::string version : {"", "V2"}) {
    cases.add("version" + version, {f32({2, 2, 2, 3}), f32({3}), f32({3}), f32({0}), f32({0})},
              [=](In x) { return add_tensor("FusedBatchNorm" + version, x.all()); });
    cases.add("inference_grad" + version,
              {f32({2, 2, 2, 3}), f32({2, 2, 2, 3}), f32({3}), mean(3), variance(3)}, [=](In x) {
                return first_three("FusedBatchNormGrad" + version, x, {{"is_training", false}});
              });
  }
  // The statistics are not those of x, so finite differences would disagree.
  cases
      .add("training_grad",
           {f32({2, 2, 2, 3}), f32({2, 2, 2, 3}), f32({3}), mean(3), variance(3), mean(3)},
           [](In x) { return first_three("FusedBatchNormGradV3", x, {}); })
      .skip_gradient();
  cases
      .add("global",
           {Input(Tensor::of<float>({1, 1, 2, 2}, {3, 5, 7, -1})).differentiated(),
            floats({1, 2}).differentiated(), floats({3, 8}).differentiated(),
            floats({10, 20}).differentiated(), floats({2, 4}).differentiated()},
           [](In x) {
             const auto norm = [&](bool scaled) {
               return add_tensor(
                   "BatchNormWithGlobalNormalization", x.all(),
                   {{"variance_epsilon", 1.0}, {"scale_after_normalization", scaled}});
             };
             return Results{norm(true), norm(false)};
           })
      .expect({Tensor::of<float>({1, 1, 2, 2}, {12, 24, 16, 16}),
               Tensor::of<float>({1, 1, 2, 2}, {11, 21, 13, 19})});
  cases
      .add("wrong_channels", {f32({1, 2, 2, 3}), f32({4}), f32({4})},
           [](In x) { return ops::fused_batch_norm(x[0], x[1], x[2]).y; })
      .fails("channels");
  cases
      .add("inference_without_statistics", {f32({1, 2, 2, 3}), f32({3})},
           [](In x) { return ops::fused_batch_norm(x[0], x[1], x[1], {.is_training = false}).y; })
      .fails("needs a mean");
}

KILN_OP_CASES(cases) {
  cases.add("moments", {f32({3, 2, 4})}, [](In x) {
    const ops::Moments flat = ops::moments(x[0], {0, -1});
    return Results{flat.mean, flat.variance, ops::moments(x[0], 1, {.keepdims = true}).mean};
  });
  cases.add("batch_normalization", {f32({3, 4}), f32({4}), f32({4}, 0.5, 2), f32({4}), f32({4})},
            [](In x) {
              return Results{
                  ops::batch_normalization(x[0], x[1], x[2], x[3], x[4], 1e-3),
                  ops::batch_normalization(x[0], x[1], x[2], std::nullopt, std::nullopt, 1e-3)};
            });
  cases
      .add("local_response", {f32({1, 2, 2, 7})},
           [](In x) {
             return Results{
                 ops::local_response_normalization(x[0]),
                 ops::local_response_normalization(
                     x[0], {.depth_radius = 2, .bias = 2, .alpha = 0.5, .beta = 0.75}),
                 ops::local_response_normalization(x[0], {.depth_radius = 0, .beta = 1.25})};
           })
      .second_order();
  cases.add("local_response_grad", {f32({1, 1, 2, 5}), f32({1, 1, 2, 5})}, [](In x) {
    const Output y = add_tensor("LRN", {x[1]}, {{"depth_radius", 1}});
    x.end_setup();
    return add_tensor("LRNGrad", {x[0], x[1], y}, {{"depth_radius", 1}});
  });
  cases
      .add("negative_radius", {f32({1, 1, 1, 3})},
           [](In x) { return ops::local_response_normalization(x[0], {.depth_radius = -1}); })
      .fails("depth_radius");
}

}  // namespace kiln::test
