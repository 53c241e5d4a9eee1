// A node's attributes, under TensorFlow's names.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/tensor.h"
#include "runtime/base/function_ref.h"

namespace kiln {

// An attribute of a type that the runtime does not know: a fused kernel's program, a loop's body,
// or bytes from a file that are only kept for export. Immutable.
class AttrObject {
 public:
  virtual ~AttrObject() = default;
  // Appends bytes that are equal only for objects that mean the same. By default an object equals
  // only itself.
  virtual void append_key(std::string& key) const;
  virtual std::size_t bytes() const = 0;
  // A few words for the printed program.
  virtual std::string describe() const { return "..."; }
  // For an object that a rewrite makes from the sizes of tensors: the same object for a plan in
  // which each size has become `new_size(size)`. Null if it holds no size.
  virtual std::shared_ptr<const AttrObject> resized(
      FunctionRef<std::int64_t(std::int64_t)> /*new_size*/) const {
    return nullptr;
  }

 protected:
  AttrObject();

 private:
  std::uint64_t stamp_;
};

// Immutable and cheap to copy. A getter of the wrong kind throws InvalidArgumentError; an empty
// list is a list of any kind.
class AttrValue {
 public:
  enum class Kind : std::uint8_t {
    kInt,
    kFloat,
    kBool,
    kDType,
    kString,
    kShape,
    kTensor,
    kInts,
    kFloats,
    kDTypes,
    kStrings,
    kShapes,
    kObject,
  };

  template <std::integral T>
  AttrValue(T value)
      : kind_(std::same_as<T, bool> ? Kind::kBool : Kind::kInt),
        scalar_(static_cast<std::int64_t>(value)) {}
  AttrValue(double value);  // Kept as a float, as TensorFlow does.
  AttrValue(DType value);
  AttrValue(const char* value);
  AttrValue(std::string value);
  AttrValue(const Shape& value);
  AttrValue(const Tensor& value);  // Copied if it is borrowed.
  AttrValue(std::vector<std::int64_t> values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<Shape> values);
  template <class T>
    requires std::derived_from<std::remove_const_t<T>, AttrObject>
  AttrValue(std::shared_ptr<T> object)
      : kind_(Kind::kObject), boxed_(std::shared_ptr<const AttrObject>(std::move(object))) {}
  AttrValue(const AttrValue& other);
  AttrValue& operator=(const AttrValue& other);
  ~AttrValue();

  Kind kind() const { return kind_; }
  std::int64_t as_int() const;
  float as_float() const;
  bool as_bool() const;
  DType as_dtype() const;
  const std::string& as_string() const;
  const Shape& as_shape() const;
  const Tensor& as_tensor() const;
  const std::vector<std::int64_t>& as_ints() const;
  const std::vector<float>& as_floats() const;
  const std::vector<DType>& as_dtypes() const;
  const std::vector<std::string>& as_strings() const;
  const std::vector<Shape>& as_shapes() const;
  std::shared_ptr<const AttrObject> as_object() const;

  // Whether the getter for `kind` would succeed.
  bool fits(Kind kind) const;
  void append_key(std::string& key) const;
  // Heap bytes, without a tensor's elements, which may be shared.
  std::size_t bytes() const;

 private:
  void expect(Kind kind) const;
  bool is_empty_list() const;
  template <class T>
  const T& unbox(Kind kind) const;

  Kind kind_;
  std::int64_t scalar_ = 0;
  std::shared_ptr<const void> boxed_;
};

struct Attr {
  Attr(std::string_view name, const AttrValue& value);
  Attr(const Attr& other);
  Attr& operator=(const Attr& other);
  ~Attr();

  std::string name;
  AttrValue value;
};

// Attrs{{"axis", 1}, {"strides", std::vector<std::int64_t>{1, 2, 2, 1}}}. A getter throws
// InvalidArgumentError, naming the attribute, if it is missing or of another kind.
class Attrs {
 public:
  Attrs();
  Attrs(std::initializer_list<Attr> attrs);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  Attrs& set(std::string_view name, const AttrValue& value);
  void erase(std::string_view name);
  // Adds those of `defaults` that are missing here.
  void add_missing(const Attrs& defaults);

  const AttrValue* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t get_int(std::string_view name) const;
  float get_float(std::string_view name) const;
  bool get_bool(std::string_view name) const;
  DType get_dtype(std::string_view name) const;
  const std::string& get_string(std::string_view name) const;
  const Shape& get_shape(std::string_view name) const;
  const Tensor& get_tensor(std::string_view name) const;
  const std::vector<std::int64_t>& get_ints(std::string_view name) const;
  const std::vector<float>& get_floats(std::string_view name) const;
  const std::vector<DType>& get_dtypes(std::string_view name) const;
  const std::vector<std::string>& get_strings(std::string_view name) const;
  const std::vector<Shape>& get_shapes(std::string_view name) const;
  template <std::derived_from<AttrObject> T>
  std::shared_ptr<const T> get_object(std::string_view name) const {
    auto object =
        std::dynamic_pointer_cast<const T>(get(name, AttrValue::Kind::kObject).as_object());
    if (!object) throw_wrong_kind(name);
    return object;
  }

  // Sorted by name.
  const Attr* begin() const { return attrs_.data(); }
  const Attr* end() const { return attrs_.data() + attrs_.size(); }
  bool empty() const { return attrs_.empty(); }

  // Appends bytes that are equal only for attributes that mean the same. Names that begin with "_"
  // are annotations, and are left out.
  void append_key(std::string& key) const;
  std::size_t bytes() const;

 private:
  const AttrValue& get(std::string_view name, AttrValue::Kind kind) const;
  [[noreturn]] static void throw_wrong_kind(std::string_view name);

  std::vector<Attr> attrs_;
};

}  // namespace kiln
