#include "kiln/attributes.h"

#include <optional>

#include "runtime/base/check.h"
#include "runtime/graph/handle_access.h"
#include "runtime/op/attrs.h"

namespace kiln {
namespace {

// Nothing for an object, which no public getter reads.
std::optional<Attributes::Kind> public_kind(const AttrValue& value) {
  switch (value.kind()) {
    case AttrValue::Kind::kInt:
      return Attributes::Kind::kInt;
    case AttrValue::Kind::kFloat:
      return Attributes::Kind::kFloat;
    case AttrValue::Kind::kBool:
      return Attributes::Kind::kBool;
    case AttrValue::Kind::kString:
      return Attributes::Kind::kString;
    case AttrValue::Kind::kDType:
      return Attributes::Kind::kDType;
    case AttrValue::Kind::kShape:
      return Attributes::Kind::kShape;
    case AttrValue::Kind::kTensor:
      return Attributes::Kind::kTensor;
    case AttrValue::Kind::kInts:
      return Attributes::Kind::kInts;
    case AttrValue::Kind::kFloats:
      return Attributes::Kind::kFloats;
    case AttrValue::Kind::kStrings:
      return Attributes::Kind::kStrings;
    case AttrValue::Kind::kDTypes:
      return Attributes::Kind::kDTypes;
    case AttrValue::Kind::kShapes:
      return Attributes::Kind::kShapes;
    case AttrValue::Kind::kObject:
      break;
  }
  return std::nullopt;
}

}  // namespace

Attributes::Attributes() : attrs_(std::make_shared<const Attrs>()) {}

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  auto attrs = std::make_shared<Attrs>();
  for (const Attribute& attribute : attributes) {
    require(!attrs->has(attribute.name), "the attribute '", attribute.name, "' is given twice");
    std::visit([&](const auto& value) { attrs->set(attribute.name, value); }, attribute.value);
  }
  attrs_ = std::move(attrs);
}

bool Attributes::has(std::string_view name) const { return attrs_->has(name); }
std::int64_t Attributes::get_int(std::string_view name) const { return attrs_->get_int(name); }
float Attributes::get_float(std::string_view name) const { return attrs_->get_float(name); }
bool Attributes::get_bool(std::string_view name) const { return attrs_->get_bool(name); }
DType Attributes::get_dtype(std::string_view name) const { return attrs_->get_dtype(name); }
const Shape& Attributes::get_shape(std::string_view name) const { return attrs_->get_shape(name); }
const std::string& Attributes::get_string(std::string_view name) const {
  return attrs_->get_string(name);
}
const Tensor& Attributes::get_tensor(std::string_view name) const {
  return attrs_->get_tensor(name);
}
const std::vector<std::int64_t>& Attributes::get_ints(std::string_view name) const {
  return attrs_->get_ints(name);
}
const std::vector<float>& Attributes::get_floats(std::string_view name) const {
  return attrs_->get_floats(name);
}
const std::vector<std::string>& Attributes::get_strings(std::string_view name) const {
  return attrs_->get_strings(name);
}
const std::vector<DType>& Attributes::get_dtypes(std::string_view name) const {
  return attrs_->get_dtypes(name);
}
const std::vector<Shape>& Attributes::get_shapes(std::string_view name) const {
  return attrs_->get_shapes(name);
}

std::vector<std::string> Attributes::names() const {
  std::vector<std::string> names;
  for (const Attr& attr : *attrs_) {
    if (public_kind(attr.value)) names.push_back(attr.name);
  }
  return names;
}

Attributes::Kind Attributes::kind(std::string_view name) const {
  const AttrValue* value = attrs_->find(name);
  const std::optional<Kind> kind = value != nullptr ? public_kind(*value) : std::nullopt;
  if (!kind) fail("there is no attribute '", printable(name), "' that a getter can read");
  return *kind;
}

Attributes Operation::attributes() const {
  const Resolved resolved = HandleAccess::resolve(*this);
  const Node& node = *resolved.edge.node;
  auto visible = std::make_shared<Attrs>(node.runnable() ? derived_attrs(node) : Attrs());
  for (const Attr& attr : node.attrs) {
    const bool is_bookkeeping = attr.name.starts_with("_kiln");
    if (!is_bookkeeping && public_kind(attr.value)) visible->set(attr.name, attr.value);
  }
  Attributes attributes;
  attributes.attrs_ = std::move(visible);
  return attributes;
}

}  // namespace kiln
