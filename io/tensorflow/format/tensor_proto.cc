#include "io/tensorflow/format/tensor_proto.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <type_traits>

#include "io/files/bytes.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/strings.h"

namespace kiln::io {
namespace {

// The field in which a message lists elements of the type `T`.
template <class T>
const auto& listed_values(const tf::TensorProto& proto) {
  if constexpr (std::is_same_v<T, float>) {
    return proto.float_val();
  } else if constexpr (std::is_same_v<T, double>) {
    return proto.double_val();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return proto.int64_val();
  } else if constexpr (std::is_same_v<T, std::uint32_t>) {
    return proto.uint32_val();
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return proto.uint64_val();
  } else if constexpr (std::is_same_v<T, bool>) {
    return proto.bool_val();
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return proto.string_val();
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return proto.scomplex_val();
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return proto.dcomplex_val();
  } else if constexpr (NarrowFloat<T>) {
    return proto.half_val();
  } else {
    return proto.int_val();
  }
}

template <class T>
std::size_t listed_count(const tf::TensorProto& proto) {
  return listed_values<T>(proto).size() / (ComplexNumber<T> ? 2 : 1);
}

template <class T>
T listed_element(const tf::TensorProto& proto, int index) {
  const auto& listed = listed_values<T>(proto);
  if constexpr (ComplexNumber<T>) {
    return {listed[2 * index], listed[(2 * index) + 1]};
  } else if constexpr (NarrowFloat<T>) {
    return std::bit_cast<T>(static_cast<std::uint16_t>(listed[index]));
  } else if constexpr (QuantizedInteger<T>) {
    return {static_cast<decltype(T::value)>(listed[index])};
  } else {
    return static_cast<T>(listed[index]);
  }
}

// The content of a tensor of strings is all their lengths, as varints, and then their characters.
Tensor strings_from_content(std::string_view content, const Shape& shape) {
  const auto count = static_cast<std::size_t>(shape.num_elements());
  require_intact(count <= content.size(), "a constant of ", count, " strings has only ",
                 content.size(), " bytes");
  google::protobuf::io::CodedInputStream lengths(
      reinterpret_cast<const std::uint8_t*>(content.data()), static_cast<int>(content.size()));
  std::vector<std::uint32_t> sizes(count);
  for (std::uint32_t& size : sizes) {
    require_intact(lengths.ReadVarint32(&size),
                   "the lengths of a constant's strings are cut short");
  }
  std::vector<std::string_view> strings;
  strings.reserve(count);
  std::size_t offset = lengths.CurrentPosition();
  for (const std::uint32_t size : sizes) {
    strings.push_back(bytes_at(content, offset, size));
    offset += size;
  }
  return Tensor::of<std::string_view>(shape, strings);
}

Shape full_shape(const tf::TensorProto& proto) {
  const Shape shape = shape_from_proto(proto.tensor_shape());
  require(shape.is_fully_defined(), "a constant cannot have the shape ", shape);
  return shape;
}

}  // namespace

DType dtype_from_proto(int type) {
  constexpr int kReferenceOffset = tf::DT_FLOAT_REF - tf::DT_FLOAT;
  return static_cast<DType>(type > kReferenceOffset ? type - kReferenceOffset : type);
}

Shape shape_from_proto(const tf::TensorShapeProto& proto) {
  if (proto.unknown_rank()) return Shape::unknown();
  Shape shape;
  // TensorFlow's optimizer numbers unknown sizes from -2 downwards.
  for (const auto& dim : proto.dim()) shape.push_back(std::max<std::int64_t>(dim.size(), kAny));
  return shape;
}

void shape_to_proto(const Shape& shape, tf::TensorShapeProto& proto) {
  proto.Clear();
  proto.set_unknown_rank(!shape.has_rank());
  for (const std::int64_t size : shape) proto.add_dim()->set_size(size);
}

std::uint64_t implied_bytes(const tf::TensorProto& proto) {
  if (!proto.tensor_content().empty()) return 0;
  const DType dtype = dtype_from_proto(proto.dtype());
  const std::size_t bytes = byte_size(dtype, full_shape(proto));
  const std::size_t listed =
      dispatch<kStorable>(dtype, [&]<class T>() { return listed_count<T>(proto); });
  const std::size_t repeats = (bytes - std::min(listed * size_of(dtype), bytes)) / size_of(dtype);
  const bool repeats_text = dtype == DType::kString && listed > 0;
  const std::size_t each =
      size_of(dtype) + (repeats_text ? proto.string_val().rbegin()->size() : 0);
  std::uint64_t total = 0;
  return __builtin_mul_overflow(repeats, each, &total) ? UINT64_MAX : total;
}

Tensor tensor_from_proto(const tf::TensorProto& proto) {
  const DType dtype = dtype_from_proto(proto.dtype());
  const Shape shape = full_shape(proto);
  const std::size_t bytes = byte_size(dtype, shape);
  const std::string& content = proto.tensor_content();
  if (!content.empty() && dtype == DType::kString) return strings_from_content(content, shape);
  if (!content.empty() && content.size() != bytes) {
    throw DataLossError(cat("a ", dtype, " constant of shape ", shape, " needs ", bytes,
                            " bytes, but the file has ", content.size()));
  }
  Tensor tensor = TensorAccess::uninitialized(dtype, shape);
  if (!content.empty()) {
    std::memcpy(tensor.mutable_data(), content.data(), bytes);
    normalize_bools(tensor);
    return tensor;
  }
  dispatch<kStorable>(dtype, [&]<class T>() {
    const std::span values(static_cast<T*>(tensor.mutable_data()), tensor.num_elements());
    const std::size_t count = std::min(listed_count<T>(proto), values.size());
    for (std::size_t i = 0; i < count; ++i)
      values[i] = listed_element<T>(proto, static_cast<int>(i));
    std::ranges::fill(values.subspan(count), count > 0 ? values[count - 1] : T{});
  });
  own_characters(tensor);
  return tensor;
}

void tensor_to_proto(const Tensor& tensor, tf::TensorProto& proto) {
  proto.set_dtype(dtype_to_proto(tensor.dtype()));
  shape_to_proto(tensor.shape(), *proto.mutable_tensor_shape());
  if (tensor.dtype() != DType::kString) {
    proto.mutable_tensor_content()->assign(bytes_of(tensor));
    return;
  }
  for (const std::string_view text : tensor.values<std::string_view>()) {
    proto.add_string_val()->assign(text);
  }
}

}  // namespace kiln::io
