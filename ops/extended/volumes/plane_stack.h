// Float32 convolutions of volumes and their gradients, computed by the 2-D ones of ops/kernels.
//
// An output plane reads one input plane for each tap of the filter's depth. Stacked along the
// channels, those planes are one image, and the output plane is a 2-D convolution of it. For a
// filter [3, 3, 3, 16, 32], the image has 48 channels and the 2-D filter is [3, 3, 48, 32]. So the
// tile, its epilogue and Winograd's method all apply. The stacks are copied into scratch memory, a
// chunk of output planes at a time.
//
// A depthwise convolution must keep one input channel for each group. It takes one pass for each
// tap of the depth, with stacks of one plane, and adds the passes up.
#pragma once

#include <cstdint>

#include "ops/kernels/convolution.h"
#include "runtime/op/op.h"

namespace kiln {

// A convolution of NDHWC volumes with a [z.taps, y.taps, x.taps, group_in(), out_channels] filter.
struct VolumeConv {
  std::int64_t batch = 1;
  kernels::ConvAxis z{};
  kernels::ConvShape plane{};  // Of one plane with one tap of the depth. Its batch is 1.

  std::int64_t in_plane_size() const { return plane.offset(1, 0, 0); }
  std::int64_t out_plane_size() const { return plane.out_pixels() * plane.out_channels; }
  std::int64_t out_planes() const { return batch * z.out; }
  // The input plane that `tap` of an output plane reads, or -1 in the padding. Planes are counted
  // through the whole batch.
  std::int64_t source_plane(std::int64_t out_plane, std::int64_t tap) const {
    const std::int64_t depth = z.source(out_plane % z.out, tap);
    return z.inside(depth) ? (out_plane / z.out * z.in) + depth : -1;
  }
};

// Cuts a convolution into chunks and passes, and moves planes into and out of the stacks. No tensor
// may be empty.
class PlaneStack {
 public:
  explicit PlaneStack(const VolumeConv& conv);

  const VolumeConv& conv() const { return conv_; }
  std::int64_t passes() const { return conv_.z.taps / height_; }
  std::int64_t chunks() const { return divide_up(conv_.out_planes(), chunk_planes_); }
  // The output planes of a chunk. Only the last may have fewer than the first.
  kernels::Range chunk(std::int64_t index) const;
  // The 2-D convolution of one pass over a chunk.
  kernels::ConvShape shape_of_chunk(std::int64_t index) const;
  // The floats of a chunk's stacks, and of one pass's 2-D filter.
  std::int64_t stack_floats() const;
  std::int64_t filter_floats() const;

  void gather(const RunContext& run, const float* volume, kernels::Range planes, std::int64_t pass,
              float* stacks) const;
  // The transpose of gather(): adds the stacks to the planes that they stand for.
  void add_back(const RunContext& run, const float* stacks, kernels::Range planes,
                std::int64_t pass, float* volume) const;

  // Between the 3-D filter and the 2-D filter of a pass.
  void gather_filter(const float* filter, std::int64_t pass, float* flat) const;
  void add_back_filter(const float* flat, std::int64_t pass, float* filter) const;

 private:
  // A row of a plane lies in a stack as `pieces` runs of `floats`, with other planes' in between.
  struct RowLayout {
    std::int64_t pieces;
    std::int64_t floats;
  };
  RowLayout row_layout() const;

  VolumeConv conv_;
  std::int64_t height_;  // The planes in a stack.
  std::int64_t chunk_planes_;
};

// The floats of the packed filters of all passes, and their packing. `flat` is scratch memory of
// PlaneStack::filter_floats().
std::int64_t packed_volume_filter_floats(const PlaneStack& stack, kernels::ConvMethod method);
void pack_volume_filter(const RunContext& run, const PlaneStack& stack, kernels::ConvMethod method,
                        const float* filter, float* flat, float* packed);

// A convolution, or the gradient of its input, prepared for one shape.
class VolumeConvolution {
 public:
  VolumeConvolution(PrepareContext& context, const PlaneStack& stack, kernels::ConvMethod method);

  // The gradient takes no epilogue.
  void run(const RunContext& run, const float* input, const float* packed_filter,
           const kernels::ProductOutput& output) const;

 private:
  PlaneStack stack_;
  bool backward_;
  std::int64_t packed_floats_;  // Of one pass.
  kernels::Convolution full_;
  kernels::Convolution last_;
  ScratchBlock stacks_;
  ScratchBlock scratch_;
};

// The kernel that computes the filter's gradient from the volume in input 0 and the output's
// gradient in input 2.
Kernel prepare_volume_filter_gradient(PrepareContext& context, const PlaneStack& stack);

}  // namespace kiln
