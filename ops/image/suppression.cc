// NonMaxSuppression. V2 takes the overlap's threshold as an input, V3 adds one for the score, and
// V4 can pad its result.
#include "ops/image/suppression.h"

#include <algorithm>
#include <limits>

#include "kiln/ops/image.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// TensorFlow 2 lets the thresholds be float16, whatever the boxes are.
constexpr DTypeSet kThresholdDTypes = DTypeSet::of({DType::kFloat32, DType::kFloat16});

float threshold_at(const RunContext& run, int index, DType dtype) {
  return dtype == DType::kFloat16 ? static_cast<float>(*run.input<Float16>(index))
                                  : *run.input<float>(index);
}

// TensorFlow 1 lacks the attribute, so it is set only where it must be.
Attrs threshold_attrs(const ops::NonMaxSuppressionOptions& options) {
  if (dtype_of(options.iou_threshold) != DType::kFloat16) return {};
  return {{"T_threshold", DType::kFloat16}};
}

bool counts_boxes(const OpContext& context) { return context.op().name == "NonMaxSuppressionV4"; }

bool is_padded(const OpContext& context) {
  return counts_boxes(context) && context.attrs().get_bool("pad_to_max_output_size");
}

void infer_suppression(InferContext& context) {
  const Shape boxes =
      merge_shapes(context.shape(0), {kAny, 4}, "the shape of the boxes and [?, 4]");
  const std::int64_t limit = check_suppression_inputs(context, boxes[0]);
  require(context.input_count() <= kScoreInput ||
              context.dtype(kOverlapInput) == context.dtype(kScoreInput),
          "iou_threshold and score_threshold must have the same dtype");
  context.add_output(DType::kInt32, {is_padded(context) ? limit : kAny});
  if (counts_boxes(context)) context.add_output(DType::kInt32, {});
}

Kernel prepare_suppression(PrepareContext& context) {
  const auto count = static_cast<std::int32_t>(context.shape(1)[0]);
  const int inputs = context.input_count();
  const float fixed_overlap =
      inputs > kOverlapInput ? 0 : context.attrs().get_float("iou_threshold");
  const DType dtype = inputs > kOverlapInput ? context.dtype(kOverlapInput) : DType::kFloat32;
  const ScratchBlock scratch = context.reserve_scratch(sizeof(BoxCandidate) * 2 * count);
  return [=, padded = is_padded(context), counts = counts_boxes(context)](RunContext& run) {
    const SuppressionRule rule{
        .limit = *run.input<std::int32_t>(kLimitInput),
        .overlap = inputs > kOverlapInput ? threshold_at(run, kOverlapInput, dtype) : fixed_overlap,
        .score = inputs > kScoreInput ? threshold_at(run, kScoreInput, dtype)
                                      : std::numeric_limits<float>::lowest()};
    check_box_limit(rule.limit);
    check_iou_threshold(rule.overlap);
    auto* chosen = run.scratch<BoxCandidate>(scratch);
    const std::int32_t found =
        choose_boxes({run.input<float>(1), count}, rule, BoxOverlaps{run.input<float>(0)},
                     chosen + count, chosen);
    std::int32_t* result =
        padded ? run.output<std::int32_t>(0) : run.allocate_output<std::int32_t>(0, {found});
    for (std::int32_t i = 0; i < found; ++i) result[i] = chosen[i].index;
    if (padded) std::fill(result + found, result + rule.limit, 0);
    if (counts) *run.output<std::int32_t>(1) = found;
  };
}

}  // namespace

void check_box_limit(std::int64_t limit) {
  require(limit >= 0, "max_output_size must not be negative, but is ", limit);
}

void check_iou_threshold(float threshold) {
  require(threshold >= 0 && threshold <= 1, "iou_threshold must be in [0, 1], but is ", threshold);
}

std::int64_t check_suppression_inputs(const OpContext& context, std::int64_t boxes) {
  const std::int64_t count = merge_dims(boxes, with_rank(context.shape(1), 1, "the scores")[0],
                                        "the numbers of boxes and scores");
  require(count <= std::numeric_limits<std::int32_t>::max(), "int32 cannot index ", count,
          " boxes");
  constexpr const char* kScalars[] = {"max_output_size", "iou_threshold", "score_threshold",
                                      "soft_nms_sigma"};
  for (int index = kLimitInput; index < context.input_count(); ++index) {
    with_rank(context.shape(index), 0, kScalars[index - kLimitInput]);
  }
  const std::optional<std::int64_t> limit = context.int_scalar(kLimitInput);
  if (limit) check_box_limit(*limit);
  return limit.value_or(kAny);
}

// The worst case, in which every box is compared with as many others as can be chosen.
double suppression_cost(const SizedContext& context) {
  constexpr double kOverlapOperations = 20;
  const double boxes = known_elements(context.shape(1));
  const std::optional<std::int64_t> limit = context.int_scalar(kLimitInput);
  const double chosen = limit ? std::min(boxes, static_cast<double>(*limit)) : boxes;
  return kOverlapOperations * boxes * chosen;
}

void register_suppression_ops(OpRegistry& registry) {
  const Param floats = input(DType::kFloat32);
  const Param typed = input("T", DTypeSet::of({DType::kFloat32}));
  const Param threshold{.dtypes = kThresholdDTypes};
  const Param limit = input(DType::kInt32);
  const auto add = [&](const std::string& version, std::vector<Param> inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults) {
    registry.add({.name = "NonMaxSuppression" + version,
                  .inputs = std::move(inputs),
                  .attrs = attrs,
                  .defaults = defaults,
                  .infer = infer_suppression,
                  .prepare = prepare_suppression,
                  .cost = suppression_cost,
                  .gradient = kNoGradient});
  };
  add("", {floats, floats, limit}, {"iou_threshold"}, {{"iou_threshold", 0.5}});
  add("V2", {typed, typed, limit, threshold}, {}, {});
  add("V3", {typed, typed, limit, threshold, threshold}, {}, {});
  add("V4", {typed, typed, limit.at_plan_time(), threshold, threshold}, {"pad_to_max_output_size"},
      {{"pad_to_max_output_size", false}});
}

namespace ops {

Output non_max_suppression(const Operand& boxes, const Operand& scores,
                           const Operand& max_output_size, const NonMaxSuppressionOptions& options,
                           Location where) {
  return add_tensor(
      "NonMaxSuppressionV3",
      {boxes, scores, max_output_size, options.iou_threshold, options.score_threshold},
      threshold_attrs(options), options.name, where);
}

SelectedBoxes non_max_suppression_padded(const Operand& boxes, const Operand& scores,
                                         const Operand& max_output_size,
                                         const NonMaxSuppressionOptions& options, Location where) {
  const Operation node =
      add_op("NonMaxSuppressionV4",
             {boxes, scores, max_output_size, options.iou_threshold, options.score_threshold},
             threshold_attrs(options).set("pad_to_max_output_size", true), options.name, where);
  return {.selected_indices = node.output(0), .valid_outputs = node.output(1)};
}

}  // namespace ops
}  // namespace kiln
