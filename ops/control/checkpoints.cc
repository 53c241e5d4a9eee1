#include "ops/control/checkpoints.h"

#include <algorithm>

namespace kiln {

void Checkpoints::add(std::int64_t iteration, std::span<const Tensor> inputs,
                      std::span<const std::int64_t> which) {
  iterations_.push_back(iteration);
  for (const std::int64_t index : which) values_.push_back(inputs[index]);
}

void Checkpoints::drop_after(std::int64_t iteration) noexcept {
  while (!iterations_.empty() && iterations_.back() > iteration) {
    values_.erase(values_.end() - static_cast<std::ptrdiff_t>(width()), values_.end());
    iterations_.pop_back();
  }
}

void Checkpoints::drop_every_other() noexcept {
  const auto each = static_cast<std::ptrdiff_t>(width());
  const std::int64_t kept = (count() + 1) / 2;
  for (std::int64_t i = 1; i < kept; ++i) {
    iterations_[i] = iterations_[2 * i];
    const auto from = values_.begin() + (2 * i * each);
    std::move(from, from + each, values_.begin() + (i * each));
  }
  iterations_.erase(iterations_.begin() + kept, iterations_.end());
  values_.erase(values_.begin() + (kept * each), values_.end());
}

void Checkpoints::clear() noexcept {
  iterations_.clear();
  values_.clear();
}

}  // namespace kiln
