// ExtractImagePatches and ExtractVolumePatches. An image is treated as a volume of one plane.
//
// Windows of 2 over the row [a b c] give [[a b] [b c]].
#include <array>
#include <cstring>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/vision.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/vision/sliding.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// Planes, rows and columns.
using PatchAxes = std::array<WindowAxis, 3>;

PatchAxes patch_axes(const Attrs& attrs, const Shape& input) {
  PatchAxes axes = {WindowAxis{.input = 1, .output = 1}};
  const int rank = input.rank();
  for (int axis = 1; axis < rank - 1; ++axis) {
    axes[axis + 4 - rank] =
        sliding_axis(attrs, input, axis, window_value(attrs, "ksizes", rank, axis));
  }
  return axes;
}

// With SAME padding and strides so long that some input is left over, TensorFlow centres a volume's
// windows, as if the padding were negative. An image's start at the edge.
PatchAxes placed_patch_axes(const Attrs& attrs, const Shape& input) {
  PatchAxes axes = patch_axes(attrs, input);
  if (input.rank() == 4 || attrs.get_string("padding") != "SAME") return axes;
  for (WindowAxis& axis : axes) {
    axis.pad_before = (((axis.output - 1) * axis.stride) + axis.size - axis.input) / 2;
  }
  return axes;
}

template <int kRank>
void infer_patches(InferContext& context) {
  const Shape input = with_rank(context.shape(0), kRank, "the input");
  const PatchAxes axes = patch_axes(context.attrs(), input);
  Shape patches{input[0]};
  std::int64_t patch_size = input[kRank - 1];
  for (int axis = 5 - kRank; axis < 3; ++axis) {
    patches.push_back(axes[axis].output);
    patch_size = multiply_dims(patch_size, axes[axis].size);
  }
  patches.push_back(patch_size);
  context.add_output(context.dtype(0), patches);
}

// Copies one row of a window. `row` is null if it lies in the padding.
void copy_window_row(const WindowAxis& columns, std::int64_t output, const std::byte* row,
                     std::size_t pixel_bytes, std::byte* result) {
  const std::int64_t first = input_under(columns, output, 0);
  if (row != nullptr && columns.dilation == 1 && first >= 0 &&
      first + columns.size <= columns.input) {
    std::memcpy(result, row + (first * pixel_bytes), columns.size * pixel_bytes);
    return;
  }
  for (std::int64_t k = 0; k < columns.size; ++k, result += pixel_bytes) {
    const std::int64_t column = input_under(columns, output, k);
    if (row != nullptr && column >= 0) {
      std::memcpy(result, row + (column * pixel_bytes), pixel_bytes);
    } else {
      std::memset(result, 0, pixel_bytes);
    }
  }
}

// Copies the patch with that index among all those of the batch.
void copy_patch(const PatchAxes& axes, std::int64_t index, const std::byte* input,
                std::size_t pixel_bytes, std::byte* result) {
  const auto& [planes, rows, columns] = axes;
  const std::int64_t x = index % columns.output;
  const std::int64_t y = index / columns.output % rows.output;
  const std::int64_t z = index / columns.output / rows.output % planes.output;
  const std::int64_t volume = index / columns.output / rows.output / planes.output;
  for (std::int64_t i = 0; i < planes.size; ++i) {
    const std::int64_t plane = input_under(planes, z, i);
    for (std::int64_t j = 0; j < rows.size; ++j, result += columns.size * pixel_bytes) {
      const std::int64_t row = input_under(rows, y, j);
      const std::byte* source = nullptr;
      if (plane >= 0 && row >= 0) {
        const std::int64_t rows_before = (((volume * planes.input) + plane) * rows.input) + row;
        source = input + (rows_before * columns.input * pixel_bytes);
      }
      copy_window_row(columns, x, source, pixel_bytes, result);
    }
  }
}

Kernel prepare_patches(PrepareContext& context) {
  const Shape& to = context.output_shape(0);
  if (to.num_elements() == 0) return {};
  const int last = to.rank() - 1;
  const std::size_t pixel_bytes = byte_size(context.dtype(0), {context.shape(0)[last]});
  const std::size_t patch_bytes = byte_size(context.dtype(0), {to[last]});
  return [=, axes = placed_patch_axes(context.attrs(), context.shape(0)),
          patches = product_of_dims(to, 0, last)](RunContext& run) {
    const auto copy_patches = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        copy_patch(axes, i, run.input(0), pixel_bytes, run.output(0) + (i * patch_bytes));
      }
    };
    run.parallel_ranges(patches, 50 + (static_cast<double>(patch_bytes) / 4), copy_patches);
  };
}

// TensorFlow has no op for this. The patches of an image of pixel numbers say where each element
// came from. The numbers start at 1, so that the padding becomes segment -1, which is dropped.
template <int kRank>
void patches_gradient(GradientContext& context) {
  const Output shape = shape_tensor(context.input(0));
  const Output sides = shape[Slice(1, kRank - 1)];
  const Output pixels = ops::reduce_prod(sides);
  const Output numbers = ops::reshape(ops::range(1, pixels + 1), ops::concat({{1}, sides, {1}}, 0));
  const Output sources =
      ops::reshape(add_tensor(context.op().type(), {numbers}, context.attrs()), {-1}) - 1;
  const Output pieces =
      ops::reshape(context.grad(), {shape[0], ops::size(sources), shape[kRank - 1]});
  const Output sums = ops::unsorted_segment_sum(ops::transpose(pieces, {1, 0, 2}), sources, pixels);
  context.set(0, ops::reshape(ops::transpose(sums, {1, 0, 2}), shape));
}

}  // namespace

void register_patch_extraction_ops(OpRegistry& registry) {
  registry.add({.name = "ExtractImagePatches",
                .inputs = {input("T", kAllNumbers | kComplexes | kBools)},
                .attrs = {"ksizes", "strides", "rates", "padding"},
                .infer = infer_patches<4>,
                .prepare = prepare_patches,
                .gradient = patches_gradient<4>});
  registry.add({.name = "ExtractVolumePatches",
                .inputs = {input("T", kAllNumbers)},
                .attrs = {"ksizes", "strides", "padding"},
                .infer = infer_patches<5>,
                .prepare = prepare_patches,
                .gradient = patches_gradient<5>});
}

namespace ops {

Output extract_image_patches(const Operand& images, Size2D size,
                             const SlidingWindowOptions& options, Location where) {
  return add_tensor("ExtractImagePatches", {images},
                    sliding_attrs(options).set("ksizes", window_list(size, DataFormat::kNHWC)),
                    options.name, where);
}

Output extract_volume_patches(const Operand& volumes, const std::array<std::int64_t, 3>& size,
                              const VolumePatchesOptions& options, Location where) {
  const auto list = [](const std::array<std::int64_t, 3>& values) {
    return std::vector<std::int64_t>{1, values[0], values[1], values[2], 1};
  };
  return add_tensor("ExtractVolumePatches", {volumes},
                    {{"ksizes", list(size)},
                     {"strides", list(options.strides)},
                     {"padding", padding_name(options.padding)}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
