// Arithmetic on sparse tensors, and sparse embeddings.
#include <string>

#include "kiln/kiln.h"
#include "tests/ops/sparse/sparse_inputs.h"

namespace kiln::test {
namespace {

// Two sets of entries of a [4, 3] matrix. They share two, and the last row of the first is empty.
Input left() { return entries(2, {0, 0, 0, 2, 1, 1, 2, 0, 2, 1}); }
Input right() { return entries(2, {0, 1, 0, 2, 2, 0, 3, 2}); }
Input four_by_three() { return longs({4, 3}); }
Input complexes(const Shape& shape) { return uniform(DType::kComplex64, shape, -2, 2); }

KILN_OP_CASES(cases) {
  const Input indices = ints({2, 0, 2, 3, 1, 2});
  const Input ids = ints({0, 0, 0, 2, 3, 3});
  for (const std::string kind : {"Sum", "Mean", "SqrtN"}) {
    const std::string type = "SparseSegment" + kind;
    const Attrs sparse = {{"sparse_gradient", true}};
    cases.add(kind, {f32({5, 11}), indices, ids}, node_of(type));
    cases.add(kind + "_sparse_gradient", {f32({5, 2, 2}), indices, ids}, node_of(type, sparse));
    cases.add(kind + "_counted", {f32({5}), indices, ids, long_scalar(6)},
              node_of(type + "WithNumSegments", sparse));
    for (const std::string suffix : {"Grad", "GradV2"}) {
      cases
          .add(kind + suffix, {f32({4, 2}), indices, ids, Tensor::scalar(5)},
               node_of(type + suffix))
          .skip_gradient();
    }
  }
  const auto sum = [](In x) { return ops::sparse_segment_sum(x[0], x[1], x[2]); };
  const auto mean_of_four = [](In x) {
    return ops::sparse_segment_mean(x[0], x[1], x[2], {.num_segments = 4});
  };
  cases.add("segments_of_integers", {i32({4, 2}), longs({3, 3}), longs({1, 1})}, sum);
  cases.add("segments_of_nothing", {i32({4, 2}), ints({}), ints({})}, sum);
  cases.add("segments_all_empty", {f32({4, 2}), ints({}), ints({})}, mean_of_four);
  cases
      .add("segments_shared_by_threads", {f32({50, 300}).differentiated(false), i32({2000}, 0, 50)},
           [](In x) {
             return ops::sparse_segment_sqrt_n(x[0], x[1],
                                               ops::floordiv(ops::range(x.graph(), 2000), 300));
           })
      .tolerance(1e-3);
  cases.add("segments_bad_index", {i32({4, 2}), ints({0, 4}), ints({0, 1})}, sum)
      .fails("indices[1] = 4 is out of range [0, 4)");
  cases.add("segments_unsorted", {i32({4, 2}), ints({0, 1}), ints({1, 0})}, sum)
      .fails("not increasing");
  cases.add("segments_negative", {i32({4, 2}), ints({0, 1}), ints({-1, 0})}, sum)
      .fails("must be >= 0");
  cases.add("segments_too_many", {f32({4, 2}), ints({0, 1}), ints({0, 4})}, mean_of_four)
      .fails("< num_segments");
  cases
      .add("segments_gradient_bad_id", {f32({3, 2}), indices, ids, Tensor::scalar(5)},
           node_of("SparseSegmentMeanGrad"))
      .fails("segment_ids[4] = 3");

  for (const ops::Combiner combiner :
       {ops::Combiner::kSum, ops::Combiner::kMean, ops::Combiner::kSqrtN}) {
    const std::string name = "embedding_" + std::to_string(static_cast<int>(combiner));
    cases.add(name, {left(), longs({2, 0, 2, 3, 1}), four_by_three(), f32({5, 3})}, [=](In x) {
      return ops::embedding_lookup_sparse(x[3], sparse_in(x), {.combiner = combiner});
    });
    cases.add(name + "_weighted",
              {left(), longs({2, 0, 2, 3, 1}), four_by_three(), f32({5, 3}), f32({5}, 0.5, 2)},
              [=](In x) {
                return ops::embedding_lookup_sparse(x[3], sparse_in(x),
                                                    {.weights = x[4], .combiner = combiner});
              });
  }
}

KILN_OP_CASES(cases) {
  const auto add = [](double threshold) {
    return [=](In x) {
      return parts_of(ops::sparse_add(sparse_in(x), sparse_in(x, 3), {.threshold = threshold}));
    };
  };
  const std::initializer_list<Input> pair = {left(),  f32({5}), four_by_three(),
                                             right(), f32({4}), four_by_three()};
  cases.add("add", pair, add(0));
  cases.add("add_drops",
            {left(), floats({0.1F, 2, 3, 4, 5}).differentiated(), four_by_three(), right(),
             floats({0.1F, -2.1F, 1, 1}).differentiated(), four_by_three()},
            add(0.5));
  cases.add("add_complex",
            {left(), complexes({5}), four_by_three(), right(), complexes({4}), four_by_three()},
            add(2));
  cases.add("add_integers",
            {left(), i32({5}), four_by_three(), entries(2, {}), i32({0}), four_by_three()}, add(0));
  cases
      .add("add_misfit", {left(), i32({5}), four_by_three(), right(), i32({4}), longs({4, 4})},
           add(0))
      .fails("shapes do not match");
  cases.add("add_gradient", {i32({4}), left(), right(), right()}, node_of("SparseAddGrad"));
  cases.add("maximum", pair,
            [](In x) { return parts_of(ops::sparse_maximum(sparse_in(x), sparse_in(x, 3))); });
  cases.add("minimum", pair,
            [](In x) { return parts_of(ops::sparse_minimum(sparse_in(x), sparse_in(x, 3))); });

  const auto add_dense = [](In x) { return ops::sparse_tensor_dense_add(sparse_in(x), x[3]); };
  cases.add("add_dense", {left(), f32({5}), four_by_three(), f32({4, 3})}, add_dense);
  cases.add("add_dense_misfit", {left(), i32({5}), four_by_three(), i32({4, 4})}, add_dense)
      .fails("shapes of the two");
  cases.add("add_dense_outside", {right(), i32({4}), longs({3, 3}), i32({3, 3})}, add_dense)
      .fails("out of bounds");

  const auto multiply = [](In x) { return ops::sparse_multiply(sparse_in(x), x[3]).values; };
  const auto divide = [](In x) { return ops::sparse_divide(sparse_in(x), x[3]).values; };
  cases.add("cwise_add", {left(), f32({5}), four_by_three(), f32({4, 3})},
            node_of("SparseDenseCwiseAdd"));
  cases.add("multiply_rows", {left(), f32({5}), four_by_three(), f32({4, 1})}, multiply)
      .second_order();
  cases.add("multiply_scalar", {left(), f32({5}), four_by_three(), f32({})}, multiply);
  cases.add("divide_columns", {left(), f32({5}), four_by_three(), f32({3}, 1, 2)}, divide);
  // TensorFlow has no complex kernels for these.
  const auto by_column = [](In x) { return ops::gather(x[3], ops::gather(x[0], 1, {.axis = 1})); };
  cases.add("multiply_complex", {left(), complexes({5}), four_by_three(), complexes({3})}, multiply)
      .same_as([=](In x) { return x[1] * by_column(x); });
  cases
      .add("divide_complex",
           {left(), complexes({5}), four_by_three(), uniform(DType::kComplex64, {3}, 1, 2)}, divide)
      .same_as([=](In x) { return x[1] / by_column(x); });
  cases.add("divide_integers", {left(), ints({8, -7, 6, 4, -9}), four_by_three(), ints({2, -1, 4})},
            divide);
  cases.add("divide_by_zero", {left(), i32({5}), four_by_three(), ints({2, 0, 4})}, divide)
      .fails("division by zero");
  cases.add("multiply_misfit", {left(), i32({5}), four_by_three(), i32({1, 4, 3})}, multiply)
      .fails("cannot be broadcast");
  cases.add("multiply_outside", {right(), i32({4}), longs({3, 3}), i32({3, 3})}, multiply)
      .fails("out of bounds");
}

KILN_OP_CASES(cases) {
  for (const bool adjoint_a : {false, true}) {
    for (const bool adjoint_b : {false, true}) {
      const std::string flags = std::string(adjoint_a ? "t" : "n") + (adjoint_b ? "t" : "n");
      const std::int64_t inner = adjoint_a ? 4 : 3;
      const Shape b = adjoint_b ? Shape{9, inner} : Shape{inner, 9};
      const auto product = [=](In x) {
        return ops::sparse_tensor_dense_matmul(sparse_in(x), x[3],
                                               {.adjoint_a = adjoint_a, .adjoint_b = adjoint_b});
      };
      cases.add("matmul_" + flags, {left(), f32({5}), four_by_three(), f32(b)}, product)
          .second_order();
      cases.add("matmul_complex_" + flags, {left(), complexes({5}), four_by_three(), complexes(b)},
                product);
      cases.add(
          "hinted_" + flags, {f32({4, 3}), f32(b)},
          node_of("SparseMatMul",
                  {{"transpose_a", adjoint_a}, {"transpose_b", adjoint_b}, {"a_is_sparse", true}}));
    }
  }
  const auto product = [](In x) { return ops::sparse_tensor_dense_matmul(sparse_in(x), x[3]); };
  cases.add("matmul_nothing", {i32({0, 2}), i32({0}), longs({2, 0}), i32({0, 3})}, product);
  cases.add("matmul_misfit", {left(), i32({5}), four_by_three(), i32({4, 2})}, product)
      .fails("inner dimensions");
  cases.add("matmul_outside", {right(), i32({4}), longs({4, 2}), i32({2, 2})}, product)
      .fails("out of bounds");
}

KILN_OP_CASES(cases) {
  const Input cube = entries(3, {1, 2, 0, 0, 0, 1, 0, 2, 1, 1, 0, 1, 0, 0, 0});
  const Input sizes = longs({2, 4, 2});
  const auto sum = [](In x) { return ops::sparse_reduce_sum(sparse_in(x), x[3]); };
  cases.add("sum", {cube, f32({5}), sizes, ints({-1, 0})}, sum);
  cases.add("sum_no_axes", {cube, f32({5}), sizes, ints({})}, sum);
  cases.add("sum_all", {cube, f32({5}), sizes},
            [](In x) { return ops::sparse_reduce_sum(sparse_in(x)); });
  cases.add("sum_keeps", {cube, f32({5}), sizes},
            [](In x) { return ops::sparse_reduce_sum(sparse_in(x), 1, {.keepdims = true}); });
  cases.add("sum_bad_axis", {cube, i32({5}), sizes, ints({3})}, sum)
      .fails("Invalid reduction dimension 3");
  cases.add("sum_outside", {cube, i32({5}), longs({2, 2, 2}), ints({0})}, sum)
      .fails("out of bounds");
  cases.add("max", {cube, i32({5}, -9, -1), sizes},
            [](In x) { return ops::sparse_reduce_max(sparse_in(x), 0, {.keepdims = true}); });
  for (const std::string kind : {"Sum", "Max"}) {
    const std::string type = "SparseReduce" + kind + "Sparse";
    cases.add(type, {cube, i32({5}), sizes, Tensor::scalar(1)}, node_of(type));
    cases.add(type + "_keeps", {cube, i32({5}), sizes, ints({0, 2})},
              node_of(type, {{"keep_dims", true}}));
  }
  const auto softmax = [](In x) { return ops::sparse_softmax(sparse_in(x)).values; };
  cases.add("softmax", {left(), f32({5}), four_by_three()}, softmax);
  cases.add("softmax_large", {cube, floats({900, 800, -900, 3, 801}), sizes}, softmax);
  cases.add("softmax_vector", {entries(1, {0}), f32({1}), longs({2})}, softmax).fails("rank >= 2");
}

}  // namespace
}  // namespace kiln::test
