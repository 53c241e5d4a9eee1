#include "runtime/base/call_stack.h"

#include <execinfo.h>

#include <algorithm>
#include <array>

namespace kiln {

[[gnu::noinline]] std::vector<std::uintptr_t> capture_call_stack() {
  // The first frames are this function's, and a sanitizer's if there is one.
  constexpr std::size_t kOwnFrames = 2;
  std::array<void*, kDeepestCallStack + kOwnFrames> frames{};
  void** const end = frames.data() + backtrace(frames.data(), frames.size());

  std::vector<std::uintptr_t> stack;
  stack.reserve(kDeepestCallStack);
  for (void** frame = std::find(frames.data(), end, __builtin_return_address(0));
       frame != end && stack.size() < kDeepestCallStack; ++frame) {
    stack.push_back(reinterpret_cast<std::uintptr_t>(*frame));
  }
  return stack;
}

}  // namespace kiln
