// Session::prepare() and the Step that it returns.
#include <algorithm>

#include "kiln/session.h"
#include "runtime/exec/profiler.h"
#include "runtime/session/session_core.h"

namespace kiln {

class Step::Impl {
 public:
  Impl(std::shared_ptr<SessionCore> core, const StepSpec& spec,
       std::shared_ptr<GraphStore> scratch = {})
      : core_(std::move(core)),
        signature_(core_->graph(), spec.feeds, spec.fetches, spec.targets, scratch),
        scratch_(scratch),
        has_scratch_(scratch != nullptr),
        fetch_count_(spec.fetches.size()),
        shapes_(spec.feeds.size()) {
    SessionCore::Call call(*core_);
    require(spec.feed_shapes.empty() || spec.feed_shapes.size() == spec.feeds.size(), "there are ",
            spec.feeds.size(), " feeds, but ", spec.feed_shapes.size(), " feed shapes");
    core_->track(run_, scratch.get());
    for (std::size_t i = 0; i < shapes_.size(); ++i) {
      if (!spec.feed_shapes.empty()) signature_.check_feed_shape(i, spec.feed_shapes[i]);
      shapes_[signature_.input_of(i)] =
          spec.feed_shapes.empty() ? signature_.feed_info(i).shape : spec.feed_shapes[i];
    }
    if (shapes_are_known()) {
      const MutexLock lock(run_->mutex);
      plan(call.state(), scratch.get(), SessionCore::Planning::kCached);
    }
  }

  const std::vector<Tensor>& call(std::span<const Tensor> feeds, const RunOptions& options,
                                  Profiler* profiler) {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    core_->watch_growth(scratch.get());
    SessionCore::Call call(*core_, options);
    const MutexLock lock(run_->mutex);
    take_shapes(feeds);
    if (!run_->plan) plan(call.state(), scratch.get(), SessionCore::Planning::kCached);
    // The feeds may be the last call's results, so they are taken before those are let go.
    for (std::size_t i = 0; i < feeds.size(); ++i) run_->inputs[signature_.input_of(i)] = feeds[i];
    std::fill(run_->fetched.begin(), run_->fetched.end(), Tensor());
    call.state().pool = run_->pool.get();
    call.state().profiler = profiler;
    if (profiler != nullptr) profiler->start();
    while (!call.execute(*run_->plan, *run_->frame, run_->inputs, run_->results)) {
      plan(call.state(), scratch.get(), SessionCore::Planning::kAfresh);
    }
    std::move(run_->results.begin(), run_->results.begin() + std::ssize(run_->fetched),
              run_->fetched.begin());
    return run_->fetched;
  }

  PeakMemory peak_memory() const {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    const SessionCore::Call call(*core_);
    const MutexLock lock(run_->mutex);
    if (!run_->plan) throw_no_plan();
    const Plan& plan = run_->plan->plan;
    PeakMemory peak{plan.peak_bytes, plan.peak_is_exact, {}};
    for (const PeakTensor& tensor : plan.peak_tensors) {
      const Node* node = tensor.origin;
      peak.tensors.push_back({node != nullptr ? node->name : "",
                              node != nullptr ? node->location : Location(), tensor.dtype,
                              tensor.shape, tensor.bytes});
    }
    return peak;
  }

  Explanation explain(const ExplainOptions& options) const {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    SessionCore::Call call(*core_);
    if (!shapes_are_known()) throw_no_plan();
    return core_->explain(call.state(), signature_, shapes_, scratch.get(), options);
  }

 private:
  [[noreturn]] static void throw_no_plan() {
    throw FailedPreconditionError(
        "the step has no plan yet: give StepSpec::feed_shapes, or call it once");
  }

  bool shapes_are_known() const { return std::ranges::all_of(shapes_, &Shape::is_fully_defined); }

  std::shared_ptr<GraphStore> live_scratch() const {
    if (!has_scratch_) return nullptr;
    std::shared_ptr<GraphStore> scratch = scratch_.lock();
    if (!scratch || scratch->ended()) throw FailedPreconditionError("the step's Scratch has ended");
    return scratch;
  }

  // Checks the feeds, and drops the plan if it was for other shapes.
  void take_shapes(std::span<const Tensor> feeds) ABSL_EXCLUSIVE_LOCKS_REQUIRED(run_->mutex) {
    require(feeds.size() == signature_.feed_count(), "the step takes ", signature_.feed_count(),
            " feeds, but got ", feeds.size());
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      signature_.check_feed(i, feeds[i]);
      Shape& shape = shapes_[signature_.input_of(i)];
      if (shape == feeds[i].shape()) continue;
      shape = feeds[i].shape();
      run_->frame.reset();
      run_->plan.reset();
    }
  }

  void plan(const RunState& state, GraphStore* scratch, SessionCore::Planning planning)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(run_->mutex) {
    auto plan = core_->plan_for(state, signature_, shapes_, scratch, planning);
    run_->inputs.resize(plan->plan.inputs.size());
    run_->results.resize(plan->plan.result_count());
    run_->fetched.resize(fetch_count_);
    run_->frame = std::make_unique<Frame>(plan->plan);
    run_->plan = std::move(plan);
  }

  const std::shared_ptr<SessionCore> core_;
  const RunSignature signature_;
  const std::weak_ptr<GraphStore> scratch_;
  const bool has_scratch_;
  const std::size_t fetch_count_;
  const std::shared_ptr<PreparedRun> run_ = std::make_shared<PreparedRun>();
  std::vector<Shape> shapes_;  // Of the feeds, in the plan's order.
};

Step Session::prepare(const StepSpec& spec) {
  return Step(std::make_unique<Step::Impl>(core().shared_from_this(), spec));
}

Step::Step(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Step::Step(Step&& other) noexcept = default;
Step& Step::operator=(Step&& other) noexcept = default;
Step::~Step() = default;

Step::Impl& Step::impl() const {
  if (!impl_) throw FailedPreconditionError("Attempted to use a Step that was moved from.");
  return *impl_;
}

const std::vector<Tensor>& Step::operator()(std::span<const Tensor> feeds,
                                            const RunOptions& options) {
  return impl().call(feeds, options, nullptr);
}

const std::vector<Tensor>& Step::operator()(std::initializer_list<Tensor> feeds,
                                            const RunOptions& options) {
  return impl().call({feeds.begin(), feeds.size()}, options, nullptr);
}

PeakMemory Step::peak_memory() const { return impl().peak_memory(); }

Explanation Step::explain(const ExplainOptions& options) const { return impl().explain(options); }

Profile Step::profile(std::span<const Tensor> feeds) {
  Profiler profiler;
  impl().call(feeds, {}, &profiler);
  return profiler.take_profile();
}

Profile Step::profile(std::initializer_list<Tensor> feeds) {
  return profile(std::span(feeds.begin(), feeds.size()));
}

}  // namespace kiln
