// Counts heap allocations. A program that links kiln_test_allocations has its malloc and operator
// new replaced by ones that count.
#pragma once

#include <cstdint>

namespace kiln::test {

// Counts the allocations that any thread makes from its construction on.
class AllocationCounter {
 public:
  AllocationCounter();

  std::int64_t count() const;
  std::int64_t bytes() const;

 private:
  std::int64_t first_count_;
  std::int64_t first_bytes_;
};

}  // namespace kiln::test
