// What a builder's call is for, so that a program which repeats it in a loop gets the right advice.
#pragma once

#include <string_view>

#include "kiln/operand.h"
#include "runtime/graph/origin.h"

namespace kiln {

// `builder` is the op's type, or the name that a Composite was given.
Intent intent_of_call(std::string_view builder, const OperandList& inputs);

}  // namespace kiln
