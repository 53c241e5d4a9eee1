// Giving blocks with known lifetimes their offsets in one arena. Each block, the largest first,
// takes the tightest gap among the blocks that are live at the same time:
//
//   block  bytes  live   offset
//   A      400    0..1   0
//   C      300    2..3   0        A is dead by then
//   B      100    1..2   400      it is live beside both, so the arena takes 500 bytes
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

struct Block {
  std::size_t bytes = 0;    // A multiple of the alignment.
  std::uint32_t first = 0;  // The positions at which it is live, both included.
  std::uint32_t last = 0;
  std::size_t offset = 0;
};

// Sets the offsets so that blocks that are live together never overlap, and returns the arena's
// size.
std::size_t lay_out_arena(std::span<Block> blocks);

// Throws InternalError if two blocks that are live together overlap, or one ends past the arena.
void verify_layout(std::span<const Block> blocks, std::size_t arena_bytes);

}  // namespace kiln
