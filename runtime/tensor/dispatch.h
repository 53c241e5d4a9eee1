// From a DType, which is known at run time, to code that is compiled for its C++ type.
#pragma once

#include "runtime/tensor/dtype_set.h"

namespace kiln {

// Calls `body.operator()<T>()` for the C++ type of `dtype`, instantiating it only for `kSet`, and
// throws for any other dtype:
//   return dispatch<kFloats>(dtype, [&]<class T>() -> Kernel { ... });
template <DTypeSet kSet, DTypeSet kUntried = kSet, class Body>
decltype(auto) dispatch(DType dtype, const Body& body) {
  constexpr DType kNext = kUntried.first();
  if (dtype == kNext) return body.template operator()<ElementType<kNext>>();
  if constexpr (kUntried.size() > 1) {
    return dispatch<kSet, kUntried.without(kNext)>(dtype, body);
  } else {
    throw_unsupported_dtype(dtype, kSet);
  }
}

}  // namespace kiln
