// Softmax, the cross-entropies and the top k.
#include <limits>

#include "kiln/ops/nn.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Results both(const ops::TopK& top) { return {top.values, top.indices}; }

// The op's gradient, like TensorFlow's, takes each row of labels to sum to 1.
Output dense_loss(const Output& scores, const Output& logits, int axis = -1) {
  return ops::softmax_cross_entropy_with_logits(ops::softmax(scores, {.axis = axis}), logits,
                                                {.axis = axis});
}

}  // namespace

KILN_OP_CASES(cases) {
  cases.add("softmax", {f32({3, 5})}, [](In x) { return ops::softmax(x[0]); }).second_order();
  cases.add("softmax_long_row", {f32({77})}, [](In x) { return ops::softmax(x[0]); });
  cases
      .add("softmax_axis", {f64({2, 3, 2, 2})},
           [](In x) { return ops::softmax(x[0], {.axis = 1}); })
      .needs_rank();
  cases.add(
      "softmax_extremes",
      {Tensor::of<float>({4, 3}, {1e4, 1e4, -1e4, 0, -kInfinity, 1, kNaN, 1, 2, kInfinity, 1, 2})},
      [](In x) { return Results{ops::softmax(x[0]), ops::log_softmax(x[0])}; });
  cases.add("softmax_empty", {f32({0, 3})}, [](In x) { return ops::softmax(x[0]); });
  cases.add("softmax_of_scalar", {f32({})}, [](In x) { return ops::softmax(x[0]); }).fails("rank");
  cases.add("log_softmax", {f32({2, 2, 11})}, [](In x) { return ops::log_softmax(x[0]); })
      .second_order();
}

KILN_OP_CASES(cases) {
  cases.add("dense_loss", {f32({3, 10}), f32({3, 10})}, [](In x) { return dense_loss(x[0], x[1]); })
      .second_order();
  cases.add("dense_loss_vector", {f64({4}), f64({4})}, [](In x) { return dense_loss(x[0], x[1]); });
  cases
      .add("dense_loss_axis", {f32({4, 2, 3}), f32({4, 2, 3})},
           [](In x) { return dense_loss(x[0], x[1], 0); })
      .needs_rank();
  cases.add("dense_loss_broadcast", {f32({3, 4}), f32({1, 4})}, [](In x) {
    const Output labels = ops::softmax(x[1]);
    x.end_setup();
    return add_op("SoftmaxCrossEntropyWithLogits", {x[0], labels}, {}, {}, Location::here());
  });
  cases
      .add("sparse_loss", {i64({4}, 0, 10), f32({4, 10})},
           [](In x) { return ops::sparse_softmax_cross_entropy_with_logits(x[0], x[1]); })
      .second_order();
  cases.add("sparse_loss_sequence", {i32({2, 3}, 0, 4), f64({2, 3, 4})},
            [](In x) { return ops::sparse_softmax_cross_entropy_with_logits(x[0], x[1]); });
  cases.add("sparse_loss_empty", {i32({0}), f32({0, 4})},
            [](In x) { return ops::sparse_softmax_cross_entropy_with_logits(x[0], x[1]); });
  cases
      .add("sparse_loss_bad_label", {ints({0, 3}), f32({2, 3})},
           [](In x) { return ops::sparse_softmax_cross_entropy_with_logits(x[0], x[1]); })
      .fails("label value of 3");
  cases.add("sigmoid_loss", {f32({5}, 0, 1), Input(floats({-200, -1, 0, 2, 200})).differentiated()},
            [](In x) { return ops::sigmoid_cross_entropy_with_logits(x[0], x[1]); });
}

KILN_OP_CASES(cases) {
  cases.add("top_k", {f32({2, 2, 13}).distinct()}, [](In x) { return both(ops::top_k(x[0], 3)); });
  cases.add("top_k_whole_row", {f64({5}).distinct()},
            [](In x) { return both(ops::top_k(x[0], 5)); });
  cases.add("top_k_ties", {i32({3, 40}, 0, 4), Tensor::scalar(12)},
            [](In x) { return both(ops::top_k(x[0], x[1])); });
  cases.add("top_k_none", {u8({2, 3})}, [](In x) { return both(ops::top_k(x[0], 0)); });
  cases
      .add("top_k_nan", {floats({-0.0F, kNaN, 0, -kInfinity, kInfinity})},
           [](In x) { return ops::top_k(x[0], 5).indices; })
      .expect({Tensor::of<std::int32_t>({5}, {1, 4, 0, 2, 3})});
  cases
      .add("top_k_v1", {floats({2, 7, 5}).differentiated()},
           [](In x) { return add_tensor("TopK", {x[0]}, {{"k", 2}}); })
      .expect({Tensor::of<float>({2}, {7, 5})});
  cases.add("top_k_too_many", {f32({2, 3})}, [](In x) { return both(ops::top_k(x[0], 4)); })
      .fails("at least k columns");
  cases.add("in_top_k",
            {Tensor::of<float>({5, 3}, {1, 1, 1, 3, 2, 1, 3, 2, 1, kNaN, 2, 1, 1, 2, 3}),
             ints({2, 1, 2, 1, 3})},
            [](In x) {
              return Results{ops::in_top_k(x[0], x[1], 2),
                             add_tensor("InTopK", x.all(), {{"k", 1}})};
            });
  cases.add("in_top_k_v1", {f32({6, 4}), i64({6}, 0, 4)},
            [](In x) { return add_tensor("InTopK", x.all(), {{"k", 2}}); });
}

}  // namespace kiln::test
