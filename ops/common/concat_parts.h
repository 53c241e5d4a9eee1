// Looking into a ConcatV2, for the rewrites that read its parts in its place.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/plan/rewriter.h"

namespace kiln {

// The axis, counted from the front, if `value` comes from a ConcatV2 that a rewrite may look into.
std::optional<int> concat_axis(Rewriter& rewriter, const Value& value);

// Which of the concatenations among the parts are taken apart too.
enum class Nested : std::uint8_t { kUnshared, kAll };

// The parts of an instruction that has a concat_axis(), in order. It takes no further one apart
// once it has met `most`.
std::vector<Value*> concat_parts(Rewriter& rewriter, const Instr& concat, Nested nested,
                                 std::size_t most = SIZE_MAX);

}  // namespace kiln
