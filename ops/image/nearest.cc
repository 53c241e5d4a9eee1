// ResizeNearestNeighbor. Its gradient is in resample.cc.
#include <cstring>

#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

using CopyPixels = void (*)(const std::byte* row, const std::vector<std::int32_t>& columns,
                            std::size_t pixel_bytes, std::byte* result);

// A size that the compiler knows saves a call for each pixel; 0 stands for any other.
template <std::size_t kBytes>
void copy_pixels(const std::byte* row, const std::vector<std::int32_t>& columns,
                 std::size_t pixel_bytes, std::byte* result) {
  const std::size_t bytes = kBytes != 0 ? kBytes : pixel_bytes;
  for (const std::int32_t column : columns) {
    std::memcpy(result, row + (column * bytes), bytes);
    result += bytes;
  }
}

CopyPixels copier_for(std::size_t pixel_bytes) {
  if (pixel_bytes == 1) return copy_pixels<1>;
  if (pixel_bytes == 3) return copy_pixels<3>;
  if (pixel_bytes == 4) return copy_pixels<4>;
  if (pixel_bytes == 8) return copy_pixels<8>;
  return pixel_bytes == 12 ? copy_pixels<12> : copy_pixels<0>;
}

void infer_nearest(InferContext& context) {
  context.add_output(context.dtype(0), resized_shape(context));
}

Kernel prepare_nearest(PrepareContext& context) {
  const Shape& from = context.shape(0);
  const Shape& to = context.output_shape(0);
  if (to.num_elements() == 0) return {};
  if (from == to) return prepare_view(context);
  const std::size_t pixel_bytes = byte_size(context.dtype(0), {from[3]});
  const std::size_t input_row_bytes = from[2] * pixel_bytes;
  const std::size_t row_bytes = to[2] * pixel_bytes;
  return [=, images = to[0], height = to[1], input_height = from[1], copy = copier_for(pixel_bytes),
          rows = nearest_pixels({context.attrs(), from[1], to[1]}),
          columns = nearest_pixels({context.attrs(), from[2], to[2]})](RunContext& run) {
    const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::int64_t previous = -1;
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t source = (row / height * input_height) + rows[row % height];
        std::byte* result = run.output(0) + (row * row_bytes);
        if (source == previous) {
          std::memcpy(result, result - row_bytes, row_bytes);
        } else {
          copy(run.input(0) + (source * input_row_bytes), columns, pixel_bytes, result);
        }
        previous = source;
      }
    };
    run.parallel_ranges(images * height, 20 + (static_cast<double>(row_bytes) / 8), copy_rows);
  };
}

void nearest_gradient(GradientContext& context) {
  context.set(0, add_tensor("ResizeNearestNeighborGrad",
                            {context.grad(), size_tensor(context.input(0))}, context.attrs()));
}

}  // namespace

void register_nearest_ops(OpRegistry& registry) {
  registry.add({.name = "ResizeNearestNeighbor",
                .inputs = resize_inputs(),
                .attrs = resize_attr_names(),
                .defaults = resize_attrs({}),
                .infer = infer_nearest,
                .prepare = prepare_nearest,
                .cost = cost_per_output_element<1>,
                .gradient = nearest_gradient});
}

namespace ops {

Output resize_nearest_neighbor(const Operand& images, const Operand& size,
                               const ResizeOptions& options, Location where) {
  return add_tensor("ResizeNearestNeighbor", {images, size}, resize_attrs(options), options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
