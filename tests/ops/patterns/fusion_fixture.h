// Compares a graph's fused plan with the one that has a switch off.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::test {

class Fusion : public testing::Test {
 protected:
  using Switch = bool Optimizations::*;

  void SetUp() override;

  // Between -size and size.
  Tensor noise(const Shape& shape, float size = 1);
  // A placeholder that each check feeds with noise, or with `value`.
  Output input(const Shape& shape, float size = 1) { return input(noise(shape, size)); }
  Output input(const Tensor& value);
  // Fed with true and false at random.
  Output mask(const Shape& shape);
  // `y`, and the gradients of a weighted sum of it.
  std::vector<Output> with_gradients(const Output& y, const std::vector<Output>& xs);

  // The last program of the plan, as text.
  std::string program_of(const std::vector<Output>& results,
                         const Optimizations& optimizations = {});

  // Expects `fused` in the program unless `option` is off, and the same results either way: on one
  // thread and on three, with NaN in the same places, and without allocating.
  void expect_fused(const std::vector<Output>& results, const std::string& fused, Switch option);
  void expect_unfused(const std::vector<Output>& results, const std::string& fused);

  const Graph graph;

 private:
  StepSpec spec_for(const std::vector<Output>& results) const;
  void expect_same_results(const std::vector<Output>& results, const Optimizations& reference);

  std::minstd_rand random_{1};
  std::vector<Output> fed_;
  std::vector<Tensor> feeds_;
};

}  // namespace kiln::test
