#include "io/tensorflow/format/attr_proto.h"

#include <memory>
#include <vector>

#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {
namespace {

using Kind = AttrValue::Kind;

AttrValue raw(const tf::AttrValue& proto) { return std::make_shared<RawAttr>(proto); }

AttrValue list_from_proto(const tf::AttrValue& proto) {
  const tf::AttrValue::ListValue& list = proto.list();
  if (list.b_size() > 0 || list.tensor_size() > 0 || list.func_size() > 0) return raw(proto);
  if (list.s_size() > 0) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (list.f_size() > 0) return std::vector<float>(list.f().begin(), list.f().end());
  if (list.type_size() > 0) {
    std::vector<DType> dtypes;
    for (const int type : list.type()) dtypes.push_back(static_cast<DType>(type));
    return dtypes;
  }
  if (list.shape_size() > 0) {
    std::vector<Shape> shapes;
    for (const auto& shape : list.shape()) shapes.push_back(shape_from_proto(shape));
    return shapes;
  }
  return std::vector<std::int64_t>(list.i().begin(), list.i().end());
}

void list_to_proto(const AttrValue& value, tf::AttrValue::ListValue& list) {
  if (value.kind() == Kind::kInts) {
    for (const std::int64_t item : value.as_ints()) list.add_i(item);
  } else if (value.kind() == Kind::kFloats) {
    for (const float item : value.as_floats()) list.add_f(item);
  } else if (value.kind() == Kind::kDTypes) {
    for (const DType item : value.as_dtypes()) list.add_type(dtype_to_proto(item));
  } else if (value.kind() == Kind::kStrings) {
    for (const std::string& item : value.as_strings()) list.add_s(item);
  } else {
    for (const Shape& item : value.as_shapes()) shape_to_proto(item, *list.add_shape());
  }
}

}  // namespace

void RawAttr::write_to(tf::AttrValue& proto) const { parse_binary(bytes_, proto); }

void RawAttr::append_key(std::string& key) const { key += cat("raw", bytes_.size(), ":", bytes_); }

AttrValue attr_from_proto(const tf::AttrValue& proto) {
  switch (proto.value_case()) {
    case tf::AttrValue::kS:
      return proto.s();
    case tf::AttrValue::kI:
      return proto.i();
    case tf::AttrValue::kF:
      return proto.f();
    case tf::AttrValue::kB:
      return proto.b();
    case tf::AttrValue::kType:
      return static_cast<DType>(proto.type());
    case tf::AttrValue::kShape:
      return shape_from_proto(proto.shape());
    case tf::AttrValue::kTensor:
      if (!is_supported(dtype_from_proto(proto.tensor().dtype()))) return raw(proto);
      return tensor_from_proto(proto.tensor());
    case tf::AttrValue::kList:
    case tf::AttrValue::VALUE_NOT_SET:  // How the oldest files write an empty list.
      return list_from_proto(proto);
    default:
      return raw(proto);
  }
}

void attr_to_proto(const AttrValue& value, tf::AttrValue& proto) {
  switch (value.kind()) {
    case Kind::kInt:
      proto.set_i(value.as_int());
      break;
    case Kind::kFloat:
      proto.set_f(value.as_float());
      break;
    case Kind::kBool:
      proto.set_b(value.as_bool());
      break;
    case Kind::kDType:
      proto.set_type(dtype_to_proto(value.as_dtype()));
      break;
    case Kind::kString:
      proto.set_s(value.as_string());
      break;
    case Kind::kShape:
      shape_to_proto(value.as_shape(), *proto.mutable_shape());
      break;
    case Kind::kTensor:
      tensor_to_proto(value.as_tensor(), *proto.mutable_tensor());
      break;
    case Kind::kObject: {
      const auto object = std::dynamic_pointer_cast<const RawAttr>(value.as_object());
      if (!object) throw UnimplementedError("it has an attribute that no file can hold");
      object->write_to(proto);
      break;
    }
    default:
      list_to_proto(value, *proto.mutable_list());
  }
}

const tf::AttrValue* find_attr(const tf::NodeDef& node, std::string_view name) {
  const tf::AttrValue* found = nullptr;  // As in any protobuf map, the last one counts.
  for (const tf::AttrEntry& entry : node.attr()) {
    if (entry.key() == name) found = &entry.value();
  }
  return found;
}

tf::AttrValue& reset_attr(tf::NodeDef& node, std::string_view name) {
  tf::AttrEntry* found = nullptr;
  for (tf::AttrEntry& entry : *node.mutable_attr()) {
    if (entry.key() == name) found = &entry;
  }
  if (found == nullptr) {
    found = node.add_attr();
    found->set_key(std::string(name));
  }
  found->clear_value();
  return *found->mutable_value();
}

void set_attr(tf::NodeDef& node, std::string_view name, const AttrValue& value) {
  attr_to_proto(value, reset_attr(node, name));
}

}  // namespace kiln::io
