#include "io/graph/unsupported_outputs.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "io/graph/attr_proto.h"
#include "io/graph/tensor_proto.h"
#include "runtime/tensor/check.h"

namespace kiln::io {
namespace {

using DTypes = std::vector<DType>;

// A few bytes of a file can claim any number.
void check_count(std::int64_t count) {
  constexpr std::int64_t kMaxOutputs = 16384;
  if (count > kMaxOutputs) {
    throw ResourceExhaustedError(
        cat("it would have ", count, " outputs, which is past the limit of ", kMaxOutputs));
  }
}

const tf::AttrValue& first_attr(const tf::NodeDef& node,
                                std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const tf::AttrValue* value = find_attr(node, name)) return *value;
  }
  return tf::AttrValue::default_instance();
}

const tf::AttrValue& attr_or_default(const tf::NodeDef& node, const tf::OpDef& definition,
                                     const std::string& name) {
  if (const tf::AttrValue* value = find_attr(node, name)) return *value;
  for (const auto& attr : definition.attr()) {
    if (attr.name() == name) return attr.default_value();
  }
  return tf::AttrValue::default_instance();
}

void append_list(const tf::AttrValue& value, DTypes& dtypes) {
  check_count(std::ssize(dtypes) + value.list().type_size());
  for (const int type : value.list().type()) dtypes.push_back(dtype_from_proto(type));
}

DTypes defined_dtypes(const tf::NodeDef& node, const tf::OpDef& definition) {
  const auto attr = [&](const std::string& name) -> const tf::AttrValue& {
    return attr_or_default(node, definition, name);
  };
  DTypes dtypes;
  for (const auto& output : definition.output_arg()) {
    if (!output.type_list_attr().empty()) {
      append_list(attr(output.type_list_attr()), dtypes);
      continue;
    }
    const std::int64_t count = output.number_attr().empty()
                                   ? 1
                                   : std::max<std::int64_t>(attr(output.number_attr()).i(), 0);
    check_count(count);
    check_count(std::ssize(dtypes) + count);
    const int type = output.type_attr().empty() ? output.type() : attr(output.type_attr()).type();
    dtypes.insert(dtypes.end(), count, dtype_from_proto(type));
  }
  return dtypes;
}

// What the usual names of attributes say for certain.
DTypes listed_dtypes(const tf::NodeDef& node) {
  const std::string& op = node.op();
  const tf::AttrValue& type = first_attr(node, {"T"});
  const DType dtype = dtype_from_proto(type.type());
  if (op == "Switch" || op == "RefSwitch") return {dtype, dtype};
  if (op == "Merge" || op == "RefMerge") return {dtype, DType::kInt32};
  if (op == "Enter" || op == "Exit" || op == "NextIteration") return {dtype};
  if (op == "OptionalNone" || op == "OptionalFromValue") return {DType::kVariant};
  if (op == "TensorListPopBack") {
    return {DType::kVariant, dtype_from_proto(first_attr(node, {"element_dtype"}).type())};
  }
  DTypes dtypes;
  if (op == "While" || op == "StatelessWhile" || op == "IdentityN") append_list(type, dtypes);
  append_list(first_attr(node, {"Tout", "output_types", "component_types", "dtypes"}), dtypes);
  return dtypes;
}

DTypes guessed_dtypes(const tf::NodeDef& node, std::span<const OutputUse> uses) {
  DTypes dtypes = listed_dtypes(node);
  // One output at least, so that fetching it says which op is missing.
  std::int64_t count = std::max<std::int64_t>(
      {1, std::ssize(dtypes), first_attr(node, {"_output_shapes"}).list().shape_size()});
  for (const OutputUse& use : uses) count = std::max(count, std::int64_t{use.index} + 1);
  check_count(count);
  dtypes.resize(count, DType::kInvalid);
  for (const OutputUse& use : uses) {
    if (dtypes[use.index] == DType::kInvalid) dtypes[use.index] = use.dtype;
  }
  const DType likely = dtype_from_proto(
      first_attr(node, {"out_type", "output_type", "DstT", "Tout", "dtype", "T"}).type());
  std::ranges::replace(dtypes, DType::kInvalid, likely);
  return dtypes;
}

Shape shape_of_output(const tf::NodeDef& node, int index, int count) {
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
  const DTypes dtypes =
      definition != nullptr ? defined_dtypes(node, *definition) : guessed_dtypes(node, uses);
  const auto count = static_cast<int>(dtypes.size());
  std::vector<TensorInfo> outputs;
  outputs.reserve(count);
  for (int i = 0; i < count; ++i) {
    outputs.push_back({.dtype = dtypes[i], .shape = shape_of_output(node, i, count)});
  }
  return outputs;
}

}  // namespace kiln::io
