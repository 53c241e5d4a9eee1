/// \file
/// Parts of a tensor: `x[...]`, slice() and strided_slice().
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The end of a Slice that goes as far as it can.
inline constexpr std::nullopt_t kOpen = std::nullopt;

/// Python's `begin:end:step`, in a Subscript. Each is an integer or an integer scalar tensor. A
/// negative end counts from the back, and one that is out of range is clamped.
struct Slice {
  /// From `begin` up to, but without, `end`. Either may be kOpen.
  Slice(Operand begin, Operand end, Operand step = 1);

  Operand begin;  ///< The first index.
  Operand end;    ///< The index to stop before.
  Operand step;   ///< The distance between indices; not 0.
};

/// The parts of a Subscript that are not numbers. Write kAll, kNewAxis or kEllipsis.
enum class SubscriptMark : std::uint8_t {
  kAll,       ///< A whole dimension.
  kNewAxis,   ///< A new dimension of size 1.
  kEllipsis,  ///< As many whole dimensions as the other parts leave. At most one.
};
inline constexpr SubscriptMark kAll = SubscriptMark::kAll;            ///< Python's `:`.
inline constexpr SubscriptMark kNewAxis = SubscriptMark::kNewAxis;    ///< Python's `None`.
inline constexpr SubscriptMark kEllipsis = SubscriptMark::kEllipsis;  ///< Python's `...`.

/// What goes between the brackets of `x[...]`. You never name this type:
///
/// | Kiln | Python |
/// | --- | --- |
/// | `x[0]`, `x[i]` | `x[0]`, `x[i]`, where `i` may be an integer scalar tensor |
/// | `x[Slice(1, kOpen)]` | `x[1:]` |
/// | `x[{kAll, Slice(1, 3), kNewAxis, -1}]` | `x[:, 1:3, None, -1]` |
/// | `x[{kEllipsis, Slice(kOpen, kOpen, -1)}]` | `x[..., ::-1]` |
///
/// An index removes its dimension, and must be in range. Like any op, `x[...]` adds nodes to the
/// graph, so it throws after finalize(). For a list of indices use ops::gather(); for a mask,
/// ops::boolean_mask().
class Subscript {
 public:
  /// What applies to one dimension.
  class Part {
   public:
    /// An index.
    template <std::integral T>
      requires(!std::same_as<T, bool>)
    Part(T index) : range_(index, kOpen) {}
    /// An index that is computed.
    Part(const Output& index);
    /// A range of indices.
    Part(Slice range);
    /// kAll, kNewAxis or kEllipsis.
    Part(SubscriptMark mark);

   private:
    friend class Output;
    enum class Kind : std::uint8_t { kIndex, kRange, kNewAxis, kEllipsis };

    Kind kind_ = Kind::kIndex;
    Slice range_;
  };

  /// One part, for the first dimension.
  template <class T>
    requires std::convertible_to<const T&, Part>
  Subscript(const T& part, Location where = Location::here()) : Subscript({Part(part)}, where) {}
  /// Parts for the first dimensions. The others are taken whole.
  Subscript(std::initializer_list<Part> parts, Location where = Location::here());
  /// The same, for a number of parts that is not fixed in the source.
  Subscript(std::vector<Part> parts, Location where = Location::here());

  Subscript(const Subscript& other);             ///< Copies.
  Subscript& operator=(const Subscript& other);  ///< Copies.
  ~Subscript();

 private:
  friend class Output;

  std::vector<Part> parts_;
  Location location_;
};

namespace ops {

/// The block of `input` that starts at the indices `begin` and has the shape `size`, in which -1
/// means all that is left. The block must lie within the input.
Output slice(const Operand& input, const Operand& begin, const Operand& size,
             const OpOptions& options = {}, Location where = Location::here());

/// The options of strided_slice(). Bit i of a mask applies to element i of the vectors.
struct StridedSliceOptions {
  std::int64_t begin_mask = 0;        ///< Ignores `begin[i]`, and starts as early as possible.
  std::int64_t end_mask = 0;          ///< Ignores `end[i]`, and goes as far as possible.
  std::int64_t ellipsis_mask = 0;     ///< Stands for kEllipsis.
  std::int64_t new_axis_mask = 0;     ///< Stands for kNewAxis.
  std::int64_t shrink_axis_mask = 0;  ///< Takes the index `begin[i]`, and removes the dimension.
  std::string name{};                 ///< The node's name.
};

/// The general form of `input[...]`: takes `Slice(begin[i], end[i], strides[i])` of each dimension
/// i, except as the masks say. By default the strides are 1.
Output strided_slice(const Operand& input, const Operand& begin, const Operand& end,
                     const Operand& strides = std::nullopt, const StridedSliceOptions& options = {},
                     Location where = Location::here());

}  // namespace ops
}  // namespace kiln

#pragma GCC visibility pop
