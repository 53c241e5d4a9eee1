/// \file
/// Float32 convolutions and their gradients, prepared for one shape. They are immutable, and a run
/// allocates nothing. No tensor may be empty.
///
/// A convolution is the product of the image's patches (patches.h) and the packed filter. The
/// gradient of its input is a convolution too, of the output's gradient with the reversed filter.
/// With a stride, the input's pixels fall into phases, each of which is read by only some taps. For
/// the taps w0 to w2 and a stride of 2, where y[o] = w0 x[2o] + w1 x[2o + 1] + w2 x[2o + 2]:
///
///     even pixels:  dx[2i]     = w2 dy[i - 1] + w0 dy[i]
///     odd pixels:   dx[2i + 1] = w1 dy[i]
///
/// So each phase is a small convolution with a stride of 1, and no multiplication by zero is done.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/kernels/depthwise_block.h"
#include "ops/kernels/image_parts.h"
#include "ops/kernels/padded_images.h"
#include "ops/kernels/patches.h"
#include "ops/kernels/product.h"
#include "ops/kernels/winograd.h"

namespace kiln::kernels {

/// How a convolution is computed, and so how its filter is packed.
struct ConvMethod {
  /// Whether it computes the input's gradient from the output's.
  bool backward = false;
  bool winograd = false;
  WinogradSize size{};  ///< Other than 4 x 4 only forward.
};

/// The method for `shape`. `repacks` says that the filter is packed anew for each run.
ConvMethod choose_method(const ConvShape& shape, bool backward, bool allow_winograd, bool repacks);

/// The same for a forward convolution whose filter is packed once, with all of Winograd's sizes.
ConvMethod choose_method_for_kept_filter(const ConvShape& shape);

/// The floats of a packed filter, and its packing. Neither depends on the images or the padding.
int64_t packed_filter_floats(const ConvShape& shape, ConvMethod method, Isa isa);
void pack_filter(const ConvShape& shape, ConvMethod method, Isa isa, const float* filter,
                 float* packed, const Workers& workers);

/// A convolution, or the gradient of its input.
class Convolution {
 public:
  Convolution(const ConvShape& shape, ConvMethod method, const Target& target);

  int64_t scratch_floats() const { return scratch_floats_ + (padded_ ? padded_->floats() : 0); }

  void run(const float* image, const float* packed_filter, const ProductOutput& output,
           float* scratch, const Workers& workers) const;

 private:
  struct Phase {
    ConvShape shape;
    std::optional<Scatter> scatter;
    int64_t filter_offset;
    Product product;
  };

  void add_backward_phases(const ConvShape& shape, const Target& target);
  void fill_gaps(const ProductOutput& output, const Workers& workers) const;
  void finish_scattered(const ProductOutput& output, const Workers& workers) const;

  ConvShape shape_;
  Isa isa_;
  std::optional<PaddedImages> padded_;  // If set, the one phase reads them.
  std::optional<Winograd> winograd_;
  std::optional<DepthwiseBlock>
      depthwise_;  // Serves in place of the phases, unless it accumulates.
  std::vector<Phase> phases_;
  bool has_gaps_ = false;  // Whether there are pixels that no tap reads.
  int64_t scratch_floats_ = 0;
};

/// A forward convolution whose input is in parts.
class PartsConvolution {
 public:
  /// Whether it can read parts, and whether it can also apply a prologue to them.
  static bool reads_parts(const ConvShape& shape, ConvMethod method);
  static bool takes_prologue(const ConvShape& shape);

  PartsConvolution(const ConvShape& shape, ConvMethod method, const Target& target);

  int64_t scratch_floats() const;

  void run(const ImageParts& image, const float* packed_filter, const ProductOutput& output,
           float* scratch, const Workers& workers) const;

 private:
  ConvShape shape_;
  std::optional<Winograd> winograd_;
  std::optional<Product> pointwise_;
};

/// The gradient of a convolution's filter.
class FilterGradient {
 public:
  FilterGradient(const ConvShape& shape, const Target& target);

  int64_t scratch_floats() const;

  void run(const float* image, const float* out_gradient, float* gradient, float* scratch,
           const Workers& workers) const;

 private:
  void run_lanewise(const float* image, const float* out_gradient, float* gradient, float* scratch,
                    const Workers& workers) const;

  ConvShape shape_;
  Target target_;
  Product product_;
};

}  // namespace kiln::kernels
