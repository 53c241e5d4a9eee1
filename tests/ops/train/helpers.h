// What the tests of gradients, optimizers, layers and custom ops share.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>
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

inline Tensor rows_of(std::initializer_list<std::int32_t> rows) {
  return Tensor::of<std::int32_t>({std::ssize(rows)}, rows);
}

// Finalizes the graph, and runs `update` in a new session with each of `batches` fed to `input`.
inline Session trained_session(const Operation& update, const Output& input,
                               const std::vector<Tensor>& batches) {
  input.graph().finalize();
  Session session(input.graph(), {.threads = 1});
  session.initialize();
  for (const Tensor& batch : batches) session.run(update, {{input, batch}});
  return session;
}

using NamedNumbers = std::map<std::string, std::vector<double>>;

// One problem's lines of a fixture in this folder. Each is "problem name number...".
inline NamedNumbers fixture(const std::string& file_name, const std::string& problem) {
  NamedNumbers results;
  std::ifstream file("ops/train/" + file_name);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string first;
    std::string name;
    words >> first >> name;
    for (double number = 0; first == problem && words >> number;) results[name].push_back(number);
  }
  return results;
}

// Numbers in [-1, 1] that depend on `name`, as wave() in make_keras_fixture.py gives them.
inline Tensor wave(const std::string& name, const Shape& shape) {
  const double start = std::accumulate(name.begin(), name.end(), 0);
  Tensor tensor(DType::kFloat32, shape);
  double i = 0;
  for (float& value : tensor.mutable_values<float>()) {
    value = static_cast<float>(std::sin(start + (0.37 * i * i)));
    ++i;
  }
  return tensor;
}

}  // namespace kiln::test
