#include "ops/kernels/workers.h"

#include <unistd.h>

#include <algorithm>

#include "ops/kernels/isa.h"

namespace kiln::kernels {
namespace {

Target measure_caches() {
  Target target;
#if defined(_SC_LEVEL1_DCACHE_SIZE) && defined(_SC_LEVEL2_CACHE_SIZE)
  // Virtual machines may report nothing, or a cache that several cores share.
  const auto read = [](int name, int64_t usual) {
    const int64_t bytes = sysconf(name);
    return bytes > 0 ? std::clamp(bytes, usual / 2, usual * 4) : usual;
  };
  target.l1_bytes = read(_SC_LEVEL1_DCACHE_SIZE, target.l1_bytes);
  target.l2_bytes = read(_SC_LEVEL2_CACHE_SIZE, target.l2_bytes);
#endif
  return target;
}

}  // namespace

Target Target::host(int threads) {
  static const Target kCaches = measure_caches();
  Target target = kCaches;
  target.isa = active_isa();
  target.threads = threads;
  return target;
}

}  // namespace kiln::kernels
