#pragma once

#include <cstdint>
#include <memory>

#include "runtime/tensor/function_ref.h"

namespace kiln {

// A session's threads, which come from one oneTBB task_arena.
//
// Spawning a TBB task costs more than many kernels take. So a task here is a helper that stays for
// a moment after its job, watching for the next, and the caller works too and never waits for a
// helper to arrive. If two runs want the helpers at once, the second works alone.
class ThreadPool {
 public:
  // 0 means one for each core that the process may use. No thread starts before it is needed.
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
  struct Arena;

  int size_;
  std::unique_ptr<Team> team_;
  Arena* arena_ = nullptr;  // Borrowed.
};

}  // namespace kiln
