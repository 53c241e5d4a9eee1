#include "ops/array/copy_list.h"

#include <utility>

#include "ops/array/strided_copy.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

struct CopyList::Step {
  int input;
  int output;
  StridedCopy copy;

  const std::byte* source(const RunContext& run) const {
    if (input == kZero) return kZeroElement;
    return input == kOutput ? run.output(output) : run.input(input);
  }
};

CopyList::CopyList(PrepareContext& context) : context_(context) {}
CopyList::~CopyList() = default;

CopyList& CopyList::copy(int input, const Grid& from, const Grid& to, int output) {
  if (to.empty()) return *this;
  steps_.push_back({.input = input,
                    .output = output,
                    .copy = StridedCopy(context_.output_dtype(output), from, to)});
  return *this;
}

CopyList& CopyList::extract(int input, const Grid& from, int output) {
  return copy(input, from, from.dense(), output);
}

CopyList& CopyList::fill(int input, const Grid& to) {
  return copy(input, to.first_everywhere(), to);
}

bool CopyList::make_view(const Step& step) {
  const std::optional<std::size_t> offset = step.copy.contiguous_source();
  const std::size_t whole =
      byte_size(context_.output_dtype(step.output), context_.output_shape(step.output));
  if (step.input < 0 || !offset || std::cmp_not_equal(step.copy.bytes(), whole)) return false;
  context_.view_of(step.output, step.input, *offset);
  return true;
}

Kernel CopyList::kernel() {
  std::vector<int> writes(context_.output_count());
  for (const Step& step : steps_) ++writes[step.output];
  std::vector<Step> steps;
  for (Step& step : steps_) {
    if (writes[step.output] > 1 || !make_view(step)) steps.push_back(std::move(step));
  }
  if (steps.empty()) return {};
  return [steps = std::move(steps)](RunContext& run) {
    for (const Step& step : steps) step.copy(run, step.source(run), run.output(step.output));
  };
}

}  // namespace kiln
