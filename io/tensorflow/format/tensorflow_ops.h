// What TensorFlow's op list says of each op, for files that do not define their ops themselves.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "io/tensorflow/format/graph.pb.h"

namespace kiln::io {

// The op as TensorFlow 2.19 has it, or else 1.14 with tf.contrib. Its inputs have no names, and its
// attributes no types.
std::optional<tf::OpDef> tensorflow_op(std::string_view op);

// The attributes that TensorFlow added to the op after 1.14.
std::vector<std::string_view> newer_attrs(std::string_view op);

// Null if the op has no such attribute.
const tf::OpDef::AttrDef* find_attr_def(const tf::OpDef& definition, std::string_view name);

// How many tensors an input or an output of the definition stands for in `node`.
std::int64_t arg_length(const tf::NodeDef& node, const tf::OpDef& definition,
                        const tf::OpDef::ArgDef& arg);

// The type of the tensor at `index` among those; DT_INVALID if the node does not say.
int arg_type(const tf::NodeDef& node, const tf::OpDef& definition, const tf::OpDef::ArgDef& arg,
             std::int64_t index);

}  // namespace kiln::io
