#include "runtime/base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace kiln {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;
// For a smaller block the system call costs more than it saves.
constexpr std::size_t kFewestBytesAdvised = std::size_t{64} << 10;

void advise(void* block, std::size_t bytes, std::size_t page, int advice) {
  if (bytes < kFewestBytesAdvised || std::align(page, page, block, bytes) == nullptr) return;
  madvise(block, bytes / page * page, advice);
}

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef MADV_HUGEPAGE
  advise(block, bytes, kHugePageBytes, MADV_HUGEPAGE);
#endif
}

void map_pages_now([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef MADV_POPULATE_WRITE
  advise(block, bytes, page_bytes(), MADV_POPULATE_WRITE);
#endif
}

void discard_pages(void* block, std::size_t bytes) noexcept {
  advise(block, bytes, page_bytes(), MADV_DONTNEED);
}

}  // namespace kiln
