// One run in a session: finding its plan, and running that on the session's variables.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/session/result_memory.h"
#include "runtime/session/session_core.h"

namespace kiln {

// SessionCore::run() makes one.
class SessionRun {
 public:
  enum class Planning : std::uint8_t {
    kCached,  // Use the cached plan if there is one.
    kAfresh,  // Replace the cached plan, which no longer holds.
    kOnce,    // Plan without the cache, for a run that will not be repeated.
  };

  SessionRun(SessionCore& core, RunState state, GraphStore* scratch, bool alone)
      : core_(core),
        scratch_(scratch),
        state_(std::move(state)),
        share_(core.budget_, state_, alone) {
    state_.scratch = scratch;
  }
  SessionRun(const SessionRun&) = delete;
  SessionRun& operator=(const SessionRun&) = delete;
  ~SessionRun();

  RunState& state() { return state_; }
  // The same as FedFlags::add(), unless the session does not specialize on flags.
  void note_flag(FedFlags& flags, std::size_t input, const Tensor& feed) const {
    if (core_.environment_.optimizations.specialize_on_flags) flags.add(input, feed);
  }
  bool gave_way() const { return share_.gave_way(); }

  // `key` is room to work in. Throws if the plan would pass the memory limit.
  PlanInUse plan_for(const RunSignature& signature, const FeedForms& feeds, Planning planning,
                     std::string& key);
  Explanation explain(const RunSignature& signature, const FeedForms& feeds,
                      const ExplainOptions& options);

  // Runs the plan on `inputs`, which start with the feeds, and commits its writes. Returns false,
  // having done nothing, if a variable has changed so that the plan no longer holds or fits, or
  // if a smaller plan may fit where this one was refused. No
  // result is borrowed, except one that is in its place in `memory`, which may be null.
  bool execute(const PlanInUse& in_use, std::span<Tensor> inputs, std::span<Tensor> results,
               const ResultMemory* memory = nullptr);

 private:
  std::shared_ptr<CachedPlan> make_plan_for(const RunSignature& signature, const FeedForms& feeds,
                                            Planning planning, const std::string& key);
  PlanRequest request_for(const RunSignature& signature, const FeedForms& feeds);
  bool is_outgrown(const Plan& plan) const;
  void make_room_for_copies(const PlanInUse& in_use);
  bool tighten(CachedPlan& refused);
  void run_frame(const PlanInUse& plan, std::span<Tensor> inputs, std::span<Tensor> results,
                 const ResultMemory* memory);
  void replace_with_copy(Tensor& borrowed);

  SessionCore& core_;
  GraphStore* const scratch_;
  RunState state_;
  MemoryBudget::Run share_;
  std::size_t room_ = 0;  // Unless 0, what the next plan must fit in; see Plan::tighter_room.
};

// The nodes of an open change may yet be rolled back, and a session would be left pointing at them.
// So this throws FailedPreconditionError if the calling thread has one open.
void refuse_during_change(const GraphStore& store);

}  // namespace kiln
