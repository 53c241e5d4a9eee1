/// \file
/// A depthwise convolution, with the pointwise ones before and after it if there are any. Those are
/// the expansion and the projection of a MobileNet's inverted residual block.
///
/// The tensors between the three are by far the block's largest, so they are never made whole. A
/// task takes a band of output rows, a few at a step. It expands the input rows that they need into
/// a ring of rows, convolves those into a second buffer, and projects that. Both stay in the cache.
///
/// The rows where two bands meet are expanded twice. Without a projection, tasks may divide the
/// channels instead, which repeats nothing.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/depthwise.h"
#include "ops/kernels/patches.h"
#include "ops/kernels/product.h"

namespace kiln::kernels {

struct DepthwiseBlockShape {
  ConvShape depthwise{};
  int64_t in_channels = 0;   ///< Before the expansion; 0 if there is none.
  int64_t out_channels = 0;  ///< After the projection; 0 if there is none.
};

/// One of the three convolutions in a run. Only the last has the address of its output. The others
/// may read nothing that is laid out as their output, such as a residual.
struct BlockStage {
  const float* filter = nullptr;  ///< As pack_filter() leaves it.
  ProductOutput output{};
};

class DepthwiseBlock {
 public:
  /// Whether loops/depthwise.h has a loop for this convolution.
  static bool can_run(const ConvShape& depthwise, Isa isa);

  DepthwiseBlock(const DepthwiseBlockShape& shape, const Target& target);

  int64_t task_count() const { return bands_ * groups_; }
  /// Whether it should beat the separate convolutions, which can divide their work more finely.
  bool pays() const;
  int64_t scratch_floats() const { return worker_floats() * threads_; }

  void run(const float* image, const BlockStage& expansion, const BlockStage& depthwise,
           const BlockStage& projection, float* scratch, const Workers& workers) const;

 private:
  class Task;

  void divide_work(int threads);
  void size_buffers();
  Range channels_of(int64_t group) const;
  int64_t worker_floats() const { return ring_floats_ + row_floats_ + product_floats_; }

  DepthwiseBlockShape shape_;
  Target target_;  // For the pointwise products, each of which has one thread.
  DepthwiseLoop loop_;
  int64_t channel_unit_;
  int threads_ = 1;
  int64_t bands_ = 1;   // Of the rows of all images.
  int64_t groups_ = 1;  // Of the channels.
  // The work of the thread that has most, over an even share of the work with nothing repeated.
  double waste_ = 1;
  int64_t step_ = 1;  // In output rows.
  int64_t ring_rows_ = 0;
  int64_t ring_floats_ = 0;
  int64_t row_floats_ = 0;
  int64_t product_floats_ = 0;
};

}  // namespace kiln::kernels
