#include "io/tensorflow/import/nodes/unsupported_outputs.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/format/tensorflow_ops.h"
#include "io/tensorflow/import/nodes/named_outputs.h"
#include "runtime/base/check.h"

namespace kiln::io {
namespace {

using DTypes = std::vector<DType>;

const tf::AttrValue& first_attr(const tf::NodeDef& node,
                                std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const tf::AttrValue* value = find_attr(node, name)) return *value;
  }
  return tf::AttrValue::default_instance();
}

DTypes defined_dtypes(const tf::NodeDef& node, const tf::OpDef& definition) {
  DTypes dtypes;
  for (const auto& output : definition.output_arg()) {
    const std::int64_t length = arg_length(node, definition, output);
    check_output_count(std::ssize(dtypes) + length);
    for (std::int64_t i = 0; i < length; ++i) {
      dtypes.push_back(dtype_from_proto(arg_type(node, definition, output, i)));
    }
  }
  return dtypes;
}

// For an op that nothing defines: what the usual names of attributes say of its outputs.
DTypes listed_dtypes(const tf::NodeDef& node) {
  const auto& types =
      first_attr(node, {"Tout", "output_types", "component_types", "dtypes"}).list().type();
  // One output at least, so that fetching it says which op is missing.
  const int count =
      std::max({1, types.size(), first_attr(node, {"_output_shapes"}).list().shape_size()});
  check_output_count(count);
  DTypes dtypes(count, DType::kInvalid);
  std::ranges::transform(types, dtypes.begin(), dtype_from_proto);
  return dtypes;
}

// Adds what the node's consumers say, and guesses the dtypes that are still unknown.
DTypes completed_dtypes(DTypes dtypes, const tf::NodeDef& node, std::span<const OutputUse> uses) {
  std::int64_t count = std::ssize(dtypes);
  for (const OutputUse& use : uses) count = std::max(count, std::int64_t{use.index} + 1);
  check_output_count(count);
  dtypes.resize(count, DType::kInvalid);
  for (const OutputUse& use : uses) {
    if (dtypes[use.index] == DType::kInvalid) dtypes[use.index] = use.dtype;
  }
  const DType likely = dtype_from_proto(
      first_attr(node, {"out_type", "output_type", "DstT", "Tout", "dtype", "T"}).type());
  std::ranges::replace(dtypes, DType::kInvalid, likely);
  return dtypes;
}

DTypes output_dtypes(const tf::NodeDef& node, const tf::OpDef* in_file,
                     std::span<const OutputUse> uses) {
  if (in_file != nullptr) return defined_dtypes(node, *in_file);
  // The file's op may only share its name with TensorFlow's, so its consumers still count.
  const std::optional<tf::OpDef> known = tensorflow_op(node.op());
  return completed_dtypes(known ? defined_dtypes(node, *known) : listed_dtypes(node), node, uses);
}

Shape shape_of_output(const tf::NodeDef& node, int index, int count) {
  if (find_attr(node, kGuessedOutputOrder) != nullptr) return Shape::unknown();
  for (const std::string_view name : {"_output_shapes", "output_shapes"}) {
    const auto& shapes = first_attr(node, {name}).list().shape();
    if (shapes.size() == count) return shape_from_proto(shapes[index]);
  }
  const tf::AttrValue& shape = first_attr(node, {"shape"});
  if (node.op().starts_with("Placeholder") && shape.has_shape()) {
    return shape_from_proto(shape.shape());
  }
  return Shape::unknown();
}

}  // namespace

std::vector<TensorInfo> unsupported_outputs(const tf::NodeDef& node, const tf::OpDef* definition,
                                            std::span<const OutputUse> uses) {
  const DTypes dtypes = output_dtypes(node, definition, uses);
  const auto count = static_cast<int>(dtypes.size());
  std::vector<TensorInfo> outputs;
  outputs.reserve(count);
  for (int i = 0; i < count; ++i) {
    outputs.push_back({.dtype = dtypes[i], .shape = shape_of_output(node, i, count)});
  }
  return outputs;
}

DType unsupported_input_dtype(const tf::NodeDef& node, int position) {
  const std::optional<tf::OpDef> known = tensorflow_op(node.op());
  if (!known) {
    const auto& listed = attr_or_empty(node, "Tin").list().type();
    if (position < listed.size()) return dtype_from_proto(listed[position]);
    const tf::AttrValue& type = attr_or_empty(node, "T");
    if (position > 0) return DType::kInvalid;
    return dtype_from_proto(type.list().type().empty() ? type.type() : type.list().type(0));
  }
  std::int64_t index = position;
  for (const auto& input : known->input_arg()) {
    const std::int64_t length = arg_length(node, *known, input);
    if (index < length) return dtype_from_proto(arg_type(node, *known, input, index));
    index -= length;
  }
  return DType::kInvalid;
}

void check_output_count(std::int64_t count) {
  constexpr std::int64_t kMaxOutputs = 16384;
  if (count > kMaxOutputs) {
    throw ResourceExhaustedError(
        cat("it would have ", count, " outputs, which is past the limit of ", kMaxOutputs));
  }
}

}  // namespace kiln::io
