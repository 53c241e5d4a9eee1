// `kiln bench`: times the calls of a prepared Step.
#include "bench.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>

#include "commands.h"
#include "job.h"
#include "json.h"
#include "kiln/text.h"

namespace kiln::cli {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// The time of each warm step, sorted. To bound memory, a long run keeps only every `stride_`th
// time, and doubles the stride whenever the list is full.
class Timings {
 public:
  Timings(Step& step, const std::vector<Tensor>& feeds, double seconds) {
    constexpr std::int64_t kFewestSteps = 3;
    const Clock::time_point start = Clock::now();
    while (steps_ < kFewestSteps || microseconds_since(start) < seconds * 1e6) {
      const Clock::time_point before = Clock::now();
      step(feeds);
      add(microseconds_since(before));
    }
    std::ranges::sort(samples_);
  }

  std::int64_t steps() const { return steps_; }
  double percentile(std::size_t percent) const { return samples_[samples_.size() * percent / 100]; }

 private:
  void add(double time) {
    constexpr std::size_t kMostSamples = 1 << 16;
    if (steps_++ % stride_ != 0) return;
    samples_.push_back(time);
    if (samples_.size() < kMostSamples) return;
    for (std::size_t i = 0; i < kMostSamples / 2; ++i) samples_[i] = samples_[2 * i];
    samples_.resize(kMostSamples / 2);
    stride_ *= 2;
  }

  std::vector<double> samples_;
  std::int64_t steps_ = 0;
  std::int64_t stride_ = 1;
};

std::string time_text(double microseconds) {
  std::ostringstream text;
  text.precision(4);
  if (microseconds < 1e3) {
    text << microseconds << " us";
  } else if (microseconds < 1e6) {
    text << microseconds / 1e3 << " ms";
  } else {
    text << microseconds / 1e6 << " s";
  }
  return text.str();
}

void print_report(std::ostream& out, const BenchReport& report) {
  out << "warm step    " << time_text(report.median_us) << " (median of " << report.steps
      << "; fastest " << time_text(report.min_us) << ", 90% within " << time_text(report.p90_us)
      << ")\n"
      << "first run    " << time_text(report.first_run_us) << ", with planning\n"
      << "loading      " << time_text(report.load_us) << '\n'
      << "peak memory  " << (report.peak_is_exact ? "" : "at least ")
      << format_bytes(report.peak_bytes) << " a step; the session holds "
      << format_bytes(report.session_bytes) << '\n'
      << report.recomputed;
}

}  // namespace

void bench(const BenchArguments& arguments) {
  Clock::time_point start = Clock::now();
  Job job(arguments.job);
  const double load_us = microseconds_since(start);

  start = Clock::now();
  Step step = job.session().prepare(job.spec());
  step(job.feeds());
  const double first_run_us = microseconds_since(start);

  const Timings timings(step, job.feeds(), arguments.seconds);
  const PeakMemory peak = step.peak_memory();
  const BenchReport report = {.median_us = timings.percentile(50),
                              .min_us = timings.percentile(0),
                              .p90_us = timings.percentile(90),
                              .steps = timings.steps(),
                              .first_run_us = first_run_us,
                              .load_us = load_us,
                              .peak_bytes = peak.bytes,
                              .peak_is_exact = peak.exact,
                              .session_bytes = job.session().memory().total(),
                              .recomputed = peak.recomputed};
  if (arguments.json) {
    print_json(std::cout, report);
  } else {
    print_report(std::cout, report);
  }

  if (!arguments.profile && arguments.trace.empty()) return;
  const Profile profile = step.profile(job.feeds());
  // With --json the profile goes to standard error, so that standard output is one object.
  if (arguments.profile) (arguments.json ? std::cerr : std::cout) << '\n' << profile << '\n';
  if (!arguments.trace.empty()) {
    std::ostringstream trace;
    profile.write_chrome_trace(trace);
    std::cout.flush();  // The file may be standard output.
    write_whole_file(arguments.trace, trace.str());
  }
}

}  // namespace kiln::cli
