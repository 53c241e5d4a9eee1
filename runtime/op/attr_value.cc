#include <array>
#include <bit>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/op/attrs.h"
#include "runtime/op/key.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

using Kind = AttrValue::Kind;

constexpr std::size_t kSharedPtrOverhead = 16;

const char* describe(Kind kind) {
  static constexpr std::array kNames = {"an int",           "a float",           "a bool",
                                        "a dtype",          "a string",          "a shape",
                                        "a tensor",         "a list of ints",    "a list of floats",
                                        "a list of dtypes", "a list of strings", "a list of shapes",
                                        "of another kind"};
  return kNames[static_cast<std::size_t>(kind)];
}

bool is_list(Kind kind) { return kind >= Kind::kInts && kind <= Kind::kShapes; }

template <class T>
std::shared_ptr<const void> box(T value) {
  return std::make_shared<const T>(std::move(value));
}

// An empty list has no box.
template <class T>
std::shared_ptr<const void> box_list(std::vector<T> values) {
  return values.empty() ? nullptr : box(std::move(values));
}

template <class T>
std::size_t list_bytes(const std::vector<T>& values) {
  if (values.empty()) return 0;
  return heap_bytes(kSharedPtrOverhead + sizeof(values)) +
         heap_bytes(values.capacity() * sizeof(T));
}

template <class T, class Convert>
void append_list(std::string& key, const std::vector<T>& values, Convert convert) {
  append_key(key, static_cast<std::int64_t>(values.size()));
  for (const T& value : values) append_key(key, convert(value));
}

}  // namespace

AttrObject::AttrObject() : stamp_(unique_stamp()) {}

void AttrObject::append_key(std::string& key) const {
  kiln::append_key(key, static_cast<std::int64_t>(stamp_));
}

AttrValue::AttrValue(double value) : kind_(Kind::kFloat) {
  const FloatMode mode;
  // Volatile, so that the compiler cannot move the rounding to where the host's mode holds.
  const volatile double wide = value;
  const volatile auto rounded = static_cast<float>(wide);
  scalar_ = std::bit_cast<std::int32_t>(float{rounded});
}
AttrValue::AttrValue(DType value)
    : kind_(Kind::kDType), scalar_(static_cast<std::int64_t>(value)) {}
AttrValue::AttrValue(const char* value) : AttrValue(std::string(value)) {}
AttrValue::AttrValue(std::string value) : kind_(Kind::kString), boxed_(box(std::move(value))) {}
AttrValue::AttrValue(const Shape& value) : kind_(Kind::kShape), boxed_(box(value)) {}
AttrValue::AttrValue(const Tensor& value)
    : kind_(Kind::kTensor), boxed_(box(without_borrowing(value))) {}
AttrValue::AttrValue(std::vector<std::int64_t> values)
    : kind_(Kind::kInts), boxed_(box_list(std::move(values))) {}
AttrValue::AttrValue(std::vector<float> values)
    : kind_(Kind::kFloats), boxed_(box_list(std::move(values))) {}
AttrValue::AttrValue(std::vector<DType> values)
    : kind_(Kind::kDTypes), boxed_(box_list(std::move(values))) {}
AttrValue::AttrValue(std::vector<std::string> values)
    : kind_(Kind::kStrings), boxed_(box_list(std::move(values))) {}
AttrValue::AttrValue(std::vector<Shape> values)
    : kind_(Kind::kShapes), boxed_(box_list(std::move(values))) {}
AttrValue::AttrValue(const AttrValue& other) = default;
AttrValue& AttrValue::operator=(const AttrValue& other) = default;
AttrValue::~AttrValue() = default;

bool AttrValue::is_empty_list() const { return is_list(kind_) && !boxed_; }

bool AttrValue::fits(Kind kind) const {
  return kind == kind_ || (is_list(kind) && is_empty_list());
}

void AttrValue::expect(Kind kind) const {
  require(fits(kind), "must be ", describe(kind), ", but is ", describe(kind_));
}

template <class T>
const T& AttrValue::unbox(Kind kind) const {
  expect(kind);
  static const T empty{};
  return boxed_ ? *static_cast<const T*>(boxed_.get()) : empty;
}

std::int64_t AttrValue::as_int() const {
  expect(Kind::kInt);
  return scalar_;
}

float AttrValue::as_float() const {
  expect(Kind::kFloat);
  return std::bit_cast<float>(static_cast<std::int32_t>(scalar_));
}

bool AttrValue::as_bool() const {
  expect(Kind::kBool);
  return scalar_ != 0;
}

DType AttrValue::as_dtype() const {
  expect(Kind::kDType);
  return static_cast<DType>(scalar_);
}

const std::string& AttrValue::as_string() const { return unbox<std::string>(Kind::kString); }
const Shape& AttrValue::as_shape() const { return unbox<Shape>(Kind::kShape); }
const Tensor& AttrValue::as_tensor() const { return unbox<Tensor>(Kind::kTensor); }
const std::vector<std::int64_t>& AttrValue::as_ints() const {
  return unbox<std::vector<std::int64_t>>(Kind::kInts);
}
const std::vector<float>& AttrValue::as_floats() const {
  return unbox<std::vector<float>>(Kind::kFloats);
}
const std::vector<DType>& AttrValue::as_dtypes() const {
  return unbox<std::vector<DType>>(Kind::kDTypes);
}
const std::vector<std::string>& AttrValue::as_strings() const {
  return unbox<std::vector<std::string>>(Kind::kStrings);
}
const std::vector<Shape>& AttrValue::as_shapes() const {
  return unbox<std::vector<Shape>>(Kind::kShapes);
}

std::shared_ptr<const AttrObject> AttrValue::as_object() const {
  expect(Kind::kObject);
  return std::static_pointer_cast<const AttrObject>(boxed_);
}

void AttrValue::append_key(std::string& key) const {
  const auto itself = [](const auto& value) -> const auto& { return value; };
  key += static_cast<char>(kind_);
  switch (kind_) {
    case Kind::kString:
      return kiln::append_key(key, as_string());
    case Kind::kShape:
      return kiln::append_key(key, as_shape());
    case Kind::kTensor:
      return kiln::append_key(key, as_tensor());
    case Kind::kInts:
      return append_list(key, as_ints(), itself);
    case Kind::kFloats:
      return append_list(key, as_floats(), [](float x) { return std::bit_cast<std::int32_t>(x); });
    case Kind::kDTypes:
      return append_list(key, as_dtypes(), [](DType x) { return static_cast<std::int64_t>(x); });
    case Kind::kStrings:
      return append_list(key, as_strings(), itself);
    case Kind::kShapes:
      return append_list(key, as_shapes(), itself);
    case Kind::kObject:
      return as_object()->append_key(key);
    default:
      return kiln::append_key(key, scalar_);
  }
}

std::size_t AttrValue::bytes() const {
  switch (kind_) {
    case Kind::kString:
      return heap_bytes(kSharedPtrOverhead + sizeof(std::string)) + heap_bytes(as_string());
    case Kind::kShape:
      return heap_bytes(kSharedPtrOverhead + sizeof(Shape));
    case Kind::kTensor:
      return heap_bytes(kSharedPtrOverhead + sizeof(Tensor));
    case Kind::kInts:
      return list_bytes(as_ints());
    case Kind::kFloats:
      return list_bytes(as_floats());
    case Kind::kDTypes:
      return list_bytes(as_dtypes());
    case Kind::kStrings: {
      std::size_t total = list_bytes(as_strings());
      for (const std::string& text : as_strings()) total += heap_bytes(text);
      return total;
    }
    case Kind::kShapes:
      return list_bytes(as_shapes());
    case Kind::kObject:
      return as_object()->bytes();
    default:
      return 0;
  }
}

}  // namespace kiln
