// A program as the scheduler sees it: who waits for whom, and what memory each takes and frees.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/plan/storage.h"

namespace kiln {

// A list of numbers for each of the keys 0 to count - 1, in one array.
class Lists {
 public:
  Lists() = default;
  // From (key, item) pairs in which the items of each key never fall. Drops repeats.
  Lists(std::size_t count, const std::vector<std::pair<std::uint32_t, std::uint32_t>>& pairs);

  std::span<const std::uint32_t> operator[](std::uint32_t key) const {
    return std::span(items_).subspan(starts_[key], ends_[key] - starts_[key]);
  }
  // The lists with keys and items exchanged.
  Lists inverse(std::size_t item_count) const;

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<std::uint32_t> ends_;
  std::vector<std::uint32_t> items_;
};

// A wide AddN between the passes split_sums and join_sums.
struct WideSum {
  Instr* whole = nullptr;  // For now a barrier, which waits for the terms.
  const OpDef* op = nullptr;
  std::vector<Instr*> terms{};
};

// An instruction is known by its position in the program's order, and a buffer by its index in
// StorageMap::storages(). Reading a view counts as reading the buffer that it is part of.
struct Dependencies {
  // The output takes the input's memory if the instruction is the input's last reader.
  struct Overwrite {
    std::uint32_t input = 0;
    std::uint32_t output = 0;
  };
  static constexpr std::uint32_t kNoSum = ~std::uint32_t{0};

  Dependencies(const Program& program, const Preparations& preparations, const StorageMap& storage,
               const std::vector<WideSum>& sums);

  std::size_t size() const { return allocated.size(); }
  // The bytes that are live if the instructions run in this order.
  struct Usage {
    std::size_t peak = 0;
    double sum = 0;  // Over the instructions that allocate.
  };
  Usage usage_of(const std::vector<std::uint32_t>& order) const;

  // By buffer.
  Lists readers;
  std::vector<std::size_t> bytes;  // 0 if the run does not allocate it, or cannot know its size.

  // By instruction.
  Lists successors;  // Through data and control edges.
  Lists predecessors;
  Lists buffers_read;
  Lists buffers_made;
  std::vector<std::size_t> allocated;  // For its outputs, if it overwrites no input.
  std::vector<std::size_t> scratch;
  Lists overwrites_of;  // Indices in `overwrites`.
  // For a term of a wide sum, the sum's buffer. The sum accumulates in place, so its buffer is live
  // from the first term on. The barrier at its end only marks completion, and allocates nothing.
  std::vector<std::uint32_t> adds_to;

  std::vector<Overwrite> overwrites;
};

}  // namespace kiln
