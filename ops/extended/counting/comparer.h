// Comparing elements whose dtype is known only at run time, so that a kernel is compiled once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tensor/dtype_set.h"

namespace kiln {

inline constexpr DTypeSet kComparedDTypes = kNumbersAndBool | kStrings;

struct ElementComparer {
  // Throws InvalidArgumentError for a dtype that is not in kComparedDTypes.
  static ElementComparer of(DType dtype);

  std::size_t size = 0;                                             // Of an element, in bytes.
  bool (*equal)(const std::byte* x, const std::byte* y) = nullptr;  // NaN equals nothing.
  bool (*less)(const std::byte* x, const std::byte* y) = nullptr;
  std::uint64_t (*hash)(const std::byte* x) = nullptr;
};

}  // namespace kiln
