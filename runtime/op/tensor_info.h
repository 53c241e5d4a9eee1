// What shape rules and the planner know of a tensor.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

// The elements of an integer scalar or vector, of which only some may be known.
using PartialInts = std::vector<std::optional<std::int64_t>>;

// What is known of a tensor before it is computed.
struct TensorInfo {
  // For every kind, `dtype` and `shape` describe the numbers inside: a resource variable's handle
  // has the variable's dtype, and a list that of its elements.
  enum class Kind : std::uint8_t { kValue, kReferenceVariable, kResourceVariable, kList };

  DType dtype = DType::kInvalid;
  Kind kind = Kind::kValue;
  Shape shape{};
  std::shared_ptr<const Tensor> value{};  // Set if it is a constant.
  // Set if it is part of a shape computation, so that reshape(x, {shape(x)[0], 784}) has a width.
  std::shared_ptr<const PartialInts> partial_ints{};

  static TensorInfo of_constant(const Tensor& value);
  bool is_list() const { return kind == Kind::kList; }
  bool is_variable() const {
    return kind == Kind::kReferenceVariable || kind == Kind::kResourceVariable;
  }
};

// Whether the tensor's size is known, so that it can have a place in the arena.
bool has_static_shape(const TensorInfo& info);
// The size of such a tensor; 0 for any other, and for a token.
std::size_t static_bytes(const TensorInfo& info);

}  // namespace kiln
