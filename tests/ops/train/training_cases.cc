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
}

}  // namespace kiln::test
