// Mutexes whose use Clang checks: -Wthread-safety is an error in Kiln's own builds. They wrap the
// standard library's, which carry no annotations. A mutex that a fork() may find locked must be
// one of the kinds in fork.h, or come with a ForkHook.
//
// The lock order. A thread that holds one of these takes only those further down:
//
//   1. PreparedRun::mutex, which a Step holds for a whole call. A run only tries those of others.
//   2. The mutex of a constant that sessions share, held while it is computed.
//   3. VariableStore::mutex_.
//   4. A graph's GraphMutex, then its scratch's.
//   5. PlanCache::mutex_, or MemoryBudget::mutex_.
//   6. One of those that are held for a moment: SessionCore's two, CachedPlan's, PlanFamily's,
//      KeptValue's, a WeakTable's, any TableMutex, the list of TBB arenas, or an OpRegistry's (and
//      then its fallback's).
//   7. BufferPool::mutex_, which dropping a Tensor may take.
//
// A fork takes 3, 4 and every TableMutex in that order, each kind after the mutex of its list of
// ForkHooks, and waits for none of the others. Clang does not check the order, since these mutexes
// belong to different objects.
#pragma once

#include <absl/base/thread_annotations.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace kiln {

class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  bool try_lock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true) { return mutex_.try_lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  friend class ConditionVariable;

  std::mutex mutex_;
};

// Holds a Mutex while it lives.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex.lock();
  }
  // Takes over a mutex that this thread has locked.
  MutexLock(Mutex& mutex, std::adopt_lock_t /*tag*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex)
      : mutex_(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

// A wait may end early, so call it in a loop. There is no form that takes a predicate, because
// Clang would check the lambda as if no mutex were held.
class ConditionVariable {
 public:
  void wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  // Returns false if the deadline has passed.
  bool wait_until(Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);
  void notify_all() noexcept { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace kiln
