// `kiln run`: runs a model, and prints or writes what it computes.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "commands.h"
#include "job.h"

namespace kiln::cli {
namespace {

// Counts steps on a terminal, once the run has lasted long enough for someone to wonder.
class Progress {
 public:
  explicit Progress(std::int64_t steps) : steps_(steps) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::cerr << "\r\033[K";
  }

  void show(std::int64_t done) {
    if (!on_terminal_ || Clock::now() < next_) return;
    std::cerr << "\rstep " << done << " of " << steps_;
    shown_ = true;
    next_ = Clock::now() + kInterval;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{500};

  std::int64_t steps_;
  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
  bool shown_ = false;
  Clock::time_point next_ = Clock::now() + kInterval;
};

std::vector<Tensor> run_steps(Job& job, std::int64_t steps) {
  Step step = job.session().prepare(job.spec());
  Progress progress(steps);
  for (std::int64_t done = 1; done < steps; ++done) {
    step(job.feeds());
    progress.show(done);
  }
  return step(job.feeds());
}

}  // namespace

void run(const RunArguments& arguments) {
  Job job(arguments.job);
  const std::vector<Tensor> values = run_steps(job, arguments.steps);
  // The checkpoint first: it may hold hours of training, and a fetch's file may be unwritable.
  if (!arguments.save.empty()) job.model().saver().save(job.session(), arguments.save);
  job.print_or_write(values);
}

}  // namespace kiln::cli
