#include "runtime/exec/pace.h"

#include "runtime/exec/thread_pool.h"

namespace kiln {

void Pace::begin() {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  began_ = now_();
  follows_pause_ = began_ - history_.last_end.load(kRelaxed) > ThreadPool::kLongestIdleWait;
  if (follows_pause_) history_.busy_since.store(began_, kRelaxed);
  alone_until_ = history_.busy_since.load(kRelaxed) + kBrief;
  phase_ = was_brief_.load(kRelaxed) && began_ < alone_until_ ? Phase::kAlone : Phase::kHelped;
}

void Pace::parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body) {
  if (count <= 1 || threads_.size() == 1) return threads_.parallel_for(count, body);
  if (phase_ == Phase::kNoJobYet) begin();
  if (phase_ == Phase::kHelped) return threads_.parallel_for(count, body);
  std::int64_t done = 0;
  while (done < count && now_() < alone_until_) body(done++, 0);
  if (done == count) return;
  phase_ = Phase::kHelped;
  threads_.parallel_for(count - done,
                        [&](std::int64_t task, int worker) { body(done + task, worker); });
}

Pace::~Pace() {
  if (phase_ == Phase::kNoJobYet) return;
  const Clock::time_point end = now_();
  history_.last_end.store(end, std::memory_order_relaxed);
  // Without its helpers the run would have taken longer.
  const bool is_brief = (end - began_) * (is_alone() ? 2 : 3) < kBrief * 2;
  if (was_brief_.load(std::memory_order_relaxed) != is_brief) was_brief_ = is_brief;
  if (follows_pause_ && !is_alone()) threads_.dismiss_helpers();
}

}  // namespace kiln
