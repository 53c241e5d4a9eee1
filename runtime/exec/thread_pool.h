#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/base/function_ref.h"

namespace kiln {

// A session's threads, which come from one oneTBB task_arena.
//
// Spawning a TBB task costs more than many kernels take. So a task here is a helper that stays for
// a moment after its job, watching for the next, and the caller works too and never waits for a
// helper to arrive. If two runs want the helpers at once, the second works alone. So does
// every caller if no thread can be had, or if TBB has failed or has been through a fork.
class ThreadPool {
 public:
  // 0 means one for each of machine_cores(). No thread starts before it is needed.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // Waits for the helpers to leave.
  ~ThreadPool();

  int size() const { return size_; }
  // See RunContext::parallel_for().
  void parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body);

 private:
  class Team;
  class Arena;

  // For the leader. Whether helpers can be asked for.
  bool has_arena();

  int size_;
  std::atomic<bool> led_ = false;  // Whether a caller is using the helpers.
  Arena* arena_ = nullptr;         // Borrowed for the first job.
  std::uint64_t jobs_without_arena_ = 0;
};

}  // namespace kiln
