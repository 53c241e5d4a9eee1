#include "io/tensorflow/import/nodes/list_constants.h"

#include <limits>
#include <optional>

#include "io/files/wire_format.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {
namespace {

// Elements that repeat one value may stand for far more than the file holds.
constexpr std::uint64_t kMostImpliedListBytes = std::uint64_t{1} << 20;

struct ListLayout {
  DType dtype = DType::kInvalid;
  Shape element_shape{};
  std::int32_t size = 0;
  std::vector<std::int32_t> set_indices{};  // One for each of the stored tensors.
};

// A scalar variant is a field of its own, or else the tensor's content: a size, then the message.
std::optional<tf::VariantTensorDataProto> variant_in(const tf::TensorProto& tensor) {
  if (tensor.dtype() != tf::DT_VARIANT || !tensor.tensor_shape().dim().empty()) return std::nullopt;
  if (tensor.variant_val_size() == 1) return tensor.variant_val(0);
  std::string_view content = tensor.tensor_content();
  std::uint64_t size = 0;
  if (!take_varint(content, size) || size != content.size()) return std::nullopt;
  tf::VariantTensorDataProto variant;
  parse_binary(content, variant);
  return variant;
}

// The metadata is varints: the number of unset elements, their indices, the dtype and the largest
// size. The elements' shape follows as a message.
std::optional<ListLayout> read_list_layout(const tf::VariantTensorDataProto& list) {
  std::string_view rest = list.metadata();
  std::uint64_t unset_count = 0;
  if (!take_varint(rest, unset_count) || unset_count > rest.size()) return std::nullopt;
  const std::uint64_t size = unset_count + list.tensors_size();
  if (size > std::numeric_limits<std::int32_t>::max()) return std::nullopt;
  std::vector<bool> is_unset(size);
  for (std::uint64_t i = 0, index = 0; i < unset_count; ++i) {
    if (!take_varint(rest, index) || index >= size || is_unset[index]) return std::nullopt;
    is_unset[index] = true;
  }
  std::uint64_t dtype = 0;
  std::uint64_t most_elements = 0;
  tf::TensorShapeProto shape;
  if (!take_varint(rest, dtype) || dtype > tf::DataType_MAX || !take_varint(rest, most_elements) ||
      !shape.ParseFromArray(rest.data(), static_cast<int>(rest.size()))) {
    return std::nullopt;
  }
  ListLayout layout{.dtype = dtype_from_proto(static_cast<int>(dtype)),
                    .element_shape = shape_from_proto(shape),
                    .size = static_cast<std::int32_t>(size)};
  for (std::int32_t index = 0; index < layout.size; ++index) {
    if (!is_unset[index]) layout.set_indices.push_back(index);
  }
  return layout;
}

bool can_hold_elements(const tf::VariantTensorDataProto& list, const ListLayout& layout) {
  std::uint64_t implied = 0;
  for (const tf::TensorProto& element : list.tensors()) {
    if (dtype_from_proto(element.dtype()) != layout.dtype || !is_supported(layout.dtype) ||
        !layout.element_shape.is_compatible_with(shape_from_proto(element.tensor_shape()))) {
      return false;
    }
    implied += std::min(implied_bytes(element), kMostImpliedListBytes + 1);
  }
  return is_supported(layout.dtype) && implied <= kMostImpliedListBytes;
}

}  // namespace

const Node* add_list_constant(NodeAdder& adder, const Site& site, const Attrs& attrs) {
  const AttrValue* value = attrs.find("value");
  if (value == nullptr || value->kind() != AttrValue::Kind::kObject || !site.inputs.empty()) {
    return nullptr;
  }
  tf::AttrValue proto;
  attr_to_proto(*value, proto);
  const auto stored = variant_in(proto.tensor()).value_or(tf::VariantTensorDataProto());
  if (stored.type_name() != "tensorflow::TensorList") return nullptr;
  const std::optional<ListLayout> layout = read_list_layout(stored);
  if (!layout || !can_hold_elements(stored, *layout)) return nullptr;

  const auto add_number = [&](const char* name, std::int32_t number) {
    return adder.add_constant(site.part(name), Tensor::scalar(number));
  };
  const Site reserve = site.part("reserve", {adder.add_element_shape(site, layout->element_shape),
                                             add_number("size", layout->size)});
  Edge list{adder.add_op("TensorListReserve", reserve, {{"element_dtype", layout->dtype}}), 0};
  for (int i = 0; i < stored.tensors_size(); ++i) {
    const Edge item = adder.add_constant(site.part("item"), tensor_from_proto(stored.tensors(i)));
    const Edge index = add_number("index", layout->set_indices[i]);
    list = {adder.add_op("TensorListSetItem", site.part("set", {list, index, item})), 0};
  }
  Site named = site;
  named.inputs = {list};
  return adder.add_identity(named);
}

}  // namespace kiln::io
