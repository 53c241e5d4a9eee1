#include <algorithm>
#include <cstring>

#include "boundary.h"
#include "handles.h"
#include "kiln/error.h"

static_assert(KILN_MAX_RANK == kiln::kMaxRank);

kiln_tensor_t::kiln_tensor_t(kiln::Tensor tensor)
    : value(std::move(tensor)), shape(kiln::c_api::to_c(value.shape())) {}

namespace kiln::c_api {
namespace {

Shape from_c(const kiln_shape_t* shape) {
  const int rank = required(shape, "shape").rank;
  if (rank < 0 || rank > kMaxRank) {
    throw InvalidArgumentError("a tensor cannot have the rank " + std::to_string(rank));
  }
  return Shape(std::span(shape->dims).first(rank));
}

bool holds_strings(const kiln_tensor_t* tensor) { return kiln_tensor_dtype(tensor) == KILN_STRING; }

}  // namespace

kiln_shape_t to_c(const Shape& shape) {
  kiln_shape_t result{.rank = shape.rank(), .dims = {}};
  std::ranges::copy(shape, result.dims);
  return result;
}

extern "C" {

size_t kiln_dtype_size(kiln_dtype_t dtype) {
  return dtype == KILN_STRING ? 0 : size_of(static_cast<DType>(dtype));
}

kiln_tensor_t* kiln_tensor_create(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                  size_t bytes, kiln_error_t** error) {
  return result_of(error, [&] {
    return new kiln_tensor_t(
        Tensor::from_bytes(static_cast<DType>(dtype), from_c(shape), bytes_at(data, bytes)));
  });
}

kiln_tensor_t* kiln_tensor_borrow(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                  size_t bytes, kiln_error_t** error) {
  return result_of(error, [&] {
    return new kiln_tensor_t(
        Tensor::borrow(static_cast<DType>(dtype), from_c(shape), bytes_at(data, bytes)));
  });
}

kiln_tensor_t* kiln_tensor_adopt(kiln_dtype_t dtype, const kiln_shape_t* shape, const void* data,
                                 size_t bytes, void (*deleter)(void* context), void* context,
                                 kiln_error_t** error) {
  return result_of(error, [&] {
    if (deleter == nullptr) throw_null("deleter");
    // It calls the deleter if anything fails before the tensor has it, even its own allocation.
    const std::shared_ptr<void> owner(context, deleter);
    return new kiln_tensor_t(Tensor::adopt(static_cast<DType>(dtype), from_c(shape),
                                           bytes_at(data, bytes),
                                           [held = owner]() mutable { held.reset(); }));
  });
}

kiln_tensor_t* kiln_tensor_create_strings(const kiln_shape_t* shape, const char* const* strings,
                                          const size_t* lengths, size_t count,
                                          kiln_error_t** error) {
  return result_of(error, [&] {
    std::vector<std::string_view> views;
    for (const char* text : array_of(strings, count, "strings")) {
      const size_t length =
          lengths != nullptr ? lengths[views.size()] : std::strlen(text_of(text, "a string"));
      views.emplace_back(array_of(text, length, "a string").data(), length);
    }
    return new kiln_tensor_t(Tensor::of<std::string_view>(from_c(shape), views));
  });
}

void kiln_tensor_destroy(kiln_tensor_t* tensor) { delete tensor; }

kiln_dtype_t kiln_tensor_dtype(const kiln_tensor_t* tensor) {
  return tensor != nullptr ? static_cast<kiln_dtype_t>(tensor->value.dtype()) : 0;
}

const kiln_shape_t* kiln_tensor_shape(const kiln_tensor_t* tensor) {
  return tensor != nullptr ? &tensor->shape : nullptr;
}

size_t kiln_tensor_count(const kiln_tensor_t* tensor) {
  return tensor != nullptr ? tensor->value.num_elements() : 0;
}

const void* kiln_tensor_data(const kiln_tensor_t* tensor) {
  if (tensor == nullptr || holds_strings(tensor)) return nullptr;
  return result_of(nullptr, [&] { return tensor->value.data(); });
}

void* kiln_tensor_mutable_data(kiln_tensor_t* tensor, kiln_error_t** error) {
  return result_of(error, [&] {
    Tensor& value = required(tensor, "tensor").value;
    if (holds_strings(tensor)) throw InvalidArgumentError("a tensor's strings cannot be written");
    return value.mutable_data();
  });
}

const char* kiln_tensor_string(const kiln_tensor_t* tensor, size_t index, size_t* length) {
  const bool exists = holds_strings(tensor) && index < kiln_tensor_count(tensor);
  const std::string_view text = exists ? tensor->value.values<std::string_view>()[index] : "";
  if (length != nullptr) *length = text.size();
  if (!exists) return nullptr;
  return text.empty() ? "" : &text.front();
}

}  // extern "C"
}  // namespace kiln::c_api
