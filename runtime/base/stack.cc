#include "runtime/base/stack.h"

#include <pthread.h>

#include <cstdint>
#include <limits>

#include "runtime/base/check.h"
#include "runtime/base/sanitizers.h"

namespace kiln {
namespace {

// A sanitizer makes stack frames far larger.
constexpr std::size_t kStackReserve = std::size_t{kIsSanitized ? 96 : 32} << 10;

struct StackExtent {
  std::uintptr_t lowest = 0;
  std::size_t bytes = 0;
};

StackExtent ask_for_stack_extent() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<std::uintptr_t>(lowest), bytes};
}

const StackExtent& stack_extent() {
  thread_local const StackExtent kExtent = ask_for_stack_extent();
  return kExtent;
}

}  // namespace

std::size_t spare_stack() {
  const StackExtent& stack = stack_extent();
  const std::size_t left =
      reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - stack.lowest;
  if (left >= stack.bytes) return std::numeric_limits<std::size_t>::max();
  return left > kStackReserve ? left - kStackReserve : 0;
}

void throw_stack_too_small(std::string_view work) {
  throw ResourceExhaustedError(cat("this thread's stack of ", stack_extent().bytes >> 10,
                                   " KiB is too small to ", work,
                                   "; use a thread with a larger one"));
}

void require_stack(std::string_view work) {
  if (spare_stack() == 0) throw_stack_too_small(work);
}

}  // namespace kiln
