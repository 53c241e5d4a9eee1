// SampleDistortedBoundingBox: a random crop that keeps enough of an object. V2 takes that share as
// an input, and the stateless form adds a seed.
//
// Each attempt draws an aspect ratio, then a height that gives an allowed area, then a place. The
// arithmetic is float32, as TensorFlow's is, since its rounding decides which attempt succeeds.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kiln/ops/sampling.h"
#include "ops/common/builder.h"
#include "ops/extended/sampling/random_index.h"
#include "ops/extended/sampling/seeding.h"

namespace kiln {
namespace {

constexpr std::int64_t kMostCropAttempts = std::int64_t{1} << 20;
constexpr std::int64_t kLongestCropSide = std::numeric_limits<std::int32_t>::max();
constexpr DTypeSet kCropSizeDTypes = kIndices | DTypeSet::of({DType::kUInt8});

struct PixelBox {
  std::int64_t top = 0;
  std::int64_t left = 0;
  std::int64_t bottom = 0;
  std::int64_t right = 0;

  float area() const { return static_cast<float>((bottom - top) * (right - left)); }

  float area_shared_with(const PixelBox& other) const {
    const PixelBox shared{std::max(top, other.top), std::max(left, other.left),
                          std::min(bottom, other.bottom), std::min(right, other.right)};
    return shared.top > shared.bottom || shared.left > shared.right ? 0 : shared.area();
  }
};

struct CropRule {
  explicit CropRule(const Attrs& attrs)
      : ratios(attrs.get_floats("aspect_ratio_range")),
        areas(attrs.get_floats("area_range")),
        attempts(attrs.get_int("max_attempts")),
        allows_no_boxes(attrs.get_bool("use_image_if_no_bounding_boxes")) {
    const auto is_range = [](const std::vector<float>& range, float highest) {
      const auto fits = [=](float x) { return x > 0 && x <= highest; };
      return range.size() == 2 && fits(range[0]) && fits(range[1]);
    };
    require(is_range(ratios, std::numeric_limits<float>::max()),
            "aspect_ratio_range must be two positive numbers");
    require(is_range(areas, 1), "area_range must be two numbers in (0, 1]");
    require(attempts > 0 && attempts <= kMostCropAttempts, "max_attempts must be between 1 and ",
            kMostCropAttempts, ", but is ", attempts);
  }

  std::vector<float> ratios;
  std::vector<float> areas;
  std::int64_t attempts;
  bool allows_no_boxes;
};

// The nearest whole number, or one that is past every image.
std::int64_t rounded_side(float side) {
  return std::lrint(side < 0x1p31F ? std::max(side, -1.0F) : 0x1p31F);
}

std::int64_t random_below(RandomWords& words, std::int64_t count) {
  return count > 0 ? random_index(words, static_cast<std::uint32_t>(count)) : 0;
}

std::optional<PixelBox> propose_crop(const CropRule& rule, const PixelBox& image,
                                     RandomWords& words) {
  const float ratio =
      (unit_interval<float>(words) * (rule.ratios[1] - rule.ratios[0])) + rule.ratios[0];
  if (image.area() == 0 || ratio <= 0 || rule.areas[0] > rule.areas[1]) return std::nullopt;
  const auto area_of = [&](float share) {
    return share * static_cast<float>(image.right) * static_cast<float>(image.bottom);
  };
  const float least = area_of(rule.areas[0]);
  const float most = area_of(rule.areas[1]);
  const auto width_for = [&](std::int64_t h) {
    return rounded_side(static_cast<float>(h) * ratio);
  };
  const auto area_for = [&](std::int64_t h) { return static_cast<float>(width_for(h) * h); };

  std::int64_t tallest = rounded_side(std::sqrt(most / ratio));
  if (width_for(tallest) > image.right) {
    tallest = static_cast<std::int64_t>((static_cast<double>(image.right) + 0.5 - 1e-7) / ratio);
    if (width_for(tallest) > image.right) --tallest;
  }
  tallest = std::min(tallest, image.bottom);
  std::int64_t height = std::min(rounded_side(std::sqrt(least / ratio)), tallest);
  if (height < tallest) height += random_below(words, tallest - height + 1);
  // Rounding may have put the area just outside its range.
  if (area_for(height) < least) ++height;
  if (area_for(height) > most) --height;
  const std::int64_t width = width_for(height);
  if (area_for(height) < least || area_for(height) > most || width > image.right ||
      height > image.bottom || width <= 0 || height <= 0) {
    return std::nullopt;
  }
  const std::int64_t top = random_below(words, image.bottom - height);
  const std::int64_t left = random_below(words, image.right - width);
  return PixelBox{top, left, top + height, left + width};
}

// `corners` has four for each object. With none, the whole image is the object.
bool covers_an_object(const PixelBox& crop, const PixelBox& image, std::span<const float> corners,
                      float share) {
  const auto covers = [&](const PixelBox& object) {
    return object.area() >= 1 && crop.area_shared_with(object) / object.area() >= share;
  };
  for (std::size_t i = 0; i < corners.size(); i += 4) {
    const auto pixel = [&](int k, std::int64_t side) {
      return static_cast<std::int64_t>(corners[i + k] * static_cast<float>(side));
    };
    if (covers({pixel(0, image.bottom), pixel(1, image.right), pixel(2, image.bottom),
                pixel(3, image.right)})) {
      return true;
    }
  }
  return corners.empty() && covers(image);
}

PixelBox choose_crop(const CropRule& rule, const PixelBox& image, std::span<const float> corners,
                     float share, const RandomBlocks& blocks) {
  require(std::min(image.bottom, image.right) >= 0 &&
              std::max(image.bottom, image.right) < kLongestCropSide,
          "an image cannot be ", image.bottom, " by ", image.right);
  require(share >= 0, "Min object covered must be non-negative: ", share);
  require(!corners.empty() || rule.allows_no_boxes,
          "No bounding boxes provided as input. That needs use_image_if_no_bounding_boxes");
  for (const float corner : corners) {
    require(corner >= 0 && corner <= 1,
            "All bounding box coordinates must be in [0.0, 1.0]: ", corner);
  }
  RandomWords words(blocks, 0);
  for (std::int64_t attempt = 0; attempt < rule.attempts; ++attempt) {
    const std::optional<PixelBox> crop = propose_crop(rule, image, words);
    if (crop && covers_an_object(*crop, image, corners, share)) return *crop;
  }
  return image;
}

void infer_random_crop(InferContext& context) {
  check_seeding(context);
  const CropRule checked(context.attrs());
  merge_shapes(context.shape(0), {3}, "the shape of image_size and [3]");
  merge_shapes(context.shape(1), {kAny, kAny, 4}, "the shape of the boxes and [?, ?, 4]");
  if (context.input_count() > 2) with_rank(context.shape(2), 0, "min_object_covered");
  context.add_output(context.dtype(0), {3});
  context.add_output(context.dtype(0), {3});
  context.add_output(DType::kFloat32, {1, 1, 4});
}

Kernel prepare_random_crop(PrepareContext& context) {
  const bool share_is_input = context.input_count() > 2;
  const float fixed_share = share_is_input ? 0 : context.attrs().get_float("min_object_covered");
  const auto corners = static_cast<std::size_t>(context.shape(1).num_elements());
  return [=, rule = CropRule(context.attrs()), dtype = context.dtype(0),
          source = block_source(context)](RunContext& run) {
    const PixelBox image = dispatch<kCropSizeDTypes>(
        dtype, [&]<class T>() { return PixelBox{0, 0, run.input<T>(0)[0], run.input<T>(0)[1]}; });
    const PixelBox crop = choose_crop(rule, image, {run.input<float>(1), corners},
                                      share_is_input ? *run.input<float>(2) : fixed_share,
                                      source(run, rule.attempts));
    const std::int64_t begin[] = {crop.top, crop.left, 0};
    const std::int64_t size[] = {crop.bottom - crop.top, crop.right - crop.left, -1};
    dispatch<kCropSizeDTypes>(dtype, [&]<class T>() {
      std::copy_n(begin, 3, run.output<T>(0));
      std::copy_n(size, 3, run.output<T>(1));
    });
    const std::int64_t edges[] = {crop.top, crop.left, crop.bottom, crop.right};
    for (int k = 0; k < 4; ++k) {
      run.output<float>(2)[k] = static_cast<float>(edges[k]) /
                                static_cast<float>(k % 2 == 0 ? image.bottom : image.right);
    }
  };
}

Attrs crop_attrs(const ops::DistortedBoxOptions& options) {
  const auto list = [](const std::array<float, 2>& pair) { return std::vector{pair[0], pair[1]}; };
  return {{"aspect_ratio_range", list(options.aspect_ratio_range)},
          {"area_range", list(options.area_range)},
          {"max_attempts", options.max_attempts},
          {"use_image_if_no_bounding_boxes", options.use_image_if_no_bounding_boxes}};
}

}  // namespace

void register_random_crop_ops(OpRegistry& registry) {
  const Param size = input("T", kCropSizeDTypes);
  const Param floats = input(DType::kFloat32);
  SamplerDef op{.name = "SampleDistortedBoundingBoxV2",
                .inputs = {size, floats, floats},
                .attrs = {"aspect_ratio_range", "area_range", "max_attempts",
                          "use_image_if_no_bounding_boxes"},
                .defaults = crop_attrs({}),
                .infer = infer_random_crop,
                .prepare = prepare_random_crop};
  add_sampler(registry, op);

  SamplerDef stateless = op;
  stateless.name = "StatelessSampleDistortedBoundingBox";
  stateless.layout = {.seeding = Seeding::kSeed, .seed = 3};
  stateless.inputs.push_back(kSeedInput);
  add_sampler(registry, stateless);

  op.name = "SampleDistortedBoundingBox";
  op.inputs.pop_back();
  op.attrs.push_back("min_object_covered");
  op.defaults.set("min_object_covered", 0.1);
  add_sampler(registry, op);
}

namespace ops {

SampledCrop sample_distorted_bounding_box(const Operand& image_size, const Operand& bounding_boxes,
                                          const DistortedBoxOptions& options, Location where) {
  const OperandList inputs = {image_size, bounding_boxes, options.min_object_covered};
  const Composite composite("sample_distorted_bounding_box", inputs, where);
  Attrs attrs = crop_attrs(options);
  attrs.add_missing(seed_attrs(composite.graph(), options.seed));
  const Operation node = add_op("SampleDistortedBoundingBoxV2", inputs, attrs, options.name, where);
  return {.begin = node.output(0), .size = node.output(1), .bboxes = node.output(2)};
}

}  // namespace ops
}  // namespace kiln
