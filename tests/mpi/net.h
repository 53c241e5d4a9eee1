// The model that the ranks train, and its data.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::test {

inline constexpr std::int64_t kWidth = 32;
inline constexpr std::int64_t kWords = 40;

// An embedding under some dense layers, of which one is used twice.
struct Net {
  explicit Net(const std::function<Output(const Output&, int)>& after_layer = {}) {
    Output x =
        ops::embedding_lookup(ops::variable(ops::random_normal(graph, {kWords, kWidth})), ids);
    for (int layer = 0; layer < 6; ++layer) {
      const VariableScope scope(graph, "layer" + std::to_string(layer == 1 ? 0 : layer),
                                Reuse::kAuto);
      x = ops::tanh(layers::dense(x, kWidth, {.name = "dense"}));
      if (after_layer) x = after_layer(x, layer);
    }
    loss = ops::reduce_mean(ops::square(ops::reduce_sum(x, {1}) - ops::cast(ids % 3, x.dtype())));
  }

  Graph graph;
  Output ids = ops::placeholder(graph, DType::kInt32, {kAny});
  Output loss;
};

// The examples from `first` on of a step's joined batch. Words repeat, within a rank and across.
inline Tensor words(int step, int first, int count) {
  std::vector<std::int32_t> ids;
  for (int i = first; i < first + count; ++i) ids.push_back(((i * i) + (7 * step)) % kWords);
  return Tensor::of<std::int32_t>({count}, ids);
}

inline std::vector<float> weights_of(const Session& session) {
  std::vector<float> all;
  for (const Variable& variable : session.graph().trainable_variables()) {
    const auto values = session.read(variable).values<float>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

}  // namespace kiln::test
