#include "runtime/plan/arena_layout.h"

#include <algorithm>
#include <limits>
#include <map>
#include <queue>
#include <set>
#include <vector>

#include "runtime/base/check.h"

namespace kiln {
namespace {

// The tighter method takes quadratic time, so only this many blocks get it.
constexpr std::size_t kMostPlacedTightly = 2048;

// Each block, largest first, takes the tightest gap among those that are live with it.
std::size_t place_largest_first(std::span<Block* const> blocks) {
  std::vector<Block> placed;  // By offset.
  placed.reserve(blocks.size());
  std::size_t size = 0;
  for (Block* block : blocks) {
    std::size_t end = 0;
    std::size_t best_gap = std::numeric_limits<std::size_t>::max();
    bool found = false;
    for (const Block& other : placed) {
      if (other.last < block->first || block->last < other.first) continue;
      if (other.offset >= end + block->bytes && other.offset - end < best_gap) {
        best_gap = other.offset - end;
        block->offset = end;
        found = true;
      }
      end = std::max(end, other.offset + other.bytes);
    }
    if (!found) block->offset = end;
    size = std::max(size, block->offset + block->bytes);
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), *block);
  }
  return size;
}

// A best-fit allocator over offsets from `start` on.
class FreeList {
 public:
  explicit FreeList(std::size_t start) : end_(start) {}

  std::size_t end() const { return end_; }

  std::size_t take(std::size_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    std::size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      remove(offset);
    }
    end_ = offset + bytes;
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset);
        before != by_offset_.begin() && (--before, before->first + before->second == offset)) {
      offset = before->first;
      bytes += remove(offset);
    }
    add(offset, bytes);
  }

 private:
  void add(std::size_t offset, std::size_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  std::size_t remove(std::size_t offset) {
    const std::size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::size_t end_;
  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

// For the small blocks of a very large plan: allocates and frees them as a run would.
std::size_t place_in_time_order(std::span<Block*> blocks, std::size_t start) {
  std::stable_sort(blocks.begin(), blocks.end(),
                   [](const Block* a, const Block* b) { return a->first < b->first; });
  const auto ends_later = [](const Block* a, const Block* b) { return a->last > b->last; };
  std::priority_queue<const Block*, std::vector<const Block*>, decltype(ends_later)> live;
  FreeList free(start);
  for (Block* block : blocks) {
    for (; !live.empty() && live.top()->last < block->first; live.pop()) {
      free.give_back(live.top()->offset, live.top()->bytes);
    }
    block->offset = free.take(block->bytes);
    live.push(block);
  }
  return free.end();
}

}  // namespace

std::size_t lay_out_arena(std::span<Block> blocks) {
  std::vector<Block*> by_size;
  for (Block& block : blocks) {
    if (block.bytes > 0) by_size.push_back(&block);
  }
  std::stable_sort(by_size.begin(), by_size.end(),
                   [](const Block* a, const Block* b) { return a->bytes > b->bytes; });
  const std::size_t tight = std::min(by_size.size(), kMostPlacedTightly);
  const std::size_t size = place_in_time_order(
      std::span(by_size).subspan(tight), place_largest_first(std::span(by_size).first(tight)));
  if (tight == by_size.size()) return size;
  // The two sets share no memory, which doubles the arena if both have large blocks.
  std::vector<Block> together(blocks.begin(), blocks.end());
  for (Block*& block : by_size) block = &together[block - blocks.data()];
  const std::size_t size_together = place_in_time_order(by_size, 0);
  if (size_together >= size) return size;
  std::ranges::copy(together, blocks.begin());
  return size_together;
}

void verify_layout(std::span<const Block> blocks, std::size_t arena_bytes) {
  std::vector<Block> by_start(blocks.begin(), blocks.end());
  std::ranges::sort(by_start, {}, &Block::first);
  std::map<std::size_t, Block> by_offset;  // They never overlap. Some may be dead already.
  for (const Block& block : by_start) {
    const std::size_t end = block.offset + block.bytes;
    if (end > arena_bytes) throw InternalError(cat("a block ends at ", end, ", past the arena"));
    for (auto next = by_offset.lower_bound(end); next != by_offset.begin();) {
      const Block& other = (--next)->second;
      if (other.offset + other.bytes <= block.offset) break;
      if (other.last >= block.first) {
        throw InternalError(cat("the blocks at ", other.offset, " and ", block.offset,
                                " overlap, and are both live at position ", block.first));
      }
      next = by_offset.erase(next);
    }
    by_offset[block.offset] = block;
  }
}

}  // namespace kiln
