#include "runtime/tensor/machine_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace kiln {
namespace {

constexpr std::size_t kNoLimit = std::numeric_limits<std::size_t>::max();

// The lowest limit from the group up to the root; a file that is absent or says "max" sets none.
std::size_t limit_along(const std::string& mount, std::string group, const std::string& file) {
  std::size_t lowest = kNoLimit;
  while (true) {
    std::size_t limit = 0;
    if (std::ifstream(std::string(mount).append(group).append(file)) >> limit) {
      lowest = std::min(lowest, limit);
    }
    const std::size_t slash = group.rfind('/');
    if (slash == std::string::npos) return lowest;
    group.erase(slash);
  }
}

std::size_t cgroup_limit() {
  std::size_t lowest = kNoLimit;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::string group = line.substr(line.rfind(':') + 1);
    if (line.starts_with("0::")) {
      lowest = std::min(lowest, limit_along("/sys/fs/cgroup", group, "/memory.max"));
    } else if (line.find(":memory:") != std::string::npos) {
      lowest =
          std::min(lowest, limit_along("/sys/fs/cgroup/memory", group, "/memory.limit_in_bytes"));
    }
  }
  return lowest;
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
  static const std::size_t bytes =
      std::min({physical_memory(), cgroup_limit(), address_space_limit()});
  return bytes;
}

}  // namespace kiln
