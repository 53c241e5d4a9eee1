// Sets of dtypes, with which a signature says what it accepts and a kernel what it is compiled for.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "runtime/tensor/dtype_traits.h"

namespace kiln {

struct DTypeSet {
  static constexpr unsigned kCapacity = 32;

  std::uint32_t bits = 0;  // Bit n stands for the dtype whose number is n.

  static constexpr DTypeSet of(std::initializer_list<DType> dtypes) {
    DTypeSet set;
    for (const DType dtype : dtypes) set.bits |= 1U << static_cast<unsigned>(dtype);
    return set;
  }
  // The dtypes whose row of the table has `value` in `column`.
  template <class Value>
  static constexpr DTypeSet where(Value DTypeTraits::* column, Value value) {
    DTypeSet set;
    for (const DTypeTraits& row : detail::dtypes::kTable.rows) {
      if (row.*column == value) set.bits |= 1U << row.number;
    }
    return set;
  }

  constexpr bool contains(DType dtype) const {
    const auto number = static_cast<unsigned>(dtype);
    return number < kCapacity && (bits >> number & 1U) != 0;
  }
  constexpr int size() const { return std::popcount(bits); }
  // The member with the lowest number; kInvalid if the set is empty.
  constexpr DType first() const {
    return bits == 0 ? DType::kInvalid : static_cast<DType>(std::countr_zero(bits));
  }
  constexpr DTypeSet without(DType dtype) const { return {bits & ~of({dtype}).bits}; }
  constexpr DTypeSet operator|(DTypeSet other) const { return {bits | other.bits}; }
  constexpr DTypeSet operator&(DTypeSet other) const { return {bits & other.bits}; }
  constexpr bool operator==(const DTypeSet&) const = default;
  // "float32 or float64".
  std::string to_string() const;
};

// For kernels that compute: the dtypes that they are compiled for. A dtype that tensors merely
// store is in none of these sets.

inline constexpr DTypeSet kNumbersAndBool =
    DTypeSet::where(&DTypeTraits::support, DTypeSupport::kComputed);

constexpr DTypeSet computed_dtypes(DTypeCategory category) {
  return kNumbersAndBool & DTypeSet::where(&DTypeTraits::category, category);
}

inline constexpr DTypeSet kBools = computed_dtypes(DTypeCategory::kBool);
inline constexpr DTypeSet kFloats = computed_dtypes(DTypeCategory::kFloat);
inline constexpr DTypeSet kSigned = kFloats | computed_dtypes(DTypeCategory::kSigned);
inline constexpr DTypeSet kIntegers =
    computed_dtypes(DTypeCategory::kSigned) | computed_dtypes(DTypeCategory::kUnsigned);
inline constexpr DTypeSet kNumbers = kFloats | kIntegers;
// The dtypes that a public function takes or gives unless it is asked for more.
inline constexpr DTypeSet kCommonDTypes = kNumbersAndBool.without(DType::kUInt64);
// What TensorFlow allows for indices, axes and sizes.
inline constexpr DTypeSet kIndices = DTypeSet::of({DType::kInt32, DType::kInt64});

// The other dtypes. A kernel gets one only if its signature lists it.

constexpr DTypeSet dtypes_in(DTypeCategory category) {
  return DTypeSet::where(&DTypeTraits::category, category);
}

inline constexpr DTypeSet kStrings = dtypes_in(DTypeCategory::kString);
inline constexpr DTypeSet kComplexes = dtypes_in(DTypeCategory::kComplex);
inline constexpr DTypeSet kQuantized = dtypes_in(DTypeCategory::kQuantized);
inline constexpr DTypeSet kNarrowFloats = DTypeSet::of({DType::kFloat16, DType::kBFloat16});
inline constexpr DTypeSet kAllIntegers =
    dtypes_in(DTypeCategory::kSigned) | dtypes_in(DTypeCategory::kUnsigned);
// Every integer and real floating dtype.
inline constexpr DTypeSet kAllNumbers = kAllIntegers | kFloats | kNarrowFloats;

// Every dtype that a Tensor can hold.
inline constexpr DTypeSet kStorable =
    kNumbersAndBool | DTypeSet::where(&DTypeTraits::support, DTypeSupport::kStored);

// For kernels that copy or zero elements without looking at them, and work for any element size.
// That serves for strings too; see strings.h.
inline constexpr DTypeSet kByteCopyable = kStorable;

// The dtypes whose elements are nothing but their bytes, as a file holds them.
inline constexpr DTypeSet kPlainBytes = kStorable.without(DType::kString);

// Even dtypes that no Tensor holds. Only for an op that hands its inputs on unread.
inline constexpr DTypeSet kAnyDType = {~0U};

// The set, with the narrow dtypes that are computed in one of its members.
constexpr DTypeSet with_narrow_dtypes(DTypeSet set) {
  DTypeSet all = set;
  for (const DTypeTraits& row : detail::dtypes::kTable.rows) {
    if (row.widened != 0 && set.contains(static_cast<DType>(row.widened))) {
      all.bits |= 1U << row.number;
    }
  }
  return all;
}

[[noreturn]] void throw_unsupported_dtype(DType dtype, DTypeSet supported);

inline void require_dtype(DType dtype, DTypeSet supported) {
  if (!supported.contains(dtype)) throw_unsupported_dtype(dtype, supported);
}

}  // namespace kiln
