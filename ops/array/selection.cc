#include "ops/array/selection.h"

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"

namespace kiln {
namespace {

using Index = std::optional<std::int64_t>;

bool has_bit(std::uint32_t mask, int bit) { return (mask >> bit & 1U) != 0; }

// Python's rule: a negative index counts from the end, and one that is out of range is clamped.
std::int64_t clamp_index(std::int64_t index, std::int64_t size, std::int64_t step) {
  if (index < 0) index += size;
  return step > 0 ? std::clamp<std::int64_t>(index, 0, size)
                  : std::clamp<std::int64_t>(index, -1, size - 1);
}

// Walks the parts of a StridedSlice and the dimensions of its input side by side.
class StridedSelector {
 public:
  explicit StridedSelector(const Shape& input) : input_(input) {}

  void take_whole(int dimensions) {
    for (int i = 0; i < dimensions; ++i) keep({.count = input_[axis_]});
  }

  void add_axis() { selection_.shape.push_back(1); }

  void take_index(Index index, Index step) {
    const std::int64_t size = input_[axis_];
    require(step.value_or(1) > 0, "the stride of a single index must be positive");
    if (index && size != kAny) {
      require(*index >= -size && *index < size, "slice index ", *index, " of dimension ", axis_,
              " out of bounds: its size is ", size);
      selection_.cuts[axis_] = {.begin = *index < 0 ? *index + size : *index, .count = 1};
    } else {
      selection_.is_known = false;
    }
    ++axis_;
  }

  void take_range(Index begin, bool open_begin, Index end, bool open_end, Index step) {
    const std::int64_t size = input_[axis_];
    if (size == kAny || !step || !(begin || open_begin) || !(end || open_end)) {
      keep({});
      return;
    }
    const std::int64_t lowest = *step > 0 ? 0 : -1;
    const std::int64_t highest = size + lowest;
    std::int64_t first = *step > 0 ? lowest : highest;
    std::int64_t last = *step > 0 ? highest : lowest;
    if (begin && !open_begin) first = clamp_index(*begin, size, *step);
    if (end && !open_end) last = clamp_index(*end, size, *step);
    const std::int64_t span = last - first;
    const bool empty = span == 0 || (span < 0) != (*step < 0);
    const std::int64_t count = empty ? 0 : (span / *step) + (span % *step != 0 ? 1 : 0);
    keep({.begin = first, .count = count, .step = *step});
  }

  Selection finish() {
    take_whole(input_.rank() - axis_);
    return selection_;
  }

 private:
  void keep(const Cut& cut) {
    selection_.cuts[axis_++] = cut;
    selection_.shape.push_back(cut.count);
    if (cut.count == kAny) selection_.is_known = false;
  }

  const Shape& input_;
  Selection selection_;
  int axis_ = 0;
};

}  // namespace

Grid Selection::grid_of(const Shape& input) const {
  Grid grid(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    grid.narrow(axis, cuts[axis].begin, cuts[axis].count, cuts[axis].step);
  }
  return grid;
}

SliceMasks SliceMasks::from(const Attrs& attrs) {
  const auto mask = [&](const char* name) {
    return static_cast<std::uint32_t>(attrs.get_int(name));
  };
  const SliceMasks masks = {.begin = mask("begin_mask"),
                            .end = mask("end_mask"),
                            .ellipsis = mask("ellipsis_mask"),
                            .new_axis = mask("new_axis_mask"),
                            .shrink_axis = mask("shrink_axis_mask")};
  require(std::popcount(masks.ellipsis) <= 1, "Multiple ellipses in slice spec not allowed");
  return masks;
}

Selection select_block(const Shape& input, const IndexList& begin, const IndexList& size) {
  require(begin.size == input.rank(), "there are ", begin.size, " indices for the shape ", input);
  Selection selection;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const std::int64_t limit = input[axis];
    const Index first = begin.items[axis];
    const Index asked = size.items[axis];
    // For the check, an unknown start or length counts as 0, which always fits.
    const std::int64_t start = first.value_or(0);
    const std::int64_t length = asked.value_or(0);
    require(start >= 0 && length >= -1 &&
                (limit == kAny || (start <= limit && length <= limit - start)),
            "a slice of size ", length, " from index ", start, " does not fit in axis ", axis,
            " of shape ", input);
    std::int64_t count = asked.value_or(kAny);
    if (asked == -1 && first && limit != kAny) count = limit - start;
    selection.cuts[axis] = {.begin = start, .count = count};
    selection.shape.push_back(count);
    selection.is_known = selection.is_known && first && count != kAny;
  }
  return selection;
}

Selection select_strided(const Shape& input, const IndexList& begin, const IndexList& end,
                         const IndexList& strides, const SliceMasks& masks) {
  const std::uint32_t parts = (1U << begin.size) - 1;
  const int indexed = std::popcount(parts & ~masks.ellipsis & ~masks.new_axis);
  require(indexed <= input.rank(), "Index out of range: there are ", indexed,
          " indices for the shape ", input);
  StridedSelector selector(input);
  for (int i = 0; i < begin.size; ++i) {
    if (has_bit(masks.ellipsis, i)) {
      selector.take_whole(input.rank() - indexed);
    } else if (has_bit(masks.new_axis, i)) {
      selector.add_axis();
    } else if (strides.items[i] == 0) {
      fail("strides[", i, "] must be non-zero");
    } else if (has_bit(masks.shrink_axis, i)) {
      selector.take_index(begin.items[i], strides.items[i]);
    } else {
      selector.take_range(begin.items[i], has_bit(masks.begin, i), end.items[i],
                          has_bit(masks.end, i), strides.items[i]);
    }
  }
  return selector.finish();
}

}  // namespace kiln
