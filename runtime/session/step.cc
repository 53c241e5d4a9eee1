// Session::prepare() and the Step that it returns.
#include <algorithm>

#include "kiln/session.h"
#include "runtime/exec/profiler.h"
#include "runtime/session/peak_report.h"
#include "runtime/session/session_run.h"

namespace kiln {

class Step::Impl {
 public:
  Impl(std::shared_ptr<SessionCore> core, const StepSpec& spec,
       std::shared_ptr<GraphStore> scratch = {})
      : core_(std::move(core)),
        signature_(core_->graph(), core_->allows_file_ops(), spec.feeds, spec.fetches, spec.targets,
                   scratch),
        scratch_(scratch),
        has_scratch_(scratch != nullptr),
        run_(core_->prepare(scratch.get())),
        shapes_(spec.feeds.size()) {
    core_->run({}, scratch.get(), [&](SessionRun& run) {
      require(spec.feed_shapes.empty() || spec.feed_shapes.size() == spec.feeds.size(),
              "there are ", spec.feeds.size(), " feeds, but ", spec.feed_shapes.size(),
              " feed shapes");
      for (std::size_t i = 0; i < shapes_.size(); ++i) {
        if (!spec.feed_shapes.empty()) signature_.check_feed_shape(i, spec.feed_shapes[i]);
        shapes_[signature_.input_of(i)] =
            spec.feed_shapes.empty() ? signature_.feed_info(i).shape : spec.feed_shapes[i];
      }
      const Busy busy(*run_);
      if (shapes_are_known()) plan(run, Planning::kCached);
    });
    core_->budget().add_step();
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    run_->release();  // A result that the caller still holds keeps the pool alive.
    core_->budget().remove_step();
  }

  const std::vector<Tensor>& call(std::span<const Tensor> feeds, const RunOptions& options,
                                  Profiler* profiler, const ResultMemory* memory = nullptr) {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    core_->watch_growth(scratch.get());
    bool has_feeds = false;
    try {
      core_->run(options, scratch.get(), [&](SessionRun& run) {
        const Busy busy(*run_);
        if (!std::exchange(has_feeds, true)) take_feeds(run, feeds);
        execute(run, profiler, memory);
      });
    } catch (...) {
      run_->feeds.clear();
      run_->inputs.clear();
      throw;
    }
    return run_->fetched;
  }

  const std::vector<Shape>& call_into(std::span<const Tensor> feeds,
                                      std::span<const std::span<std::byte>> blocks,
                                      const RunOptions& options) {
    const std::shared_ptr<GraphStore> scratch = live_scratch();  // It has the fetches' nodes.
    const ResultMemory memory(signature_, blocks, feeds);
    result_shapes_.resize(blocks.size());
    call(feeds, options, nullptr, &memory);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      result_shapes_[i] = std::exchange(run_->fetched[i], {}).shape();
    }
    return result_shapes_;
  }

  PeakMemory peak_memory() {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    PeakMemory peak;
    core_->run({}, scratch.get(), [&](SessionRun& run) {
      if (!shapes_are_known()) throw_no_plan();
      const Busy busy(*run_);
      if (!run_->plan) plan(run, Planning::kCached);  // The session may have been short of memory.
      peak = peak_memory_of(run_->plan.plan());
      run_->plan.frame().list_replayed_loops(peak.recomputed.loops);
    });
    return peak;
  }

  Explanation explain(const ExplainOptions& options) const {
    const std::shared_ptr<GraphStore> scratch = live_scratch();
    Explanation explanation;
    core_->run({}, scratch.get(), [&](SessionRun& run) {
      if (!shapes_are_known()) throw_no_plan();
      explanation = run.explain(signature_, {shapes_, flags_}, options);
      const Busy busy(*run_);
      if (run_->plan) run_->plan.frame().list_replayed_loops(explanation.recomputed.loops);
    });
    return explanation;
  }

 private:
  using Planning = SessionRun::Planning;

  // Holds the run's mutex, and keeps the session from taking its memory meanwhile.
  class ABSL_SCOPED_LOCKABLE Busy {
   public:
    explicit Busy(PreparedRun& run) ABSL_EXCLUSIVE_LOCK_FUNCTION(run.mutex) : run_(run) {
      run.mutex.lock();
      run.is_busy.store(true, std::memory_order_relaxed);
    }
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;
    ~Busy() ABSL_UNLOCK_FUNCTION() {
      run_.is_busy.store(false, std::memory_order_relaxed);
      run_.mutex.unlock();
    }

   private:
    PreparedRun& run_;
  };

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

  // Checks the feeds, and lets go of the plan if it was for other shapes or flags.
  void take_feeds(const SessionRun& run, std::span<const Tensor> feeds)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(run_->mutex) {
    require(feeds.size() == signature_.feed_count(), "the step takes ", signature_.feed_count(),
            " feeds, but got ", feeds.size());
    FedFlags flags;
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      signature_.check_feed(i, feeds[i]);
      run.note_flag(flags, signature_.input_of(i), feeds[i]);
      Shape& shape = shapes_[signature_.input_of(i)];
      if (shape == feeds[i].shape()) continue;
      shape = feeds[i].shape();
      run_->plan = {};
    }
    if (std::exchange(flags_, flags) != flags) run_->plan = {};
    // The feeds may be the last call's results, so they are taken before those are let go.
    run_->feeds.assign(feeds.begin(), feeds.end());
    std::ranges::fill(run_->fetched, Tensor());
  }

  void plan(SessionRun& run, Planning planning) ABSL_EXCLUSIVE_LOCKS_REQUIRED(run_->mutex) {
    run_->plan = run.plan_for(signature_, {shapes_, flags_}, planning, key_);
  }

  void execute(SessionRun& run, Profiler* profiler, const ResultMemory* memory)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(run_->mutex) {
    PreparedRun& own = *run_;
    run.state().pool = own.pool.get();
    run.state().profiler = profiler;
    own.fetched.resize(signature_.fetch_count());
    if (!run_->plan) plan(run, Planning::kCached);
    for (;; plan(run, Planning::kAfresh)) {
      own.inputs.resize(run_->plan.plan().inputs.size());
      own.results.resize(run_->plan.plan().result_count());
      for (std::size_t i = 0; i < own.feeds.size(); ++i) {
        own.inputs[signature_.input_of(i)] = own.feeds[i];
      }
      if (profiler != nullptr) profiler->start();
      if (run.execute(run_->plan, own.inputs, own.results, memory)) break;
    }
    own.feeds.clear();
    std::move(own.results.begin(), own.results.begin() + std::ssize(own.fetched),
              own.fetched.begin());
  }

  const std::shared_ptr<SessionCore> core_;
  const RunSignature signature_;
  const std::weak_ptr<GraphStore> scratch_;
  const bool has_scratch_;
  const std::shared_ptr<PreparedRun> run_;
  std::vector<Shape> shapes_;  // Of the feeds, in the plan's order.
  FedFlags flags_;             // Of the last call.
  std::vector<Shape> result_shapes_;
  std::string key_;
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

const std::vector<Shape>& Step::run_into(std::span<const Tensor> feeds,
                                         std::span<const std::span<std::byte>> results,
                                         const RunOptions& options) {
  return impl().call_into(feeds, results, options);
}

const std::vector<Shape>& Step::run_into(std::initializer_list<Tensor> feeds,
                                         std::initializer_list<std::span<std::byte>> results,
                                         const RunOptions& options) {
  return impl().call_into(feeds, results, options);
}

const std::vector<Shape>& Step::run_into(std::span<const Tensor> feeds,
                                         std::initializer_list<std::span<std::byte>> results,
                                         const RunOptions& options) {
  return impl().call_into(feeds, results, options);
}

const std::vector<Shape>& Step::run_into(std::initializer_list<Tensor> feeds,
                                         std::span<const std::span<std::byte>> results,
                                         const RunOptions& options) {
  return impl().call_into(feeds, results, options);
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
