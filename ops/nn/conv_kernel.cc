#include "ops/nn/conv_kernel.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/cost_rules.h"
#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "ops/common/scalar_math.h"
#include "ops/kernels/convolution.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/winograd_gradient.h"
#include "ops/nn/conv_attr.h"
#include "ops/nn/conv_block.h"
#include "ops/nn/conv_parts.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using kernels::ConvAxis;
using kernels::ConvMethod;
using kernels::ConvShape;

bool has_empty_tensor(const ConvShape& s) {
  return std::min({s.batch, s.y.in, s.x.in, s.y.out, s.x.out, s.in_channels, s.out_channels}) == 0;
}

// Adds the terms that one tap contributes at one output pixel. `first` and `second` are the two
// tensors that the op reads, in the order of its inputs. Each pointer is at its pixel or tap.
template <class T>
void add_tap(const ConvShape& shape, ConvRole role, const T* first, const T* second, T* sums) {
  const std::int64_t group_in = shape.group_in();
  const std::int64_t group_out = shape.group_out();
  for (std::int64_t in = 0; in < shape.in_channels; ++in) {
    const std::int64_t out = in / group_in * group_out;
    const std::int64_t weight = (in % group_in * shape.out_channels) + out;
    for (std::int64_t c = 0; c < group_out; ++c) {
      if (role == ConvRole::kForward) {
        sums[out + c] += first[in] * second[weight + c];
      } else if (role == ConvRole::kInputGradient) {
        sums[in] += first[weight + c] * second[out + c];
      } else {
        sums[weight + c] += first[in] * second[out + c];
      }
    }
  }
}

template <class T>
void add_taps(const ConvShape& shape, ConvRole role, kernels::Range pixels, kernels::Range taps,
              const RunContext& run, ConvOffsets origin = {}) {
  for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const std::int64_t row = pixel / shape.x.out;
    for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const std::int64_t y = shape.y.source(row % shape.y.out, tap / shape.x.taps);
      const std::int64_t x = shape.x.source(pixel % shape.x.out, tap % shape.x.taps);
      if (!shape.y.inside(y) || !shape.x.inside(x)) continue;
      const std::int64_t image = origin.image + shape.offset(row / shape.y.out, y, x);
      const std::int64_t filter = origin.filter + (tap * shape.group_in() * shape.out_channels);
      const std::int64_t out = origin.output + (pixel * shape.out_channels);
      T* sums = run.output<T>(0);
      if (role == ConvRole::kForward) {
        add_tap(shape, role, run.input<T>(0) + image, run.input<T>(1) + filter, sums + out);
      } else if (role == ConvRole::kInputGradient) {
        add_tap(shape, role, run.input<T>(1) + filter, run.input<T>(2) + out, sums + image);
      } else {
        add_tap(shape, role, run.input<T>(0) + image, run.input<T>(2) + out, sums + filter);
      }
    }
  }
}

// Plain loops that follow the definition, for the dtypes and shapes that the tile does not take.
// Threads divide the taps of a filter's
// gradient, and otherwise the images, so that no two write one sum.
template <class T>
Kernel prepare_plain(PrepareContext& context, const ConvShape& shape, ConvRole role) {
  const std::size_t bytes = byte_size(context.output_dtype(0), context.output_shape(0));
  return [shape, role, bytes](RunContext& run) {
    std::memset(run.output(0), 0, bytes);
    if (has_empty_tensor(shape)) return;
    const bool by_tap = role == ConvRole::kFilterGradient;
    const std::int64_t area = shape.y.out * shape.x.out;
    const double cycles = static_cast<double>(by_tap ? shape.out_pixels() : area) *
                          static_cast<double>(by_tap ? 1 : shape.taps()) *
                          static_cast<double>(shape.group_in() * shape.out_channels);
    run.parallel_ranges(by_tap ? shape.taps() : shape.batch, cycles,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          if (by_tap) {
                            add_taps<T>(shape, role, {0, shape.out_pixels()}, {begin, end}, run);
                          } else {
                            add_taps<T>(shape, role, {begin * area, end * area}, {0, shape.taps()},
                                        run);
                          }
                        });
  };
}

Kernel prepare_filter_gradient(PrepareContext& context, const ConvShape& shape) {
  const kernels::FilterGradient gradient(shape, kernels::Target::host(context.threads()));
  const ScratchBlock scratch = reserve_floats(context, gradient.scratch_floats());
  return [gradient, scratch](RunContext& run) {
    gradient.run(run.input<float>(0), run.input<float>(2), run.output<float>(0),
                 run.scratch<float>(scratch), RunWorkers(run));
  };
}

// Without fusion, the filter is packed into scratch memory in every run.
Kernel prepare_unfused(PrepareContext& context, const ConvShape& shape, ConvMethod method) {
  const auto target = kernels::Target::host(context.threads());
  const kernels::Convolution convolution(shape, method, target);
  const ScratchBlock packed =
      reserve_floats(context, packed_filter_floats(shape, method, target.isa));
  const ScratchBlock scratch = reserve_floats(context, convolution.scratch_floats());
  return [=](RunContext& run) {
    const RunWorkers workers(run);
    pack_filter(shape, method, target.isa, run.input<float>(1), run.scratch<float>(packed),
                workers);
    convolution.run(run.input<float>(method.backward ? 2 : 0), run.scratch<float>(packed),
                    {run.output<float>(0)}, run.scratch<float>(scratch), workers);
  };
}

Kernel prepare_pack_filter(PrepareContext& context) {
  const ConvSpec conv = conv_spec_of(context.attrs());
  return [conv, isa = kernels::active_isa()](RunContext& run) {
    pack_filter(conv.shape, conv.method, isa, run.input<float>(0), run.output<float>(0),
                RunWorkers(run));
  };
}

double unfused_conv_cost(const SizedContext& context) {
  return direct_cost(conv_spec_of(context.attrs()).shape);
}

double fused_conv_cost(const SizedContext& context) {
  return unfused_conv_cost(context) + epilogue_cost(context);
}

Kernel prepare_fused_conv(PrepareContext& context) {
  const ConvSpec conv = conv_spec_of(context.attrs());
  const kernels::Convolution convolution(conv.shape, conv.method,
                                         kernels::Target::host(context.threads()));
  const ScratchBlock scratch = reserve_floats(context, convolution.scratch_floats());
  return [convolution, scratch, output = OutputBinding(context)](RunContext& run) {
    kernels::BoundChain chain;
    convolution.run(run.input<float>(0), run.input<float>(1), output.bind(run, chain),
                    run.scratch<float>(scratch), RunWorkers(run));
  };
}

void infer_winograd_gradient(InferContext& context) {
  const ConvShape shape = conv_spec_of(context.attrs()).shape;
  context.add_output(DType::kFloat32, {3, 3, shape.in_channels, shape.out_channels});
}

Kernel prepare_winograd_gradient(PrepareContext& context) {
  const kernels::WinogradFilterGradient gradient(conv_spec_of(context.attrs()).shape,
                                                 kernels::Target::host(context.threads()));
  const ScratchBlock scratch = reserve_floats(context, gradient.scratch_floats());
  return [gradient, scratch](RunContext& run) {
    gradient.run(run.input<float>(0), run.input<float>(1), run.output<float>(0),
                 run.scratch<float>(scratch), RunWorkers(run));
  };
}

void fuse_filter_gradient(Rewriter& rewriter, Instr& instr, const ConvShape& shape) {
  if (!rewriter.optimizations().winograd || !kernels::winograd_pays(shape, /*repacks=*/true)) {
    return;
  }
  rewriter.replace(instr.outputs[0],
                   rewriter.add("_WinogradFilterGradient", {instr.inputs[0], instr.inputs[2]},
                                conv_spec_attrs({shape, {.winograd = true}})));
}

ConvMethod best_method(const ConvShape& shape, bool backward, bool allow_winograd, bool repacks) {
  return allow_winograd && !backward && !repacks
             ? choose_method_for_kept_filter(shape)
             : choose_method(shape, backward, allow_winograd, repacks);
}

// A SizeRule for a forward convolution. Its shapes are the image's and the output's, and its
// parameters the filter's taps and the rest of what choose_method() asks.
std::int64_t forward_method(std::span<const Shape> shapes, std::span<const std::int64_t> fixed) {
  const Shape& image = shapes[0];
  const Shape& output = shapes[1];
  const auto axis = [&](int dimension, std::span<const std::int64_t> window) {
    return ConvAxis{.in = image[dimension],
                    .out = output[dimension],
                    .taps = window[0],
                    .stride = window[1],
                    .dilation = window[2]};
  };
  const ConvShape shape = {.batch = image[0],
                           .y = axis(1, fixed),
                           .x = axis(2, fixed.subspan(3)),
                           .in_channels = image[3],
                           .out_channels = output[3],
                           .groups = fixed[6]};
  // With the channels in the answer, they must stay the same too.
  const ConvMethod method = best_method(shape, false, true, fixed[7] != 0);
  return (100 * image[3]) +
         (method.winograd ? (10 * method.size.y.outputs) + method.size.x.outputs : 0);
}

}  // namespace

void check_conv_groups(std::int64_t channels, const Shape& filter) {
  const std::int64_t filter_in = filter[-2];
  const std::int64_t filter_out = filter[-1];
  if (channels == kAny || filter_in == kAny || channels == filter_in) return;
  require(channels > 0 && filter_in > 0 && channels % filter_in == 0, "the input has ", channels,
          " channels, which is no multiple of the ", filter_in, " that the filter ", filter,
          " takes");
  require(filter_out == kAny || filter_out % (channels / filter_in) == 0, "the filter's ",
          filter_out, " output channels do not divide among ", channels / filter_in, " groups");
}

ConvAxis conv_axis(const WindowAxis& axis) {
  return {.in = axis.input,
          .out = axis.output,
          .taps = axis.size,
          .stride = axis.stride,
          .dilation = axis.dilation,
          .pad = axis.pad_before};
}

bool runs_on_tile(DType dtype, const ConvShape& shape, ConvRole role) {
  constexpr std::int64_t kMostPhases = 4096;  // Each is a kernels::Product; see convolution.h.
  const std::int64_t phases =
      std::min(shape.y.taps, shape.y.stride) * std::min(shape.x.taps, shape.x.stride);
  return dtype == DType::kFloat32 && !has_empty_tensor(shape) &&
         (role != ConvRole::kInputGradient || phases <= kMostPhases);
}

ConvShape filter_part(ConvShape shape) {
  shape.batch = 1;
  for (ConvAxis* axis : {&shape.y, &shape.x}) {
    *axis = {.taps = axis->taps, .stride = axis->stride, .dilation = axis->dilation};
  }
  return shape;
}

void add_plain_terms(const RunContext& run, DType dtype, const ConvShape& shape, ConvRole role,
                     ConvOffsets origin) {
  dispatch<kFloats>(dtype, [&]<class T>() {
    add_taps<T>(shape, role, {0, shape.out_pixels()}, {0, shape.taps()}, run, origin);
  });
}

Kernel prepare_convolution(PrepareContext& context, const ConvShape& shape, ConvRole role) {
  const DType dtype = context.output_dtype(0);
  if (runs_on_tile(dtype, shape, role)) {
    if (role == ConvRole::kFilterGradient) return prepare_filter_gradient(context, shape);
    return prepare_unfused(context, shape, {.backward = role == ConvRole::kInputGradient});
  }
  return dispatch<kConvolvedDTypes>(
      dtype, [&]<class T>() { return prepare_plain<scalar::Wrapping<T>>(context, shape, role); });
}

double convolution_cost(const Shape& output, const Shape& filter) {
  if (output.num_elements() <= 0) return 0;
  return kMultiplyAddCost * known_elements(sub_shape(output, 0, 3)) * known_elements(filter);
}

void fuse_convolution(Rewriter& rewriter, Instr& instr, const ConvShape& shape, ConvRole role) {
  Value* filter = instr.inputs[1];
  if (role == ConvRole::kForward && !filter->open) rewriter.follows_sizes();
  if (!runs_on_tile(instr.outputs[0]->dtype(), shape, role)) return;
  if (role == ConvRole::kFilterGradient) return fuse_filter_gradient(rewriter, instr, shape);
  if (role == ConvRole::kForward) {
    rewriter.decide(forward_method, {instr.inputs[0]->shape(), instr.outputs[0]->shape()},
                    {shape.y.taps, shape.y.stride, shape.y.dilation, shape.x.taps, shape.x.stride,
                     shape.x.dilation, shape.groups, filter->invariant ? 0 : 1});
  }
  const bool backward = role == ConvRole::kInputGradient;
  const ConvMethod method =
      best_method(shape, backward, rewriter.optimizations().winograd, !filter->invariant);
  Attrs packing = conv_spec_attrs({filter_part(shape), method});
  packing.set("floats", packed_filter_floats(shape, method, kernels::active_isa()));
  Value* packed = rewriter.add("_PackFilter", {filter}, packing);
  const ConvSpec conv = {shape, method, instr.attrs->get_string("padding") == "SAME"};
  if (rewriter.optimizations().fuse_convolutions &&
      fuse_image_parts(rewriter, instr, conv, packed)) {
    return;
  }
  fuse_product(rewriter, instr, "_TiledConv2D", {instr.inputs[backward ? 2 : 0], packed},
               conv_spec_attrs(conv));
}

void register_fused_convolution_ops(OpRegistry& registry) {
  registry.add(packing_op("_PackFilter", prepare_pack_filter));
  OpDef tiled = fused_product_op("_TiledConv2D", prepare_fused_conv, fused_conv_cost);
  tiled.rewrites.fuse_blocks = fuse_depthwise_block;
  registry.add(std::move(tiled));
  registry.add({.name = "_WinogradFilterGradient",
                .inputs = {input(DType::kFloat32), input(DType::kFloat32)},
                .traits = {.internal = true},
                .infer = infer_winograd_gradient,
                .prepare = prepare_winograd_gradient,
                .cost = unfused_conv_cost,
                .gradient = kNoGradient});
}

}  // namespace kiln
