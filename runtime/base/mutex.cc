#include "runtime/base/mutex.h"

namespace kiln {

void ConditionVariable::wait(Mutex& mutex) {
  std::unique_lock lock(mutex.mutex_, std::adopt_lock);
  condition_.wait(lock);
  lock.release();
}

bool ConditionVariable::wait_until(Mutex& mutex, std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex.mutex_, std::adopt_lock);
  const std::cv_status status = condition_.wait_until(lock, deadline);
  lock.release();
  return status == std::cv_status::no_timeout;
}

}  // namespace kiln
