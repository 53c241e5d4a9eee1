// The working memory that a kernel borrows while it runs; see RunContext::temporary().
#pragma once

#include <cstddef>
#include <vector>

#include "runtime/exec/run_state.h"

namespace kiln {

// Cuts small pieces from blocks of the run's pool, so that a million short strings take few blocks.
class Temporaries {
 public:
  // Throws ResourceExhaustedError past the memory limit.
  std::byte* take(RunState& state, std::size_t bytes, std::size_t alignment);

  bool empty() const { return blocks_.empty(); }
  void clear() noexcept;

 private:
  std::vector<BufferRef> blocks_;
  void* next_ = nullptr;  // What is left of the block that is being cut.
  std::size_t left_ = 0;
  std::size_t block_bytes_ = 0;
};

}  // namespace kiln
