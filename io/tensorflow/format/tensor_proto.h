// Dtypes, shapes and tensors, to and from their messages.
#pragma once

#include <cstdint>

#include "io/tensorflow/format/graph.pb.h"
#include "kiln/tensor.h"

namespace kiln::io {

// A reference type, such as DT_FLOAT_REF, gives the dtype of the value that it refers to.
DType dtype_from_proto(int type);
inline tf::DataType dtype_to_proto(DType dtype) { return static_cast<tf::DataType>(dtype); }

Shape shape_from_proto(const tf::TensorShapeProto& proto);
void shape_to_proto(const Shape& shape, tf::TensorShapeProto& proto);

// A message may list fewer values than its shape has, and its last value then repeats. This is the
// size of those repeats, which take memory but no room in the file. The dtype must be supported.
std::uint64_t implied_bytes(const tf::TensorProto& proto);
Tensor tensor_from_proto(const tf::TensorProto& proto);
void tensor_to_proto(const Tensor& tensor, tf::TensorProto& proto);

}  // namespace kiln::io
