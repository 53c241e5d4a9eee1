#include "io/tensorflow/format/tensor_proto.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "io/files/bytes.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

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
  } else if constexpr (std::is_same_v<T, bool>) {
    return proto.bool_val();
  } else {
    // TensorFlow lists here the integers that an int32 can hold. Other dtypes have their own
    // fields.
    static_assert(std::is_integral_v<T> && std::numeric_limits<T>::digits <= 31);
    return proto.int_val();
  }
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
  const std::size_t listed = dispatch<kByteCopyable>(
      dtype, [&]<class T>() -> std::size_t { return listed_values<T>(proto).size() * sizeof(T); });
  return bytes - std::min(listed, bytes);
}

Tensor tensor_from_proto(const tf::TensorProto& proto) {
  const DType dtype = dtype_from_proto(proto.dtype());
  const Shape shape = full_shape(proto);
  const std::size_t bytes = byte_size(dtype, shape);
  const std::string& content = proto.tensor_content();
  if (!content.empty() && content.size() != bytes) {
    throw DataLossError(cat("a ", dtype, " constant of shape ", shape, " needs ", bytes,
                            " bytes, but the file has ", content.size()));
  }
  Tensor tensor = tensor_for_bytes(dtype, shape);
  if (!content.empty()) {
    std::memcpy(tensor.mutable_data(), content.data(), bytes);
    normalize_bools(tensor);
    return tensor;
  }
  dispatch<kByteCopyable>(dtype, [&]<class T>() {
    const auto& listed = listed_values<T>(proto);
    const std::span<T> values = tensor.mutable_values<T>();
    const std::size_t count = std::min<std::size_t>(listed.size(), values.size());
    std::copy_n(listed.begin(), count, values.begin());
    std::ranges::fill(values.subspan(count), count > 0 ? values[count - 1] : T{});
  });
  return tensor;
}

void tensor_to_proto(const Tensor& tensor, tf::TensorProto& proto) {
  proto.set_dtype(dtype_to_proto(tensor.dtype()));
  shape_to_proto(tensor.shape(), *proto.mutable_tensor_shape());
  proto.mutable_tensor_content()->assign(bytes_of(tensor));
}

}  // namespace kiln::io
