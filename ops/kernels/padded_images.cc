#include "ops/kernels/padded_images.h"

#include <algorithm>

namespace kiln::kernels {

bool PaddedImages::pays(const ConvShape& shape, const Target& target) {
  constexpr int64_t kFewChannels = 32;
  constexpr double kManyEdgeTiles = 0.2;
  const bool is_dilated = shape.y.dilation > 1 || shape.x.dilation > 1;
  if (shape.groups > 1 || shape.in_channels > kFewChannels || shape.x.taps == 1 || is_dilated ||
      shape.y.pad < 0 || shape.x.pad < 0 || shape.y.stride > shape.y.taps ||
      shape.x.stride > shape.x.taps || (shape.y.is_unpadded() && shape.x.is_unpadded())) {
    return false;
  }
  const auto inner_share = [](const ConvAxis& axis, int64_t lost) {
    return static_cast<double>(std::max<int64_t>(axis.interior().size() - lost, 0)) /
           static_cast<double>(axis.out);
  };
  return 1 - inner_share(shape.y, 0) * inner_share(shape.x, kTileRows - 1) > kManyEdgeTiles &&
         PaddedImages(shape).floats() * kFloatBytes <= target.l2_bytes * target.threads;
}

PaddedImages::PaddedImages(const ConvShape& shape) : given_(shape), padded_(shape) {
  for (ConvAxis* axis : {&padded_.y, &padded_.x}) {
    axis->pad = 0;
    axis->in = axis->source(axis->out - 1, axis->taps - 1) + 1;
  }
}

void PaddedImages::copy(const float* images, float* to, const Workers& workers) const {
  constexpr int64_t kFloatsPerTask = 4096;
  const int64_t channels = given_.in_channels;
  const int64_t left = std::min(given_.x.pad, padded_.x.in) * channels;
  const int64_t width = padded_.x.in * channels;
  const int64_t kept = std::min(given_.x.in * channels, width - left);
  const int64_t rows = padded_.batch * padded_.y.in;
  const int64_t tasks = std::min(rows, divide_up(floats(), kFloatsPerTask));
  workers.run(tasks, [&](int64_t task, int /*worker*/) {
    const Range mine = share(rows, tasks, task);
    std::fill_n(to + mine.begin * width, mine.size() * width, 0.0F);
    for (int64_t row = mine.begin; row < mine.end; ++row) {
      const int64_t y = row % padded_.y.in - given_.y.pad;
      if (!given_.y.inside(y)) continue;
      std::copy_n(images + given_.offset(row / padded_.y.in, y, 0), kept, to + row * width + left);
    }
  });
}

}  // namespace kiln::kernels
