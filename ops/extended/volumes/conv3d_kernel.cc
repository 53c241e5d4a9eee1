#include "ops/extended/volumes/conv3d_kernel.h"

#include <algorithm>
#include <cstring>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "ops/nn/conv_attr.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

bool has_empty_volume(const VolumeConv& conv) {
  const kernels::ConvShape& s = conv.plane;
  return std::min({conv.batch, conv.z.in, conv.z.out, s.y.in, s.x.in, s.y.out, s.x.out,
                   s.in_channels, s.out_channels}) == 0;
}

bool stacks_planes(DType dtype, const VolumeConv& conv, ConvRole role) {
  return !has_empty_volume(conv) && runs_on_tile(dtype, conv.plane, role);
}

// Plain loops, for the dtypes and shapes that the tile does not take. Threads divide the taps of
// the depth for a filter's gradient, and otherwise the volumes, so that no two write one sum.
Kernel prepare_plain_volumes(PrepareContext& context, const VolumeConv& conv, ConvRole role) {
  const DType dtype = context.output_dtype(0);
  const std::size_t bytes = byte_size(dtype, context.output_shape(0));
  const auto add_planes = [=](const RunContext& run, kernels::Range planes, kernels::Range taps) {
    const std::int64_t tap_size =
        conv.plane.taps() * conv.plane.group_in() * conv.plane.out_channels;
    for (std::int64_t plane = planes.begin; plane < planes.end; ++plane) {
      for (std::int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const std::int64_t source = conv.source_plane(plane, tap);
        if (source < 0) continue;
        add_plain_terms(run, dtype, conv.plane, role,
                        {.image = source * conv.in_plane_size(),
                         .filter = tap * tap_size,
                         .output = plane * conv.out_plane_size()});
      }
    }
  };
  return [=](RunContext& run) {
    std::memset(run.output(0), 0, bytes);
    if (has_empty_volume(conv)) return;
    const bool by_tap = role == ConvRole::kFilterGradient;
    const std::int64_t count = by_tap ? conv.z.taps : conv.batch;
    run.parallel_ranges(count, volume_convolution_cost(conv) / static_cast<double>(count),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          if (by_tap) return add_planes(run, {0, conv.out_planes()}, {begin, end});
                          add_planes(run, {begin * conv.z.out, end * conv.z.out}, {0, conv.z.taps});
                        });
  };
}

// Without fusion, the filter is packed into scratch memory in every run.
Kernel prepare_unfused_volumes(PrepareContext& context, const PlaneStack& stack,
                               kernels::ConvMethod method) {
  const VolumeConvolution convolution(context, stack, method);
  const ScratchBlock flat = reserve_floats(context, stack.filter_floats());
  const ScratchBlock packed = reserve_floats(context, packed_volume_filter_floats(stack, method));
  return [=](RunContext& run) {
    pack_volume_filter(run, stack, method, run.input<float>(1), run.scratch<float>(flat),
                       run.scratch<float>(packed));
    convolution.run(run, run.input<float>(method.backward ? 2 : 0), run.scratch<float>(packed),
                    {.data = run.output<float>(0)});
  };
}

// The attributes of the internal ops: those of a 2-D convolution, and the rest as "planes".
Attrs volume_conv_attrs(const VolumeConv& conv, kernels::ConvMethod method) {
  const kernels::ConvAxis& z = conv.z;
  Attrs attrs = conv_spec_attrs({conv.plane, method});
  attrs.set("planes", std::vector<std::int64_t>{conv.batch, z.in, z.out, z.taps, z.stride,
                                                z.dilation, z.pad});
  return attrs;
}

VolumeConv volume_conv_of(const Attrs& attrs) {
  const std::vector<std::int64_t>& list = attrs.get_ints("planes");
  return {
      list[0], {list[1], list[2], list[3], list[4], list[5], list[6]}, conv_spec_of(attrs).shape};
}

Kernel prepare_pack_volume_filter(PrepareContext& context) {
  const PlaneStack stack(volume_conv_of(context.attrs()));
  const ScratchBlock flat = reserve_floats(context, stack.filter_floats());
  return [stack, flat, method = conv_spec_of(context.attrs()).method](RunContext& run) {
    pack_volume_filter(run, stack, method, run.input<float>(0), run.scratch<float>(flat),
                       run.output<float>(0));
  };
}

Kernel prepare_tiled_conv3d(PrepareContext& context) {
  const VolumeConvolution convolution(context, PlaneStack(volume_conv_of(context.attrs())),
                                      conv_spec_of(context.attrs()).method);
  return [convolution, output = OutputBinding(context)](RunContext& run) {
    kernels::BoundChain chain;
    convolution.run(run, run.input<float>(0), run.input<float>(1), output.bind(run, chain));
  };
}

double tiled_conv3d_cost(const SizedContext& context) {
  return volume_convolution_cost(volume_conv_of(context.attrs())) + epilogue_cost(context);
}

}  // namespace

Kernel prepare_volume_convolution(PrepareContext& context, const VolumeConv& conv, ConvRole role) {
  if (!stacks_planes(context.output_dtype(0), conv, role)) {
    return prepare_plain_volumes(context, conv, role);
  }
  const PlaneStack stack(conv);
  if (role == ConvRole::kFilterGradient) return prepare_volume_filter_gradient(context, stack);
  return prepare_unfused_volumes(context, stack, {.backward = role == ConvRole::kInputGradient});
}

void fuse_volume_convolution(Rewriter& rewriter, Instr& instr, const VolumeConv& conv,
                             ConvRole role) {
  if (role == ConvRole::kFilterGradient || !stacks_planes(instr.outputs[0]->dtype(), conv, role)) {
    return;
  }
  Value* filter = instr.inputs[1];
  const bool backward = role == ConvRole::kInputGradient;
  const PlaneStack stack(conv);
  const kernels::ConvMethod method = choose_method(
      stack.shape_of_chunk(0), backward, rewriter.optimizations().winograd, !filter->invariant);
  Attrs packing =
      volume_conv_attrs({.z = {.taps = conv.z.taps}, .plane = filter_part(conv.plane)}, method);
  packing.set("floats", packed_volume_filter_floats(stack, method));
  fuse_product(
      rewriter, instr, "_TiledConv3D",
      {instr.inputs[backward ? 2 : 0], rewriter.add("_PackVolumeFilter", {filter}, packing)},
      volume_conv_attrs(conv, method), backward ? WithEpilogue::kNo : WithEpilogue::kInRegisters);
}

double volume_convolution_cost(const VolumeConv& conv) {
  const kernels::ConvShape& s = conv.plane;
  double cost = kMultiplyAddCost;
  for (const std::int64_t factor : {conv.batch, conv.z.out, s.y.out, s.x.out, s.out_channels,
                                    conv.z.taps, s.y.taps, s.x.taps, s.group_in()}) {
    cost *= static_cast<double>(factor);
  }
  return cost;
}

void register_tiled_conv3d_ops(OpRegistry& registry) {
  registry.add(packing_op("_PackVolumeFilter", prepare_pack_volume_filter));
  registry.add(fused_product_op("_TiledConv3D", prepare_tiled_conv3d, tiled_conv3d_cost));
}

}  // namespace kiln
