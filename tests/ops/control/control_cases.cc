#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::LoopValues;

// Carries one value through `count` iterations. The counter is made from `count`, so that the loop
// is the first builder that a case calls.
Output repeat(const Output& count, const Output& start,
              const std::function<Output(const Output&)>& step) {
  return ops::while_loop([](const LoopValues& v) { return v[0] > 0; },
                         [&](const LoopValues& v) { return LoopValues{v[0] - 1, step(v[1])}; },
                         {count, start})[1];
}

Output list_of(In x, int input) {
  const Output list = ops::tensor_list_from_tensor(x[input]);
  x.end_setup();
  return list;
}

Attrs elements_like(const Output& tensor) { return {{"element_dtype", tensor.dtype()}}; }

}  // namespace

KILN_OP_CASES(cases) {
  for (const bool taken : {true, false}) {
    cases.add(taken ? "cond_true" : "cond_false", {Tensor::scalar(taken), f32({2, 3}), f32({3})},
              [](In x) {
                return ops::cond(
                    x[0], [&] { return ops::tanh(x[1] * x[2]) * x[1]; },
                    [&] { return ops::exp(x[1]); });
              });
  }
  cases.add("cond_of_two_shapes", {Tensor::scalar(false), f32({4})}, [](In x) {
    return ops::cond(
        x[0], [&] { return std::vector{x[1], ops::size(x[1])}; },
        [&] { return std::vector{ops::tile(x[1], {2}), ops::rank(x[1])}; });
  });
  for (const int index : {1, 7, -1}) {
    cases.add("case_" + std::to_string(index + 1), {Tensor::scalar(index), f32({3})}, [](In x) {
      return ops::switch_case(
          x[0], {[&] { return std::vector{x[1]}; }, [&] { return std::vector{ops::sin(x[1])}; },
                 [&] { return std::vector{x[1] * x[1]}; }});
    });
  }
  for (const int count : {0, 3}) {
    cases.add("while_" + std::to_string(count), {Tensor::scalar(count), f32({2, 3}), f32({3, 3})},
              [](In x) {
                return repeat(x[0], x[1],
                              [&](const Output& h) { return ops::tanh(ops::matmul(h, x[2])); });
              });
  }
  cases.add("while_growing", {f32({2})}, [](In x) {
    return ops::while_loop(
        [](const LoopValues& v) { return ops::size(v[0]) < 100; },
        [](const LoopValues& v) { return LoopValues{ops::concat({v[0], ops::sin(v[0])}, 0)}; },
        {x[0]}, {.shape_invariants = {{kAny}}, .maximum_iterations = 3});
  });
  cases.add("nested", {Tensor::scalar(3), f32({3}), f32({3})}, [](In x) {
    return repeat(x[0], x[1], [&](const Output& outer) {
      return ops::cond(
          ops::reduce_sum(outer) > 0,
          [&] {
            return repeat(x[0], outer,
                          [&](const Output& inner) { return ops::sin(inner * outer) - x[2]; });
          },
          [&] { return outer * x[2] + 1; });
    });
  });
  cases.add("map_fn", {f32({4, 3}), f32({3})}, [](In x) {
    return ops::map_fn([&](const Output& row) { return ops::cumsum(row * x[1]); }, x[0]);
  });
  cases.add("nested_map_fn", {f32({2, 3, 2})}, [](In x) {
    return ops::map_fn(
        [](const Output& rows) {
          return ops::map_fn([](const Output& row) { return ops::sin(row) * row; }, rows);
        },
        x[0]);
  });
  for (const bool reverse : {false, true}) {
    cases.add(reverse ? "scan_reverse" : "scan", {f32({4, 3}), f32({3})}, [reverse](In x) {
      return ops::scan(
          [](const Output& state, const Output& row) { return ops::tanh(state * row) + row; }, x[0],
          x[1], {.reverse = reverse});
    });
  }
  cases.add("assert_holds", {Tensor::scalar(true), f32({2})},
            [](In x) { return ops::assert_that(x[0], "never shown", {.data = {x[1]}}); });
  cases
      .add("assert_fails", {Tensor::scalar(false), ints({1, 2, 3, 4})},
           [](In x) { return ops::assert_that(x[0], "too big", {.data = {x[1]}}); })
      .fails("assertion failed: [too big] [1 2 3...]");
}

KILN_OP_CASES(cases) {
  cases.add("list_stack", {f32({3, 2})},
            [](In x) { return ops::tensor_list_stack(list_of(x, 0)); });
  cases.add("list_reserve_set_get", {f32({2}), Tensor::scalar(1)}, [](In x) {
    const Output list =
        ops::tensor_list_set_item(ops::tensor_list(x.graph(), x[0].dtype(), 3, {2}), x[1], x[0]);
    return Results{ops::tensor_list_stack(list), ops::tensor_list_get_item(list, 1),
                   ops::tensor_list_get_item(list, 2), ops::tensor_list_length(list)};
  });
  cases.add("list_is_a_value", {f32({2, 2}), f32({2})}, [](In x) {
    const Output list = list_of(x, 0);
    return Results{ops::tensor_list_stack(ops::tensor_list_set_item(list, 0, x[1])),
                   ops::tensor_list_stack(list)};
  });
  cases.add("list_push_pop", {f32({2}), f32({2})}, [](In x) {
    const Output empty = add_tensor(x.graph(), "EmptyTensorList", {{2}, -1}, elements_like(x[0]));
    const auto [rest, top] = ops::tensor_list_pop_back(
        ops::tensor_list_push_back(ops::tensor_list_push_back(empty, x[0]), x[1]));
    return Results{ops::tensor_list_stack(rest), top};
  });
  cases.add("list_push", {f32({3, 2}), f32({2})}, [](In x) {
    return ops::tensor_list_stack(ops::tensor_list_push_back(list_of(x, 0), x[1]));
  });
  cases.add("list_pop", {f32({3, 2})}, [](In x) {
    const auto [rest, top] = ops::tensor_list_pop_back(list_of(x, 0));
    return Results{ops::tensor_list_stack(rest), top};
  });
  cases.add("list_length", {f32({3, 2})},
            [](In x) { return ops::tensor_list_length(list_of(x, 0)); });
  cases.add("list_element_shape", {Tensor::scalar(2)}, [](In x) {
    const Output list = ops::tensor_list(x.graph(), DType::kInt32, x[0], {kAny, 3});
    x.end_setup();
    return add_tensor("TensorListElementShape", {list}, {{"shape_type", DType::kInt32}});
  });
  cases.add("list_resize", {f32({3, 2})}, [](In x) {
    const Output list = list_of(x, 0);
    return Results{ops::tensor_list_stack(ops::tensor_list_resize(list, 2)),
                   ops::tensor_list_stack(ops::tensor_list_resize(list, 4))};
  });
  cases.add("list_gather", {f32({3, 2}), ints({2, 0, 2})},
            [](In x) { return ops::tensor_list_gather(list_of(x, 0), x[1]); });
  cases.add("list_scatter_into", {f32({3, 2}), ints({3, 0}), f32({2, 2})}, [](In x) {
    return ops::tensor_list_stack(ops::tensor_list_scatter(list_of(x, 0), x[1], x[2]));
  });
  cases.add("list_scatter", {f32({2, 2}), ints({2, 0})}, [](In x) {
    return ops::tensor_list_stack(add_tensor("TensorListScatter", {x[0], x[1], {2}}));
  });
  cases.add("list_scatter_sized", {f32({2, 2}), ints({2, 0})}, [](In x) {
    return ops::tensor_list_stack(add_tensor("TensorListScatterV2", {x[0], x[1], {2}, 4}));
  });
  cases.add("list_concat", {f32({3, 2, 2})},
            [](In x) { return ops::tensor_list_concat(list_of(x, 0)); });
  cases.add("list_concat_v2", {f32({3, 2, 2})}, [](In x) {
    return add_tensor("TensorListConcatV2", {list_of(x, 0), -1, {}}, elements_like(x[0]));
  });
  cases.add("list_split_concat", {f32({5, 2})}, [](In x) {
    const Output list = ops::tensor_list_split(x[0], {1, 0, 4});
    return Results{ops::tensor_list_get_item(list, 2), ops::tensor_list_concat(list),
                   add_tensor("TensorListConcatV2", {list, -1, {}}, elements_like(x[0]))};
  });
  cases
      .add("list_index_out_of_range", {f32({3, 2}), Tensor::scalar(3)},
           [](In x) { return ops::tensor_list_get_item(list_of(x, 0), x[1]); })
      .fails("index 3 is out of range for a list of 3 elements");
  cases
      .add("list_ragged_stack", {f32({3})},
           [](In x) { return ops::tensor_list_stack(ops::tensor_list_split(x[0], {1, 2})); })
      .fails("must be equal");
}

}  // namespace kiln::test
