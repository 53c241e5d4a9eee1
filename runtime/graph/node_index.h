#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime/base/flat_map.h"
#include "runtime/graph/node.h"

namespace kiln {

// A number for some of a graph's nodes. It takes space in proportion to those nodes, like a hash
// map, but keeps neighbours together, so a walk over a million of them stays in the cache.
class NodeIndex {
 public:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  std::uint32_t find(const Node* node) const {
    const auto page = page_of_.find(node->serial / kPageSize);
    return page != page_of_.end() ? pages_[page->second][node->serial % kPageSize] : kNone;
  }

  // Starts as kNone. Good until the next call.
  std::uint32_t& operator[](const Node* node) {
    const auto [page, is_new] = page_of_.insert({node->serial / kPageSize, pages_.size()});
    if (is_new) pages_.emplace_back().fill(kNone);
    return pages_[page->second][node->serial % kPageSize];
  }

 private:
  static constexpr std::size_t kPageSize = 32;

  FlatMap<std::uint64_t, std::size_t> page_of_;
  std::vector<std::array<std::uint32_t, kPageSize>> pages_;
};

}  // namespace kiln
