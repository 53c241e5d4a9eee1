// Which sanitizer, if any, this build runs under.
#pragma once

#include <absl/base/config.h>

// For code that does not compile without the sanitizer. Elsewhere, use the constants below.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#define KILN_ADDRESS_SANITIZER 1
#else
#define KILN_ADDRESS_SANITIZER 0
#endif
#ifdef ABSL_HAVE_THREAD_SANITIZER
#define KILN_THREAD_SANITIZER 1
#else
#define KILN_THREAD_SANITIZER 0
#endif
#define KILN_SANITIZED (KILN_ADDRESS_SANITIZER || KILN_THREAD_SANITIZER)

namespace kiln {

inline constexpr bool kHasThreadSanitizer = KILN_THREAD_SANITIZER;
inline constexpr bool kIsSanitized = KILN_SANITIZED;

}  // namespace kiln
