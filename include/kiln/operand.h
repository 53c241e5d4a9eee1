/// \file
/// What the functions in kiln::ops take as inputs.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/handles.h"
#include "kiln/location.h"
#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// An input of an op. You never name this type; these convert to it:
///
/// | you write | it means |
/// | --- | --- |
/// | an Output or a Variable | that tensor |
/// | a Tensor | a new constant of that dtype |
/// | `2`, `0.5f`, `true` | a new constant in the dtype that the op needs, if the number fits it |
/// | `{-1, 784}`, `{{0, 0}, {1, 1}}`, `{}`, a Shape, a `std::vector` of numbers | likewise |
/// | `"text"`, a `std::string`, a `std::vector` of them | a new constant of strings |
/// | `{batch_size, 784}` | a stack of tensors and numbers |
///
/// Where the op leaves the dtype open, numbers become float32, int32 or bool, as in TensorFlow.
/// An Operand also records its line, which is how operators know theirs.
class Operand {
 public:
  /// A tensor of the graph.
  Operand(Output tensor, Location where = Location::here());
  /// A constant of the value's own dtype.
  Operand(Tensor value, Location where = Location::here());
  /// A number.
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, Location where = Location::here())
      : Operand(Numbers{Tensor::scalar(static_cast<Widest<T>>(number))}, where) {}
  /// A vector of numbers.
  template <Element T>
    requires(std::is_arithmetic_v<T> && !std::same_as<T, bool>)
  Operand(const std::vector<T>& numbers, Location where = Location::here())
      : Operand(Numbers{Tensor::of<T>({static_cast<std::int64_t>(numbers.size())}, numbers)},
                where) {}
  /// A string.
  template <class Text>
    requires(std::convertible_to<const Text&, std::string_view> && !std::is_null_pointer_v<Text>)
  Operand(const Text& text, Location where = Location::here())
      : Operand(Tensor::scalar<std::string_view>(text), where) {}
  /// A vector of strings.
  template <std::same_as<std::string> Text>
  Operand(const std::vector<Text>& strings, Location where = Location::here())
      : Operand(Tensor::of<Text>({static_cast<std::int64_t>(strings.size())}, strings), where) {}
  /// A shape's sizes; kAny becomes -1.
  Operand(const Shape& shape, Location where = Location::here());
  /// A list, stacked along a new first axis.
  Operand(std::initializer_list<Operand> items, Location where = Location::here());
  /// No input, where one is optional.
  Operand(std::nullopt_t none, Location where = Location::here());

  Operand(const Operand& other);                 ///< Copies.
  Operand(Operand&& other) noexcept;             ///< Moves.
  Operand& operator=(const Operand& other);      ///< Copies.
  Operand& operator=(Operand&& other) noexcept;  ///< Moves.
  ~Operand();

  /// False for `std::nullopt`.
  bool has_value() const { return kind_ != Kind::kNone; }
  /// The line where the operand was written.
  Location location() const { return location_; }

 private:
  friend struct OperandAccess;

  enum class Kind : std::uint8_t { kNone, kOutput, kTensor, kNumbers, kStack };
  struct Numbers {
    Tensor values;
  };
  template <class T>
  using Widest = std::conditional_t<std::same_as<T, bool>, bool,
                                    std::conditional_t<std::integral<T>, std::int64_t, double>>;
  explicit Operand(Numbers numbers, Location where);

  Kind kind_ = Kind::kNone;
  Location location_;
  Output output_;
  Tensor value_;
  std::vector<Operand> items_;
};

/// The inputs of an op that takes any number: a braced list, or a vector of Outputs or Variables.
class OperandList {
 public:
  /// A braced list.
  OperandList(std::initializer_list<Operand> items);
  /// A vector of tensors.
  OperandList(const std::vector<Output>& tensors);
  /// A vector of variables.
  OperandList(const std::vector<Variable>& variables);
  OperandList(const OperandList& other);                 ///< Copies.
  OperandList(OperandList&& other) noexcept;             ///< Moves.
  OperandList& operator=(const OperandList& other);      ///< Copies.
  OperandList& operator=(OperandList&& other) noexcept;  ///< Moves.
  ~OperandList();

  /// Appends an input.
  void push_back(const Operand& item);
  /// The number of inputs.
  std::size_t size() const { return items_.size(); }
  /// The input at `index`.
  const Operand& operator[](std::size_t index) const { return items_[index]; }
  /// The first input.
  const Operand* begin() const { return items_.data(); }
  /// Past the last input.
  const Operand* end() const { return items_.data() + items_.size(); }

 private:
  std::vector<Operand> items_;
};

namespace ops {

/// The options of an op that has no others. In every options struct, `name` comes last.
struct OpOptions {
  std::string name{};  ///< The node's name, made unique within its scope. By default, the op's.
};

}  // namespace ops
}  // namespace kiln

#pragma GCC visibility pop
