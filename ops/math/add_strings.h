// The sum of two strings, which is one after the other.
#pragma once

#include <string_view>

#include "kiln/operand.h"
#include "runtime/op/op.h"

namespace kiln {

// Lets Add or AddV2 take strings too.
void accept_strings(OpDef& add);

// The op that adds these: AddV2, or Add for strings, since TensorFlow's AddV2 takes none.
std::string_view addition_of(const Operand& x, const Operand& y, Location where);

}  // namespace kiln
