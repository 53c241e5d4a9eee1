// Which buffers of a scheduled program can be dropped and computed again, and until when.
//
//   position
//   0   %1 = RandomUniform()      Stateful, so it is never repeated. %1 is there until position 3.
//   1   %2 = Mul(%0, %1)          Can be computed again until 3, while %1 is there.
//   2   %3 = Tanh(%2)             Likewise, though nothing reads %2 later: it is computed first.
//   3   %4 = TanhGrad(%3, %1)
//
// An instruction is known by its position, and a buffer by its index in StorageMap::storages(), as
// in dependencies.h. The buffers of the arena take part, and those that pass to or from a branch
// and are held by nothing else. A branch without effects or draws is repeated like any instruction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/base/function_ref.h"
#include "runtime/plan/dependencies.h"

namespace kiln {

struct Recomputable {
  struct Buffer {
    std::size_t bytes = 0;  // 0 if it takes no part.
    std::uint32_t maker = 0;
    // The last position at which it can be computed again; 0 if it never is. A buffer of that kind
    // is simply kept for as long as a recomputation reads it.
    std::uint32_t deadline = 0;
  };
  struct Step {
    double work = 0;  // In arithmetic operations, with memory traffic counted as some.
    std::size_t scratch = 0;
    // Whether it only makes views of a buffer that may be dropped. It then counts as no reader,
    // since the views are made anew for whichever copy of the buffer is there.
    bool is_movable_view = false;
  };

  // `storage` is as its constructor leaves it: nothing is written in place yet.
  Recomputable(const Program& program, const Preparations& preparations, const StorageMap& storage);

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  Lists readers;       // By buffer.
  Lists inputs;        // By position.
  Lists outputs;       // Likewise.
  Lists overwritable;  // The inputs that an output may be written over.
  // The most that the buffers outside the arena hold at once, in the program's order.
  std::size_t most_in_slots = 0;
};

// Storage::bytes, but for a list the size of one element, which is all that a branch's tape has.
std::size_t expected_bytes(const Storage& storage);
// The largest sum of that over the storages which are live together, among those that count.
std::size_t most_live_bytes(const StorageMap& map, FunctionRef<bool(std::uint32_t buffer)> counts);

}  // namespace kiln
