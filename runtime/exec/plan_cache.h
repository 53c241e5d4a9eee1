// The plans that a session keeps, so that nothing is planned twice: those of its runs, and the
// nested ones of branches, loop bodies and ops that are planned in the run.
//
// The plans of one computation for different input shapes are a family. Its first is planned in
// full. So is its second, which also leaves a Reshaper, and that makes most further ones quickly.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/weak_table.h"
#include "runtime/exec/frame.h"

namespace kiln {

class GraphStore;
class PlanFamily;
class VariableCell;

// Makes a plan again for other input shapes; see runtime/plan/passes/reshape.h. For one thread at a
// time.
class Reshaper {
 public:
  virtual ~Reshaper() = default;
  // Nothing if planning in full might give another program, or an error.
  virtual std::optional<Plan> plan_for(std::span<const TensorInfo> inputs) = 0;
  virtual std::size_t bytes() const = 0;
};

// Plans in full. Unless `reshaper` is null, it also leaves one there if it can.
using MakePlan = FunctionRef<Plan(std::unique_ptr<Reshaper>* reshaper)>;

// A plan, tied to one session. Safe from any thread.
class CachedPlan {
 public:
  // An idle frame if there is any.
  std::unique_ptr<Frame> take_frame(const RunState& run) ABSL_LOCKS_EXCLUDED(mutex_);
  void keep_frame(std::unique_ptr<Frame> frame) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  std::unique_ptr<Frame> take_idle_frames() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  // These do not change once another thread can see the plan.
  std::string key;
  Plan plan;
  bool is_nested = false;
  std::vector<TensorInfo> inputs;       // What a nested plan is for.
  std::vector<VariableCell*> cells;     // For a run's plan, one for each of Plan::variables.
  const GraphStore* scratch = nullptr;  // If the plan may have nodes of one.
  std::shared_ptr<PlanFamily> family;
  Charge charge;

  std::atomic<bool> was_brief = false;  // See Pace.
  bool is_tightened = false;  // Whether it replaces one that was refused; see Plan::tighter_room.
  std::atomic<bool> must_be_replaced = false;

 private:
  std::unique_ptr<Frame> idle_frames_ ABSL_GUARDED_BY(mutex_);  // Linked by Frame::next_idle_.
  CacheMutex mutex_{idle_frames_};
};

// A plan with a frame of its own, which goes back to the plan at the end. It may be empty.
class PlanInUse {
 public:
  PlanInUse() = default;
  PlanInUse(std::shared_ptr<CachedPlan> plan, const RunState& run)
      : plan_(std::move(plan)), frame_(plan_->take_frame(run)) {}
  PlanInUse(PlanInUse&& other) noexcept = default;
  PlanInUse& operator=(PlanInUse&& other) noexcept;
  ~PlanInUse();

  explicit operator bool() const { return frame_ != nullptr; }
  CachedPlan& cached() const { return *plan_; }
  const Plan& plan() const { return plan_->plan; }
  Frame& frame() const { return *frame_; }

 private:
  std::shared_ptr<CachedPlan> plan_;
  std::unique_ptr<Frame> frame_;
};

// The plans that were used last, bounded as SessionOptions says. Safe from any thread.
class PlanCache {
 public:
  PlanCache(MemoryAccount& memory, std::size_t max_count, std::size_t max_bytes)
      : memory_(memory), max_count_(max_count), max_bytes_(max_bytes) {}

  std::shared_ptr<CachedPlan> find(std::string_view key) ABSL_LOCKS_EXCLUDED(mutex_);

  // A new plan, not yet in the cache. `family_key` is empty if there can be no other shapes.
  // `inputs` are those of the plan that have shapes of their own: the feeds, or a subgraph's.
  std::shared_ptr<CachedPlan> make(const RunState& run, std::string_view key,
                                   std::string_view family_key, std::span<const TensorInfo> inputs,
                                   MakePlan make_plan);
  // Charges for the plan, and keeps it in place of any with the same key.
  void insert(const RunState& run, const std::shared_ptr<CachedPlan>& plan)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Forgets how to reshape, since something else that the plans assume has changed.
  void reset_family(std::string_view family_key);

  // Drops the least recently used plan that nothing is using, and returns whether there was one.
  bool evict_one() noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns whether there were any.
  bool drop_idle_frames() noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  void erase_if(FunctionRef<bool(const CachedPlan&)> condition) noexcept
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Without the nested ones.
  std::size_t count() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  using Plans = std::list<std::shared_ptr<CachedPlan>>;

  // Moves the plan to `erased`, so that freeing it keeps no other thread waiting.
  void erase(Plans::iterator plan, Plans& erased) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::size_t byte_bound() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryAccount& memory_;
  const std::size_t max_count_;
  const std::size_t max_bytes_;
  WeakTable families_;
  Plans plans_ ABSL_GUARDED_BY(mutex_);  // The most recently used first.
  HashMap<std::string_view, Plans::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
  std::size_t count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t largest_ ABSL_GUARDED_BY(mutex_) = 0;  // The most bytes that one plan has had.
  mutable CacheMutex mutex_{plans_, by_key_, count_};
};

}  // namespace kiln
