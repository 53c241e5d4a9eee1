#include "runtime/base/machine_cores.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "runtime/base/cgroup.h"

namespace kiln {
namespace {

int count_usable_cores() {
  std::array<cpu_set_t, 8> allowed{};  // One set has 1,024 bits, and Linux allows 8,192 cores.
  const bool known = sched_getaffinity(getpid(), sizeof(allowed), allowed.data()) == 0;
  const std::int64_t cores =
      known ? CPU_COUNT_S(sizeof(allowed), allowed.data()) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(
      std::max<std::int64_t>(1, std::min(cores, cgroup_cores().value_or(cores))));
}

}  // namespace

int machine_cores() {
  static const int kCores = count_usable_cores();
  return kCores;
}

}  // namespace kiln
