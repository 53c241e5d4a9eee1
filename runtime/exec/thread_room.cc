#include "runtime/exec/thread_room.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "runtime/base/mutex.h"

namespace kiln {
namespace {

// Address space for a thread's heaps: glibc reserves 64 MiB, and TBB's allocator a few more.
constexpr std::size_t kThreadHeapBytes = std::size_t{72} << 20;

struct TrialThread {
  pthread_t thread{};
  void* heap = nullptr;
};

// The gate stays locked until every trial has started, so that they all exist at once.
void* pass_gate(void* gate) {
  const MutexLock lock(*static_cast<Mutex*>(gate));
  return nullptr;
}

bool start_trial(TrialThread& trial, std::size_t stack_bytes, Mutex& gate) {
  trial.heap = mmap(nullptr, kThreadHeapBytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (trial.heap == MAP_FAILED) return false;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  const bool started = pthread_create(&trial.thread, &attributes, pass_gate, &gate) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) munmap(trial.heap, kThreadHeapBytes);
  return started;
}

}  // namespace

int room_for_threads(int wanted, std::size_t stack_bytes) {
  if (wanted <= 0) return 0;
  // One more than is wanted, since a thread counts against the limits for a moment after its join.
  std::vector<TrialThread> trials(wanted + 1);
  Mutex gate;
  int started = 0;
  {
    const MutexLock closed(gate);
    while (started <= wanted && start_trial(trials[started], stack_bytes, gate)) ++started;
  }
  for (int i = 0; i < started; ++i) {
    pthread_join(trials[i].thread, nullptr);
    munmap(trials[i].heap, kThreadHeapBytes);
  }
  return std::max(0, started - 1);
}

}  // namespace kiln
