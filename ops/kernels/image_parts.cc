#include "ops/kernels/image_parts.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// Writes the block's channels of some pixels, which are all in the image `index`.
void assemble_pixels(const ImageParts& image, int64_t index, Range pixels, const Sweep& sweep,
                     float* to) {
  const Range wanted = sweep.block().depth;
  int64_t first = 0;
  for (const auto& [data, channels] : image.parts) {
    const int64_t begin = std::max(first, wanted.begin);
    const int64_t end = std::min(first + channels, wanted.end);
    if (begin < end) {
      Epilogue steps = image.prologue;
      if (steps.scale != nullptr) steps.scale += index * image.scale_stride + begin;
      if (steps.bias != nullptr) steps.bias += begin;
      sweep.pack_kernels().copy_through(data + pixels.begin * channels + (begin - first), channels,
                                        static_cast<int>(pixels.size()), end - begin, steps,
                                        to + (begin - wanted.begin), sweep.scratch_stride());
    }
    first += channels;
    if (first >= wanted.end) return;
  }
}

}  // namespace

void sweep_parts(const ConvShape& shape, const ImageParts& image, Sweep& sweep) {
  const float* rows[kTileRows];
  for (int r = 0; r < kTileRows; ++r) rows[r] = sweep.scratch() + r * sweep.scratch_stride();
  sweep.strip().rows = rows;
  sweep.strip().shift = 0;
  const int64_t area = shape.y.in * shape.x.in;
  int64_t index = sweep.block().rows.begin / area;
  sweep.each_tile([&](int64_t first, int count) {
    for (int64_t pixel = first; pixel < first + count;) {
      if (pixel == (index + 1) * area) ++index;
      const int64_t end = std::min(first + count, (index + 1) * area);
      assemble_pixels(image, index, {pixel, end}, sweep,
                      sweep.scratch() + (pixel - first) * sweep.scratch_stride());
      pixel = end;
    }
  });
  sweep.strip().rows = nullptr;
}

}  // namespace kiln::kernels
