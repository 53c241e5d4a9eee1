// Keeping Kiln usable in the child of a fork().
//
// Only the forking thread goes on in the child. A lock that another thread held would stay locked
// for ever, with its data perhaps half changed. So each lock has one of two cures: the fork takes
// the lock first, or, if the data is only a cache, the child starts afresh.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace kiln {

// How many forks lie between the process that loaded Kiln and this one.
int fork_generation();

// The longest that a fork waits for one graph's change or one session's update to end. These may
// run the user's code, which may be waiting for the thread that forks.
inline constexpr std::chrono::seconds kForkPatience{1};

// Calls a function around each fork while it lives. Declare it after the members that the function
// uses. The function must not throw, and must neither make nor destroy a hook.
class ForkHook {
 public:
  // The order of the locks that a fork takes. A thread that holds a table's lock takes none of the
  // earlier kinds.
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

// Puts new objects in place of ones that may be half changed, which cannot safely be destroyed.
template <class... Objects>
void abandon(Objects&... objects) {
  (std::construct_at(&objects), ...);
}

// For data that the child needs, and that is locked only for a moment. A fork waits for it.
class TableMutex : public std::mutex {
 public:
  TableMutex();

 private:
  ForkHook hook_;
};

// For data that the child can do without. If it was locked at the fork, the child unlocks it and
// calls `start_afresh`, which abandons the data. Declare it after that data.
class CacheMutex : public std::mutex {
 public:
  explicit CacheMutex(std::function<void()> start_afresh);

 private:
  const std::function<void()> start_afresh_;
  ForkHook hook_;
};

// For a graph, which is locked for as long as a change takes. A fork waits up to kForkPatience.
class GraphMutex : public std::recursive_mutex {
 public:
  GraphMutex();

  // Whether this process was forked in the middle of another thread's change.
  bool was_interrupted() const { return was_interrupted_; }

 private:
  void at_fork(ForkHook::Moment moment);

  bool held_for_fork_ = false;
  bool was_interrupted_ = false;
  ForkHook hook_;
};

}  // namespace kiln
