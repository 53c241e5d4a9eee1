// NonMaxSuppressionV5, which may be soft; NonMaxSuppressionWithOverlaps; and
// CombinedNonMaxSuppression, for batches and classes. See ops/image/suppression.h.
#include <algorithm>
#include <limits>

#include "kiln/ops/vision.h"
#include "ops/common/builder.h"
#include "ops/image/suppression.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kSigmaInput = 5;

SuppressionRule rule_of(const RunContext& run) {
  check_box_limit(*run.input<std::int32_t>(kLimitInput));
  return {.limit = *run.input<std::int32_t>(kLimitInput),
          .overlap = *run.input<float>(kOverlapInput),
          .score = *run.input<float>(kScoreInput)};
}

void infer_soft_suppression(InferContext& context) {
  const Shape boxes =
      merge_shapes(context.shape(0), {kAny, 4}, "the shape of the boxes and [?, 4]");
  const std::int64_t limit = check_suppression_inputs(context, boxes[0]);
  const Shape chosen{context.attrs().get_bool("pad_to_max_output_size") ? limit : kAny};
  context.add_output(DType::kInt32, chosen);
  context.add_output(context.dtype(1), chosen);
  context.add_output(DType::kInt32, {});
}

Kernel prepare_soft_suppression(PrepareContext& context) {
  const auto count = static_cast<std::int32_t>(context.shape(1)[0]);
  const ScratchBlock scratch = context.reserve_scratch(sizeof(BoxCandidate) * 2 * count);
  return [=, padded = context.attrs().get_bool("pad_to_max_output_size")](RunContext& run) {
    SuppressionRule rule = rule_of(run);
    rule.sigma = *run.input<float>(kSigmaInput);
    check_iou_threshold(rule.overlap);
    require(rule.sigma >= 0, "soft_nms_sigma must not be negative, but is ", rule.sigma);
    auto* chosen = run.scratch<BoxCandidate>(scratch);
    const std::int32_t found =
        choose_boxes({run.input<float>(1), count}, rule, BoxOverlaps{run.input<float>(0)},
                     chosen + count, chosen);
    if (!padded) {
      run.allocate_output(0, {found});
      run.allocate_output(1, {found});
    }
    for (std::int32_t i = 0; i < (padded ? rule.limit : found); ++i) {
      run.output<std::int32_t>(0)[i] = i < found ? chosen[i].index : 0;
      run.output<float>(1)[i] = i < found ? chosen[i].score : 0;
    }
    *run.output<std::int32_t>(2) = found;
  };
}

void infer_overlap_suppression(InferContext& context) {
  const Shape overlaps = with_rank(context.shape(0), 2, "the overlaps");
  check_suppression_inputs(context,
                           merge_dims(overlaps[0], overlaps[1], "the sides of the overlaps"));
  context.add_output(DType::kInt32, {kAny});
}

Kernel prepare_overlap_suppression(PrepareContext& context) {
  const auto count = static_cast<std::int32_t>(context.shape(1)[0]);
  const ScratchBlock scratch = context.reserve_scratch(sizeof(BoxCandidate) * 2 * count);
  return [=](RunContext& run) {
    const auto overlaps = [&](std::int64_t row, std::int64_t column) {
      return run.input<float>(0)[(row * count) + column];
    };
    auto* chosen = run.scratch<BoxCandidate>(scratch);
    const std::int32_t found =
        choose_boxes({run.input<float>(1), count}, rule_of(run), overlaps, chosen + count, chosen);
    auto* result = run.allocate_output<std::int32_t>(0, {found});
    for (std::int32_t i = 0; i < found; ++i) result[i] = chosen[i].index;
  };
}

void infer_combined_suppression(InferContext& context) {
  const Shape boxes = merge_shapes(context.shape(0), {kAny, kAny, kAny, 4},
                                   "the shape of the boxes and [?, ?, ?, 4]");
  const Shape scores = merge_shapes(context.shape(1), {boxes[0], boxes[1], kAny},
                                    "the batch and boxes of the scores and the boxes");
  require(boxes[2] == 1 || boxes[2] == kAny || scores[2] == kAny || boxes[2] == scores[2],
          "third dimension of boxes must be either 1 or num classes, but is ", boxes[2]);
  require(std::max(scores[1], scores[2]) <= std::numeric_limits<std::int32_t>::max(),
          "int32 cannot index scores of shape ", scores);
  constexpr const char* kScalars[] = {"max_size_per_class", "max_total_size", "iou_threshold",
                                      "score_threshold"};
  for (int i = 0; i < 4; ++i) with_rank(context.shape(2 + i), 0, kScalars[i]);
  const auto limit = [&](int index) {
    const std::optional<std::int64_t> value = context.int_scalar(index);
    require(value.value_or(1) > 0, kScalars[index - 2], " must be positive, but is ",
            value.value_or(1));
    return value.value_or(kAny);
  };
  const std::int64_t of_all_classes = multiply_dims(limit(2), scores[2]);
  std::int64_t size = limit(3);
  if (context.attrs().get_bool("pad_per_class") && size != kAny) {
    size = of_all_classes == kAny ? kAny : std::min(size, of_all_classes);
  }
  context.add_output(DType::kFloat32, {scores[0], size, 4});
  context.add_output(DType::kFloat32, {scores[0], size});
  context.add_output(DType::kFloat32, {scores[0], size});
  context.add_output(DType::kInt32, {scores[0]});
}

// Each class of each image has its own slots, which it fills with its best boxes. An image's slots
// are then sorted together. TensorFlow leaves the order of equal scores to the standard library's
// heap and sort, so the same are used here, on the same layout.
class CombinedSuppression {
 public:
  explicit CombinedSuppression(PrepareContext& context)
      : images_(context.shape(1)[0]),
        boxes_(static_cast<std::int32_t>(context.shape(1)[1])),
        classes_(context.shape(1)[2]),
        boxes_per_anchor_(context.shape(0)[2]),
        slots_per_class_(std::min(boxes_, static_cast<std::int32_t>(*context.int_scalar(2)))),
        result_size_(context.output_shape(1)[1]),
        clips_(context.attrs().get_bool("clip_boxes")),
        slots_(context.reserve_scratch(sizeof(Slot) * images_ * classes_ * slots_per_class_)),
        candidates_(context.reserve_worker_scratch(sizeof(BoxCandidate) * 2 * boxes_)) {}

  void operator()(RunContext& run) const {
    const SuppressionRule rule{.limit = slots_per_class_,
                               .overlap = *run.input<float>(4),
                               .score = *run.input<float>(5),
                               .ties_by_index = false};
    check_iou_threshold(rule.overlap);
    const auto choose = [&](std::int64_t begin, std::int64_t end, int worker) {
      for (std::int64_t task = begin; task < end; ++task) choose_in_class(run, rule, task, worker);
    };
    if (boxes_ > 0) run.parallel_ranges(images_ * classes_, 20.0 * boxes_, choose);
    for (std::int64_t image = 0; image < images_; ++image) merge_classes(run, image);
  }

 private:
  struct Slot {
    const float* corners = nullptr;  // Null if the slot is empty.
    float score = -std::numeric_limits<float>::infinity();
    float label = 0;
  };

  void choose_in_class(const RunContext& run, const SuppressionRule& rule, std::int64_t task,
                       int worker) const {
    const std::int64_t first_anchor = task / classes_ * boxes_;
    const std::int64_t label = task % classes_;
    const std::int64_t first_box = (first_anchor * boxes_per_anchor_) + (label % boxes_per_anchor_);
    const BoxOverlaps boxes{run.input<float>(0) + (4 * first_box), 4 * boxes_per_anchor_};
    const BoxScores scores{run.input<float>(1) + (first_anchor * classes_) + label, boxes_,
                           classes_};
    auto* chosen = run.scratch<BoxCandidate>(candidates_, worker);
    const std::int32_t found = choose_boxes(scores, rule, boxes, chosen + boxes_, chosen);
    Slot* slots = run.scratch<Slot>(slots_) + (task * slots_per_class_);
    for (std::int32_t i = 0; i < found; ++i) {
      slots[i] = {boxes.corners + (chosen[i].index * boxes.stride), chosen[i].score,
                  static_cast<float>(label)};
    }
    std::fill(slots + found, slots + slots_per_class_, Slot());
  }

  void merge_classes(const RunContext& run, std::int64_t image) const {
    const std::int64_t count = classes_ * slots_per_class_;
    Slot* slots = run.scratch<Slot>(slots_) + (image * count);
    std::sort(slots, slots + count, [](const Slot& a, const Slot& b) { return a.score > b.score; });
    std::int32_t found = 0;
    for (std::int64_t i = 0; i < result_size_; ++i) {
      const bool filled = i < count && slots[i].corners != nullptr;
      const std::int64_t place = (image * result_size_) + i;
      for (int k = 0; k < 4; ++k) {
        const float corner = filled ? slots[i].corners[k] : 0;
        run.output<float>(0)[(4 * place) + k] = clips_ ? std::clamp(corner, 0.0F, 1.0F) : corner;
      }
      run.output<float>(1)[place] = filled ? slots[i].score : 0;
      run.output<float>(2)[place] = filled ? slots[i].label : 0;
      found += filled ? 1 : 0;
    }
    run.output<std::int32_t>(3)[image] = found;
  }

  std::int64_t images_;
  std::int32_t boxes_;
  std::int64_t classes_;
  std::int64_t boxes_per_anchor_;  // 1, or one for each class.
  std::int32_t slots_per_class_;
  std::int64_t result_size_;
  bool clips_;
  ScratchBlock slots_;
  ScratchBlock candidates_;
};

Kernel prepare_combined_suppression(PrepareContext& context) {
  return CombinedSuppression(context);
}

}  // namespace

void register_detection_ops(OpRegistry& registry) {
  const Param floats = input(DType::kFloat32);
  const Param typed = input("T", DTypeSet::of({DType::kFloat32}));
  const Param limit = input(DType::kInt32).at_plan_time();
  registry.add({.name = "NonMaxSuppressionV5",
                .inputs = {typed, typed, limit, typed, typed, typed},
                .attrs = {"pad_to_max_output_size"},
                .defaults = {{"pad_to_max_output_size", false}},
                .infer = infer_soft_suppression,
                .prepare = prepare_soft_suppression,
                .cost = suppression_cost,
                .gradient = kNoGradient});
  registry.add({.name = "NonMaxSuppressionWithOverlaps",
                .inputs = {floats, floats, input(DType::kInt32), floats, floats},
                .infer = infer_overlap_suppression,
                .prepare = prepare_overlap_suppression,
                .gradient = kNoGradient});
  registry.add({.name = "CombinedNonMaxSuppression",
                .inputs = {floats, floats, limit, limit, floats, floats},
                .attrs = {"pad_per_class", "clip_boxes"},
                .defaults = {{"pad_per_class", false}, {"clip_boxes", true}},
                .infer = infer_combined_suppression,
                .prepare = prepare_combined_suppression,
                .cost = suppression_cost,
                .gradient = kNoGradient});
}

namespace ops {

ScoredBoxes non_max_suppression_with_scores(const Operand& boxes, const Operand& scores,
                                            const Operand& max_output_size,
                                            const SoftSuppressionOptions& options, Location where) {
  const Operation node = add_op("NonMaxSuppressionV5",
                                {boxes, scores, max_output_size, options.iou_threshold,
                                 options.score_threshold, options.soft_nms_sigma},
                                {}, options.name, where);
  return {.selected_indices = node.output(0), .selected_scores = node.output(1)};
}

Output non_max_suppression_overlaps(const Operand& overlaps, const Operand& scores,
                                    const Operand& max_output_size,
                                    const OverlapSuppressionOptions& options, Location where) {
  return add_tensor(
      "NonMaxSuppressionWithOverlaps",
      {overlaps, scores, max_output_size, options.overlap_threshold, options.score_threshold}, {},
      options.name, where);
}

Detections combined_non_max_suppression(const Operand& boxes, const Operand& scores,
                                        const Operand& max_output_size_per_class,
                                        const Operand& max_total_size,
                                        const CombinedSuppressionOptions& options, Location where) {
  const Operation node =
      add_op("CombinedNonMaxSuppression",
             {boxes, scores, max_output_size_per_class, max_total_size, options.iou_threshold,
              options.score_threshold},
             {{"pad_per_class", options.pad_per_class}, {"clip_boxes", options.clip_boxes}},
             options.name, where);
  return {.boxes = node.output(0),
          .scores = node.output(1),
          .classes = node.output(2),
          .valid_detections = node.output(3)};
}

}  // namespace ops
}  // namespace kiln
