#include "kiln/ops/image.h"

#include <limits>

#include "kiln/ops/reductions.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using Resize = Output (*)(const Operand&, const Operand&, const ops::ResizeOptions&, Location);

// One result for each way of placing the pixels.
Results each_placement(Resize resize, const Output& images, const Operand& size) {
  return {resize(images, size, {}, Location::here()),
          resize(images, size, {.align_corners = true}, Location::here()),
          resize(images, size, {.half_pixel_centers = true}, Location::here())};
}

void add_resize_cases(Cases& cases, const std::string& name, Resize resize) {
  cases
      .add(name + "_up", {f32({2, 3, 2, 2})},
           [=](In x) { return each_placement(resize, x[0], {5, 7}); })
      .second_order();
  cases
      .add(name + "_down", {f64({1, 7, 5, 9}), ints({3, 2})},
           [=](In x) { return each_placement(resize, x[0], x[1]); })
      .tolerance(1e-5);
  cases.add(name + "_one_pixel", {u8({1, 1, 4, 3})},
            [=](In x) { return each_placement(resize, x[0], {3, 1}); });
  cases.add(name + "_same_size", {f32({1, 2, 3, 1})},
            [=](In x) { return each_placement(resize, x[0], {2, 3}); });
  cases.add(name + "_empty_batch", {f32({0, 2, 3, 1})},
            [=](In x) { return resize(x[0], {4, 4}, {}, Location::here()); });
}

Input crop_boxes() {
  return Input(Tensor::of<float>({3, 4}, {0.1F, 0.15F, 0.83F, 0.9F,     //
                                          0.95F, 0.7F, 0.2F, 0.05F,     // Flipped.
                                          -0.3F, 0.3F, 0.65F, 1.4F}));  // Partly outside.
}

// The first two overlap by exactly a half, and the fourth has no area.
Tensor rival_boxes() {
  return Tensor::of<float>({6, 4}, {0, 0, 1, 1, 0, 0, 1, 0.5,  2, 2, 3, 3,  //
                                    2, 2, 2, 2, 3, 3, 2, 2.1F, 5, 5, 6, 6});
}

}  // namespace

KILN_OP_CASES(cases) {
  add_resize_cases(cases, "bilinear", ops::resize_bilinear);
  add_resize_cases(cases, "nearest", ops::resize_nearest_neighbor);
  add_resize_cases(cases, "bicubic", ops::resize_bicubic);
  cases.add("area", {f32({2, 7, 3, 2})}, [](In x) {
    return Results{ops::resize_area(x[0], {3, 5}),
                   ops::resize_area(x[0], {2, 2}, {.align_corners = true})};
  });
  cases.add("bilinear_then_argmax", {f32({2, 3, 4, 5})}, [](In x) {
    const auto resized = [&](int width) { return ops::resize_bilinear(x[0], {6, width}); };
    return Results{ops::argmax(resized(43), 3),
                   ops::argmax(resized(3), -1, {.output_type = DType::kInt32}),
                   ops::argmax(resized(5), 0)};
  });
  for (const std::string type : {"ResizeBilinearGrad", "ResizeBicubicGrad"}) {
    cases.add(type, {f32({1, 5, 2, 3}), f32({1, 3, 4, 3}).differentiated(false)},
              [=](In x) { return add_tensor(type, x.all(), {{"half_pixel_centers", true}}); });
  }
  cases.add("ResizeNearestNeighborGrad", {f32({1, 5, 2, 3}), ints({3, 4})}, [](In x) {
    return add_tensor("ResizeNearestNeighborGrad", x.all(), {{"align_corners", true}});
  });

  cases
      .add("size_not_positive", {f32({1, 2, 2, 1}), ints({0, 3})},
           [](In x) { return ops::resize_bilinear(x[0], x[1]); })
      .fails("positive");
  cases
      .add("size_too_large", {f32({1, 2, 2, 1}), ints({2000000000, 1})},
           [](In x) { return ops::resize_bicubic(x[0], x[1]); })
      .fails("sides");
  cases
      .add("no_pixels", {f32({1, 0, 2, 1})},
           [](In x) { return ops::resize_nearest_neighbor(x[0], {2, 2}); })
      .fails("sides");
  cases
      .add("both_placements", {f32({1, 2, 2, 1})},
           [](In x) {
             return ops::resize_bilinear(x[0], {3, 3},
                                         {.align_corners = true, .half_pixel_centers = true});
           })
      .fails("half_pixel_centers");
}

KILN_OP_CASES(cases) {
  const Input images = f32({2, 5, 4, 2});
  const Input indices = ints({1, 0, 1});
  cases.add("crop", {images, crop_boxes().differentiated(), indices}, [](In x) {
    return Results{ops::crop_and_resize(x[0], x[1], x[2], {3, 2}, {.extrapolation_value = 7}),
                   ops::crop_and_resize(x[0], x[1], x[2], {1, 1})};
  });
  cases.add("crop_nearest", {images, crop_boxes(), indices}, [](In x) {
    return ops::crop_and_resize(x[0], x[1], x[2], {2, 4}, {.method = ops::CropMethod::kNearest});
  });
  cases.add("crop_bytes", {u8({2, 5, 4, 3}), crop_boxes(), indices},
            [](In x) { return ops::crop_and_resize(x[0], x[1], x[2], {2, 2}); });
  cases.add("crop_no_boxes", {images, f32({0, 4}), i32({0})},
            [](In x) { return ops::crop_and_resize(x[0], x[1], x[2], {2, 2}); });
  cases.add(
      "crop_image_grad",
      {f32({3, 3, 2, 2}), crop_boxes().differentiated(), indices, ints({2, 5, 4, 2})},
      [](In x) { return add_tensor("CropAndResizeGradImage", x.all(), {{"T", DType::kFloat32}}); });
  cases.add("crop_boxes_grad", {f32({3, 3, 2, 2}), images, crop_boxes().differentiated(), indices},
            [](In x) { return add_tensor("CropAndResizeGradBoxes", x.all()); });
  cases
      .add("crop_bad_index", {images, crop_boxes(), ints({0, 2, 1})},
           [](In x) { return ops::crop_and_resize(x[0], x[1], x[2], {2, 2}); })
      .fails("names image 2");
  cases
      .add("crop_nan_box",
           {images, Tensor::full({1, 4}, std::numeric_limits<float>::quiet_NaN()), ints({0})},
           [](In x) { return ops::crop_and_resize(x[0], x[1], x[2], {2, 2}); })
      .fails("not finite");
}

KILN_OP_CASES(cases) {
  const Input scores = floats({0.9F, 0.8F, 0.8F, 0.7F, 0.75F, 0.1F});
  cases.add("suppression", {rival_boxes(), scores}, [](In x) {
    return Results{
        ops::non_max_suppression(x[0], x[1], 9), ops::non_max_suppression(x[0], x[1], 2),
        ops::non_max_suppression(x[0], x[1], 9, {.iou_threshold = 0.4, .score_threshold = 0.1})};
  });
  cases.add("suppression_v1", {rival_boxes(), scores}, [](In x) {
    return add_tensor("NonMaxSuppression", {x[0], x[1], 9}, {{"iou_threshold", 0.95}});
  });
  cases.add("suppression_v2", {rival_boxes(), scores},
            [](In x) { return add_tensor("NonMaxSuppressionV2", {x[0], x[1], 9, 0}); });
  cases.add("suppression_padded", {rival_boxes(), scores}, [](In x) {
    const ops::SelectedBoxes chosen = ops::non_max_suppression_padded(x[0], x[1], 8);
    return Results{chosen.selected_indices, chosen.valid_outputs,
                   add_tensor("NonMaxSuppressionV4", {x[0], x[1], 8, 0.5, 0.72})};
  });
  cases.add("suppression_no_boxes", {f32({0, 4}), f32({0})},
            [](In x) { return ops::non_max_suppression(x[0], x[1], 3); });
  cases
      .add("suppression_bad_threshold", {rival_boxes(), scores},
           [](In x) { return ops::non_max_suppression(x[0], x[1], 3, {.iou_threshold = 2}); })
      .fails("iou_threshold");
}

}  // namespace kiln::test
