#include "ops/math/tiling.h"

#include <algorithm>

#include "runtime/tensor/buffer.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

// From this length on, a call for each row costs less than laying broadcast inputs out in a tile.
constexpr std::int64_t kLongRow = 256;

// A bit for each axis of `output` along which `input` is repeated.
std::uint32_t broadcast_mask(const Shape& input, const Shape& output) {
  std::uint32_t mask = 0;
  const int missing = output.rank() - input.rank();
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (axis < missing || input[axis - missing] != output[axis]) mask |= 1U << axis;
  }
  return mask;
}

bool has_bit(std::uint32_t mask, int axis) { return axis >= 0 && (mask >> axis & 1U) != 0; }

}  // namespace

Tiling::Tiling(const PrepareContext& context) {
  const Shape& output = context.output_shape(0);
  std::vector<std::uint32_t> masks(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    masks[i] = broadcast_mask(context.shape(i), output);
  }
  const std::vector<int> axes = merge_axes(output, masks);
  choose_tiles();
  access_.reserve(masks.size() + 1);
  strides_.reserve((masks.size() + 1) * rank_);
  for (int i = 0; i < context.input_count(); ++i) add_tensor(context.dtype(i), masks[i], axes);
  add_tensor(context.output_dtype(0), 0, axes);
}

std::vector<int> Tiling::merge_axes(const Shape& output, const std::vector<std::uint32_t>& masks) {
  std::vector<int> axes;
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (output[axis] == 1) continue;
    const bool alike = !axes.empty() && std::all_of(masks.begin(), masks.end(), [&](auto mask) {
      return has_bit(mask, axis) == has_bit(mask, axes.back());
    });
    if (alike) {
      sizes_.back() *= output[axis];
      axes.back() = axis;
    } else {
      sizes_.push_back(output[axis]);
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) {
    sizes_.insert(sizes_.begin(), 1);
    axes.insert(axes.begin(), -1);
  }
  rank_ = static_cast<int>(axes.size());
  return axes;
}

void Tiling::choose_tiles() {
  const std::int64_t rows = sizes_[rank_ - 2];
  tile_columns_ = std::min(columns(), kTileElements);
  tile_rows_ = columns() < kLongRow ? std::min(rows, kTileElements / columns()) : 1;
  tiles_ = sizes_;
  tiles_[rank_ - 2] = divide_up(rows, tile_rows_);
  tiles_[rank_ - 1] = divide_up(columns(), tile_columns_);
  for (const std::int64_t count : tiles_) tile_count_ *= count;
}

void Tiling::add_tensor(DType dtype, std::uint32_t mask, const std::vector<int>& axes) {
  const std::size_t first = strides_.size();
  strides_.resize(first + rank_);
  auto stride = static_cast<std::int64_t>(size_of(dtype));
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    if (has_bit(mask, axes[axis])) continue;
    strides_[first + axis] = stride;
    stride *= sizes_[axis];
  }
  strides_[first + rank_ - 2] *= tile_rows_;
  strides_[first + rank_ - 1] *= tile_columns_;

  const bool same_columns = has_bit(mask, axes[rank_ - 1]);
  const bool same_rows = tile_rows_ > 1 ? has_bit(mask, axes[rank_ - 2]) : same_columns;
  if (same_columns) {
    access_.push_back(same_rows ? Access::kOne : Access::kOneEachRow);
  } else {
    access_.push_back(same_rows ? Access::kSameRow : Access::kRun);
  }
}

std::size_t Tiling::bytes() const {
  return heap_bytes(sizes_.capacity() * sizeof(std::int64_t)) +
         heap_bytes(tiles_.capacity() * sizeof(std::int64_t)) +
         heap_bytes(strides_.capacity() * sizeof(std::int64_t)) + heap_bytes(access_.capacity());
}

Tiling::Cursor Tiling::cursor_at(std::int64_t tile) const {
  Cursor cursor{};
  for (int axis = rank_ - 1; tile > 0; --axis) {
    cursor.index[axis] = tile % tiles_[axis];
    tile /= tiles_[axis];
  }
  return cursor;
}

std::int64_t Tiling::elements_at(const Cursor& cursor) const {
  return std::min(tile_rows_, sizes_[rank_ - 2] - (cursor.index[rank_ - 2] * tile_rows_)) *
         std::min(tile_columns_, columns() - (cursor.index[rank_ - 1] * tile_columns_));
}

}  // namespace kiln
