#include "ops/array/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "ops/kernels/isa.h"
#include "ops/kernels/loops/transpose.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

using Axis = StridedCopy::Axis;
using Plane = StridedCopy::Plane;
using PlaneFn = StridedCopy::PlaneFn;
using Axes = absl::InlinedVector<Axis, Grid::kMaxAxes>;

// The bytes of the longest unit. A longer contiguous run is worth a call to memcpy.
constexpr std::int64_t kMaxUnit = 64;
// A tile's source and target fit in the first-level cache together.
constexpr std::int64_t kTileBytes = 16 << 10;
// Where nothing is read twice, a tile only needs to be small enough to share out.
constexpr std::int64_t kStreamingTileBytes = 128 << 10;
constexpr std::int64_t kTransposedTileSide = 64;
constexpr std::int64_t kShortLoop = 8;

static_assert(std::cmp_less_equal(kMaxElementSize, kMaxUnit),
              "unit_copier() needs a loop for larger elements");

std::int64_t copied_size(DType dtype) {
  require_dtype(dtype, kByteCopyable);
  return static_cast<std::int64_t>(size_of(dtype));
}

// Moves each unit as one word or, if it is longer, as two that may overlap.
template <std::int64_t kWord, bool kTwoWords>
void copy_units(const Plane& plane, const std::byte* from, std::byte* to) {
  const bool swap = plane.columns.size < kShortLoop && plane.rows.size > plane.columns.size;
  const Axis outer = swap ? plane.columns : plane.rows;
  const Axis inner = swap ? plane.rows : plane.columns;
  const std::int64_t tail = plane.unit - kWord;
  for (std::int64_t i = 0; i < outer.size; ++i) {
    const std::byte* source = from + (i * outer.from);
    std::byte* target = to + (i * outer.to);
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < inner.size; ++j) {
      std::memcpy(target + (j * inner.to), source + (j * inner.from), kWord);
      if (kTwoWords) {
        std::memcpy(target + (j * inner.to) + tail, source + (j * inner.from) + tail, kWord);
      }
    }
  }
}

void copy_rows(const Plane& plane, const std::byte* from, std::byte* to) {
  const Axis rows = plane.rows;
  const std::int64_t bytes = plane.columns.size * plane.unit;
  for (std::int64_t i = 0; i < rows.size; ++i) {
    std::memcpy(to + (i * rows.to), from + (i * rows.from), bytes);
  }
}

// Each row of the target repeats one unit.
template <class Word>
void fill_rows(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr std::int64_t kWord = sizeof(Word);
  constexpr std::int64_t kChunk = 32;
  const Axis rows = plane.rows;
  const std::int64_t bytes = plane.columns.size * kWord;
  if (bytes < kChunk) {
    copy_units<kWord, false>(plane, from, to);
    return;
  }
  for (std::int64_t i = 0; i < rows.size; ++i) {
    Word word;
    std::memcpy(&word, from + (i * rows.from), kWord);
    std::byte* row = to + (i * rows.to);
    if (kWord == 1 || word == 0) {
      std::memset(row, static_cast<int>(word), bytes);
      continue;
    }
    std::array<Word, kChunk / kWord> pattern;
    pattern.fill(word);
    for (std::int64_t done = 0; done + kChunk < bytes; done += kChunk) {
      std::memcpy(row + done, pattern.data(), kChunk);
    }
    std::memcpy(row + bytes - kChunk, pattern.data(), kChunk);
  }
}

void transpose_words(const Plane& plane, const std::byte* from, std::byte* to) {
  const auto& kernels = kernels::table<kernels::TransposeKernels>();
  if (std::min(plane.rows.size, plane.columns.size) < kernels.side) {
    copy_units<4, false>(plane, from, to);
    return;
  }
  kernels.transpose(reinterpret_cast<const float*>(from), plane.columns.from / 4,
                    reinterpret_cast<float*>(to), plane.rows.to / 4, plane.rows.size,
                    plane.columns.size);
}

bool is_contiguous(const Axis& axis, std::int64_t unit) {
  return axis.from == unit && axis.to == unit;
}

// Whether the source runs along the rows and the target along the columns.
bool transposes(const Plane& plane) {
  return plane.rows.from == plane.unit && std::abs(plane.columns.from) > plane.unit;
}

PlaneFn unit_copier(std::int64_t unit) {
  if (unit == 1) return copy_units<1, false>;
  if (unit == 4) return copy_units<4, false>;
  if (unit == 8) return copy_units<8, false>;
  if (unit < 4) return copy_units<2, true>;
  if (unit < 8) return copy_units<4, true>;
  if (unit <= 16) return copy_units<8, true>;
  return unit <= 32 ? copy_units<16, true> : copy_units<32, true>;
}

PlaneFn plane_copier(const Plane& plane, std::int64_t element_size) {
  const std::int64_t unit = plane.unit;
  if (is_contiguous(plane.columns, unit)) return copy_rows;
  if (plane.columns.to != unit) return unit_copier(unit);
  if (plane.columns.from == 0) {
    if (unit == 1) return fill_rows<std::uint8_t>;
    if (unit == 4) return fill_rows<std::uint32_t>;
    if (unit == 8) return fill_rows<std::uint64_t>;
  }
  return unit == 4 && element_size == 4 && transposes(plane) ? transpose_words : unit_copier(unit);
}

// The axes that are longer than 1, with neighbours merged where both grids allow it.
Axes merged_axes(const Grid& from, const Grid& to, std::int64_t element_size) {
  Axes axes;
  for (int i = 0; i < to.rank(); ++i) {
    if (to.size(i) == 1) continue;
    Axis axis{.size = to.size(i),
              .from = from.stride(i) * element_size,
              .to = to.stride(i) * element_size};
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

Axis take(Axes& axes, Axes::iterator position) {
  const Axis axis = *position;
  axes.erase(position);
  return axis;
}

// Chooses the axis for the plane's rows. If the columns are not contiguous in the source, it
// prefers an axis that is. If the plane would then be too small to repay a call, it takes the
// longest axis.
Axes::iterator best_rows(Axes& axes, const Axis& columns, std::int64_t unit) {
  auto* rows = axes.end() - 1;
  if (std::abs(columns.from) > unit) {
    auto* along_source = std::ranges::find(axes, unit, &Axis::from);
    if (along_source != axes.end()) rows = along_source;
  }
  if (rows->size * columns.size >= 2 * kShortLoop) return rows;
  return std::ranges::max_element(axes, {}, &Axis::size);
}

// Removes from `axes` those that make up the plane.
Plane take_plane(Axes& axes, std::int64_t element_size) {
  Plane plane{.rows = {}, .columns = {}, .unit = element_size};
  if (axes.size() > 1 && is_contiguous(axes.back(), element_size) &&
      axes.back().size * element_size <= kMaxUnit) {
    plane.unit *= take(axes, axes.end() - 1).size;
  }
  plane.columns = axes.empty() ? Axis{.size = 1, .from = element_size, .to = element_size}
                               : take(axes, axes.end() - 1);
  if (!axes.empty()) plane.rows = take(axes, best_rows(axes, plane.columns, plane.unit));
  return plane;
}

}  // namespace

StridedCopy::StridedCopy(DType dtype, const Grid& from, const Grid& to)
    : StridedCopy(copied_size(dtype), from, to) {}

StridedCopy::StridedCopy(std::int64_t element_size, const Grid& from, const Grid& to) {
  if (to.empty()) return;
  from_offset_ = from.offset() * element_size;
  to_offset_ = to.offset() * element_size;
  Axes axes = merged_axes(from, to, element_size);
  plane_ = take_plane(axes, element_size);
  outer_.assign(axes.begin(), axes.end());
  copy_plane_ = plane_copier(plane_, element_size);
  choose_tiles();
}

void StridedCopy::choose_tiles() {
  const std::int64_t rows = plane_.rows.size;
  const std::int64_t columns = plane_.columns.size;
  const bool streams = !transposes(plane_) && columns >= kShortLoop;
  const std::int64_t units = (streams ? kStreamingTileBytes : kTileBytes) / plane_.unit;
  const std::int64_t fewest_rows = transposes(plane_) ? std::min(rows, kTransposedTileSide) : 1;
  tile_columns_ = std::min(columns, units / fewest_rows);
  tile_rows_ = std::min(rows, units / tile_columns_);
  tiles_ = divide_up(rows, tile_rows_) * divide_up(columns, tile_columns_);
  bytes_ = rows * columns * plane_.unit;
  for (const Axis& axis : outer_) {
    tiles_ *= axis.size;
    bytes_ *= axis.size;
  }
}

std::optional<std::size_t> StridedCopy::contiguous_source() const {
  if (copy_plane_ != copy_rows || plane_.rows.size != 1) return std::nullopt;
  return from_offset_;
}

void StridedCopy::operator()(const RunContext& run, const std::byte* from, std::byte* to) const {
  if (tiles_ == 0) return;
  from += from_offset_;
  to += to_offset_;
  if (tiles_ == 1) {
    copy_plane_(plane_, from, to);
    return;
  }
  const double cycles_per_byte = copy_plane_ == copy_rows ? 0.125 : 0.25;
  const double cycles = cycles_per_byte * static_cast<double>(bytes_) / static_cast<double>(tiles_);
  run.parallel_ranges(tiles_, cycles, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    copy_tiles(begin, end, from, to);
  });
}

void StridedCopy::copy_tiles(std::int64_t begin, std::int64_t end, const std::byte* from,
                             std::byte* to) const {
  // Nested loops over the plane's tiles and the outer axes, the innermost first. `index` holds
  // their counters, which start at tile `begin`.
  std::array<Axis, Grid::kMaxAxes + 2> loops;
  std::array<std::int64_t, Grid::kMaxAxes + 2> index;
  const auto in_tiles = [](const Axis& axis, std::int64_t tile) {
    return Axis{.size = divide_up(axis.size, tile), .from = axis.from * tile, .to = axis.to * tile};
  };
  loops[0] = in_tiles(plane_.columns, tile_columns_);
  loops[1] = in_tiles(plane_.rows, tile_rows_);
  std::ranges::reverse_copy(outer_, loops.begin() + 2);
  const std::size_t count = outer_.size() + 2;
  std::int64_t rest = begin;
  for (std::size_t i = 0; i < count; ++i) {
    index[i] = rest % loops[i].size;
    rest /= loops[i].size;
    from += index[i] * loops[i].from;
    to += index[i] * loops[i].to;
  }

  Plane tile = plane_;
  for (std::int64_t next = begin; next < end; ++next) {
    tile.columns.size = std::min(tile_columns_, plane_.columns.size - (index[0] * tile_columns_));
    tile.rows.size = std::min(tile_rows_, plane_.rows.size - (index[1] * tile_rows_));
    copy_plane_(tile, from, to);
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t change = index[i] + 1 < loops[i].size ? 1 : -index[i];
      index[i] += change;
      from += change * loops[i].from;
      to += change * loops[i].to;
      if (change == 1) break;
    }
  }
}

void fill_grid(const RunContext& run, DType dtype, const std::byte* value, const Grid& grid,
               std::byte* to) {
  StridedCopy(dtype, grid.first_everywhere(), grid)(run, value, to);
}

}  // namespace kiln
