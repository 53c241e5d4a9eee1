/// \file
/// The hot loops of float32 products and convolutions. ops/kernels/product.h drives them.
///
/// A tile is a piece of the result that stays in registers until its sums are complete. With AVX2
/// it is 6 rows of 2 vectors. For each index k of the depth, the loop loads the 2 vectors of row k
/// of the weights, and broadcasts element k of each left row: 8 loads for 12 multiply-adds.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// The rows of a tile. Its sums take 12 of 16 registers with two vectors a row, and 24 of 32 with
/// four.
inline constexpr int kTileRows = 6;

/// No instruction set has a wider tile.
inline constexpr int kMaxPanelWidth = 64;

/// The most columns of TileKernels::multiply_narrow.
inline constexpr int kMaxNarrowColumns = 4;

/// What a product does to each sum before it stores it, in the order of the members. A null
/// pointer leaves its operation out.
struct Epilogue {
  enum class Activation : uint8_t { kNone, kRelu, kRelu6, kLeakyRelu };

  const float* scale = nullptr;     ///< Multiplies; one value a column.
  const float* bias = nullptr;      ///< Is added; one value a column.
  const float* residual = nullptr;  ///< Is added; laid out as the output, and apart from it.
  Activation activation = Activation::kNone;  ///< Each of them keeps a NaN.
  float alpha = 0;                            ///< The slope of kLeakyRelu.
  const float* gate = nullptr;  ///< Multiplies by `gate > 0`, as ReluGrad; laid out as the output.
  const float* slopes = nullptr;  ///< Takes the place of `alpha`; one value a column.
};

/// A row of tiles: up to kTileRows rows of the left operand, times some columns of the right one.
/// A left row comes in `segments` pieces of `depth` floats, such as the taps of a convolution.
struct Strip {
  const float* const* rows;  ///< Piece `s` of row `r` starts at `rows[s * kTileRows + r] + shift`.
  int64_t shift;
  int row_count;
  int segments;
  int depth;
  int columns;

  const float* weights;  ///< Panels, each of `segments * depth` rows of `panel_width` floats.
  int64_t panel_stride;
  int64_t weight_stride;  ///< Between a panel's rows. Only TileKernels::multiply uses it.

  /// The address of weights that a later strip needs, laid out as `weights`. They are prefetched
  /// meanwhile, `ahead_stride` bytes for each index of the depth. It is an integer because it may
  /// run past their end.
  uintptr_t ahead;
  int64_t ahead_stride;

  float* out;  ///< Row `r` starts at `out[origin + out_rows[r]]`.
  int64_t origin;
  int64_t out_rows[kTileRows];
  int64_t first_column;      ///< Where the strip starts in the epilogue's scale and bias.
  bool accumulate;           ///< Whether the output holds sums of earlier depths.
  const Epilogue* epilogue;  ///< Null until the sums are complete.
};

/// The tile, and what arranges its operands.
struct TileKernels {
  /// The columns of a tile, and so of a panel of packed weights.
  int panel_width;
  /// The floats in a vector. If the last panel has exactly one or two vectors of columns, nothing
  /// past them is read.
  int lanes;

  /// Computes a strip of a matrix product.
  void (*multiply)(const Strip& strip);

  /// The same for a few columns, each of which is a panel. Its vectors run along the depth.
  void (*multiply_narrow)(const Strip& strip);

  /// Computes a strip of a depthwise convolution. Each segment is `columns` floats, which multiply
  /// a row of plain weights lane by lane; those rows are `panel_stride` apart. `depth` is unused.
  void (*multiply_lanes)(const Strip& strip);

  /// Adds `count` runs of `columns` floats, `stride` apart from `parts + origin` on, to the run at
  /// `out + origin`, and applies the epilogue.
  void (*sum_parts)(const float* parts, int64_t stride, int count, int64_t columns,
                    const Epilogue& epilogue, float* out, int64_t origin);
};
KILN_DECLARE_KERNELS(TileKernels)

/// Loops that move the operands of products.
struct PackKernels {
  /// Copies `rows` rows of `columns` floats, `stride` apart, into panels that are `panel_stride`
  /// apart. Zeros fill the last panel.
  void (*pack)(const float* from, int64_t stride, int64_t rows, int64_t columns, float* panels,
               int64_t panel_stride);

  /// Sets `to[c * stride + r] = rows[r][c]` for `count` rows of `columns` floats.
  void (*transpose)(const float* const* rows, int count, int64_t columns, float* to,
                    int64_t stride);

  /// Copies up to kTileRows rows of `columns` floats through the scale, the bias and the Relu or
  /// Relu6 of `steps`, whose other members are unset.
  void (*copy_through)(const float* from, int64_t from_stride, int rows, int64_t columns,
                       const Epilogue& steps, float* to, int64_t to_stride);

  /// Adds `a[i * a_stride + c] * b[i * b_stride + c]` to `sums[c]`, for `count` values of `i`.
  void (*sum_lane_products)(const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                            int64_t count, int64_t columns, float* sums);
};
KILN_DECLARE_KERNELS(PackKernels)

}  // namespace kiln::kernels
