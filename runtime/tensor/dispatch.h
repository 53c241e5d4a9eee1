// Sets of dtypes, and the step from a DType to a C++ type.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "kiln/dtype.h"

namespace kiln {

struct DTypeSet {
  std::uint32_t bits = 0;

  static constexpr DTypeSet of(std::initializer_list<DType> dtypes) {
    DTypeSet set;
    for (const DType dtype : dtypes) set.bits |= 1U << static_cast<unsigned>(dtype);
    return set;
  }
  constexpr bool contains(DType dtype) const {
    return static_cast<unsigned>(dtype) < 32 && (bits >> static_cast<unsigned>(dtype) & 1U) != 0;
  }
  constexpr DTypeSet operator|(DTypeSet other) const { return {bits | other.bits}; }
  // "float32 or float64".
  std::string to_string() const;
};

inline constexpr DTypeSet kFloats = DTypeSet::of({DType::kFloat32, DType::kFloat64});
inline constexpr DTypeSet kIndices = DTypeSet::of({DType::kInt32, DType::kInt64});
inline constexpr DTypeSet kSigned = kFloats | kIndices;
inline constexpr DTypeSet kIntegers = kIndices | DTypeSet::of({DType::kUInt8});
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
inline constexpr DTypeSet kAllDTypes = kNumbers | DTypeSet::of({DType::kBool});

[[noreturn]] void throw_unsupported_dtype(DType dtype, DTypeSet supported);

// Calls `body.operator()<T>()` for the C++ type of `dtype`, instantiating it only for `kSet`:
//   return dispatch<kFloats>(dtype, [&]<class T>() -> Kernel { ... });
template <DTypeSet kSet, class Body>
decltype(auto) dispatch(DType dtype, const Body& body) {
  if constexpr (kSet.contains(DType::kFloat32)) {
    if (dtype == DType::kFloat32) return body.template operator()<float>();
  }
  if constexpr (kSet.contains(DType::kFloat64)) {
    if (dtype == DType::kFloat64) return body.template operator()<double>();
  }
  if constexpr (kSet.contains(DType::kInt32)) {
    if (dtype == DType::kInt32) return body.template operator()<std::int32_t>();
  }
  if constexpr (kSet.contains(DType::kInt64)) {
    if (dtype == DType::kInt64) return body.template operator()<std::int64_t>();
  }
  if constexpr (kSet.contains(DType::kUInt8)) {
    if (dtype == DType::kUInt8) return body.template operator()<std::uint8_t>();
  }
  if constexpr (kSet.contains(DType::kBool)) {
    if (dtype == DType::kBool) return body.template operator()<bool>();
  }
  throw_unsupported_dtype(dtype, kSet);
}

}  // namespace kiln
