// Keeping Kiln usable in the child of a fork().
//
// Only the forking thread goes on in the child. A lock that another thread held would stay locked
// for ever, with its data perhaps half changed. So each mutex is protected in one of two ways. The
// fork locks it first, so that no other thread can hold it (TableMutex, GraphMutex); or, if its
// data is only a cache, the child empties the cache (CacheMutex).
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/base/mutex.h"

namespace kiln {

// How many forks lie between the process that loaded Kiln and this one.
int fork_generation();

// Whether a fork has interrupted an update in place, which leaves the variable without a value.
bool fork_has_lost_variables();
// Makes the above true. Only for a hook in a new child, which has one thread.
void note_variables_lost_in_fork();

// The longest that a fork waits for one graph's change or one session's update to end. These may
// run the user's code, which may be waiting for the thread that forks.
inline constexpr std::chrono::seconds kForkPatience{1};

// Calls a function around each fork while it lives. Declare it after the members that the function
// uses. The function must not throw, and must neither make nor destroy a hook.
class ForkHook {
 public:
  // Hooks are called in this order, which follows the lock order in mutex.h.
  enum class Rank : std::uint8_t { kVariables, kGraph, kTable, kCache };
  enum class Moment : std::uint8_t { kBefore, kInParent, kInChild };

  ForkHook(Rank rank, std::function<void(Moment)> action);
  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;
  ~ForkHook();

 private:
  friend class ForkHookList;

  const Rank rank_;
  const std::function<void(Moment)> action_;
  ForkHook* previous_ = nullptr;
  ForkHook* next_ = nullptr;
};

// Puts new objects in place of ones that a fork may have left half changed. The old ones cannot
// safely be destroyed, so whatever they own leaks.
template <class... Objects>
void leak_and_reset(Objects&... objects) {
  (std::construct_at(&objects), ...);
}

// In a new child: if a thread of the parent held `mutex`, leaves it unlocked and returns true.
bool reset_if_locked(Mutex& mutex);

// For data that the child needs, and that is locked only for a moment. A fork waits for it.
class TableMutex : public Mutex {
 public:
  TableMutex();

 private:
  ForkHook hook_;
};

// For data that the child can do without. If the mutex was locked at the fork, the child unlocks it
// and calls leak_and_reset(data...). Declare it after that data.
class CacheMutex : public Mutex {
 public:
  template <class... Data>
  explicit CacheMutex(Data&... data)
      : hook_(ForkHook::Rank::kCache, [this, &data...](ForkHook::Moment moment) {
          if (moment == ForkHook::Moment::kInChild && reset_if_locked(*this)) {
            leak_and_reset(data...);
          }
        }) {}

 private:
  ForkHook hook_;
};

// For a graph, which is locked for as long as a change takes. A fork waits up to kForkPatience.
// The thread that holds it may lock it again.
class ABSL_LOCKABLE GraphMutex {
 public:
  GraphMutex();

  // Whether this process was forked in the middle of another thread's change.
  bool was_interrupted() const { return was_interrupted_; }

 private:
  friend class GraphLock;

  void at_fork(ForkHook::Moment moment);

  std::recursive_mutex mutex_;
  bool held_for_fork_ = false;
  bool was_interrupted_ = false;
  ForkHook hook_;
};

// Holds a GraphMutex, or nothing, while it lives.
class ABSL_SCOPED_LOCKABLE GraphLock {
 public:
  GraphLock() = default;
  explicit GraphLock(GraphMutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  GraphLock(GraphLock&&) noexcept = default;
  GraphLock& operator=(GraphLock&&) noexcept = default;
  ~GraphLock() ABSL_UNLOCK_FUNCTION() = default;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

}  // namespace kiln
