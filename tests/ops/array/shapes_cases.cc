// Ops that describe, reshape and make tensors.
#include <cstdint>
#include <limits>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr DType kInt64 = DType::kInt64;

KILN_OP_CASES(cases) {
  cases.add("shape", {u8({2, 0, 3}), bools({})},
            [](In x) { return Results{ops::shape(x[0]), ops::shape(x[1], {.out_type = kInt64})}; });
  cases.add("size", {u8({2, 3}), bools({})},
            [](In x) { return Results{ops::size(x[0]), ops::size(x[1], {.out_type = kInt64})}; });
  cases.add("rank", {u8({2, 0, 3})}, [](In x) { return ops::rank(x[0]); });
  cases.add("shape_n", {i32({2, 3}), i32({4})}, [](In x) { return ops::shape_n(x.all()); });
  cases.add("broadcast_args", {ints({2, 1, 3}), ints({0, 1})},
            [](In x) { return ops::broadcast_dynamic_shape(x[0], x[1]); });
  cases
      .add("broadcast_args_mismatch", {ints({2, 3}), ints({4})},
           [](In x) { return ops::broadcast_dynamic_shape(x[0], x[1]); })
      .fails("Incompatible shapes");
  cases.add("concat_offset", {ints({2, 2, 7}), ints({2, 3, 7}), ints({2, 5, 7})}, [](In x) {
    return add_op("ConcatOffset", {-2, x[0], x[1], x[2]}, {}, {}, Location::here());
  });
}

KILN_OP_CASES(cases) {
  cases.add("reshape", {f32({2, 3, 4})}, [](In x) { return ops::reshape(x[0], {-1, 6}); })
      .second_order();
  cases.add("reshape_fed", {f32({2, 3}), ints({3, -1, 1})},
            [](In x) { return ops::reshape(x[0], x[1]); });
  cases.add("reshape_keeping_the_batch", {f32({2, 3, 4})},
            [](In x) { return ops::reshape(x[0], {ops::shape(x[0])[0], 12}); });
  cases.add("reshape_to_scalar", {f64({1, 1})}, [](In x) { return ops::reshape(x[0], {}); });
  cases.add("reshape_empty", {i32({0, 6})}, [](In x) {
    return Results{ops::reshape(x[0], {-1, 4}), ops::reshape(x[0], {0, -1, 2})};
  });
  cases.add("reshape_chain", {f32({2, 3})}, [](In x) {
    const Output flat = ops::reshape(ops::expand_dims(x[0], 0), {6});
    return Results{ops::reshape(flat, {2, 3}), ops::reshape(flat, {3, 2})};
  });
  cases.add("reshape_mismatch", {f32({2, 3})}, [](In x) { return ops::reshape(x[0], {4, -1}); })
      .fails("Cannot reshape a tensor with 6 elements");
  cases
      .add("reshape_to_a_wrong_fed_size", {f32({3}), ints({1})},
           [](In x) { return ops::reshape(x[0], x[1]); })
      .fails("Cannot reshape");
  cases.add("reshape_two_wildcards", {f32({4})}, [](In x) { return ops::reshape(x[0], {-1, -1}); })
      .fails("only one");
  cases.add("expand_dims", {f32({2, 3}), Tensor::scalar(-2)}, [](In x) {
    return Results{ops::expand_dims(x[0], 0), ops::expand_dims(x[0], -1),
                   ops::expand_dims(x[0], x[1])};
  });
  cases.add("expand_dims_bad_axis", {f32({2})}, [](In x) { return ops::expand_dims(x[0], 2); })
      .fails("axis");
  cases.add("squeeze", {f32({1, 2, 1, 3, 1})}, [](In x) {
    return Results{ops::squeeze(x[0]), ops::squeeze(x[0], {0, -1}), ops::squeeze(x[0], 2)};
  });
  cases.add("squeeze_wide_axis", {f32({1, 2})}, [](In x) { return ops::squeeze(x[0], 1); })
      .fails("cannot squeeze axis 1");
  cases.add("ensure_shape", {f32({2, 3})}, [](In x) { return ops::ensure_shape(x[0], {kAny, 3}); });
  cases
      .add("ensure_other_shape", {f32({2, 3})},
           [](In x) { return ops::ensure_shape(x[0], {kAny, 4}); })
      .fails("not compatible");
  cases.add("identity_n", {f32({2}), i64({3}), f32({})},
            [](In x) { return ops::identity_n(x.all()); });
  cases.add("snapshot", {f32({3})}, [](In x) { return ops::snapshot(x[0]); });
  cases.add("stop_gradient", {f32({3})}, [](In x) { return ops::stop_gradient(x[0]); })
      .skip_gradient();
  cases.add("prevent_gradient", {f32({3})}, [](In x) { return ops::prevent_gradient(x[0]); })
      .skip_gradient();
}

KILN_OP_CASES(cases) {
  cases.add("fill", {ints({3, 7}), f32({})}, [](In x) { return ops::fill(x[0], x[1]); })
      .second_order();
  cases.add("fill_dtypes", {u8({}), i64({}), bools({})}, [](In x) {
    return Results{ops::fill({35}, x[0]), ops::fill({5, 1}, x[1]), ops::fill({}, x[2]),
                   ops::fill({2, 0}, x[2])};
  });
  cases.add("fill_negative", {ints({2, -1})}, [](In x) { return ops::fill(x[0], 1.0); })
      .fails("size -1");
  cases.add("zeros_and_ones", {ints({2, 3})}, [](In x) {
    return Results{ops::zeros(x[0]), ops::ones(x[0], {.dtype = DType::kBool}),
                   ops::zeros(x.graph(), {}),
                   ops::ones(x.graph(), {9}, {.dtype = DType::kFloat64})};
  });
  cases.add("zeros_like", {f32({2, 5})}, [](In x) { return ops::zeros_like(x[0]); });
  cases.add("ones_like", {f32({2, 5}), u8({3})}, [](In x) {
    return Results{ops::ones_like(x[0]), ops::ones_like(x[1]),
                   ops::ones_like(x[1], {.dtype = kInt64})};
  });
  cases.add("eye", {Tensor::scalar(3)}, [](In x) {
    return Results{
        ops::eye(x[0]), ops::eye(x.graph(), 0),
        ops::eye(x.graph(), 2, {.num_columns = x[0], .batch_shape = {2, 1}, .dtype = kInt64})};
  });
  cases.add("one_hot", {i32({2, 3}, -1, 5), Tensor::scalar(4)}, [](In x) {
    return Results{ops::one_hot(x[0], x[1]),
                   ops::one_hot(x[0], 3, {.on_value = 5, .off_value = -1, .axis = 1}),
                   ops::one_hot(x[0], 2, {.axis = 0, .dtype = DType::kBool}),
                   ops::one_hot(x[0], 0)};
  });
  cases.add("one_hot_of_bytes", {u8({}, 0, 3), i64({3}, 0, 3)}, [](In x) {
    return Results{ops::one_hot(x[0], 3),
                   ops::one_hot(x[1], 3, {.on_value = 0.5, .dtype = DType::kFloat64})};
  });
  cases.add("one_hot_negative_depth", {i32({2})}, [](In x) { return ops::one_hot(x[0], -1); })
      .fails("depth");
}

KILN_OP_CASES(cases) {
  cases.add("range", {Tensor::scalar(20)}, [](In x) {
    return Results{ops::range(x[0]), ops::range(x[0], 3, -4), ops::range(x[0], x[0]),
                   ops::range(x.graph(), 1, 8, 3),
                   ops::range(x.graph(), 3, std::nullopt, 1, {.dtype = kInt64})};
  });
  cases.add("range_of_floats", {Tensor::scalar(0.3), Tensor::scalar(2)},
            [](In x) { return Results{ops::range(1, -1, -x[0]), ops::range(0, x[1], 0.5)}; });
  cases
      .add("range_across_int32", {Tensor::scalar(std::numeric_limits<std::int32_t>::min())},
           [](In x) { return ops::range(x[0], 2'000'000'000, 2'000'000'000); })
      .expect({Tensor::of<std::int32_t>({3}, {-2'147'483'647 - 1, -147'483'648, 1'852'516'352})});
  cases
      .add("range_without_a_step", {Tensor::scalar(0)}, [](In x) { return ops::range(0, 3, x[0]); })
      .fails("Requires delta != 0");
  cases.add("range_the_wrong_way", {Tensor::scalar(5)}, [](In x) { return ops::range(x[0], 3); })
      .fails("does not lead");
  cases
      .add("range_without_end", {Tensor::scalar(std::numeric_limits<float>::infinity())},
           [](In x) { return ops::range(x[0]); })
      .fails("too long");
  cases.add("linspace", {Tensor::scalar(2.5F), Tensor::scalar(7)}, [](In x) {
    return Results{ops::linspace(x[0], -1, x[1]), ops::linspace(x.graph(), 1, 2, 1)};
  });
  cases
      .add("linspace_of_nothing", {Tensor::scalar(0)},
           [](In x) { return ops::linspace(0, 1, x[0]); })
      .fails("num > 0");
}

}  // namespace
}  // namespace kiln::test
