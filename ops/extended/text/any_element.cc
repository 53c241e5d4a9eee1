#include "ops/extended/text/any_element.h"

#include <type_traits>

#include "runtime/tensor/dispatch.h"

namespace kiln {

AnyElement any_element(DType dtype, const std::byte* elements, std::int64_t index) {
  return dispatch<kStorable>(dtype, [&]<class T>() -> AnyElement {
    const T element = reinterpret_cast<const T*>(elements)[index];
    if constexpr (kQuantized.contains(kDTypeOf<T>)) {
      return std::int64_t{element.value};
    } else if constexpr (kNarrowFloats.contains(kDTypeOf<T>)) {
      return static_cast<float>(element);
    } else if constexpr (kComplexes.contains(kDTypeOf<T>)) {
      return std::complex<double>(element);
    } else if constexpr (kAllIntegers.contains(kDTypeOf<T>)) {
      return std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>{element};
    } else {
      return element;
    }
  });
}

}  // namespace kiln
