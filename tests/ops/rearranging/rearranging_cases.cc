#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/rearranging.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Input fixed(const Shape& shape) { return f32(shape).differentiated(false); }
Input number(std::int32_t value) { return Tensor::scalar(value); }

Operation approx_top_k(const Output& x, const Attrs& attrs) {
  return add_op("ApproxTopK", {x}, attrs, {}, Location::here());
}

}  // namespace

KILN_OP_CASES(cases) {
  const auto roll = [](In x) { return ops::roll(x[0], x[1], x[2]); };
  cases.add("roll", {f32({2, 5, 3}), number(2), number(1)}, roll).second_order();
  cases.add("roll_several_axes", {f32({3, 2, 4}), ints({-1, 9, 2, 1}), ints({0, -1, 2, 1})}, roll);
  cases.add("roll_by_nothing", {i64({2, 3}), ints({3}), ints({1})}, roll);
  cases.add("roll_strings", {strings({"a", "bc", ""}), number(-1), number(0)}, roll);
  cases.add("roll_empty", {f32({0, 3}), number(1), number(0)}, roll);
  cases.add("roll_bad_axis", {f32({2, 3}), number(1), number(2)}, roll).fails("axis");
  cases.add("roll_unequal_lists", {f32({2, 3}), ints({1, 1}), ints({0})}, roll)
      .fails("shift and axis");

  const auto nth = [](In x) { return ops::nth_element(x[0], x[1]); };
  cases.add("nth_element", {f32({2, 3, 7}).distinct(), number(2)}, nth);
  cases.add("nth_element_reversed", {i32({3, 6}), number(1)},
            [](In x) { return ops::nth_element(x[0], x[1], {.reverse = true}); });
  cases
      .add("nth_element_puts_nan_last",
           {floats({std::numeric_limits<float>::quiet_NaN(), 3, 1, 2}), number(2)}, nth)
      .expect({Tensor::scalar(3.0F)});
  cases.add("nth_element_out_of_range", {f32({2, 3}), number(3)}, nth).fails("last dimension > n");

  const auto unravel = [](In x) { return ops::unravel_index(x[0], x[1]); };
  cases.add("unravel_index", {ints({0, 7, 23}), ints({2, 3, 4})}, unravel);
  cases.add("unravel_one_index", {number(5), ints({3, 3})}, unravel);
  cases.add("unravel_out_of_range", {number(9), ints({3, 3})}, unravel).fails("out of bound");
  cases.add("unravel_zero_size", {number(0), ints({3, 0})}, unravel).fails("must be positive");
  cases.add("unravel_overflow", {number(0), ints({1 << 20, 1 << 20})}, unravel).fails("overflow");
}

// TensorFlow has ApproxTopK only under XLA, where it is exact on a CPU.
KILN_OP_CASES(cases) {
  cases
      .add("approx_top_k", {f32({2, 9}).distinct()},
           [](In x) { return approx_top_k(x[0], {{"k", 3}}); })
      .same_as([](In x) { return ops::top_k(x[0], 3).values.op(); });
  cases
      .add("approx_least_of_columns", {f32({5, 3}).distinct()},
           [](In x) {
             return approx_top_k(x[0], {{"k", 2}, {"is_max_k", false}, {"reduction_dimension", 0}});
           })
      .same_as([](In x) {
        const ops::TopK top = ops::top_k(-ops::transpose(x[0], {1, 0}), 2);
        return Results{-ops::transpose(top.values, {1, 0}), ops::transpose(top.indices, {1, 0})};
      });
  cases
      .add("approx_top_k_candidates", {fixed({1, 1000}).distinct()},
           [](In x) {
             return approx_top_k(x[0], {{"k", 20},
                                        {"recall_target", 0.9},
                                        {"aggregate_to_topk", false},
                                        {"reduction_input_size_override", 4000}});
           })
      .same_as([](In x) { return ops::top_k(x[0], 128).values.op(); });
  cases
      .add("approx_top_k_too_many", {f32({3})}, [](In x) { return approx_top_k(x[0], {{"k", 4}}); })
      .fails("at least k");
}

KILN_OP_CASES(cases) {
  const Tensor rows = Tensor::of<std::int32_t>({3, 1}, {2, 0, 2});
  const Tensor stray = Tensor::of<std::int32_t>({3, 1}, {2, 4, 1});
  cases.add("scatter_max", {f32({4, 3}), rows, f32({3, 3})},
            [](In x) { return ops::tensor_scatter_nd_max(x[0], x[1], x[2]); });
  cases.add("scatter_min", {f32({4, 3}), rows, f32({3, 3})},
            [](In x) { return ops::tensor_scatter_nd_min(x[0], x[1], x[2]); });
  for (const std::string type : {"TensorScatterMax", "TensorScatterMin"}) {
    cases.add(type + "_ignores_bad_indices", {f32({4}), stray, f32({3})},
              [=](In x) { return add_tensor(type, x.all(), {{"bad_indices_policy", "IGNORE"}}); });
  }
  cases
      .add("scatter_max_bad_index", {f32({4}), stray, f32({3})},
           [](In x) { return ops::tensor_scatter_nd_max(x[0], x[1], x[2]); })
      .fails("4");

  const auto update = [](const ops::StridedSliceOptions& options) {
    return [=](In x) {
      return ops::tensor_strided_slice_update(x[0], x[1], x[2], x[3], x[4], options);
    };
  };
  cases
      .add("slice_update", {f32({4, 5}), ints({1, 4}), ints({3, 0}), ints({1, -2}), f32({2, 2})},
           update({}))
      .second_order();
  cases.add("slice_update_broadcasts",
            {f32({3, 4, 2}), ints({1, 0, 1}), ints({2, 0, 2}), ints({1, 1, 1}), f32({3, 1})},
            update({.end_mask = 4, .new_axis_mask = 2, .shrink_axis_mask = 1}));
  cases.add("slice_update_with_a_scalar",
            {f32({2, 2, 4}), ints({0, 1}), ints({0, 3}), ints({1, 2}), f32({})},
            update({.begin_mask = 2, .ellipsis_mask = 1}));
  cases.add("slice_update_of_strings",
            {strings({"a", "b", "c"}), ints({1}), ints({2}), ints({1}), strings({"long"})},
            update({}));
  cases
      .add("slice_update_bad_value", {f32({4}), ints({0}), ints({3}), ints({1}), f32({2})},
           update({}))
      .fails("cannot be broadcast");
}

KILN_OP_CASES(cases) {
  cases
      .add("accumulate_n", {f32({2, 3}), f32({2, 3}), f32({2, 3})},
           [](In x) { return add_tensor("AccumulateNV2", x.all(), {{"shape", Shape{2, 3}}}); })
      .same_as([](In x) { return ops::add_n(x.all()); });
  cases.add("parallel_concat", {fixed({1, 3}), fixed({1, 3})},
            [](In x) { return add_tensor("ParallelConcat", x.all(), {{"shape", Shape{2, 3}}}); });
  cases
      .add("parallel_concat_of_two_rows", {f32({2, 3})},
           [](In x) { return add_tensor("ParallelConcat", x.all(), {{"shape", Shape{2, 3}}}); })
      .fails("a row for each");
  for (const std::string type : {"InplaceUpdate", "InplaceAdd", "InplaceSub"}) {
    cases.add(type, {fixed({4, 2}), ints({-1, 5, 1}), fixed({3, 2})},
              [=](In x) { return add_tensor(type, x.all()); });
  }
  cases
      .add("inplace_bad_rows", {f32({4, 2}), ints({0}), f32({1, 3})},
           [](In x) { return add_tensor("InplaceAdd", x.all()); })
      .fails("the shapes of v");
  cases.add("empty", {ints({2, 3})}, [](In x) {
    return add_tensor("Empty", x.all(), {{"dtype", DType::kInt64}, {"init", true}});
  });
  cases.add("deep_copy", {f32({2, 3})}, [](In x) { return add_tensor("DeepCopy", x.all()); });
}

}  // namespace kiln::test
