// Tells AddressSanitizer which bytes of Kiln's own blocks are out of bounds. In any other build
// these do nothing.
#pragma once

#include <absl/base/config.h>

#include <cstddef>

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace kiln {

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
inline constexpr bool kPoisonsMemory = true;
inline void poison(const void* start, std::size_t bytes) {
  __asan_poison_memory_region(start, bytes);
}
inline void unpoison(const void* start, std::size_t bytes) {
  __asan_unpoison_memory_region(start, bytes);
}
#else
inline constexpr bool kPoisonsMemory = false;
inline void poison(const void* /*start*/, std::size_t /*bytes*/) {}
inline void unpoison(const void* /*start*/, std::size_t /*bytes*/) {}
#endif

}  // namespace kiln
