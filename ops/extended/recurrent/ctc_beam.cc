#include "ops/extended/recurrent/ctc_beam.h"

#include <algorithm>
#include <utility>

#include "ops/extended/recurrent/ctc_scores.h"

namespace kiln {
namespace {

// Each step adds at most a beam of nodes.
std::int64_t most_nodes(const CtcBeam::Sizes& sizes) {
  return add_dims(multiply_dims(sizes.time, sizes.width), 1);
}

}  // namespace

std::size_t CtcBeam::bytes(const Sizes& sizes) {
  const std::int64_t tree = multiply_dims(most_nodes(sizes), sizeof(Node));
  const std::int64_t beams = multiply_dims(sizes.width, 2 * sizeof(Prefix));
  const std::int64_t rows = multiply_dims(sizes.classes, sizeof(double) + sizeof(std::int64_t));
  return add_dims(add_dims(tree, beams), rows);
}

CtcBeam::CtcBeam(const Sizes& sizes, std::byte* memory)
    : sizes_(sizes),
      nodes_(reinterpret_cast<Node*>(memory)),
      beam_(reinterpret_cast<Prefix*>(nodes_ + most_nodes(sizes))),
      before_(beam_ + sizes.width),
      scores_(reinterpret_cast<double*>(before_ + sizes.width)),
      child_by_label_(reinterpret_cast<std::int64_t*>(scores_ + sizes.classes)) {
  nodes_[0] = Node();
  beam_[0] = {0, kNone, kNone, 0, kLogOfZero, 0};
  std::fill_n(child_by_label_, sizes.classes, kNone);
}

double CtcBeam::before_label(const Prefix& prefix, std::int64_t label) {
  return label == prefix.label ? prefix.ends_in_blank : prefix.total;
}

bool CtcBeam::would_enter(double total) const {
  return total > kLogOfZero && (size_ < sizes_.width || total > beam_[0].total);
}

void CtcBeam::enter(const Prefix& prefix) {
  if (size_ == sizes_.width) {
    if (beam_[0].node != kNone) nodes_[beam_[0].node].in_beam = false;
    std::pop_heap(beam_, beam_ + size_--, is_likelier);
  }
  if (prefix.node != kNone) nodes_[prefix.node].in_beam = true;
  beam_[size_++] = prefix;
  std::push_heap(beam_, beam_ + size_, is_likelier);
}

// A prefix stays the same by a blank or by repeating its last label. It also grows from its parent.
void CtcBeam::update(const Prefix& prefix) {
  Prefix next = prefix;
  if (prefix.parent != kNone) {
    if (const std::int64_t rank = nodes_[prefix.parent].rank; rank != kNone) {
      next.ends_in_label = log_add(next.ends_in_label, before_label(before_[rank], prefix.label));
    }
    next.ends_in_label += scores_[prefix.label];
  }
  next.ends_in_blank = prefix.total + scores_[sizes_.classes - 1];
  next.total = log_add(next.ends_in_blank, next.ends_in_label);
  enter(next);
}

void CtcBeam::extend(const Prefix& prefix) {
  for (std::int64_t child = nodes_[prefix.node].first_child; child != kNone;
       child = nodes_[child].next_sibling) {
    child_by_label_[nodes_[child].label] = child;
  }
  for (std::int64_t label = 0; label + 1 < sizes_.classes; ++label) {
    const std::int64_t child = std::exchange(child_by_label_[label], kNone);
    if (child != kNone && nodes_[child].in_beam) continue;
    const double total = scores_[label] + before_label(prefix, label);
    if (would_enter(total)) {
      enter({child, prefix.node, label, kLogOfZero, total, total});
    } else if (child != kNone && nodes_[child].rank != kNone) {
      // It has dropped out in this step and cannot come back. TensorFlow then does not extend it.
      before_[nodes_[child].rank].total = kLogOfZero;
    }
  }
}

void CtcBeam::step() {
  const std::int64_t count = std::exchange(size_, 0);
  std::swap(beam_, before_);
  for (std::int64_t rank = 0; rank < count; ++rank) nodes_[before_[rank].node].rank = rank;
  for (std::int64_t rank = 0; rank < count; ++rank) update(before_[rank]);
  for (std::int64_t rank = 0; rank < count; ++rank) {
    if (would_enter(before_[rank].total)) extend(before_[rank]);
  }
  for (std::int64_t rank = 0; rank < count; ++rank) nodes_[before_[rank].node].rank = kNone;
  // Unlike std::sort, this stays within its range even if a NaN spoils the order.
  std::sort_heap(beam_, beam_ + size_, is_likelier);
  for (Prefix* prefix = beam_; prefix != beam_ + size_; ++prefix) {
    if (prefix->node != kNone) continue;
    prefix->node = node_count_++;
    nodes_[prefix->node] = {
        .parent = prefix->parent,
        .label = prefix->label,
        .next_sibling = std::exchange(nodes_[prefix->parent].first_child, prefix->node)};
  }
}

std::int64_t CtcBeam::spell(std::int64_t rank, bool merge_repeated, std::int32_t* labels) const {
  std::int32_t* end = labels;
  for (const Node* node = nodes_ + beam_[rank].node; node != nodes_; node = nodes_ + node->parent) {
    *end++ = static_cast<std::int32_t>(node->label);
  }
  std::reverse(labels, end);
  return (merge_repeated ? std::unique(labels, end) : end) - labels;
}

}  // namespace kiln
