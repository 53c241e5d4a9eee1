#include <limits>
#include <string>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Output product(In x) { return ops::matmul(x[0], x[1]); }

Shape matrices(Shape batch, std::int64_t rows, std::int64_t columns, bool transposed) {
  batch.push_back(transposed ? columns : rows);
  batch.push_back(transposed ? rows : columns);
  return batch;
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const bool ta : {false, true}) {
    for (const bool tb : {false, true}) {
      const std::string form = std::string(ta ? "_t" : "_n") + (tb ? "t" : "n");
      const auto add = [&](const std::string& name, const Shape& a, const Shape& b) {
        cases
            .add(name + form, {f32(matrices(a, 3, 4, ta)), f32(matrices(b, 4, 2, tb))},
                 [=](In x) { return ops::matmul(x[0], x[1], {ta, tb}); })
            .second_order();
      };
      add("plain", {}, {});
      add("broadcast", {2, 1}, {3});
      add("shared_weights", {2}, {});
    }
  }
  const auto matmul = [](In x) { return product(x); };
  cases.add("float64_blocks", {f64({2, 130}), f64({130, 66})}, matmul).skip_gradient();
  cases.add("int32", {i32({3, 70}), i32({70, 2})}, matmul);
  cases.add("int32_wraps", {i32({2, 3}, 1e9, 2e9), i32({3, 2})}, matmul);
  cases.add("int64_batch", {i64({2, 3, 4}), i64({2, 4, 2})}, matmul);
  cases.add("no_depth", {f32({2, 0}), f32({0, 3})}, matmul);
  cases.add("no_rows", {f32({0, 2}), f32({2, 3})}, matmul);
  cases.add("no_batch", {f32({0, 2, 2}), f32({1, 2, 3})}, matmul);
  cases.add("packed_batch", {f32({2, 3, 4}), f32({2, 4, 19}).constant()}, matmul);
  cases.add("narrow", {f32({3, 19}), f32({19, 3}).constant()}, matmul);
  cases.add("weights_times_column", {f32({5, 4}).constant(), f32({4, 1})}, matmul);
  cases.add("inner_mismatch", {f32({2, 3}), f32({4, 2})}, matmul).fails("inner dimensions");
  cases.add("vector", {f32({3}), f32({3, 2})}, matmul).fails("rank");
  cases.add("batch_mismatch", {f32({2, 1, 3}), f32({3, 3, 2})}, matmul).fails("[2]");
  cases.add("v1", {f32({2, 4, 3}), f32({2, 4, 2})},
            [](In x) { return add_tensor("BatchMatMul", x.all(), {{"adj_x", true}}); });
  cases
      .add("v1_does_not_broadcast", {f32({2, 3, 4}), f32({1, 4, 2})},
           [](In x) { return add_tensor("BatchMatMul", x.all()); })
      .fails("batch dimensions");
  cases.add("v3", {f32({2, 3, 4}), f32({4, 2})},
            [](In x) { return add_tensor("BatchMatMulV3", x.all(), {{"Tout", x[0].dtype()}}); });
  cases.add("v3_bytes", {u8({2, 4}), u8({4, 2})},
            [](In x) { return add_tensor("BatchMatMulV3", x.all(), {{"Tout", DType::kInt32}}); });
}

// What the planner fuses, and what it must leave alone.
KILN_OP_CASES(cases) {
  const Input a = f32({3, 4});
  const Input weights = f32({4, 5}).constant();
  const Input vector = f32({5}).constant();
  cases.add("bias_relu", {a, weights, f32({5})},
            [](In x) { return ops::relu(ops::bias_add(product(x), x[2])); });
  cases.add("batch_norm_relu6", {a, weights, vector, vector, vector},
            [](In x) { return ops::relu6(((product(x) + x[2]) * x[3] - x[4]) * 3); });
  cases.add("residual_leaky", {a, weights, vector, f32({3, 5})},
            [](In x) { return ops::leaky_relu(x[3] + (x[2] + product(x))); });
  cases.add("scale_after_residual", {a, weights, f32({3, 5}), vector},
            [](In x) { return (product(x) + x[2]) * x[3]; });
  cases.add("bias_after_relu", {a, weights, vector},
            [](In x) { return ops::relu(product(x)) + x[2]; });
  cases.add("subtracted", {a, weights, vector}, [](In x) { return x[2] - product(x); });
  cases.add("bias_by_row", {f32({5, 4}), weights, f32({5, 1}).constant()},
            [](In x) { return product(x) + x[2]; });
  cases.add("bias_widens", {a, weights, f32({2, 1, 5})}, [](In x) { return product(x) + x[2]; });
  cases.add("through_reshape", {f32({6, 4}), weights, vector},
            [](In x) { return ops::relu(ops::reshape(product(x), {2, 3, 5}) + x[2]); });
  cases.add("used_twice", {a, weights, vector}, [](In x) {
    const Output y = product(x);
    return Results{y, ops::relu(y + x[2])};
  });
  cases.add("two_products", {a, weights, f32({3, 2}), f32({2, 5})},
            [](In x) { return ops::relu(product(x) + ops::matmul(x[2], x[3])); });
  cases
      .add("gated", {a, weights, f32({3, 5})},
           [](In x) { return add_tensor("ReluGrad", {product(x), x[2]}); })
      .skip_gradient();
  cases.add("relu_keeps_nan", {Tensor::of<float>({2, 1}, {kNaN, -1}), f32({1, 3}).constant()},
            [](In x) { return ops::relu(product(x)); });
  cases.add("gram", {f32({4, 18}), f32({18})},
            [](In x) { return ops::matmul(ops::transpose(x[0], {1, 0}), x[0]) + x[1]; });
}

KILN_OP_CASES(cases) {
  const auto einsum = [&](const std::string& name, std::initializer_list<Input> inputs,
                          const char* equation) -> OpCase& {
    return cases.add("einsum_" + name, inputs,
                     [=](In x) { return ops::einsum(equation, x.all()); });
  };
  einsum("matmul", {f32({2, 3}), f32({3, 4})}, "ij,jk->ik").second_order();
  einsum("implicit", {f32({3, 2}), f32({4, 3})}, "ab, Ca");
  einsum("attention", {f32({2, 3, 2, 4}), f32({2, 2, 2, 4})}, "bqhd,bkhd->bhqk");
  einsum("outer", {i32({2}), i32({3})}, "i,j->ji");
  einsum("dot", {f64({5}), f64({5})}, "i,i->");
  einsum("transpose", {f32({2, 3, 4})}, "ijk->kij");
  einsum("summed_alone", {f32({2, 3, 4}), f32({3, 2})}, "ijk,jl->i").second_order();
  einsum("trace", {f32({3, 3})}, "ii");
  einsum("diagonals", {f32({2, 3, 2, 2}), f32({3})}, "ijii,j->ij");
  einsum("inflate", {f32({2, 3})}, "ij->iji");
  einsum("broadcast", {f32({2, 1, 2, 3}), f32({3, 3, 2})}, "...ij,...jk->...ik");
  einsum("inner_ellipsis", {f32({2, 1, 3}), f32({3, 2, 4})}, "i...j,j...->...i");
  einsum("one_ellipsis", {f32({2, 2, 3}), f32({3, 4})}, "...j,jk->k...");
  einsum("three", {f32({2, 3}), f32({3, 4}), f32({4, 2})}, "ij,jk,kl->il");
  einsum("empty", {f32({2, 0}), f32({0, 3})}, "ij,jk->ik");
  einsum("sizes_differ", {f32({2, 3}), f32({4, 2})}, "ij,jk->ik").fails("'j'");
  einsum("wrong_rank", {f32({2, 3})}, "ijk->i").fails("rank 3");
  einsum("unknown_label", {f32({2})}, "i->j").fails("in no input");
  einsum("bad_character", {f32({2})}, "1->1").fails("only letters");
  einsum("too_few_inputs", {f32({2})}, "i,i->").fails("2 inputs");
  einsum("lost_ellipsis", {f32({2, 3})}, "...i->i").fails("'...'");

  const auto tensordot = [&](const std::string& name, std::initializer_list<Input> inputs,
                             int axes) -> OpCase& {
    return cases.add(name, inputs, [=](In x) { return ops::tensordot(x[0], x[1], axes); });
  };
  tensordot("tensordot_0", {f32({2}), f32({3, 2})}, 0).needs_rank();
  tensordot("tensordot_1", {f32({2, 2, 3}), f32({3, 4})}, 1).needs_rank();
  tensordot("tensordot_2", {f32({2, 2, 3}), f32({2, 3, 2})}, 2).needs_rank();
  cases
      .add("tensordot_axes", {f32({2, 3, 4}), f32({4, 5, 2})},
           [](In x) { return ops::tensordot(x[0], x[1], {0, -1}, {2, 0}); })
      .needs_rank();
  cases
      .add("tensordot_repeats", {f32({2, 2}), f32({2, 2})},
           [](In x) { return ops::tensordot(x[0], x[1], {0, 0}, {0, 1}); })
      .needs_rank()
      .fails("must not repeat");
}

}  // namespace kiln::test
