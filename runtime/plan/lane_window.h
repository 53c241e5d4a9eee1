// Instructions that run side by side; see passes/overlap.cc.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

// The positions of the order from `begin` up to `end`, each of which is in one lane.
struct LaneWindow {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::vector<std::uint32_t> lanes{};  // By position, from `begin` on.
  std::uint32_t lane_count = 0;
};

// The one of the sorted windows that holds this position, or null.
inline const LaneWindow* window_at(std::span<const LaneWindow> windows, std::uint32_t at) {
  const auto found = std::ranges::upper_bound(windows, at, {}, &LaneWindow::end);
  return found != windows.end() && found->begin <= at ? &*found : nullptr;
}

}  // namespace kiln
