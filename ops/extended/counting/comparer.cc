#include "ops/extended/counting/comparer.h"

#include <functional>
#include <string_view>

#include "runtime/tensor/dispatch.h"

namespace kiln {
namespace {

template <class T>
const T& element_at(const std::byte* address) {
  return *reinterpret_cast<const T*>(address);
}

}  // namespace

ElementComparer ElementComparer::of(DType dtype) {
  return dispatch<kComparedDTypes>(dtype, []<class T>() -> ElementComparer {
    return {.size = sizeof(T),
            .equal = [](const std::byte* x,
                        const std::byte* y) { return element_at<T>(x) == element_at<T>(y); },
            .less = [](const std::byte* x,
                       const std::byte* y) { return element_at<T>(x) < element_at<T>(y); },
            .hash = [](const std::byte* x) -> std::uint64_t {
              return std::hash<T>()(element_at<T>(x));
            }};
  });
}

}  // namespace kiln
