// The values of a run's flags: its feeds that are boolean scalars, such as `is_training`. A plan is
// made for those values as for the feeds' shapes, so a branch on a flag is decided before the run.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "kiln/tensor.h"

namespace kiln {

class FedFlags {
 public:
  // Each flag may double the number of plans, so only the first of the plan's inputs count.
  static constexpr std::size_t kMostFlags = 4;

  // Takes note of a feed, if it is a flag. `input` is its place among the plan's inputs.
  void add(std::size_t input, const Tensor& feed);

  std::optional<bool> value_of(std::size_t input) const;
  void append_key(std::string& key) const;
  bool operator==(const FedFlags& other) const = default;

 private:
  static constexpr std::int64_t kNone = INT64_MAX;

  // Twice the input, plus the value; sorted.
  std::array<std::int64_t, kMostFlags> flags_ = {kNone, kNone, kNone, kNone};
};

}  // namespace kiln
