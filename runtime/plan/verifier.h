// Checks that a Program is well formed, so that a faulty pass is caught where it went wrong, and
// not later as a wrong number:
//   - the order holds each instruction once, after all that it takes or waits for
//   - the last one takes the results
//   - no instruction is dead, or takes a value that was replaced
//   - each value knows its producer, and how often it is used
//   - each instruction's outputs are what its op's shape rule gives for its inputs
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/plan/program.h"

namespace kiln {

// Whether the planner verifies after every pass: in a sanitizer build, or with the environment
// variable KILN_VERIFY_PLANS set, as it is for the tests.
bool plans_are_verified();

// For one program, as it goes through the passes.
class Verifier {
 public:
  // Throws InternalError, with the instruction as the printer shows it.
  void verify(const Program& program);

 private:
  void check_links(const Instr& instr);
  void check_types(const Instr& instr);

  std::vector<bool> seen_;  // By instruction.
  std::vector<int> uses_;   // By value.
  // By instruction, a hash of what its types were last checked for. Shape rules are slow, and most
  // instructions do not change in a pass.
  std::vector<std::size_t> typed_as_;
};

}  // namespace kiln
