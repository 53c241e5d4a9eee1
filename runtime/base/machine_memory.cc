#include "runtime/base/machine_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "runtime/base/cgroup.h"

namespace kiln {
namespace {

constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max();

std::size_t cgroup_limit() {
  const auto bytes = cgroup_memory_bytes();
  return bytes ? static_cast<std::size_t>(*bytes) : kNoLimit;
}

std::size_t physical_memory() {
  const auto pages = sysconf(_SC_PHYS_PAGES);
  const auto page_size = sysconf(_SC_PAGESIZE);
  if (pages <= 0 || page_size <= 0) return kNoLimit;
  return static_cast<std::size_t>(pages) * static_cast<std::size_t>(page_size);
}

// What `ulimit -v` sets.
std::size_t address_space_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ? kNoLimit
                                                                              : limit.rlim_cur;
}

}  // namespace

std::size_t machine_memory() {
  static const std::size_t kBytes =
      std::min({physical_memory(), cgroup_limit(), address_space_limit()});
  return kBytes;
}

}  // namespace kiln
