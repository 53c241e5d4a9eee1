// A run's plan with all that the passes made on the way, for tests that look inside the planner.
#pragma once

#include <span>
#include <vector>

#include "kiln/kiln.h"
#include "runtime/exec/plan_cache.h"
#include "runtime/exec/random_streams.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/graph/handle_access.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/session/run_signature.h"

namespace kiln::test {

class Planned {
 public:
  // For a run with one feed, of `shape`.
  Planned(const Output& input, const Shape& shape, const std::vector<Output>& fetches,
          const Targets& targets, Optimizations optimizations)
      : weights_(HandleAccess::store(input.graph())->shared_constants()),
        environment_{HandleAccess::store(input.graph())->ops(),
                     optimizations,
                     memory_,
                     threads_,
                     weights_,
                     streams_,
                     plans_} {
    std::shared_ptr<GraphStore> scratch;
    const RunSignature signature(HandleAccess::store(input.graph()), false, {&input, 1}, fetches,
                                 targets, scratch);
    request_ = signature.request({{&shape, 1}});
    request_.variable_state = [](const Node* variable) {
      return PlanRequest::VariableState{variable->outputs.front()->shape};
    };
    compilation_.request = &request_;
  }

  // Call it once. Set Compilation::after_each_pass first to see the program on the way.
  Compilation& run() {
    run_passes(compilation_, Stage::kBuild);
    return compilation_;
  }
  Compilation& compilation() { return compilation_; }

 private:
  MemoryAccount memory_{std::size_t{1} << 32};
  ThreadPool threads_{2};
  WeightCache weights_;
  RandomStreams streams_;
  PlanCache plans_{memory_, 0, 0};
  PlanEnvironment environment_;
  PlanRequest request_;
  Compilation compilation_{environment_};
};

}  // namespace kiln::test
