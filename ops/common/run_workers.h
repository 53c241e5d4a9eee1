// What an op needs to call a driver of ops/kernels: the session's threads, and scratch memory.
#pragma once

#include <cstdint>

#include "ops/kernels/workers.h"
#include "runtime/op/kernel.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

// Runs a driver's tasks on the threads of one run.
class RunWorkers final : public kernels::Workers {
 public:
  explicit RunWorkers(const RunContext& run) : run_(run) {}
  void run(std::int64_t count, Task task) const override { run_.parallel_for(count, task); }

 private:
  const RunContext& run_;
};

inline ScratchBlock reserve_floats(PrepareContext& context, std::int64_t count) {
  return context.reserve_scratch(byte_size(DType::kFloat32, {count}));
}

}  // namespace kiln
