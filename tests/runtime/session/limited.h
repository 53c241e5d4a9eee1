// A training step under a memory limit, for comparing with the same step without one.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::test {

inline Tensor waves(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  float angle = 0;
  for (float& value : tensor.mutable_values<float>()) value = std::sin(angle += 0.37F);
  return tensor;
}

class Limited {
 public:
  Limited(const StepSpec& spec, std::size_t limit)
      : graph_(spec.feeds.front().graph()),
        session(graph_, {.threads = 1, .memory_limit = limit}),
        step((session.initialize(), session.prepare(spec))) {}

  // The fetches of each of some steps, and then every variable.
  std::vector<Tensor> train(const Tensor& feed, int steps = 3) {
    std::vector<Tensor> values;
    for (int i = 0; i < steps; ++i) {
      for (const Tensor& result : step({feed})) values.push_back(result);
    }
    for (const Variable& variable : graph_.global_variables())
      values.push_back(session.read(variable));
    return values;
  }

  // The limit that leaves this share of the working memory that the last step took.
  std::size_t limit_for(double share) const {
    const SessionMemory memory = session.memory();
    return memory.total() - memory.arenas +
           static_cast<std::size_t>(share * static_cast<double>(memory.arenas));
  }

 private:
  Graph graph_;

 public:
  Session session;
  Step step;
};

// What the refusal of `action` says would be enough.
template <class Action>
std::size_t least_limit_for(const Action& action) {
  try {
    action();
  } catch (const ResourceExhaustedError& error) {
    const std::string message = error.what();
    const std::string lead = "The least limit that would do is ";
    const std::size_t at = message.find(lead);
    if (at == std::string::npos) throw;
    return std::stoull(message.substr(message.find_first_of("123456789", at)));
  }
  return 0;
}

}  // namespace kiln::test
