// What the tests of gradients, optimizers, layers and custom ops share.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::test {

inline std::vector<double> numbers(const Tensor& tensor) {
  const Values<double> values = tensor.converted(DType::kFloat64).values<double>();
  return {values.begin(), values.end()};
}

// The tensor's elements, in a new session with initialized variables.
inline std::vector<double> evaluate(const Output& tensor, const Feeds& feeds = {}) {
  Session session(tensor.graph());
  session.initialize();
  return numbers(session.run(tensor, feeds));
}

inline auto near(const std::vector<double>& expected, double bound = 1e-5) {
  return testing::Pointwise(testing::DoubleNear(bound), expected);
}

template <class Exception>
auto throws(const std::string& text) {
  return testing::ThrowsMessage<Exception>(testing::HasSubstr(text));
}

inline std::int64_t count_ops(const Graph& graph, const std::string& type) {
  return std::ranges::count(graph.get_operations(), type, &Operation::type);
}

inline std::vector<std::string> names_of(const std::vector<Variable>& variables) {
  std::vector<std::string> names;
  for (const Variable& variable : variables) names.push_back(variable.op().name());
  return names;
}

}  // namespace kiln::test
