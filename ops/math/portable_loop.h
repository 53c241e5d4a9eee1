// Makes an elementwise op's loops, for all its dtypes, from one generic lambda. They are compiled
// once, serve where ops/kernels has nothing faster, and are what its loops are tested against.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "ops/kernels/loops/elementwise.h"
#include "runtime/tensor/dispatch.h"

namespace kiln {

struct PortableLoops {
  DTypeSet dtypes{};
  int arity = 0;  // Counts a parameter too.
  bool gives_bool = false;
  kernels::Loop (*for_dtype)(DType) = nullptr;
};

// Walks an operand, or stays on it if it is repeated.
template <class T>
struct OperandWalker {
  T next() { return *std::exchange(at, at + stride); }

  const T* at;
  std::int64_t stride;
};

template <class F, class... In>
void walk_operands(std::byte* out, std::int64_t count, OperandWalker<In>... operands) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto result = F{}(operands.next()...);
    // `out` may be an operand of another type.
    std::memcpy(out + (i * sizeof(result)), &result, sizeof(result));
  }
}

// The kernels::Loop that applies `F` to operands of the types `In`.
template <class F, class... In>
void portable_loop(void* out, const void* a, const void* b, const void* c, std::int64_t count,
                   unsigned repeated) {
  const void* const operands[] = {a, b, c};
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    walk_operands<F>(static_cast<std::byte*>(out), count,
                     OperandWalker<In>{static_cast<const In*>(operands[kIndex]),
                                       (repeated >> kIndex & 1U) != 0 ? 0 : 1}...);
  }(std::index_sequence_for<In...>());
}

// From a lambda of one, two or three operands, which must name its result type, T or bool:
//   loops<kFloats>([]<class T>(T x) -> T { return std::exp(x); })
template <DTypeSet kDTypes, class F>
constexpr PortableLoops loops(F /*function*/) {
  constexpr int kArity = std::is_invocable_v<F, float>          ? 1
                         : std::is_invocable_v<F, float, float> ? 2
                                                                : 3;
  constexpr bool kGivesBool = requires {
    requires std::is_same_v<decltype(F{}(0.0F)), bool>;
  } || requires { requires std::is_same_v<decltype(F{}(0.0F, 0.0F)), bool>; };
  return {kDTypes, kArity, kGivesBool, [](DType dtype) {
            return dispatch<kDTypes>(dtype, []<class T>() -> kernels::Loop {
              if constexpr (kArity == 1) {
                return portable_loop<F, T>;
              } else if constexpr (kArity == 2) {
                return portable_loop<F, T, T>;
              } else {
                return portable_loop<F, T, T, T>;
              }
            });
          }};
}

}  // namespace kiln
