// Timing each kernel of one run, also inside branches and loops.
#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include "kiln/reports.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/plan.h"

namespace kiln {

class Profiler {
 public:
  // Begins the profile afresh. Times count from here.
  void start() {
    *this = {};
    start_ = Clock::now();
  }
  // Runs the call's kernel. If that runs a subgraph, its kernels come here too.
  void time(const KernelCall& call, RunContext& context);
  Profile take_profile() { return std::move(profile_); }

 private:
  using Clock = std::chrono::steady_clock;

  double now_us() const;
  std::size_t entry_for(const KernelCall& call);

  Profile profile_;
  Clock::time_point start_;
  // What making entries has taken. now_us() leaves it out, or a loop would be charged for it.
  double overhead_us_ = 0;
  int depth_ = 0;
  double inner_us_ = 0;  // What the subgraphs of the running kernel have taken so far.
  std::size_t inner_entries_ = 0;
  HashMap<std::pair<const Node*, const OpDef*>, std::size_t> shared_entries_;
};

}  // namespace kiln
