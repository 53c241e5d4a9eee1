// Giving blocks with known lifetimes their offsets in one arena.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

struct Block {
  std::size_t bytes = 0;    // A multiple of the alignment.
  std::uint32_t first = 0;  // The steps at which it is live, both included.
  std::uint32_t last = 0;
  std::size_t offset = 0;
};

// Sets the offsets so that blocks that are live together never overlap, and returns the arena's
// size.
std::size_t place(std::span<Block> blocks);

}  // namespace kiln
