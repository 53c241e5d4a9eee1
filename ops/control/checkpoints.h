// The values that a loop had at the start of some of its iterations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

// In order of their iterations. It allocates only to hold more than it ever has.
class Checkpoints {
 public:
  std::int64_t count() const { return std::ssize(iterations_); }
  std::int64_t last_iteration() const { return iterations_.back(); }
  std::span<const Tensor> all_values() const { return values_; }
  std::span<const Tensor> last_values() const { return std::span(values_).last(width()); }

  // Takes `inputs[i]` for each i in `which`, which is the same in each call.
  void add(std::int64_t iteration, std::span<const Tensor> inputs,
           std::span<const std::int64_t> which);
  void drop_after(std::int64_t iteration) noexcept;
  // Keeps the first, the third, and so on.
  void drop_every_other() noexcept;
  void clear() noexcept;

 private:
  std::size_t width() const { return values_.size() / iterations_.size(); }

  std::vector<std::int64_t> iterations_;
  std::vector<Tensor> values_;
};

}  // namespace kiln
