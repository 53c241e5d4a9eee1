// Refusing to recurse where the thread's stack would overflow.
#pragma once

#include <cstddef>
#include <string_view>

namespace kiln {

// The bytes that this thread's stack has beyond the reserve, which is enough to plan and run any
// one op, or to throw. Unbounded on a stack that the system does not know, such as a coroutine's.
// The first call on a thread allocates.
std::size_t spare_stack();

// Throws ResourceExhaustedError. `work` completes "too small to ...".
[[noreturn]] void throw_stack_too_small(std::string_view work);
// Calls throw_stack_too_small() if spare_stack() is 0.
void require_stack(std::string_view work);

}  // namespace kiln
