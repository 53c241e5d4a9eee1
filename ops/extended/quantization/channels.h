// For ops that take one range for a whole tensor, or one for each *channel*: each index along an
// axis.
#pragma once

#include <cstdint>

#include "runtime/op/op.h"

namespace kiln {

inline constexpr std::int64_t kNoChannelAxis = -1;

// TensorFlow 1.14's ops lack these two attributes, so a node may too.
std::int64_t channel_axis(const Attrs& attrs);
bool has_narrow_range(const Attrs& attrs);
// For builders: sets them unless they have their defaults.
Attrs& set_channel_attrs(Attrs& attrs, std::int64_t axis, bool narrow_range);

// For shape rules: checks that inputs `first` and `first + 1` have a bound for each channel of a
// tensor of `shape`. Returns their shape: a scalar, or a vector.
Shape check_channel_ranges(const OpContext& context, const Shape& shape, std::int64_t axis,
                           int first);

class ChannelLayout {
 public:
  ChannelLayout(const Shape& shape, std::int64_t axis);

  std::int64_t count() const { return count_; }
  // Room for one `T` a channel.
  template <class T>
  ScratchBlock reserve(PrepareContext& context) const {
    return context.reserve_scratch(static_cast<std::size_t>(multiply_dims(count_, sizeof(T))));
  }

  // Calls `body(begin, end, channel)` for stretches of elements that cover the tensor.
  using Body = FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)>;
  void for_each_stretch(Body body) const { visit(0, elements_, body); }
  void for_each_stretch_in_parallel(const RunContext& run, Body body) const;

 private:
  void visit(std::int64_t begin, std::int64_t end, Body body) const;

  std::int64_t elements_;
  std::int64_t count_;
  std::int64_t stretch_;  // How many elements in a row belong to one channel.
};

}  // namespace kiln
