#include "tests/runtime/exec/thread_pool_faults.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <new>

namespace kiln::test {
namespace {

constinit std::atomic<bool> is_failing = false;
constinit std::atomic<Resource> scarce_resource = Resource::kMemory;
constinit std::atomic<int> successes_left = 0;
constinit std::atomic<bool> fails_for_good = false;

bool refuses(Resource resource) {
  // Relaxed, so that these hide no race from ThreadSanitizer.
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (!is_failing.load(kRelaxed) || resource != scarce_resource.load(kRelaxed)) return false;
  const int left = successes_left.fetch_sub(1, kRelaxed);
  return left == 0 || (left < 0 && fails_for_good.load(kRelaxed));
}

void request_memory() {
  if (refuses(Resource::kMemory)) throw std::bad_alloc();
}

}  // namespace

void start_failing(Resource resource, int successes, bool for_good) {
  scarce_resource = resource;
  successes_left = successes;
  fails_for_good = for_good;
  is_failing = true;
}

bool stop_failing() {
  is_failing = false;
  return successes_left < 0;
}

}  // namespace kiln::test

// These names belong to the linker's --wrap option, the C library and the sanitizers.
// NOLINTBEGIN(readability-*)
extern "C" {

void* __real__Znwm(std::size_t size);
void* __wrap__Znwm(std::size_t size) {
  kiln::test::request_memory();
  return __real__Znwm(size);
}

void* __real__ZnwmSt11align_val_t(std::size_t size, std::align_val_t alignment);
void* __wrap__ZnwmSt11align_val_t(std::size_t size, std::align_val_t alignment) {
  kiln::test::request_memory();
  return __real__ZnwmSt11align_val_t(size, alignment);
}

void* __real__ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm(void* pool,
                                                                       std::size_t size);
void* __wrap__ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm(void* pool,
                                                                       std::size_t size) {
  kiln::test::request_memory();
  return __real__ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm(pool, size);
}

// A sanitizer must see each new thread.
[[gnu::weak]] int __interceptor_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*),
                                               void*) noexcept;

// Defined here, it also takes the calls that TBB's library makes.
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                   void* argument) noexcept {
  if (kiln::test::refuses(kiln::test::Resource::kThreads)) return EAGAIN;
  auto* real = __interceptor_pthread_create;
  if (real == nullptr) real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, start, argument);
}
}
// NOLINTEND(readability-*)
