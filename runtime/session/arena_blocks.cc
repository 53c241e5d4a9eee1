#include "runtime/session/arena_blocks.h"

#include <algorithm>

#include "runtime/base/check.h"

namespace kiln {

ArenaBlock lifetime_block(const Explanation& plan, const ExplainedTensor& tensor) {
  // A result outlives the last kernel, and a feed is there before the first.
  const auto kernel = [&](int index) {
    return std::min(static_cast<std::size_t>(std::max(index, 0)),
                    std::max<std::size_t>(plan.kernels.size(), 1) - 1);
  };
  return {.offset = tensor.offset,
          .bytes = tensor.bytes,
          .begin = 2 * kernel(tensor.first),
          .end = 2 * kernel(std::max(tensor.first, tensor.last)) + 2};
}

std::vector<ArenaBlock> arena_blocks(const Explanation& plan) {
  using Sharing = ExplainedTensor::Sharing;
  const std::size_t count = plan.tensors.size();
  std::vector<std::size_t> base(count);        // What a view shows; for any other tensor, itself.
  std::vector<int> overwritten_by(count, -1);  // For a base, the kernel that writes over it.
  for (std::size_t i = 0; i < count; ++i) {
    const ExplainedTensor& tensor = plan.tensors[i];
    base[i] = i;
    if (tensor.sharing == Sharing::kNone) continue;
    const auto other = static_cast<std::size_t>(tensor.shares_with);
    require(other < i, "tensor ", i, " of the explanation shares memory with tensor ",
            tensor.shares_with, ", which is not an earlier one");
    if (tensor.sharing == Sharing::kView) {
      base[i] = base[other];
    } else {
      overwritten_by[base[other]] = tensor.first;
    }
  }

  std::vector<ArenaBlock> blocks;
  for (std::size_t i = 0; i < count; ++i) {
    const ExplainedTensor& tensor = plan.tensors[i];
    if (tensor.place != ExplainedTensor::Place::kArena || tensor.bytes == 0) continue;
    ArenaBlock& block = blocks.emplace_back(lifetime_block(plan, tensor));
    block.index = i;
    if (tensor.sharing == Sharing::kView) block.kind = ArenaBlock::Kind::kView;
    if (tensor.sharing == Sharing::kInPlace) block.kind = ArenaBlock::Kind::kInPlace;
    const ExplainedTensor& whole = plan.tensors[base[i]];
    if (whole.sharing == Sharing::kInPlace && whole.first == tensor.first) ++block.begin;
    if (overwritten_by[base[i]] == tensor.last && block.end > block.begin + 1) --block.end;
  }
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    const ExplainedKernel& kernel = plan.kernels[i];
    if (kernel.scratch_bytes == 0) continue;
    blocks.push_back({ArenaBlock::Kind::kScratch, i, kernel.scratch_offset, kernel.scratch_bytes,
                      2 * i, 2 * i + 2});
  }
  for (const ArenaBlock& block : blocks) {
    require(block.offset <= plan.arena_bytes && block.bytes <= plan.arena_bytes - block.offset,
            "the explanation places ", block.bytes, " bytes at offset ", block.offset,
            " of an arena of ", plan.arena_bytes);
  }
  return blocks;
}

FullestKernel fullest_kernel(const Explanation& plan, const std::vector<ArenaBlock>& blocks) {
  const std::size_t times = 2 * std::max<std::size_t>(plan.kernels.size(), 1) + 1;
  std::vector<std::size_t> taken(times);
  std::vector<std::size_t> freed(times);
  for (const ArenaBlock& block : blocks) {
    if (block.kind == ArenaBlock::Kind::kView) continue;
    taken[block.begin] += block.bytes;
    freed[block.end] += block.bytes;
  }
  FullestKernel fullest;
  std::size_t in_use = 0;
  for (std::size_t time = 0; time < times; ++time) {
    in_use = in_use - freed[time] + taken[time];
    if (in_use > fullest.bytes) fullest = {time / 2, in_use};
  }
  return fullest;
}

}  // namespace kiln
