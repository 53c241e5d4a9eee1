/// \file
/// How Winograd's method cuts a convolution's images into patches, and its filter into pieces.
///
/// Along an axis of 10 outputs, patches of 4 are 0-3, 4-7 and 8-9. With a dilation of 2, the even
/// and the odd outputs are separate convolutions, so the patches are {0, 2, 4, 6}, {1, 3, 5, 7},
/// {8} and {9}.
///
/// Six points give 4 outputs of 3 taps, or 3 outputs of 4 taps. A longer filter is cut into pieces
/// of that many taps, with zeros at its end. Each piece reads the image a little further on, and
/// the pieces are summed as further input channels are.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/winograd_transforms.h"
#include "ops/kernels/patches.h"

namespace kiln::kernels {

/// The method along one axis. With 1 output it is the direct one: a point is a pixel, and each tap
/// is a piece.
struct WinogradAxis {
  int outputs = kWinogradOutput;  ///< 1, 3 or 4.

  bool operator==(const WinogradAxis& other) const = default;
  int points() const { return outputs == 1 ? 1 : kWinogradInput; }
  int piece_taps() const { return points() - outputs + 1; }
  int64_t pieces(const ConvAxis& axis) const { return divide_up(axis.taps, piece_taps()); }
};

/// The axes have equally many outputs, or one of them has 1.
struct WinogradSize {
  WinogradAxis y{};
  WinogradAxis x{};

  bool operator==(const WinogradSize& other) const = default;
  int points() const { return y.points() * x.points(); }
  int64_t pieces(const ConvShape& shape) const { return y.pieces(shape.y) * x.pieces(shape.x); }
};

/// The patches of a convolution with strides of 1 and one group. It may be dilated.
class WinogradPatches {
 public:
  explicit WinogradPatches(const ConvShape& shape, WinogradSize size = {});

  int64_t count() const { return shape_.batch * down_ * across_; }

  /// Transforms the pixels of `image` that a patch reads, which have `channels` floats each. At
  /// each point, the values for successive pieces of the filter are `in_channels` apart.
  void transform_input(const WinogradKernels& kernels, const float* image, int64_t channels,
                       int64_t patch, float* points, int64_t point_stride) const;
  /// Writes a patch of the output.
  void transform_output(const WinogradKernels& kernels, const float* points, int64_t point_stride,
                        int64_t patch, const ProductOutput& output) const;

  /// Where a patch's pixels lie in the output.
  WinogradPatch place(int64_t patch) const;

 private:
  struct Corner;

  Corner corner(int64_t patch) const;
  void point_at_pixels(const float* image, int64_t channels, const Corner& first,
                       const float** pixels) const;

  ConvShape shape_;
  WinogradSize size_;
  int64_t down_;
  int64_t across_;
};

}  // namespace kiln::kernels
