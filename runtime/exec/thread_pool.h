// Sharing the work of one kernel among threads.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "runtime/base/function_ref.h"

namespace kiln {

// A session's threads, which come from one oneTBB task_arena.
//
// One call of parallel_for() is a job, and each of its indices is a task. The calling thread leads
// the job: it works too, and never waits for another thread to arrive. The others are helpers.
// Spawning a TBB task costs more than many kernels take, so a helper is one TBB task that serves
// many jobs: after each it stays for a moment, watching for the next.
//
// If two runs want the helpers at once, the second works alone. So does every caller if no thread
// can be had, or if TBB has failed or has been through a fork.
class ThreadPool {
 public:
  // How long a helper watches for another job.
  static constexpr std::chrono::microseconds kLongestIdleWait{300};

  // 0 means one for each of machine_cores(). No thread starts before it is needed.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  // Waits for the helpers to leave.
  ~ThreadPool();

  int size() const { return size_; }
  // See RunContext::parallel_for().
  void parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body);
  // Lets the helpers leave now, unless another job comes first.
  void dismiss_helpers() noexcept;

 private:
  class Team;
  class Arena;

  // Whether helpers can be asked for. Only the leader of a job calls it.
  bool has_arena();

  int size_;
  std::atomic<bool> has_leader_ = false;
  // Only the leader uses these two.
  Arena* arena_ = nullptr;  // Acquired for the first job, and kept until the pool is destroyed.
  std::uint64_t jobs_without_arena_ = 0;
};

}  // namespace kiln
