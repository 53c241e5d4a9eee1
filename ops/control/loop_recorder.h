// Keeps a loop's tapes within the memory limit, by running iterations again.
//
// A loop's trip count is known only once it has run, so this is decided during the run. The tapes
// hold every iteration until memory is short. From then on they hold a *window* of iterations, and
// the loop leaves *checkpoints* of its values. When the backward pass, counting down, asks for an
// iteration before the window, the body is replayed from the checkpoint before it:
//
//   iteration            0 1 2 3 4 5 6 7 8
//   after the loop       C     C     # # #      C is a checkpoint, and # is in the window
//   when 5 is asked for  C     # # #
//
// Each further shortage narrows the window or thins the checkpoints, whichever holds more. With
// about the square root of the trip count in each, an iteration is still replayed only once. With a
// window of one, replays halve their way down, so n iterations take log n checkpoints and n log n
// replays. The frame remembers the bounds, so its next run is not short, and allocates nothing.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "ops/control/checkpoints.h"
#include "ops/control/region_call.h"
#include "runtime/plan/preparation.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {

// The part of a loop's kernel that replays its body. Immutable.
struct BodyReplay {
  // `taped` are the op's taped tensors, followed by any others of `needs.given`.
  BodyReplay(const PlannerContext& context, const RegionCall& body, const ReplayNeeds& needs,
             std::span<const Edge> taped);

  RegionCall call;
  const PlanEnvironment& environment;
  std::vector<std::size_t> recomputed;     // The tapes that its results fill, by their places.
  std::vector<std::int64_t> accumulators;  // The loop values that its further results fill.
  std::vector<std::size_t> given;          // The tapes that its last inputs come from.
  std::size_t first_extra = 0;             // The tapes from here on are recorded only for a replay.
};

class LoopRecorder final : public RegionOpState, public Recomputer, public ListSource {
 public:
  // Call these after RegionOpState::begin(), around each run of the body, and before its end().
  void begin_loop(RunContext& run, const BodyReplay& replay);
  void before_iteration();
  void after_iteration(RunContext& run);
  void end_loop(const RunState& run);

  // If the list is a tape or an accumulator that has been cut to a window, moves that over the
  // iteration.
  static void prepare_to_read(RunContext& run, const TensorList& list, std::int64_t iteration);

  void clear() noexcept override;
  void for_each_tensor(FunctionRef<void(const Tensor&)> action) const override;
  void list_replayed_loops(const Node& origin, std::vector<ReplayedLoop>& loops) const override;
  std::size_t reducible_bytes(bool cheaply) const noexcept override;
  void reduce(bool cheaply) noexcept override;
  void forget(std::size_t key) noexcept override;

 private:
  static constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

  struct Bounds {
    std::int64_t window = kUnbounded;
    std::int64_t checkpoints = kUnbounded;
  };

  // A run is often shortest of memory between its two passes, so replays have bounds of their own.
  Bounds& bounds() { return is_replaying_ ? replay_bounds_ : first_bounds_; }
  const Bounds& bounds() const { return is_replaying_ ? replay_bounds_ : first_bounds_; }
  bool is_cut() const { return first_bounds_.window != kUnbounded; }
  bool can_replay() const { return checkpoints_.count() > 0; }
  std::int64_t held() const { return held_end_ - held_begin_; }
  // The window, or as much of it as this run has used.
  std::int64_t width() const { return std::min(bounds().window, most_held_[is_replaying_]); }
  bool can_narrow() const { return width() > 1 && held() > 0; }
  bool can_thin() const { return bounds().checkpoints > 0 && checkpoints_.count() > 2; }
  std::int64_t balanced_window() const;
  void hold_next() noexcept;
  void measure();
  std::size_t pinned_bytes() const noexcept;
  bool costs_more_than_it_saves() const noexcept;
  void thin_checkpoints() noexcept;
  void hold_only(std::int64_t begin, std::int64_t end) noexcept;
  void replay_to(RunContext& run, std::int64_t last);
  std::int64_t next_checkpoint(std::int64_t from, std::int64_t last) const;
  void let_go() noexcept;

  // These last from run to run.
  Bounds first_bounds_;
  Bounds replay_bounds_;
  std::int64_t last_trip_count_ = 0;
  std::int64_t longest_not_worth_replaying_ = 0;
  std::size_t iteration_bytes_ = 1;
  std::size_t checkpoint_bytes_ = 1;
  std::size_t extra_bytes_ = 0;  // Of each iteration, in the extra tapes.

  const BodyReplay* replay_ = nullptr;
  std::int64_t iterations_ = 0;
  std::int64_t replayed_ = 0;
  bool is_replaying_ = false;                // From the first replay of a run on.
  std::array<std::int64_t, 2> most_held_{};  // Before that, and after.
  std::int64_t held_begin_ = 0;  // The tapes have the iterations from here to before `held_end_`.
  std::int64_t held_end_ = 0;
  std::int64_t unread_end_ = 0;     // The backward pass is done with the iterations from here on.
  std::int64_t least_spacing_ = 1;  // Of the checkpoints of the first pass.
  Checkpoints checkpoints_;
  // The tapes and accumulators that a replay fills; null once the run has let go of one. They are
  // not owned, so that this can let go of everything else as soon as the gradient is done with
  // them.
  std::vector<TensorList*> lists_;
  std::size_t live_lists_ = 0;
  RegionOpState replaying_;  // Its inputs hold the captures, and its tapes the given ones.
};

}  // namespace kiln
