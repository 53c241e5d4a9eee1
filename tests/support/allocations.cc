#include "tests/support/allocations.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "runtime/base/sanitizers.h"

namespace {

constinit std::atomic<std::int64_t> total_count = 0;
constinit std::atomic<std::int64_t> total_bytes = 0;

void record(std::size_t bytes) {
  total_count.fetch_add(1, std::memory_order_relaxed);
  total_bytes.fetch_add(static_cast<std::int64_t>(bytes), std::memory_order_relaxed);
}

}  // namespace

// The names and signatures below belong to the C library and the sanitizers.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*,cert-dcl*,misc-use-internal-linkage)
#if KILN_SANITIZED

// A sanitizer owns the allocator, and reports each allocation here.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t size) {
  record(size);
}

#elif defined(__GLIBC__)

// Operator new ends up in these too.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  record(size);
  return __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  record(count * size);
  return __libc_calloc(count, size);
}

void* realloc(void* memory, std::size_t size) noexcept {
  record(size);
  return __libc_realloc(memory, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  record(size);
  return __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}

#else

// Where malloc cannot be replaced, only C++'s allocations are counted.
void* operator new(std::size_t size, std::align_val_t alignment) {
  record(size);
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), size + 1) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}
void* operator new(std::size_t size) {
  return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

#endif
// NOLINTEND(bugprone-reserved-identifier,readability-*,cert-dcl*,misc-use-internal-linkage)

namespace kiln::test {

AllocationCounter::AllocationCounter() : first_count_(total_count), first_bytes_(total_bytes) {}

std::int64_t AllocationCounter::count() const { return total_count - first_count_; }

std::int64_t AllocationCounter::bytes() const { return total_bytes - first_bytes_; }

}  // namespace kiln::test
