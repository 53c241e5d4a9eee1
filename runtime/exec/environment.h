// The parts of a session that the planner and the executor use.
#pragma once

#include "kiln/session_options.h"

namespace kiln {

class MemoryAccount;
class OpRegistry;
class PlanCache;
class RandomStreams;
class ThreadPool;
class WeightCache;

// What all of one session's plans share. It outlives them.
struct PlanEnvironment {
  const OpRegistry& ops;
  Optimizations optimizations;
  MemoryAccount& memory;
  ThreadPool& threads;
  WeightCache& weights;
  RandomStreams& streams;
  PlanCache& plans;
  bool allows_file_ops = false;
  int refine_depth = 0;  // How many subgraphs deep the present shape refinement is.
};

}  // namespace kiln
