// Whole training steps. TensorFlow runs each as Kiln exports it, so these also show that the graph
// itself orders every read of a weight before its update.
#include "kiln/kiln.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Output loss_of(const Variable& table, const Output& ids) {
  const Initializer seeded = initializers::glorot_uniform({.seed = 1});
  Output x = layers::conv2d(ops::embedding_lookup(table, ids), 3, 2,
                            {.use_bias = false, .kernel_initializer = seeded});
  x = ops::tanh(layers::batch_normalization(x, {.training = true}));
  x = layers::dense(x, 2, {.kernel_initializer = seeded});
  return ops::reduce_mean(ops::square(layers::dropout(x, 0.2, {.training = true, .seed = 2}) - 1));
}

template <class Optimizer>
void add_step(Cases& cases, const std::string& name, bool resource) {
  const auto build = [resource](In x) {
    const Output loss = loss_of(resource ? x.resource_variable(0) : x.variable(0), x[1]);
    const Variable step = train::get_or_create_global_step(x.graph());
    Optimizer optimizer({.learning_rate = train::cosine_decay(0.1, step, 10)});
    return optimizer.minimize(loss, {.global_step = step});
  };
  cases.add(name, {f32({9, 2}), i32({3, 4, 4}, 0, 8)}, build)
      .skip_gradient()
      .needs_rank()
      .tolerance(1e-4);
}

}  // namespace

KILN_OP_CASES(cases) {
  add_step<train::SGD>(cases, "sgd", false);
  add_step<train::Momentum>(cases, "momentum", true);
  add_step<train::Adam>(cases, "adam", true);
  add_step<train::RMSProp>(cases, "rms_prop", false);
  add_step<train::Adagrad>(cases, "adagrad", false);
  add_step<train::AdamW>(cases, "adamw", true);

  const auto sequence_step = [](In x) {
    const Initializer seeded = initializers::glorot_uniform({.seed = 1});
    const Output states =
        layers::gru(ops::ensure_shape(x[0], {kAny, kAny, 2}), 2,
                    {.lengths = x[1],
                     .direction = layers::Direction::kBoth,
                     .kernel_initializer = seeded,
                     .recurrent_initializer = initializers::orthogonal({.seed = 2})})
            .outputs;
    const Output y =
        layers::multi_head_attention(states, layers::layer_normalization(states), 2, 2,
                                     {.use_causal_mask = true, .kernel_initializer = seeded});
    return train::SGD({.learning_rate = 0.1}).minimize(ops::reduce_mean(ops::square(y - 1)));
  };
  cases.add("sequence_layers", {f32({3, 4, 2}), i32({3}, 1, 4)}, sequence_step)
      .skip_gradient()
      .needs_rank()
      .tolerance(1e-4);
}

}  // namespace kiln::test
