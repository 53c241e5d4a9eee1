// What all forms of non-max suppression share.
//
// Boxes are taken in order of falling score, and one is dropped if it overlaps a box already taken.
// If A, B and C score 0.9, 0.8 and 0.7, and B overlaps both of the others, the result is A and C.
// Soft suppression (Bodla and others, 2017) lowers B's score instead, and B waits its turn again.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime/op/op.h"

namespace kiln {

// The inputs that follow the boxes and the scores.
inline constexpr int kLimitInput = 2;
inline constexpr int kOverlapInput = 3;
inline constexpr int kScoreInput = 4;

// The intersection over union of two boxes of a list.
struct BoxOverlaps {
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

  float operator()(std::int32_t first, std::int32_t second) const {
    const Box a(corners + (first * stride));
    const Box b(corners + (second * stride));
    if (a.area() <= 0 || b.area() <= 0) return 0;
    const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                         std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
    return shared / (a.area() + b.area() - shared);
  }

  const float* corners = nullptr;
  std::int64_t stride = 4;
};

struct BoxScores {
  const float* first = nullptr;
  std::int32_t count = 0;
  std::int64_t stride = 1;
};

struct SuppressionRule {
  std::int32_t limit = 0;     // The most boxes to choose.
  float overlap = 0;          // More than this drops a box, unless the suppression is soft.
  float score = 0;            // A box must score more than this.
  float sigma = 0;            // Above 0, the suppression is soft.
  bool ties_by_index = true;  // Otherwise the heap decides which of two equal scores is first.
};

struct BoxCandidate {
  std::int32_t index;
  float score;
  std::int32_t compared;  // The number of chosen boxes that have already lowered its score.
};

// Writes the chosen boxes, and returns their number. `heap` has room for every box, and orders only
// as many as are looked at. `overlaps(candidate, chosen)` takes two indices.
template <class Overlaps>
std::int32_t choose_boxes(const BoxScores& scores, const SuppressionRule& rule,
                          const Overlaps& overlaps, BoxCandidate* heap, BoxCandidate* chosen) {
  const auto comes_later = [by_index = rule.ties_by_index](const BoxCandidate& a,
                                                           const BoxCandidate& b) {
    return a.score != b.score ? a.score < b.score : by_index && a.index > b.index;
  };
  BoxCandidate* heap_end = heap;
  const auto offer = [&](const BoxCandidate& candidate) {
    if (!(candidate.score > rule.score)) return;
    *heap_end++ = candidate;
    std::push_heap(heap, heap_end, comes_later);
  };
  for (std::int32_t i = 0; i < scores.count; ++i) offer({i, scores.first[i * scores.stride], 0});

  std::int32_t found = 0;
  while (found < rule.limit && heap_end != heap) {
    std::pop_heap(heap, heap_end, comes_later);
    const BoxCandidate candidate = *--heap_end;
    if (rule.sigma > 0) {
      float score = candidate.score;
      for (std::int32_t i = found - 1; i >= candidate.compared && score > rule.score; --i) {
        const float overlap = overlaps(candidate.index, chosen[i].index);
        score *= std::exp(-0.5F / rule.sigma * overlap * overlap);
      }
      if (score == candidate.score) {
        chosen[found++] = candidate;
      } else {
        offer({candidate.index, score, found});
      }
    } else if (std::none_of(chosen, chosen + found, [&](const BoxCandidate& other) {
                 return overlaps(candidate.index, other.index) > rule.overlap;
               })) {
      chosen[found++] = candidate;
    }
  }
  return found;
}

void check_box_limit(std::int64_t limit);
void check_iou_threshold(float threshold);

// Checks the scores of that many boxes, and the scalars after them. Returns the limit, or kAny.
std::int64_t check_suppression_inputs(const OpContext& context, std::int64_t boxes);

double suppression_cost(const SizedContext& context);

}  // namespace kiln
