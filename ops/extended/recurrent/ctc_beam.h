// CTC's prefix beam search, for one sequence at a time, in memory that the caller provides.
//
// A prefix is a list of labels. Its probability is that of all the paths through the steps so far
// that spell it, and is kept in two parts: for the paths that end in a blank, and for the others.
// The beam is the likeliest prefixes. Each step updates those, and then lets their extensions by
// one label compete with them. Every prefix that has been in the beam is a node of one tree, so one
// that drops out and comes back is still the parent of its extensions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln {

class CtcBeam {
 public:
  struct Sizes {
    std::int64_t time;
    std::int64_t classes;  // The last is the blank.
    std::int64_t width;
  };

  static std::size_t bytes(const Sizes& sizes);
  // Starts with the empty prefix. `memory` has bytes(), aligned for a double.
  CtcBeam(const Sizes& sizes, std::byte* memory);

  // Where the caller puts the logarithm of each class's probability before a step.
  double* scores() const { return scores_; }
  void step();

  // The prefixes in the beam, the likeliest first.
  std::int64_t size() const { return size_; }
  double log_probability(std::int64_t rank) const { return beam_[rank].total; }
  // Writes a prefix's labels, and returns their number.
  std::int64_t spell(std::int64_t rank, bool merge_repeated, std::int32_t* labels) const;

 private:
  static constexpr std::int64_t kNone = -1;

  struct Node {
    std::int64_t parent = kNone;
    std::int64_t label = kNone;
    std::int64_t first_child = kNone;
    std::int64_t next_sibling = kNone;
    std::int64_t rank = kNone;  // In the beam before the step, if it was there.
    bool in_beam = false;
  };
  struct Prefix {
    std::int64_t node;  // kNone for an extension that has no node yet.
    std::int64_t parent;
    std::int64_t label;
    double ends_in_blank;
    double ends_in_label;
    double total;
  };

  static bool is_likelier(const Prefix& a, const Prefix& b) { return a.total > b.total; }
  // Of the earlier paths that spell `prefix`, those after which `label` begins a new label.
  static double before_label(const Prefix& prefix, std::int64_t label);
  bool would_enter(double total) const;
  void enter(const Prefix& prefix);
  void update(const Prefix& prefix);
  void extend(const Prefix& prefix);

  Sizes sizes_;
  Node* nodes_;
  Prefix* beam_;  // During a step, a heap with the least likely on top.
  Prefix* before_;
  double* scores_;
  std::int64_t* child_by_label_;
  std::int64_t node_count_ = 1;
  std::int64_t size_ = 1;
};

}  // namespace kiln
