#include "runtime/op/attrs.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/op/key.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

Attr::Attr(std::string_view name, const AttrValue& value) : name(name), value(value) {}
Attr::Attr(const Attr& other) = default;
Attr& Attr::operator=(const Attr& other) = default;
Attr::~Attr() = default;

Attrs::Attrs() = default;
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

Attrs::Attrs(std::initializer_list<Attr> attrs) {
  attrs_.reserve(attrs.size());
  for (const Attr& attr : attrs) set(attr.name, attr.value);
}

Attrs& Attrs::set(std::string_view name, const AttrValue& value) {
  const auto place =
      std::lower_bound(attrs_.begin(), attrs_.end(), name,
                       [](const Attr& attr, std::string_view key) { return attr.name < key; });
  if (place != attrs_.end() && place->name == name) {
    place->value = value;
  } else {
    attrs_.insert(place, Attr(name, value));
  }
  return *this;
}

void Attrs::erase(std::string_view name) {
  std::erase_if(attrs_, [name](const Attr& attr) { return attr.name == name; });
}

void Attrs::add_missing(const Attrs& defaults) {
  for (const Attr& attr : defaults) {
    if (!has(attr.name)) set(attr.name, attr.value);
  }
  attrs_.shrink_to_fit();
}

const AttrValue* Attrs::find(std::string_view name) const {
  // A scan is quicker for the few that most nodes have, but a Case has one for each branch.
  constexpr std::size_t kMostScanned = 16;
  if (attrs_.size() > kMostScanned) {
    const auto place = std::ranges::lower_bound(attrs_, name, std::less(), &Attr::name);
    return place != attrs_.end() && place->name == name ? &place->value : nullptr;
  }
  for (const Attr& attr : attrs_) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

const AttrValue& Attrs::get(std::string_view name, AttrValue::Kind kind) const {
  const AttrValue* value = find(name);
  if (value == nullptr) fail("the attribute '", name, "' is missing");
  if (!value->fits(kind)) throw_wrong_kind(name);
  return *value;
}

void Attrs::throw_wrong_kind(std::string_view name) {
  fail("the attribute '", name, "' has a value of the wrong type");
}

std::int64_t Attrs::get_int(std::string_view name) const {
  return get(name, AttrValue::Kind::kInt).as_int();
}
float Attrs::get_float(std::string_view name) const {
  return get(name, AttrValue::Kind::kFloat).as_float();
}
bool Attrs::get_bool(std::string_view name) const {
  return get(name, AttrValue::Kind::kBool).as_bool();
}
DType Attrs::get_dtype(std::string_view name) const {
  return get(name, AttrValue::Kind::kDType).as_dtype();
}
const std::string& Attrs::get_string(std::string_view name) const {
  return get(name, AttrValue::Kind::kString).as_string();
}
const Shape& Attrs::get_shape(std::string_view name) const {
  return get(name, AttrValue::Kind::kShape).as_shape();
}
const Tensor& Attrs::get_tensor(std::string_view name) const {
  return get(name, AttrValue::Kind::kTensor).as_tensor();
}
const std::vector<std::int64_t>& Attrs::get_ints(std::string_view name) const {
  return get(name, AttrValue::Kind::kInts).as_ints();
}
const std::vector<float>& Attrs::get_floats(std::string_view name) const {
  return get(name, AttrValue::Kind::kFloats).as_floats();
}
const std::vector<DType>& Attrs::get_dtypes(std::string_view name) const {
  return get(name, AttrValue::Kind::kDTypes).as_dtypes();
}
const std::vector<std::string>& Attrs::get_strings(std::string_view name) const {
  return get(name, AttrValue::Kind::kStrings).as_strings();
}
const std::vector<Shape>& Attrs::get_shapes(std::string_view name) const {
  return get(name, AttrValue::Kind::kShapes).as_shapes();
}

void Attrs::append_key(std::string& key) const {
  for (const Attr& attr : attrs_) {
    if (attr.name.starts_with('_')) continue;
    kiln::append_key(key, attr.name);
    attr.value.append_key(key);
  }
  kiln::append_key(key, "");
}

std::size_t Attrs::bytes() const {
  std::size_t total = heap_bytes(attrs_.capacity() * sizeof(Attr));
  for (const Attr& attr : attrs_) total += heap_bytes(attr.name) + attr.value.bytes();
  return total;
}

}  // namespace kiln
