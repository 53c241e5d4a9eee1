#include "ops/array/copy_list.h"

#include <utility>

#include "ops/array/strided_copy.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

struct CopyList::Entry {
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
  entries_.push_back({.input = input,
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

bool CopyList::make_view(const Entry& entry) {
  const std::optional<std::size_t> offset = entry.copy.contiguous_source();
  const std::size_t whole =
      byte_size(context_.output_dtype(entry.output), context_.output_shape(entry.output));
  if (entry.input < 0 || !offset || std::cmp_not_equal(entry.copy.bytes(), whole)) return false;
  context_.view_of(entry.output, entry.input, *offset);
  return true;
}

Kernel CopyList::kernel() {
  std::vector<int> writes(context_.output_count());
  for (const Entry& entry : entries_) ++writes[entry.output];
  std::vector<Entry> entries;
  for (Entry& entry : entries_) {
    if (writes[entry.output] > 1 || !make_view(entry)) entries.push_back(std::move(entry));
  }
  if (entries.empty()) return {};
  return [entries = std::move(entries)](RunContext& run) {
    for (const Entry& entry : entries) entry.copy(run, entry.source(run), run.output(entry.output));
  };
}

}  // namespace kiln
