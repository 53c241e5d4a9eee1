#include "ops/extended/common/kernel_args.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kiln {

Kernel KernelArgs::kernel(const PrepareContext& context, Function function) {
  Planned planned = {.op = &context.op(), .attrs = context.attrs()};
  for (int i = 0; i < context.input_count(); ++i) {
    planned.inputs.push_back({context.dtype(i), context.shape(i)});
  }
  for (int i = 0; i < context.output_count(); ++i) {
    planned.outputs.push_back({context.output_dtype(i), context.output_shape(i)});
  }
  return [function, planned = std::move(planned)](RunContext& run) {
    function(KernelArgs(planned, run));
  };
}

std::span<const std::int64_t> KernelArgs::ints(int index) const {
  const std::int64_t count = size(index);
  if (dtype(index) == DType::kInt64) {
    return {input<std::int64_t>(index), static_cast<std::size_t>(count)};
  }
  require_dtype(dtype(index), kIndices);
  const std::span<std::int64_t> wide = temporary(count);
  std::copy_n(input<std::int32_t>(index), count, wide.begin());
  return wide;
}

std::byte* KernelArgs::output_bytes(int index, const Shape& shape) const {
  const Shape& inferred = planned_.outputs[index].shape;
  if (!inferred.is_compatible_with(shape)) {
    throw InternalError(cat("output ", index, " was inferred as ", inferred, " but is ", shape));
  }
  return inferred.is_fully_defined() ? run_.output(index) : run_.allocate_output(index, shape);
}

std::byte* KernelArgs::zeroed_output_bytes(int index, const Shape& shape) const {
  std::byte* bytes = output_bytes(index, shape);
  std::fill_n(bytes, byte_size(output_dtype(index), shape), std::byte{0});
  return bytes;
}

void KernelArgs::set_output(int index, const Shape& shape, const void* elements) const {
  std::byte* bytes = output_bytes(index, shape);
  std::copy_n(static_cast<const std::byte*>(elements), byte_size(output_dtype(index), shape),
              bytes);
}

void KernelArgs::set_ints_output(int index, std::span<const std::int64_t> values) const {
  const Shape shape = {std::ssize(values)};
  if (output_dtype(index) == DType::kInt64) return set_output(index, shape, values.data());
  auto* next = output<std::int32_t>(index, shape);
  for (const std::int64_t value : values) {
    require(std::in_range<std::int32_t>(value), "the result ", value, " does not fit int32");
    *next++ = static_cast<std::int32_t>(value);
  }
}

std::byte* KernelArgs::temporary_bytes(std::int64_t count, std::size_t element_size) const {
  struct alignas(std::max_align_t) Block {
    std::byte bytes[alignof(std::max_align_t)];
  };
  const std::int64_t bytes = multiply_dims(count, static_cast<std::int64_t>(element_size));
  return reinterpret_cast<std::byte*>(
      run_.temporary<Block>(divide_up(bytes, sizeof(Block))).data());
}

void fill_with_copies(std::byte* target, std::int64_t count, const std::byte* value,
                      std::size_t bytes) {
  const std::size_t total = count * bytes;
  if (total == 0) return;
  std::memcpy(target, value, bytes);
  for (std::size_t done = bytes; done < total; done *= 2) {
    std::memcpy(target + done, target, std::min(done, total - done));
  }
}

}  // namespace kiln
