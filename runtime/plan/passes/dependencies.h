#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/plan/program.h"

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

// A sorted program as the scheduler sees it. An instruction is known by its position in the order,
// and a buffer by the id of the value that owns it; a view belongs to the buffer that it looks at.
struct Dependencies {
  explicit Dependencies(Program& program);

  std::size_t size() const { return allocated.size(); }

  Lists successors;  // By instruction, through data and control edges.
  Lists predecessors;
  Lists readers;       // By buffer.
  Lists buffers_read;  // By instruction.
  Lists buffers_made;
  std::vector<std::uint32_t> buffer_of;  // By value.
  std::vector<std::size_t> bytes;        // By buffer; 0 if the run does not allocate it.
  std::vector<std::size_t> allocated;    // By instruction.
  // By instruction. The barrier that ends a wide sum seems to allocate it, but its terms have.
  std::vector<bool> only_waits;
};

}  // namespace kiln
