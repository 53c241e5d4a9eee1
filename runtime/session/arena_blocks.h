// The geometry of an arena's picture: which bytes are taken during which kernels.
//
// Time is counted in half kernels, so that kernel k spans [2k, 2k + 2). That lets an in-place
// result take over from its input in the middle of the kernel, and no two blocks overlap except a
// view and what it views. For a = f(x); b = relu(a), in place; c = g(b):
//
//   kernel   0 (f)   1 (relu)   2 (g)
//   time     0   1   2    3     4   5   6
//            [a           )[b           )
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kiln/explanation.h"

namespace kiln {

struct ArenaBlock {
  enum class Kind : std::uint8_t { kTensor, kInPlace, kScratch, kView };

  Kind kind = Kind::kTensor;
  std::size_t index = 0;  // In Explanation::tensors; for kScratch, in Explanation::kernels.
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::size_t begin = 0;  // In half kernels.
  std::size_t end = 0;
};

// Throws InvalidArgumentError for a block that lies outside the arena.
std::vector<ArenaBlock> arena_blocks(const Explanation& plan);

// The whole kernels during which `tensor` lives, wherever it is, as a block's `begin` and `end`.
ArenaBlock lifetime_block(const Explanation& plan, const ExplainedTensor& tensor);

// The first kernel during which the most bytes of the arena are in use.
struct FullestKernel {
  std::size_t index = 0;
  std::size_t bytes = 0;
};
FullestKernel fullest_kernel(const Explanation& plan, const std::vector<ArenaBlock>& blocks);

}  // namespace kiln
