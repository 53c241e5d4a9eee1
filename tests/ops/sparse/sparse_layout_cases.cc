// The ops that move a sparse tensor's entries without computing on them.
#include <limits>

#include "kiln/kiln.h"
#include "tests/ops/sparse/sparse_inputs.h"

namespace kiln::test {
namespace {

constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

// Of a [5, 4] matrix whose rows 1 and 4 are empty.
Input in_order() { return entries(2, {0, 0, 0, 3, 2, 1, 3, 0, 3, 2}); }
Input shuffled() { return entries(2, {3, 2, 0, 3, 2, 1, 3, 0, 0, 0}); }
Input five_by_four() { return longs({5, 4}); }
Input words() { return strings({"a", "", "a string too long to be stored inline", "d", "e"}); }

KILN_OP_CASES(cases) {
  const auto densify = [](In x) { return ops::sparse_tensor_to_dense(sparse_in(x)); };
  cases.add("to_dense", {in_order(), f32({5}), five_by_four(), f32({})}, [](In x) {
    return ops::sparse_tensor_to_dense(sparse_in(x), {.default_value = x[3]});
  });
  cases.add("to_dense_strings", {in_order(), words(), five_by_four()}, densify);
  cases.add("to_dense_nothing", {entries(2, {}), i32({0}), longs({2, 0})}, densify);
  cases.add("to_dense_one_value", {ints({1, 3}), ints({5}), f32({}), f32({})},
            node_of("SparseToDense"));
  cases.add("to_dense_one_index", {Tensor::scalar(2), ints({4}), f32({1})},
            [](In x) { return ops::sparse_to_dense(x[0], x[1], x[2]); });
  cases.add("to_dense_unchecked", {ints({3, 1, 3}), ints({4}), i32({3})}, [](In x) {
    return ops::sparse_to_dense(x[0], x[1], x[2], {.validate_indices = false});
  });
  cases.add("to_dense_unsorted", {shuffled(), i32({5}), five_by_four()}, densify)
      .fails("indices[1] = [0, 3] is out of order");
  cases.add("to_dense_repeated", {entries(1, {1, 1}), i32({2}), longs({3})}, densify)
      .fails("is repeated");
  cases.add("to_dense_outside", {in_order(), i32({5}), longs({5, 3})}, densify)
      .fails("out of bounds");
  cases.add("to_dense_negative", {in_order(), i32({5}), longs({5, -1})}, densify)
      .fails("negative size");
  cases.add("to_dense_huge", {in_order(), i32({5}), longs({kHuge, 4})}, densify).fails("overflows");
  cases.add("to_dense_few_values", {in_order(), i32({4}), five_by_four()}, densify)
      .fails("numbers of indices");
  cases.add("from_dense", {i32({2, 3, 2}, -1, 2)},
            [](In x) { return parts_of(ops::sparse_from_dense(x[0])); });
  cases.add("from_dense_strings", {words()},
            [](In x) { return parts_of(ops::sparse_from_dense(x[0])); });
}

KILN_OP_CASES(cases) {
  const auto reshape = [](In x) { return parts_of(ops::sparse_reshape(sparse_in(x), x[3])); };
  cases.add("reshape", {shuffled(), i32({5}), five_by_four(), ints({2, -1, 2})}, reshape);
  cases.add("reshape_same", {in_order(), i32({5}), five_by_four(), longs({5, -1})}, reshape);
  cases.add("reshape_empty", {entries(2, {}), i32({0}), longs({0, 4}), longs({-1, 2, 3})}, reshape);
  cases.add("reshape_two_open", {in_order(), i32({5}), five_by_four(), longs({-1, -1})}, reshape)
      .fails("only one output dimension may be -1");
  cases.add("reshape_misfit", {in_order(), i32({5}), five_by_four(), longs({3, -1})}, reshape)
      .fails("multiple of 3");
  cases.add("reshape_larger", {in_order(), i32({5}), five_by_four(), longs({3, 7})}, reshape)
      .fails("20 dense values");
  cases.add("reshape_zero", {entries(2, {}), i32({0}), longs({0, 4}), longs({0, -1})}, reshape)
      .fails("cannot infer");
  cases.add("reshape_outside", {in_order(), i32({5}), longs({0, 4}), longs({2, 0})}, reshape)
      .fails("out of bounds");

  const auto reorder = [](In x) { return parts_of(ops::sparse_reorder(sparse_in(x))); };
  cases.add("reorder", {shuffled(), f32({5}), five_by_four()}, reorder).second_order();
  cases.add("reorder_strings", {shuffled(), words(), longs({kHuge, kHuge - 1})}, reorder)
      .expect({in_order().literal,
               strings({"e", "", "a string too long to be stored inline", "d", "a"}).literal,
               longs({kHuge, kHuge - 1}).literal});
  cases.add("reorder_ranks", {shuffled(), i32({5}), longs({5})}, reorder)
      .fails("ranks of the indices");
  cases.add("transpose", {in_order(), f32({5}), five_by_four()},
            [](In x) { return parts_of(ops::sparse_transpose(sparse_in(x))); });
  const auto permute = [](In x) { return parts_of(ops::sparse_transpose(sparse_in(x), x[3])); };
  const Input cube = entries(3, {0, 1, 2, 1, 0, 0, 1, 2, 1});
  cases.add("permute", {cube, i32({3}), longs({2, 3, 4}), ints({2, 0, 1})}, permute);
  cases.add("permute_twice", {cube, i32({3}), longs({2, 3, 4}), ints({2, 0, 2})}, permute)
      .fails("2");
  cases.add("retain",
            {in_order(), f32({5}), five_by_four(),
             Tensor::of<bool>({5}, {true, false, false, true, true})},
            [](In x) { return parts_of(ops::sparse_retain(sparse_in(x), x[3])); });
}

KILN_OP_CASES(cases) {
  const Builder fill = node_of("SparseFillEmptyRows");
  cases.add("fill", {shuffled(), f32({5}), five_by_four(), f32({})}, fill);
  cases.add("fill_strings", {in_order(), words(), five_by_four()}, [](In x) {
    const auto result = ops::sparse_fill_empty_rows(sparse_in(x), "none");
    return Results{result.filled.indices, result.filled.values, result.empty_row_indicator};
  });
  cases.add("fill_all", {entries(3, {}), i64({0}), longs({2, 1, 4}), i64({})}, fill);
  cases.add("fill_no_rows", {entries(2, {}), i64({0}), longs({0, 4}), i64({})}, fill);
  cases.add("fill_outside", {in_order(), i32({5}), longs({3, 4}), i32({})}, fill)
      .fails("indices(3, 0) is invalid");
  cases.add("fill_negative", {in_order(), i32({5}), longs({-3, 4}), i32({})}, fill)
      .fails("negative");
  cases.add("fill_vector_default", {in_order(), i32({5}), five_by_four(), i32({2})}, fill)
      .fails("default_value");
  cases.add("fill_ragged", {longs({0, 0, 3, 2}), f32({4}), long_scalar(5), f32({})},
            node_of("RaggedFillEmptyRows"));
  cases.add("fill_gradient", {longs({3, 0}), i32({5})}, node_of("SparseFillEmptyRowsGrad"));
  cases.add("fill_ragged_gradient", {longs({3, 0}), i32({5})}, node_of("RaggedFillEmptyRowsGrad"));
  cases.add("fill_gradient_outside", {longs({5}), i32({5})}, node_of("SparseFillEmptyRowsGrad"))
      .fails("[0, 5)");
}

KILN_OP_CASES(cases) {
  const auto concat = [](int axis) {
    return [=](In x) {
      return parts_of(ops::sparse_concat({sparse_in(x), sparse_in(x, 3), sparse_in(x)}, axis));
    };
  };
  const Input other = entries(2, {0, 1, 4, 0});
  cases.add("concat_columns",
            {in_order(), i32({5}), five_by_four(), other, i32({2}), longs({5, 2})}, concat(-1));
  cases.add("concat_rows",
            {in_order(), words(), five_by_four(), other, strings({"y", "z"}), five_by_four()},
            concat(0));
  cases
      .add("concat_misfit", {in_order(), i32({5}), five_by_four(), other, i32({2}), longs({5, 2})},
           concat(0))
      .fails("Input shapes must match");
  cases
      .add("concat_axis", {in_order(), i32({5}), five_by_four(), other, i32({2}), five_by_four()},
           concat(2))
      .fails("axis 2");
  cases
      .add("concat_huge",
           {in_order(), i32({5}), five_by_four(), other, i32({2}), longs({5, kHuge})}, concat(1))
      .fails("overflows");

  const auto slice = [](In x) { return parts_of(ops::sparse_slice(sparse_in(x), x[3], x[4])); };
  cases.add("slice", {in_order(), f32({5}), five_by_four(), longs({2, 1}), longs({2, 9})}, slice);
  cases.add("slice_past_the_end",
            {in_order(), words(), five_by_four(), longs({7, 0}), longs({2, 2})}, slice);
  cases
      .add("slice_negative", {in_order(), i32({5}), five_by_four(), longs({0, 0}), longs({2, -2})},
           slice)
      .fails("negative");
  cases
      .add("slice_short_start", {in_order(), i32({5}), five_by_four(), longs({0}), longs({2, 2})},
           slice)
      .fails("length of start");
  const Builder slice_gradient = node_of("SparseSliceGrad");
  cases.add("slice_gradient", {i32({2}), in_order(), longs({2, 1}), entries(2, {0, 0, 1, 1})},
            slice_gradient);
  cases
      .add("slice_gradient_stray", {i32({1}), in_order(), longs({2, 1}), entries(2, {0, 1})},
           slice_gradient)
      .fails("not among");

  const auto split = [](int count) {
    return [=](In x) {
      std::vector<Output> results;
      for (const ops::SparseTensor& part : ops::sparse_split(sparse_in(x), count, x[3])) {
        results.insert(results.end(), {part.indices, part.values, part.dense_shape});
      }
      return results;
    };
  };
  cases.add("split_rows", {in_order(), i32({5}), five_by_four(), long_scalar(0)}, split(3));
  cases.add("split_columns", {in_order(), words(), five_by_four(), long_scalar(-1)}, split(2));
  cases.add("split_too_often", {in_order(), i32({5}), five_by_four(), long_scalar(1)}, split(5))
      .fails("num_split");
  cases.add("split_outside", {in_order(), i32({5}), longs({3, 4}), long_scalar(0)}, split(2))
      .fails("out of bounds");
}

}  // namespace
}  // namespace kiln::test
