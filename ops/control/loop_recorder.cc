#include "ops/control/loop_recorder.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/control/lists.h"
#include "runtime/exec/frame_context.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// A loop that ends with less than one part in this many of the limit in use is never replayed. Its
// captures are then freed as early as they can be.
constexpr std::size_t kLimitPerByteOfNoConcern = 16;

std::int64_t three_quarters(std::int64_t count) { return std::max<std::int64_t>(count * 3 / 4, 1); }

// A list is taken to be full of elements like its first.
std::size_t estimated_bytes(const Tensor& tensor) {
  std::size_t count = 1;
  const Tensor* element = &tensor;
  while (const TensorList* list = element->has_value() ? list_in(*element) : nullptr) {
    if (list->size() == 0) return count * TensorList::block_bytes();
    count *= list->size();
    element = &(*list)[0];
  }
  return count * Buffer::footprint_of(element->has_value() ? element->byte_size() : 0);
}

std::vector<Edge> recomputed_of(const ReplayNeeds& needs, std::span<const Edge> taped) {
  std::vector<Edge> edges;
  for (const std::size_t place : needs.recomputed) edges.push_back(taped[place]);
  for (const Accumulator& accumulator : needs.accumulators) edges.push_back(accumulator.item);
  return edges;
}

}  // namespace

BodyReplay::BodyReplay(const PlannerContext& context, const RegionCall& body,
                       const ReplayNeeds& needs, std::span<const Edge> taped)
    : call(body.for_replay(needs, recomputed_of(needs, taped), context.input_count())),
      environment(context.environment()),
      recomputed(needs.recomputed),
      first_extra(taped_edges_of(context).size()) {
  HashMap<Edge, std::size_t> places;
  for (std::size_t i = 0; i < taped.size(); ++i) places[taped[i]] = i;
  for (const Edge& edge : needs.given) given.push_back(places.at(edge));
  for (const Accumulator& accumulator : needs.accumulators)
    accumulators.push_back(accumulator.value);
}

void LoopRecorder::begin_loop(RunContext& run, const BodyReplay& replay) {
  replay_ = &replay;
  iterations_ = replayed_ = held_begin_ = held_end_ = 0;
  is_replaying_ = false;
  most_held_ = {};
  unread_end_ = kUnbounded;
  least_spacing_ = 1;
  lists_.clear();
  const auto watch = [&](Tensor& list) {
    lists_.push_back(&writable_list(run, list));
    lists_.back()->set_source(this, lists_.size() - 1);
  };
  for (const std::size_t tape : replay.recomputed) watch(tapes[tape]);
  for (const std::int64_t value : replay.accumulators) watch(inputs[value]);
  live_lists_ = lists_.size();
  checkpoints_.add(0, inputs, replay.call.needed());
  next_in_run = std::exchange(FrameContext::of(run).run_state().recomputers, this);
}

// The window that takes as much memory as the checkpoints of all windows, and so the least with
// them.
std::int64_t LoopRecorder::balanced_window() const {
  const auto trips = static_cast<double>(std::max(iterations_, last_trip_count_));
  return std::llround(std::sqrt(trips * static_cast<double>(checkpoint_bytes_) /
                                static_cast<double>(iteration_bytes_)));
}

void LoopRecorder::before_iteration() {
  if (!is_cut()) return;
  const std::int64_t spacing =
      std::min(replay_bounds_.window, std::max(first_bounds_.window, balanced_window()));
  if (iterations_ - checkpoints_.last_iteration() < std::max(spacing, least_spacing_)) return;
  checkpoints_.add(iterations_, inputs, replay_->call.needed());
  if (checkpoints_.count() > std::max<std::int64_t>(first_bounds_.checkpoints, 2)) {
    thin_checkpoints();
  }
}

void LoopRecorder::after_iteration(RunContext& run) {
  if (can_replay()) {
    // Tensors may grow from one iteration to the next, so they are measured now and then.
    if (std::has_single_bit(static_cast<std::uint64_t>(++iterations_))) measure();
    hold_next();
    if (is_cut() || extra_bytes_ < iteration_bytes_) return;
    let_go();
  }
  for (Tensor& tape : std::span(tapes).subspan(replay_->first_extra)) {
    resize_list(run, writable_list(run, tape), 0);
  }
}

// The tapes have just been given the iteration after the window.
void LoopRecorder::hold_next() noexcept {
  ++held_end_;
  hold_only(held_end_ - std::min(bounds().window, held()), held_end_);
  most_held_[is_replaying_] = std::max(most_held_[is_replaying_], held());
}

void LoopRecorder::end_loop(const RunState& run) {
  last_trip_count_ = iterations_;
  if (!is_cut() && (run.memory.total() < run.memory.limit() / kLimitPerByteOfNoConcern ||
                    iterations_ <= longest_not_worth_replaying_)) {
    let_go();
  }
  if (!can_replay()) return;
  replaying_.callees.resize(1);
  replaying_.inputs.resize(inputs.size() + replay_->given.size());
  replay_->call.for_each_capture([&](int input) {
    if (input < std::ssize(inputs)) replaying_.inputs[input] = inputs[input];
  });
  for (const std::size_t tape : replay_->given) replaying_.tapes.push_back(tapes[tape]);
}

void LoopRecorder::measure() {
  iteration_bytes_ = checkpoint_bytes_ = 1;
  for (const TensorList* list : lists_) {
    const Tensor& item = (*list)[held_end_];
    // A list of a variable's reads holds the same tensor throughout.
    if (held_end_ == 0 ||
        TensorAccess::buffer(item) != TensorAccess::buffer((*list)[held_end_ - 1])) {
      iteration_bytes_ += estimated_bytes(item);
    }
  }
  for (const std::int64_t value : replay_->call.needed()) {
    checkpoint_bytes_ += estimated_bytes(inputs[value]);
  }
  extra_bytes_ = 0;
  for (const Tensor& tape : std::span(tapes).subspan(replay_->first_extra)) {
    extra_bytes_ += estimated_bytes((*list_in(tape))[held_end_]);
  }
}

// What nothing but a replay needs, once the first pass has ended.
std::size_t LoopRecorder::pinned_bytes() const noexcept {
  if (!can_replay() || replaying_.inputs.empty()) return 0;
  std::size_t bytes = 0;
  for (const std::span<const Tensor> tensors :
       {std::span(replaying_.inputs), std::span(replaying_.tapes), checkpoints_.last_values()}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.has_value() && TensorAccess::buffer(tensor)->is_unique()) {
        bytes += estimated_bytes(tensor);
      }
    }
  }
  return bytes;
}

// Only a loop that still has its whole tapes has the choice.
bool LoopRecorder::costs_more_than_it_saves() const noexcept {
  if (is_cut()) return false;
  const std::int64_t droppable = std::max<std::int64_t>(held() - (2 * balanced_window()), 0);
  return pinned_bytes() > droppable * iteration_bytes_;
}

std::size_t LoopRecorder::reducible_bytes(bool cheaply) const noexcept {
  if (cheaply) {
    const bool pays = is_cut() && three_quarters(width()) > balanced_window() && width() > 1;
    return pays ? width() * iteration_bytes_ : 0;
  }
  if (costs_more_than_it_saves()) return pinned_bytes();
  return (can_narrow() ? held() * iteration_bytes_ : 0) +
         (can_thin() ? checkpoints_.count() * checkpoint_bytes_ : 0);
}

void LoopRecorder::reduce(bool cheaply) noexcept {
  if (costs_more_than_it_saves()) {
    longest_not_worth_replaying_ = iterations_;
    let_go();
    return;
  }
  Bounds& bound = bounds();
  if (cheaply) {
    bound.window = three_quarters(width());
  } else if (can_narrow() && (!can_thin() || held() * iteration_bytes_ >=
                                                 checkpoints_.count() * checkpoint_bytes_)) {
    bound.window = three_quarters(std::max(held(), width() / 2));
  } else {
    bound.checkpoints = std::min(bound.checkpoints, checkpoints_.count()) / 2;
    thin_checkpoints();
  }
  const std::int64_t end = std::clamp(unread_end_, held_begin_, held_end_);
  hold_only(end - std::min(bound.window, end - held_begin_), end);
}

void LoopRecorder::thin_checkpoints() noexcept {
  checkpoints_.drop_every_other();
  if (checkpoints_.count() > 1) {
    least_spacing_ = checkpoints_.last_iteration() / (checkpoints_.count() - 1);
  }
}

// The range lies within the present one.
void LoopRecorder::hold_only(std::int64_t begin, std::int64_t end) noexcept {
  if (begin == held_begin_ && end == held_end_) return;
  for (TensorList* list : lists_) {
    if (list == nullptr) continue;
    for (std::int64_t i = held_begin_; i < begin; ++i) list->unset(i);
    for (std::int64_t i = end; i < held_end_; ++i) list->unset(i);
  }
  held_begin_ = begin;
  held_end_ = end;
}

void LoopRecorder::prepare_to_read(RunContext& run, const TensorList& list,
                                   std::int64_t iteration) {
  auto* recorder = static_cast<LoopRecorder*>(list.source());
  if (recorder == nullptr) return;
  recorder->unread_end_ = iteration + 1;
  if (!recorder->is_cut()) return;
  if (iteration >= recorder->held_begin_ && iteration < recorder->held_end_) {
    recorder->hold_only(recorder->held_begin_, iteration + 1);
  } else {
    recorder->replay_to(run, iteration);
  }
}

// Where a replay from `from` to `last` leaves its next checkpoint.
std::int64_t LoopRecorder::next_checkpoint(std::int64_t from, std::int64_t last) const {
  const std::int64_t length = last + 1 - from;
  const auto [window, most_checkpoints] = replay_bounds_;
  const std::int64_t windows = ((length - 1) / window) + 1;
  if (windows <= 2) return kUnbounded;
  const std::int64_t spare = most_checkpoints - checkpoints_.count();
  if (spare >= windows) return last + 1 - ((windows - 1) * window);
  // Some are left for the replays of the stretches between these.
  return from + (length / std::max<std::int64_t>(spare / 2, 2));
}

// Any allocation in here may call reduce(), so the window and the checkpoints are looked at afresh.
void LoopRecorder::replay_to(RunContext& run, std::int64_t last) {
  hold_only(held_end_, held_end_);
  is_replaying_ = true;
  checkpoints_.drop_after(last);
  const std::vector<std::int64_t>& values = replay_->call.needed();
  for (std::size_t i = 0; i < values.size(); ++i) {
    replaying_.inputs[values[i]] = checkpoints_.last_values()[i];
  }
  const std::span<Tensor> given = std::span(replaying_.inputs).last(replay_->given.size());
  std::int64_t iteration = held_begin_ = held_end_ = checkpoints_.last_iteration();
  for (std::int64_t checkpoint = next_checkpoint(iteration, last); iteration <= last; ++iteration) {
    FrameContext::of(run).run_state().check_stop_between_iterations();
    if (iteration == checkpoint) {
      checkpoints_.add(iteration, replaying_.inputs, values);
      checkpoint = next_checkpoint(iteration, last);
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      given[i] = (*list_in(replaying_.tapes[i]))[iteration];
    }
    const std::span<Tensor> results =
        replay_->call.call(run, replay_->environment, replaying_, replaying_.callees[0],
                           RegionCall::Params::kConsumed);
    for (std::size_t i = 0; i < values.size(); ++i) {
      replaying_.inputs[values[i]] = std::move(results[i]);
    }
    for (std::size_t i = 0; i < lists_.size(); ++i) {
      Tensor item = std::move(results[values.size() + i]);
      // An accumulator may have been popped past this iteration.
      if (lists_[i] == nullptr || iteration >= std::ssize(*lists_[i])) continue;
      set_element(run, *lists_[i], iteration, std::move(item));
    }
    hold_next();
    ++replayed_;
  }
  for (const std::int64_t value : values) replaying_.inputs[value] = Tensor();
  std::ranges::fill(given, Tensor());
}

void LoopRecorder::forget(std::size_t key) noexcept {
  lists_[key] = nullptr;
  if (--live_lists_ == 0) let_go();
}

void LoopRecorder::let_go() noexcept {
  for (TensorList*& list : lists_) {
    if (list != nullptr) std::exchange(list, nullptr)->set_source(nullptr, 0);
  }
  held_begin_ = held_end_ = 0;
  checkpoints_.clear();
  replaying_.clear();
}

// The run may have failed for want of memory elsewhere, which narrowed the window to no purpose.
void LoopRecorder::clear() noexcept {
  let_go();
  RegionOpState::clear();
  first_bounds_ = replay_bounds_ = {};
  replayed_ = longest_not_worth_replaying_ = 0;
}

void LoopRecorder::for_each_tensor(FunctionRef<void(const Tensor&)> action) const {
  RegionOpState::for_each_tensor(action);
  replaying_.for_each_tensor(action);
  for (const Tensor& value : checkpoints_.all_values()) action(value);
}

void LoopRecorder::list_replayed_loops(const Node& origin, std::vector<ReplayedLoop>& loops) const {
  if (replayed_ == 0) return;
  loops.push_back(
      {origin.name, origin.location(), iterations_, std::ranges::max(most_held_), replayed_});
}

}  // namespace kiln
