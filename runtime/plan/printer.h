// A Program as text, one line for each value that is given and for each instruction:
//
//   %1 = input x : float32 [2, 3]
//   %2 = constant 0.5 : float32 []
//   %3 = Mul(%1, %2) : float32 [2, 3]
//   %4 = LeakyRelu(%3) {alpha=0.1} after %7 : float32 [2, 3]
//   return %4
//
// "after" lists control edges. An attribute that has its default value is left out.
#pragma once

#include <string>

#include "runtime/base/function_ref.h"
#include "runtime/plan/program.h"

namespace kiln {

// `note` may add to the line of the instruction, or of the given value, that defines a value.
std::string print_program(const Program& program, FunctionRef<std::string(const Value&)> note);
std::string print_program(const Program& program);
std::string print_instr(const Instr& instr);

}  // namespace kiln
