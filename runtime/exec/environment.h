// The parts of a session that the planner and the executor use.
#pragma once

#include <cstddef>

#include "kiln/session_options.h"

namespace kiln {

class OpRegistry;
class RandomStreams;
class ThreadPool;
class WeightCache;

// What all of one session's plans share. It outlives them.
struct PlanEnvironment {
  const OpRegistry& ops;
  Optimizations optimizations;
  std::size_t memory_limit;
  ThreadPool& threads;
  WeightCache& weights;
  RandomStreams& streams;
  int refine_depth = 0;  // How many subgraphs deep the present shape refinement is.
};

}  // namespace kiln
