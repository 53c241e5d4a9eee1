// The caller's memory for the results of one run; see Step::run_into().
#pragma once

#include <cstddef>
#include <span>

#include "runtime/exec/plan_cache.h"
#include "runtime/session/run_signature.h"

namespace kiln {

class ResultMemory {
 public:
  // Throws InvalidArgumentError unless there is one block for each fetch, of a dtype that is plain
  // bytes, and no two overlap.
  ResultMemory(const RunSignature& signature, std::span<const std::span<std::byte>> blocks,
               std::span<const Tensor> feeds);

  // Throws InvalidArgumentError if a result whose size the plan knows does not fit.
  void check_sizes(const Plan& plan) const;
  // Lets the frame's next run write straight into the blocks, where it can.
  void lend_to(const PlanInUse& plan) const;
  // Whether the result is in its block already.
  bool holds(std::size_t index, const Tensor& result) const;
  // Copies the other results, or none if one does not fit. None of them may be borrowed.
  void fill(std::span<const Tensor> results) const;

 private:
  void check_size(std::size_t index, DType dtype, const Shape& shape) const;

  const RunSignature& signature_;
  std::span<const std::span<std::byte>> blocks_;
  bool overlaps_feed_ = false;  // If so, nothing is written before the run has ended.
};

}  // namespace kiln
