// Tells AddressSanitizer which bytes of Kiln's own blocks are out of bounds. In any other build
// these do nothing.
#pragma once

#include <cstddef>

#include "runtime/base/sanitizers.h"

#if KILN_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace kiln {

inline constexpr bool kPoisonsMemory = KILN_ADDRESS_SANITIZER;

#if KILN_ADDRESS_SANITIZER
inline void poison(const void* start, std::size_t bytes) {
  __asan_poison_memory_region(start, bytes);
}
inline void unpoison(const void* start, std::size_t bytes) {
  __asan_unpoison_memory_region(start, bytes);
}
#else
inline void poison(const void* /*start*/, std::size_t /*bytes*/) {}
inline void unpoison(const void* /*start*/, std::size_t /*bytes*/) {}
#endif

}  // namespace kiln
