/// \file
/// Chooses which of the instruction sets in loops/isa.h this process uses.
#pragma once

#include <string_view>
#include <vector>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// "baseline", "avx2" or "avx512".
std::string_view isa_name(Isa isa);

/// The instruction sets that this machine can run, the baseline first and the widest last.
std::vector<Isa> supported_isas();

/// The member of `supported` that `request` names, or its last member if `request` is empty.
/// Throws InvalidArgumentError for any other request.
Isa choose_isa(std::string_view request, const std::vector<Isa>& supported);

/// The instruction set in use: the widest, or the one that the environment variable KILN_ISA names.
/// It is chosen once. Every call throws InvalidArgumentError while KILN_ISA has a bad value.
Isa active_isa();

/// A family's kernels for the instruction set in use.
template <typename Table>
const Table& table() {
  return table<Table>(active_isa());
}

}  // namespace kiln::kernels
