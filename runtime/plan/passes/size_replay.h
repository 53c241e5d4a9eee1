// Repeats the steps of a SizeTrace for other input shapes; see runtime/plan/size_trace.h.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/plan/size_trace.h"

namespace kiln {

class SizeReplay {
 public:
  SizeReplay(const PlanEnvironment& environment, SizeSteps steps);

  // Returns whether the planner would have decided everything as it did for the traced shapes. It
  // may throw what an op does for shapes that do not fit. `inputs` are the program's first.
  // What follows holds only after true.
  bool run(std::span<const TensorInfo> inputs);

  const TensorInfo& info(int form) const { return infos_[form]; }
  std::int64_t new_size(std::int64_t size) const;
  // Sets each attribute of `resized` for which `traced` holds sizes.
  void resize(const Attrs& traced, Attrs& resized) const;

  std::size_t bytes() const;

 private:
  bool has_similar_sizes(std::span<const TensorInfo> inputs) const;
  bool bind(std::int64_t size, std::int64_t now);
  // `info` may be a constant though the form is not.
  bool define(int form, const TensorInfo& info);
  bool replay(const SizeSteps::Step& step);
  bool replay_op(const SizeSteps::Step& step);
  bool guards_hold() const;
  Shape new_shape(const Shape& shape) const;

  const PlanEnvironment& environment_;
  const SizeSteps steps_;
  std::vector<TensorInfo> infos_;  // By form.
  std::vector<bool> is_defined_;   // By form.
  // Each size that is not fixed, and what it has become. There are few.
  std::vector<std::pair<std::int64_t, std::int64_t>> sizes_;
};

}  // namespace kiln
