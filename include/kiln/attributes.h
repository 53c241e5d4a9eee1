/// \file
/// The settings of a node. See Operation::attributes(), and kiln/custom_op.h.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

class Attrs;

/// A setting of one node, such as `{"alpha", 0.2}`.
struct Attribute {
  std::string name;  ///< Unique in its node.
  /// A `double` is kept as a float, as TensorFlow does.
  std::variant<std::int64_t, double, bool, std::string, DType, Shape, Tensor,
               std::vector<std::int64_t>, std::vector<float>>
      value;
};

/// A node's attributes. A getter allocates nothing, and throws InvalidArgumentError if the
/// attribute is missing or of another type.
class Attributes {
 public:
  /// The type of an attribute, which says which getter reads it.
  enum class Kind : std::uint8_t {
    kInt,      ///< get_int()
    kFloat,    ///< get_float()
    kBool,     ///< get_bool()
    kString,   ///< get_string()
    kDType,    ///< get_dtype()
    kShape,    ///< get_shape()
    kTensor,   ///< get_tensor()
    kInts,     ///< get_ints(). An empty list can be read as a list of any type.
    kFloats,   ///< get_floats()
    kStrings,  ///< get_strings()
    kDTypes,   ///< get_dtypes()
    kShapes,   ///< get_shapes()
  };

  /// None.
  Attributes();
  /// These: `{{"alpha", 0.2}, {"mode", "wrap"}}`.
  Attributes(std::initializer_list<Attribute> attributes);

  /// The names of those that a getter can read, sorted.
  std::vector<std::string> names() const;
  /// The type of one of names(). Throws InvalidArgumentError for any other name.
  Kind kind(std::string_view name) const;

  bool has(std::string_view name) const;                                   ///< Whether it is set.
  std::int64_t get_int(std::string_view name) const;                       ///< An integer.
  float get_float(std::string_view name) const;                            ///< A float.
  bool get_bool(std::string_view name) const;                              ///< A bool.
  const std::string& get_string(std::string_view name) const;              ///< A string.
  DType get_dtype(std::string_view name) const;                            ///< A dtype.
  const Shape& get_shape(std::string_view name) const;                     ///< A shape.
  const Tensor& get_tensor(std::string_view name) const;                   ///< A tensor.
  const std::vector<std::int64_t>& get_ints(std::string_view name) const;  ///< A list of integers.
  const std::vector<float>& get_floats(std::string_view name) const;       ///< A list of floats.
  const std::vector<std::string>& get_strings(std::string_view name) const;  ///< A list of strings.
  const std::vector<DType>& get_dtypes(std::string_view name) const;         ///< A list of dtypes.
  const std::vector<Shape>& get_shapes(std::string_view name) const;         ///< A list of shapes.

 private:
  friend class Operation;
  friend struct CustomOpAccess;
  std::shared_ptr<const Attrs> attrs_;
};

}  // namespace kiln

#pragma GCC visibility pop
