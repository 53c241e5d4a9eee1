#include "ops/kernels/convolution.h"

#include <algorithm>
#include <numeric>

#include "ops/kernels/winograd_filter.h"

namespace kiln::kernels {
namespace {

// The taps along one axis that read a phase's pixels: `count` of them, `period` apart from `first`
// on.
struct PhaseTaps {
  int64_t first;
  int64_t period;
  int64_t count;
};

int64_t tap_period(const ConvAxis& axis) {
  return axis.stride / std::gcd(axis.stride, axis.dilation);
}

int64_t phase_count(const ConvAxis& axis) { return std::min(tap_period(axis), axis.taps); }

PhaseTaps phase_taps(const ConvAxis& axis, int64_t phase) {
  const int64_t period = tap_period(axis);
  return {phase, period, divide_up(axis.taps - phase, period)};
}

// The first input of a phase; the others follow at the stride.
int64_t first_input(const ConvAxis& axis, const PhaseTaps& taps) {
  return (axis.source(0, taps.first) % axis.stride + axis.stride) % axis.stride;
}

// The convolution that makes a phase's inputs from the outputs, with the taps in reverse.
ConvAxis backward_axis(const ConvAxis& axis, const PhaseTaps& taps) {
  const int64_t first = first_input(axis, taps);
  const int64_t dilation = axis.dilation / std::gcd(axis.stride, axis.dilation);
  const int64_t first_output = (first - axis.source(0, taps.first)) / axis.stride;
  return {.in = axis.out,
          .out = std::max<int64_t>(divide_up(axis.in - first, axis.stride), 0),
          .taps = taps.count,
          .dilation = dilation,
          .pad = (taps.count - 1) * dilation - first_output};
}

ConvShape backward_shape(const ConvShape& shape, const PhaseTaps& y, const PhaseTaps& x) {
  return {.batch = shape.batch,
          .y = backward_axis(shape.y, y),
          .x = backward_axis(shape.x, x),
          .in_channels = shape.out_channels,
          .out_channels = shape.in_channels,
          .groups = shape.groups};
}

// The forward convolution that is actually computed. With strides of 1 there is only one phase.
ConvShape computed_shape(const ConvShape& shape, bool backward) {
  return backward ? backward_shape(shape, phase_taps(shape.y, 0), phase_taps(shape.x, 0)) : shape;
}

// The packed floats of one tap of one group.
int64_t tap_floats(const ConvShape& shape, bool backward, Isa isa) {
  if (shape.lanewise()) return 1;
  const int64_t depth = backward ? shape.group_out() : shape.group_in();
  const int64_t columns = backward ? shape.group_in() : shape.group_out();
  return Panels(isa, is_narrow(depth, columns)).floats(depth, columns);
}

// Calls `body(y, x, offset)` for each phase, with the place of its packed filter.
template <class Body>
void each_phase(const ConvShape& shape, Isa isa, const Body& body) {
  int64_t offset = 0;
  for (int64_t phase_y = 0; phase_y < phase_count(shape.y); ++phase_y) {
    for (int64_t phase_x = 0; phase_x < phase_count(shape.x); ++phase_x) {
      const PhaseTaps y = phase_taps(shape.y, phase_y);
      const PhaseTaps x = phase_taps(shape.x, phase_x);
      body(y, x, offset);
      offset += y.count * x.count * shape.groups * tap_floats(shape, true, isa);
    }
  }
}

void pack_backward_phase(const ConvShape& shape, const PhaseTaps& y, const PhaseTaps& x, Isa isa,
                         const float* filter, float* packed, const Workers& workers) {
  const int64_t taps = y.count * x.count;
  const int64_t depth = shape.group_out();
  const Panels panels(isa, is_narrow(depth, shape.group_in()));
  const int64_t width = panels.width();
  workers.run(taps, [&](int64_t tap, int /*worker*/) {
    const int64_t tap_y = y.first + (y.count - 1 - tap / x.count) * y.period;
    const int64_t tap_x = x.first + (x.count - 1 - tap % x.count) * x.period;
    const float* from =
        filter + (tap_y * shape.x.taps + tap_x) * shape.group_in() * shape.out_channels;
    if (shape.lanewise()) {
      std::copy_n(from, shape.groups, packed + tap * shape.groups);
      return;
    }
    for (int64_t group = 0; group < shape.groups; ++group) {
      float* to = packed + group * taps * tap_floats(shape, true, isa) + tap * depth * width;
      panels.pack(from + group * depth, shape.out_channels, true, depth, shape.group_in(), to,
                  taps * depth * width);
    }
  });
}

}  // namespace

ConvMethod choose_method(const ConvShape& shape, bool backward, bool allow_winograd, bool repacks) {
  const bool unit_strides = shape.y.stride == 1 && shape.x.stride == 1;
  return {backward, allow_winograd && unit_strides &&
                        winograd_pays(computed_shape(shape, backward), repacks)};
}

ConvMethod choose_method_for_kept_filter(const ConvShape& shape) {
  const std::optional<WinogradSize> size = best_winograd_size(shape);
  return {.winograd = size.has_value(), .size = size.value_or(WinogradSize{})};
}

int64_t packed_filter_floats(const ConvShape& shape, ConvMethod method, Isa isa) {
  if (method.winograd) {
    const ConvShape computed = computed_shape(shape, method.backward);
    return multiply_dims(method.size.points(), winograd_point_floats(computed, method.size, isa));
  }
  return multiply_dims(shape.taps() * shape.groups, tap_floats(shape, method.backward, isa));
}

void pack_filter(const ConvShape& shape, ConvMethod method, Isa isa, const float* filter,
                 float* packed, const Workers& workers) {
  if (method.winograd) {
    pack_winograd_filter(computed_shape(shape, method.backward), method.size, isa, filter,
                         method.backward, packed, workers);
  } else if (method.backward) {
    each_phase(shape, isa, [&](const PhaseTaps& y, const PhaseTaps& x, int64_t offset) {
      pack_backward_phase(shape, y, x, isa, filter, packed + offset, workers);
    });
  } else if (shape.lanewise()) {
    std::copy_n(filter, shape.taps() * shape.groups, packed);
  } else {
    pack_matrices({.batch = shape.groups,
                   .columns = shape.group_out(),
                   .depth = shape.taps() * shape.group_in(),
                   .right = RightLayout::kPlain,
                   .narrow = is_narrow(shape.group_in(), shape.group_out())},
                  isa, {filter, shape.out_channels, shape.group_out()}, packed, workers);
  }
}

Convolution::Convolution(const ConvShape& shape, ConvMethod method, const Target& target)
    : shape_(shape), isa_(target.isa) {
  if (method.winograd) {
    scratch_floats_ = winograd_.emplace(computed_shape(shape, method.backward), method.size, target)
                          .scratch_floats();
  } else if (method.backward) {
    add_backward_phases(shape, target);
  } else {
    const ConvShape read =
        PaddedImages::pays(shape, target) ? padded_.emplace(shape).shape() : shape;
    phases_.push_back({read, std::nullopt, 0, Product(patch_product(read), target)});
  }
  if (phases_.size() == 1 && !phases_[0].scatter &&
      DepthwiseBlock::can_run(phases_[0].shape, target.isa)) {
    depthwise_.emplace(DepthwiseBlockShape{phases_[0].shape}, target);
  }
  for (const Phase& phase : phases_) {
    scratch_floats_ = std::max(scratch_floats_, phase.product.scratch_floats());
  }
}

void Convolution::add_backward_phases(const ConvShape& shape, const Target& target) {
  has_gaps_ = phase_count(shape.y) < shape.y.stride || phase_count(shape.x) < shape.x.stride;
  each_phase(shape, target.isa, [&](const PhaseTaps& y, const PhaseTaps& x, int64_t offset) {
    const ConvShape phase = backward_shape(shape, y, x);
    if (phase.out_pixels() == 0) return;
    ProductShape product = patch_product(phase);
    product.scattered = shape.y.stride > 1 || shape.x.stride > 1;
    std::optional<Scatter> scatter;
    if (product.scattered) {
      scatter = {shape.offset(0, first_input(shape.y, y), first_input(shape.x, x)),
                 shape.offset(1, 0, 0), shape.offset(0, std::min(shape.y.stride, shape.y.in), 0),
                 shape.offset(0, 0, std::min(shape.x.stride, shape.x.in))};
    }
    phases_.push_back({phase, scatter, offset, Product(product, target)});
  });
}

// Pixels that no tap reads get the epilogue of a zero sum. This writes that to every pixel, and the
// phases then overwrite their own.
void Convolution::fill_gaps(const ProductOutput& output, const Workers& workers) const {
  const auto sum_parts = table<TileKernels>(isa_).sum_parts;
  const int64_t channels = shape_.in_channels;
  workers.run(shape_.batch * shape_.y.in, [&](int64_t row, int /*worker*/) {
    std::fill_n(output.data + shape_.offset(0, row, 0), shape_.x.in * channels, 0.0F);
    for (int64_t x = 0; x < shape_.x.in; ++x) {
      sum_parts(nullptr, 0, 0, channels, output.epilogue, output.data, shape_.offset(0, row, x));
    }
  });
}

// No phase writes two neighbouring pixels, so the chain waits until all of them are done.
void Convolution::finish_scattered(const ProductOutput& output, const Workers& workers) const {
  const int64_t channels = shape_.in_channels;
  workers.run(shape_.batch * shape_.y.in, [&](int64_t row, int /*worker*/) {
    output.finish(channels, {row * shape_.x.in, (row + 1) * shape_.x.in}, {0, channels});
  });
}

void Convolution::run(const float* image, const float* packed_filter, const ProductOutput& output,
                      float* scratch, const Workers& workers) const {
  if (winograd_) {
    const ImageParts::Part whole = {image, winograd_->in_channels()};
    return winograd_->run({&whole, 1}, packed_filter, output, scratch, workers);
  }
  if (depthwise_ && !output.accumulate) {
    return depthwise_->run(image, {}, {packed_filter, output}, {}, scratch, workers);
  }
  if (padded_) {
    padded_->copy(image, scratch + scratch_floats_, workers);
    image = scratch + scratch_floats_;
  }
  const bool is_scattered = has_gaps_ || phases_.front().scatter;
  ProductOutput phase_output = output;
  if (is_scattered) phase_output.chain = nullptr;
  if (has_gaps_) fill_gaps(output, workers);
  for (const Phase& phase : phases_) {
    const Scatter* scatter = phase.scatter ? &*phase.scatter : nullptr;
    const Matrices filter = {
        .data = packed_filter + phase.filter_offset,
        .batch_stride = phase.shape.taps() * tap_floats(phase.shape, false, isa_)};
    phase.product.run([&](Sweep& sweep) { sweep_patches(phase.shape, image, scatter, sweep); },
                      filter, phase_output, scratch, workers);
  }
  if (is_scattered && output.chain != nullptr) finish_scattered(output, workers);
}

bool PartsConvolution::reads_parts(const ConvShape& shape, ConvMethod method) {
  return !method.backward && (method.winograd || takes_prologue(shape));
}

bool PartsConvolution::takes_prologue(const ConvShape& shape) {
  return shape.pointwise() && shape.groups == 1;
}

PartsConvolution::PartsConvolution(const ConvShape& shape, ConvMethod method, const Target& target)
    : shape_(shape) {
  if (method.winograd) {
    winograd_.emplace(shape, method.size, target);
    return;
  }
  ProductShape product = patch_product(shape);
  product.computes_left = true;
  pointwise_.emplace(product, target);
}

int64_t PartsConvolution::scratch_floats() const {
  return winograd_ ? winograd_->scratch_floats() : pointwise_->scratch_floats();
}

void PartsConvolution::run(const ImageParts& image, const float* packed_filter,
                           const ProductOutput& output, float* scratch,
                           const Workers& workers) const {
  if (winograd_) return winograd_->run(image.parts, packed_filter, output, scratch, workers);
  pointwise_->run([&](Sweep& sweep) { sweep_parts(shape_, image, sweep); }, {.data = packed_filter},
                  output, scratch, workers);
}

FilterGradient::FilterGradient(const ConvShape& shape, const Target& target)
    : shape_(shape), target_(target), product_(transposed_patch_product(shape), target) {}

int64_t FilterGradient::scratch_floats() const {
  if (!shape_.lanewise()) return product_.scratch_floats();
  return target_.threads * spread_stride(shape_.taps() * shape_.groups);
}

void FilterGradient::run(const float* image, const float* out_gradient, float* gradient,
                         float* scratch, const Workers& workers) const {
  if (shape_.lanewise()) {
    run_lanewise(image, out_gradient, gradient, scratch, workers);
    return;
  }
  product_.run([&](Sweep& sweep) { sweep_transposed_patches(shape_, image, sweep); },
               {out_gradient, shape_.out_channels, shape_.group_out()}, {.data = gradient}, scratch,
               workers);
}

// Each thread sums over a share of the pixels, in bands that fit the first cache.
void FilterGradient::run_lanewise(const float* image, const float* out_gradient, float* gradient,
                                  float* scratch, const Workers& workers) const {
  const int64_t channels = shape_.groups;
  const int64_t floats = shape_.taps() * channels;
  const int64_t band = divide_up(target_.l1_bytes / int64_t{sizeof(float)}, channels);
  const auto sum_products = table<PackKernels>(target_.isa).sum_lane_products;
  workers.run(target_.threads, [&](int64_t part, int /*worker*/) {
    float* sums = scratch + part * spread_stride(floats);
    std::fill_n(sums, floats, 0.0F);
    const Range mine = share(shape_.out_pixels(), target_.threads, part);
    for (int64_t first = mine.begin; first < mine.end; first += band) {
      for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
        const Range pixels = {first, std::min(first + band, mine.end)};
        each_run(shape_, image, tap, pixels, [&](Range run, const float* source) {
          if (source == nullptr) return;
          sum_products(source, shape_.x.stride * channels, out_gradient + run.begin * channels,
                       channels, run.size(), channels, sums + tap * channels);
        });
      }
    }
  });
  std::fill_n(gradient, floats, 0.0F);
  table<TileKernels>(target_.isa)
      .sum_parts(scratch, spread_stride(floats), target_.threads, floats, {}, gradient, 0);
}

}  // namespace kiln::kernels
