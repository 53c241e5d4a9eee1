// NonMaxSuppression. V2 takes the overlap's threshold as an input, V3 adds one for the score, and
// V4 can pad its result.
//
// Boxes are taken in order of falling score, and one is dropped if it overlaps a box already taken.
// If A, B and C score 0.9, 0.8 and 0.7, and B overlaps both of the others, the result is A and C.
#include <algorithm>
#include <limits>

#include "kiln/ops/image.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kLimitInput = 2;
constexpr int kOverlapInput = 3;
constexpr int kScoreInput = 4;

struct Box {
  // The corners may be given in either order.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])) {}

  float area() const { return (bottom - top) * (right - left); }

  float top;
  float left;
  float bottom;
  float right;
};

float intersection_over_union(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.area() + b.area() - shared);
}

struct Thresholds {
  std::int32_t limit;
  float overlap;
  float score;
};

// Writes the indices of the chosen boxes, and returns their number. A heap orders only as many
// candidates as are looked at.
std::int32_t choose_boxes(const float* boxes, const float* scores, std::int32_t count,
                          const Thresholds& thresholds, std::int32_t* heap, std::int32_t* chosen) {
  std::int32_t* heap_end = heap;
  for (std::int32_t i = 0; i < count; ++i) {
    if (scores[i] > thresholds.score) *heap_end++ = i;
  }
  const auto comes_later = [scores](std::int32_t a, std::int32_t b) {
    return scores[a] != scores[b] ? scores[a] < scores[b] : a > b;
  };
  const auto box_at = [boxes](std::int64_t index) { return Box(boxes + (index * 4)); };
  std::make_heap(heap, heap_end, comes_later);
  std::int32_t found = 0;
  while (found < thresholds.limit && heap_end != heap) {
    std::pop_heap(heap, heap_end, comes_later);
    const std::int32_t candidate = *--heap_end;
    const Box box = box_at(candidate);
    const auto overlaps = [&](std::int32_t other) {
      return intersection_over_union(box, box_at(other)) > thresholds.overlap;
    };
    if (std::none_of(chosen, chosen + found, overlaps)) chosen[found++] = candidate;
  }
  return found;
}

void check_limit(std::int64_t limit) {
  require(limit >= 0, "max_output_size must not be negative, but is ", limit);
}

void check_overlap(float overlap) {
  require(overlap >= 0 && overlap <= 1, "iou_threshold must be in [0, 1], but is ", overlap);
}

bool counts_boxes(const OpContext& context) { return context.op().name == "NonMaxSuppressionV4"; }

bool is_padded(const OpContext& context) {
  return counts_boxes(context) && context.attrs().get_bool("pad_to_max_output_size");
}

void infer_suppression(InferContext& context) {
  const Shape boxes =
      merge_shapes(context.shape(0), {kAny, 4}, "the shape of the boxes and [?, 4]");
  const std::int64_t count = merge_dims(boxes[0], with_rank(context.shape(1), 1, "the scores")[0],
                                        "the numbers of boxes and scores");
  require(count <= std::numeric_limits<std::int32_t>::max(), "int32 cannot index ", count,
          " boxes");
  constexpr const char* kScalars[] = {"max_output_size", "iou_threshold", "score_threshold"};
  for (int index = kLimitInput; index < context.input_count(); ++index) {
    with_rank(context.shape(index), 0, kScalars[index - kLimitInput]);
  }
  const std::optional<std::int64_t> limit = context.int_scalar(kLimitInput);
  if (limit) check_limit(*limit);
  context.add_output(DType::kInt32, {is_padded(context) ? limit.value_or(kAny) : kAny});
  if (counts_boxes(context)) context.add_output(DType::kInt32, {});
}

// The worst case, in which every box is compared with as many others as can be chosen.
double suppression_cost(const SizedContext& context) {
  constexpr double kOverlapOperations = 20;
  const double boxes = known_elements(context.shape(1));
  const std::optional<std::int64_t> limit = context.int_scalar(kLimitInput);
  const double chosen = limit ? std::min(boxes, static_cast<double>(*limit)) : boxes;
  return kOverlapOperations * boxes * chosen;
}

Kernel prepare_suppression(PrepareContext& context) {
  const auto count = static_cast<std::int32_t>(context.shape(1)[0]);
  const int inputs = context.input_count();
  const float fixed_overlap =
      inputs > kOverlapInput ? 0 : context.attrs().get_float("iou_threshold");
  const ScratchBlock scratch = context.reserve_scratch(byte_size(DType::kInt32, {2, count}));
  return [=, padded = is_padded(context), counts = counts_boxes(context)](RunContext& run) {
    const Thresholds thresholds{
        .limit = *run.input<std::int32_t>(kLimitInput),
        .overlap = inputs > kOverlapInput ? *run.input<float>(kOverlapInput) : fixed_overlap,
        .score = inputs > kScoreInput ? *run.input<float>(kScoreInput)
                                      : std::numeric_limits<float>::lowest()};
    check_limit(thresholds.limit);
    check_overlap(thresholds.overlap);
    auto* chosen = run.scratch<std::int32_t>(scratch);
    const std::int32_t found = choose_boxes(run.input<float>(0), run.input<float>(1), count,
                                            thresholds, chosen + count, chosen);
    std::int32_t* result =
        padded ? run.output<std::int32_t>(0) : run.allocate_output<std::int32_t>(0, {found});
    std::copy_n(chosen, found, result);
    if (padded) std::fill(result + found, result + thresholds.limit, 0);
    if (counts) *run.output<std::int32_t>(1) = found;
  };
}

}  // namespace

void register_suppression_ops(OpRegistry& registry) {
  const Param floats = input(DType::kFloat32);
  const Param typed = input("T", DTypeSet::of({DType::kFloat32}));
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
  add("V2", {typed, typed, limit, floats}, {}, {});
  add("V3", {typed, typed, limit, floats, floats}, {}, {});
  add("V4", {typed, typed, limit.at_plan_time(), floats, floats}, {"pad_to_max_output_size"},
      {{"pad_to_max_output_size", false}});
}

namespace ops {

Output non_max_suppression(const Operand& boxes, const Operand& scores,
                           const Operand& max_output_size, const NonMaxSuppressionOptions& options,
                           Location where) {
  return add_tensor(
      "NonMaxSuppressionV3",
      {boxes, scores, max_output_size, options.iou_threshold, options.score_threshold}, {},
      options.name, where);
}

SelectedBoxes non_max_suppression_padded(const Operand& boxes, const Operand& scores,
                                         const Operand& max_output_size,
                                         const NonMaxSuppressionOptions& options, Location where) {
  const Operation node =
      add_op("NonMaxSuppressionV4",
             {boxes, scores, max_output_size, options.iou_threshold, options.score_threshold},
             {{"pad_to_max_output_size", true}}, options.name, where);
  return {.selected_indices = node.output(0), .valid_outputs = node.output(1)};
}

}  // namespace ops
}  // namespace kiln
