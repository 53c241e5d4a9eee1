#include "kiln/ops/vision.h"

#include <limits>
#include <string>
#include <vector>

#include "kiln/gradients.h"
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/image.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::FillMode;
using ops::Padding;
using ops::ResizeKernel;

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

// Colour.
KILN_OP_CASES(cases) {
  // Black, grey, two equal channels, and values outside [0, 1].
  const Tensor odd = Tensor::of<float>(
      {1, 5, 3}, {0, 0, 0, 0.5, 0.5, 0.5, 1, 1, 0.25, -0.5, -1, -0.25, 3, 200, -7});
  const auto to_hsv = [](In x) { return ops::rgb_to_hsv(x[0]); };
  cases.add("rgb_to_hsv", {f32({2, 4, 3}, 0.1, 1).distinct()}, to_hsv);
  cases.add("rgb_to_hsv_odd", {odd}, to_hsv);
  cases.add("rgb_to_hsv_four_channels", {f32({2, 4})}, to_hsv).fails("3 channels");
  cases.add("hsv_to_rgb", {f32({12, 3}, 0, 1), f64({3}, -1, 2), f32({0, 3})}, [](In x) {
    return Results{ops::hsv_to_rgb(x[0]), ops::hsv_to_rgb(x[1]), ops::hsv_to_rgb(x[2])};
  });
  const Input pixels = f32({2, 3, 2, 3}, 0, 1).differentiated(false);
  cases
      .add("adjust_hue", {pixels, odd},
           [](In x) {
             return Results{ops::adjust_hue(x[0], 0.3), ops::adjust_hue(x[0], -1.7),
                            ops::adjust_hue(x[1], 0.45)};
           })
      .tolerance(3e-5);
  cases.add("adjust_saturation", {pixels, odd}, [](In x) {
    return Results{ops::adjust_saturation(x[0], 0.4), ops::adjust_saturation(x[0], 3),
                   ops::adjust_saturation(x[1], 0.5)};
  });
  cases.add("adjust_hue_by_a_vector", {pixels}, [](In x) { return ops::adjust_hue(x[0], {1, 2}); })
      .fails("rank 0");
  cases.add("adjust_contrast", {f32({2, 1, 3, 2, 4}).differentiated(false)},
            [](In x) { return ops::adjust_contrast(x[0], 1.75); });
  cases
      .add("adjust_contrast_with_bounds", {u8({2, 3, 2}, 0, 100)},
           [](In x) { return add_tensor("AdjustContrast", {x[0], 2, 10, 90}); })
      .same_as([](In x) {
        return ops::clip_by_value(ops::adjust_contrast(ops::cast(x[0], DType::kFloat32), 2), 10,
                                  90);
      });
  cases
      .add("adjust_contrast_of_a_matrix", {f32({2, 3})},
           [](In x) { return ops::adjust_contrast(x[0], 2); })
      .fails("rank");
}

// Antialiased resizing.
KILN_OP_CASES(cases) {
  for (int index = 0; index <= static_cast<int>(ResizeKernel::kMitchellCubic); ++index) {
    const auto kernel = static_cast<ResizeKernel>(index);
    cases.add("antialiased_" + std::to_string(index), {f32({1, 13, 3, 2})},
              [=](In x) { return ops::resize_antialiased(x[0], {4, 7}, {.kernel = kernel}); });
  }
  cases
      .add("scaled_and_moved", {f32({2, 6, 5, 1})},
           [](In x) {
             return ops::scale_and_translate(
                 x[0], {5, 8}, {0.5, 1.25}, {1.5, -2},
                 {.kernel = ResizeKernel::kKeysCubic, .antialias = false});
           })
      .second_order();
  cases.add("scaled_bytes", {u8({1, 5, 4, 3}), ints({3, 3}), floats({0.6F, 0.75F}), floats({0, 0})},
            [](In x) { return ops::scale_and_translate(x[0], x[1], x[2], x[3]); });
  cases.add("scaled_grad", {f32({1, 2, 3, 2}), f32({1, 4, 5, 2}).differentiated(false)}, [](In x) {
    return add_tensor("ScaleAndTranslateGrad", {x[0], x[1], {0.5, 0.6}, {0, 0.25}});
  });
  cases
      .add("moved_by_nan", {f32({1, 2, 2, 1}).differentiated(false), floats({kNotANumber, 0})},
           [](In x) { return ops::scale_and_translate(x[0], {1, 2}, {1, 1}, x[1]); })
      .expect({Tensor(DType::kFloat32, {1, 1, 2, 1})});
  cases
      .add("scaled_by_zero", {f32({1, 2, 2, 1}), floats({1, 0})},
           [](In x) { return ops::scale_and_translate(x[0], {2, 2}, x[1], {0, 0}); })
      .fails("greater than zero");
}

Output warp_gradient_of(const Output& warped, const Output& images) {
  return gradients({warped}, {images}, {.grad_ys = {warped}})[0];
}

// Projective transforms.
KILN_OP_CASES(cases) {
  const Tensor turns =
      Tensor::of<float>({2, 8}, {0.8F, -0.6F, 1.2F, 0.6F, 0.8F, -1.3F, 0, 0,  //
                                 3.1F, 0.2F, -9.4F, -2.3F, 1.4F, 4.2F, 0.05F, 0.1F});
  for (int mode = 0; mode <= static_cast<int>(FillMode::kNearest); ++mode) {
    cases.add("warp_" + std::to_string(mode),
              {f32({2, 4, 3, 1}).differentiated(false), u8({2, 3, 4, 2}), turns}, [=](In x) {
                ops::ProjectiveTransformOptions options = {.fill_mode = static_cast<FillMode>(mode),
                                                           .fill_value = 7,
                                                           .output_shape = {5, 6}};
                const Output smooth = ops::projective_transform(x[0], x[2], options);
                options.interpolation = ops::Interpolation::kNearest;
                return Results{smooth, ops::projective_transform(x[1], x[2], options)};
              });
  }
  // For a shift, the gradient is the derivative.
  const Tensor shift = Tensor::of<float>({1, 8}, {1, 0, 0.75, 0, 1, -1.25, 0, 0});
  const auto shifted = [](In x) { return ops::projective_transform(x[0], x[1]); };
  const Attrs bilinear = {{"interpolation", "BILINEAR"}};
  cases.add("shift", {f32({2, 4, 3, 2}), shift}, shifted);
  cases.add("shift_integers", {i32({1, 4, 3, 2}, -99, 99), shift}, shifted);
  cases
      .add("shift_v1", {f32({1, 4, 3, 2}), shift},
           [=](In x) { return add_tensor("ImageProjectiveTransform", x.all(), bilinear); })
      .same_as(shifted);
  cases.add("shift_v2", {f32({1, 4, 3, 2}), shift}, [=](In x) {
    return add_tensor("ImageProjectiveTransformV2", {x[0], x[1], {3, 5}}, bilinear);
  });
  cases.add("wrap_v2", {i64({2, 4, 3, 1}), turns}, [](In x) {
    return add_tensor("ImageProjectiveTransformV2", {x[0], x[1], {3, 5}},
                      {{"interpolation", "NEAREST"}, {"fill_mode", "WRAP"}});
  });
  // Otherwise it is the inverse transform: here, of a quarter turn, and of a change of perspective.
  const Tensor quarter = Tensor::of<float>({1, 8}, {0, -1, 2, 1, 0, 0, 0, 0});
  cases.add("quarter_turn", {f32({1, 3, 3, 2}), quarter}, shifted);
  cases
      .add("warp_gradient", {f32({1, 4, 4, 1}).differentiated(false)},
           [](In x) {
             const Output warped =
                 ops::projective_transform(x[0], {{2, 1, 1, 1, 1, 0.5, 0.25, 0.125}});
             return warp_gradient_of(warped, x[0]);
           })
      .same_as([](In x) {
        const Output warped = ops::projective_transform(x[0], {{2, 1, 1, 1, 1, 0.5, 0.25, 0.125}});
        return ops::projective_transform(warped,
                                         {{0.9375, -0.875, -0.5, -0.875, 1.75, 0, -0.125, 0}});
      });
  cases
      .add("warp_to_nowhere",
           {i32({1, 1, 2, 1}), Tensor::of<float>({1, 8}, {1, 0, kNotANumber, 0, 1, 1e30F, -1, 0})},
           [](In x) {
             return ops::projective_transform(
                 x[0], x[1], {.interpolation = ops::Interpolation::kNearest, .fill_value = 4});
           })
      .expect({Tensor::of<std::int32_t>({1, 1, 2, 1}, {4, 4})});
  cases.add("too_few_transforms", {f32({3, 2, 2, 1}), turns}, shifted).fails("num_images x 8");
}

// Patches and glimpses.
KILN_OP_CASES(cases) {
  cases
      .add("patches", {f32({2, 4, 5, 2})},
           [](In x) {
             return ops::extract_image_patches(
                 x[0], {2, 3}, {.strides = {2, 1}, .rates = {1, 2}, .padding = Padding::kSame});
           })
      .second_order();
  cases.add("patches_valid",
            {u8({1, 5, 6, 1}), uniform(DType::kComplex64, {1, 3, 3, 2}, -2, 2), f32({0, 3, 3, 1})},
            [](In x) {
              return Results{ops::extract_image_patches(x[0], 2, {.strides = 3}),
                             ops::extract_image_patches(x[1], 2),
                             ops::extract_image_patches(x[2], 2)};
            });
  cases.add("patches_far_apart", {i32({1, 6, 7, 1})}, [](In x) {
    return ops::extract_image_patches(x[0], 1, {.strides = {3, 4}, .padding = Padding::kSame});
  });
  cases
      .add("patches_too_large", {f32({1, 2, 2, 1})},
           [](In x) { return ops::extract_image_patches(x[0], 5); })
      .fails("negative");
  cases
      .add("patches_of_nothing", {f32({1, 2, 2, 1})},
           [](In x) { return ops::extract_image_patches(x[0], -1); })
      .fails("positive");
  cases.add("volume_patches", {f32({2, 3, 4, 3, 2})}, [](In x) {
    return Results{ops::extract_volume_patches(x[0], {2, 3, 2},
                                               {.strides = {2, 1, 2}, .padding = Padding::kSame}),
                   ops::extract_volume_patches(x[0], {3, 2, 1}, {.strides = {1, 2, 2}})};
  });
  cases.add("volume_patches_far_apart", {i32({1, 6, 6, 6, 1})}, [](In x) {
    return ops::extract_volume_patches(x[0], {1, 1, 1},
                                       {.strides = {3, 3, 6}, .padding = Padding::kSame});
  });

  const Input images = f32({3, 5, 6, 2}).differentiated(false);
  const Tensor offsets = Tensor::of<float>({3, 2}, {0.2F, 0.4F, -1, 0.9F, 3, -2});
  for (const std::string type : {"ExtractGlimpse", "ExtractGlimpseV2"}) {
    cases.add(type, {images, offsets}, [=](In x) {
      std::vector<Output> glimpses;
      for (int flags = 0; flags < 4; ++flags) {
        glimpses.push_back(add_tensor(type, {x[0], {3, 4}, x[1]},
                                      {{"centered", flags / 2 == 1},
                                       {"normalized", flags % 2 == 1},
                                       {"uniform_noise", false},
                                       {"noise", "zero"}}));
      }
      return glimpses;
    });
  }
  // The noise is not TensorFlow's, but it too varies, and stays within the image's range.
  cases.add("glimpse_noise", {f32({1, 4, 4, 2}, 3, 5).differentiated(false)}, [](In x) {
    std::vector<Output> checks;
    for (const auto noise : {ops::GlimpseNoise::kUniform, ops::GlimpseNoise::kGaussian}) {
      const Output glimpse = ops::extract_glimpse(x[0], {8, 8}, {{9, 9}}, {.noise = noise});
      checks.push_back(ops::reduce_min(glimpse) >= 3);
      checks.push_back(ops::reduce_max(glimpse) <= 5);
      checks.push_back(ops::reduce_max(glimpse) - ops::reduce_min(glimpse) > 1);
    }
    return checks;
  });
  cases
      .add("glimpse_without_offsets", {images},
           [](In x) { return ops::extract_glimpse(x[0], {2, 2}, {{0, 0}}); })
      .fails("offsets");
}

// Morphology.
KILN_OP_CASES(cases) {
  const ops::SlidingWindowOptions spread = {
      .strides = {2, 1}, .rates = {1, 2}, .padding = Padding::kSame};
  cases.add("dilation", {f32({2, 4, 5, 2}), f32({2, 3, 2})}, [=](In x) {
    return Results{ops::dilation2d(x[0], x[1], spread), ops::dilation2d(x[0], x[1])};
  });
  cases.add("erosion", {f64({1, 4, 5, 2}), f64({3, 2, 2})},
            [=](In x) { return ops::erosion2d(x[0], x[1], spread); });
  // Small integers tie often.
  for (const std::string type : {"Dilation2DBackpropInput", "Dilation2DBackpropFilter"}) {
    cases.add(type, {i32({2, 3, 4, 2}, 1, 4), i32({2, 2, 2}, 0, 2), i32({2, 3, 2, 2}, 0, 9)},
              [=](In x) {
                return add_tensor(type, x.all(),
                                  {{"strides", std::vector<std::int64_t>{1, 1, 2, 1}},
                                   {"rates", std::vector<std::int64_t>{1, 2, 1, 1}},
                                   {"padding", "SAME"}});
              });
  }
  cases
      .add("dilation_of_other_channels", {f32({1, 3, 3, 2}), f32({2, 2, 3})},
           [](In x) { return ops::dilation2d(x[0], x[1]); })
      .fails("channels");
}

// Boxes.
KILN_OP_CASES(cases) {
  const Input boxes = f32({30, 4}, 0, 1).differentiated(false);
  const Input scores = f32({30}, 0, 1).differentiated(false);
  cases.add("soft_suppression", {boxes, scores}, [](In x) {
    const ops::ScoredBoxes soft = ops::non_max_suppression_with_scores(
        x[0], x[1], 20, {.iou_threshold = 0.1, .score_threshold = 0.2, .soft_nms_sigma = 0.1});
    const ops::ScoredBoxes hard =
        ops::non_max_suppression_with_scores(x[0], x[1], 20, {.iou_threshold = 0.1});
    return Results{soft.selected_indices, soft.selected_scores, hard.selected_indices,
                   hard.selected_scores};
  });
  cases.add("suppression_in_float16",
            {uniform(DType::kFloat16, {12, 4}, 0, 1), uniform(DType::kFloat16, {12}, 0, 1)},
            [](In x) {
              return ops::non_max_suppression(x[0], x[1], 9,
                                              {.iou_threshold = Tensor::scalar(Float16(0.125F)),
                                               .score_threshold = Tensor::scalar(Float16(0.25F))});
            });
  cases.add("soft_suppression_padded", {boxes, scores}, [](In x) {
    return add_tensor("NonMaxSuppressionV5", {x[0], x[1], 25, 0.5, 0.5, 0.5},
                      {{"pad_to_max_output_size", true}})
        .op();
  });
  cases
      .add("negative_sigma", {boxes, scores},
           [](In x) {
             return ops::non_max_suppression_with_scores(x[0], x[1], 2, {.soft_nms_sigma = -1})
                 .selected_scores;
           })
      .fails("soft_nms_sigma");
  const auto by_overlaps = [](In x) {
    return ops::non_max_suppression_overlaps(x[0], x[1], 9,
                                             {.overlap_threshold = 0.8, .score_threshold = 0.1});
  };
  cases.add("overlaps", {f32({30, 30}, 0, 1).differentiated(false), scores}, by_overlaps);
  cases.add("overlaps_not_square", {boxes, scores}, by_overlaps).fails("sides");

  const auto combined = [](int per_class, int total,
                           const ops::CombinedSuppressionOptions& options) {
    return [=](In x) {
      const Output as_floats = ops::cast(x[1], DType::kFloat32);
      x.end_setup();
      const ops::Detections found =
          ops::combined_non_max_suppression(x[0], as_floats, per_class, total, options);
      return Results{found.boxes, found.scores, found.classes, found.valid_detections};
    };
  };
  const auto anchors = [](std::int64_t count, std::int64_t classes) {
    return f32({2, count, classes, 4}, -0.2, 1.2).differentiated(false);
  };
  const Input by_class = f32({2, 9, 3}, 0, 1).differentiated(false);
  cases.add("combined", {anchors(9, 1), by_class},
            combined(4, 12, {.iou_threshold = 0.1, .score_threshold = 0.5}));
  cases.add("combined_per_class", {anchors(9, 3), by_class},
            combined(2, 10, {.iou_threshold = 0.2, .pad_per_class = true, .clip_boxes = false}));
  cases.add("combined_ties", {anchors(20, 1), i32({2, 20, 3}, 0, 3)}, combined(8, 12, {}));
  cases.add("combined_without_boxes", {anchors(0, 1), i32({2, 0, 3})}, combined(2, 3, {}));
  cases.add("combined_misfit", {anchors(9, 2), by_class}, combined(2, 3, {})).fails("num classes");
  cases.add("combined_nothing", {anchors(9, 1), by_class}, combined(2, 0, {})).fails("positive");

  // Inside, partly outside, inverted and wholly outside.
  const Tensor outlines = Tensor::of<float>(
      {1, 4, 4}, {0.2F, 0.2F, 0.8F, 1, -0.5, 0.5, 0.5, 1.5, 1, 1, 0, 0, 2, 2, 3, 3});
  cases.add(
      "draw_boxes",
      {f32({1, 5, 6, 3}).differentiated(false), f32({1, 5, 6, 1}).differentiated(false), outlines},
      [](In x) {
        return Results{ops::draw_bounding_boxes(x[0], x[2]), ops::draw_bounding_boxes(x[1], x[2])};
      });
  cases.add("draw_coloured_boxes", {f32({1, 5, 6, 3}).differentiated(false), outlines}, [](In x) {
    return ops::draw_bounding_boxes(x[0], x[1], {.colors = {{3, 4, 5, 6}, {7, 8, 9, 0}}});
  });
  cases
      .add("draw_on_two_channels", {f32({1, 5, 6, 2}), outlines},
           [](In x) { return ops::draw_bounding_boxes(x[0], x[1]); })
      .fails("Channel depth");
}

// The fused convolutions of optimize_for_inference.
KILN_OP_CASES(cases) {
  const auto attrs = [](const char* mode, const char* padding) {
    return Attrs{
        {"mode", mode}, {"padding", padding}, {"strides", std::vector<std::int64_t>{1, 2, 1, 1}}};
  };
  const Input images = f32({1, 4, 3, 2}).differentiated(false);
  const Input filter = f32({3, 2, 2, 3}).differentiated(false);
  const Tensor pads = Tensor::of<std::int32_t>({4, 2}, {0, 0, 2, 1, 0, 3, 0, 0});
  const auto padded = [=](const char* mode) {
    return [=](In x) { return add_tensor("FusedPadConv2D", x.all(), attrs(mode, "SAME")); };
  };
  cases.add("fused_pad", {images, pads, filter}, padded("SYMMETRIC"));
  // TensorFlow's kernel reuses the first image's rows for the rest of a batch.
  cases
      .add("fused_pad_batch",
           {f64({2, 4, 3, 2}).differentiated(false), pads, f64({3, 2, 2, 3}).differentiated(false)},
           padded("SYMMETRIC"))
      .same_as([=](In x) {
        return add_tensor(
            "Conv2D", {add_tensor("MirrorPad", {x[0], x[1]}, {{"mode", "SYMMETRIC"}}), x[2]},
            {{"padding", "SAME"}, {"strides", std::vector<std::int64_t>{1, 2, 1, 1}}});
      });
  cases.add("fused_pad_too_far", {images, pads, filter}, padded("REFLECT")).fails("too short");
  cases.add("fused_resize", {images, ints({7, 5}), pads, filter}, [=](In x) {
    Attrs reflect = attrs("REFLECT", "VALID");
    const Output plain = add_tensor("FusedResizeAndPadConv2D", x.all(), reflect);
    return Results{plain, add_tensor("FusedResizeAndPadConv2D", x.all(),
                                     reflect.set("resize_align_corners", true))};
  });
}

}  // namespace
}  // namespace kiln::test
