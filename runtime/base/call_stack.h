// The calls that are in progress on this thread, as bare addresses. symbols.h gives them names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kiln {

inline constexpr std::size_t kDeepestCallStack = 64;

// The return addresses, the innermost first, up to kDeepestCallStack of them.
std::vector<std::uintptr_t> capture_call_stack();

}  // namespace kiln
