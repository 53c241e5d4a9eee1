// Which buffers of a scheduled program can be dropped and computed again, and until when.
//
//   position
//   0   %1 = RandomUniform()      Stateful, so it is never repeated. %1 is there until position 3.
//   1   %2 = Mul(%0, %1)          Can be computed again until 3, while %1 is there.
//   2   %3 = Tanh(%2)             Likewise, though nothing reads %2 later: it is computed first.
//   3   %4 = TanhGrad(%3, %1)
//
// An instruction is known by its position, and a buffer by its index in StorageMap::storages(), as
// in dependencies.h. Only the buffers of the arena take part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/plan/dependencies.h"

namespace kiln {

struct Recomputable {
  struct Buffer {
    std::size_t bytes = 0;  // 0 if it is not in the arena.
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
};

}  // namespace kiln
