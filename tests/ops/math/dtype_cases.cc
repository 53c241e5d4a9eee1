// The core's ops on the dtypes that are widened, and on strings.
#include <complex>
#include <cstdint>
#include <limits>
#include <string>

#include "kiln/kiln.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using enum DType;

void add_integer_cases(Cases& cases, DType dtype, double low, double high) {
  const std::string name = to_string(dtype);
  const Input numbers = uniform(dtype, {2, 5}, low, high);
  const Input divisors = uniform(dtype, {5}, 1, 100);
  cases.add(name + "_wraps_around", {numbers, numbers},
            [](In x) { return Results{x[0] + x[1], x[0] - x[1], x[0] * x[1]}; });
  cases.add(name + "_orders", {numbers, numbers}, [](In x) {
    return Results{x[0] < x[1], ops::maximum(x[0], x[1]), ops::reduce_max(x[0], {1})};
  });
  cases.add(name + "_divides", {numbers, divisors}, [](In x) { return ops::div(x[0], x[1]); });
  cases.add(name + "_reduces", {numbers},
            [](In x) { return Results{ops::reduce_sum(x[0], {1}), ops::reduce_mean(x[0], {1})}; });
  cases.add(name + "_of_nothing", {uniform(dtype, {2, 0}, 0, 1)},
            [](In x) { return Results{ops::reduce_max(x[0], {1}), ops::reduce_min(x[0], {1})}; });
  cases.add(name + "_casts", {numbers, f32({4}, 0, 120)}, [dtype](In x) {
    return Results{ops::cast(x[0], kFloat64), ops::cast(x[0], kInt8), ops::cast(x[0], kBool),
                   ops::cast(x[1], dtype)};
  });
}

KILN_OP_CASES(cases) {
  add_integer_cases(cases, kInt8, -128, 128);
  add_integer_cases(cases, kInt16, -32768, 32768);
  add_integer_cases(cases, kUInt16, 0, 65536);
  add_integer_cases(cases, kUInt32, 0, 4294967296.0);
  add_integer_cases(cases, kUInt64, 0, 1.8e19);
}

void add_float_cases(Cases& cases, DType dtype) {
  const std::string name = to_string(dtype);
  const auto numbers = [dtype](const Shape& shape) { return uniform(dtype, shape, -2, 2); };
  cases.add(name + "_layer", {numbers({3, 4}), numbers({4, 5}), numbers({5})}, [](In x) {
    return ops::softmax(ops::tanh(ops::bias_add(ops::matmul(x[0], x[1]), x[2])) * 0.5);
  });
  cases.add(name + "_rounds_after_each_op", {floats({2048, 4096})}, [dtype](In x) {
    const Output large = ops::cast(x[0], dtype);
    return large + 1 - large;
  });
  cases
      .add(name + "_casts", {floats({0.1F, -65519, 65520, 1e-7F, 3.4e38F}), f64({3})},
           [dtype](In x) {
             return Results{ops::cast(ops::cast(x[0], dtype), kFloat32), ops::cast(x[1], dtype)};
           })
      .skip_gradient();
  cases.add(name + "_empty_segment", {numbers({2}), ints({0, 2})},
            [](In x) { return ops::unsorted_segment_max(x[0], x[1], 3); });
  cases.add(name + "_variable", {numbers({3}), numbers({3})},
            [](In x) { return ops::assign_add(x.variable(0), x[1]); });
}

KILN_OP_CASES(cases) {
  add_float_cases(cases, kFloat16);
  add_float_cases(cases, kBFloat16);
  cases.add("complex_casts", {uniform(kComplex64, {3}, -9, 9), i32({3})}, [](In x) {
    return Results{ops::cast(x[0], kComplex128), ops::cast(x[0], kFloat32),
                   ops::cast(x[1], kComplex64)};
  });
  cases.add("quantized_moves", {uniform(kQUInt8, {2, 3}, 0, 256)},
            [](In x) { return ops::concat({x[0], x[0]}, 0); });
  cases
      .add("string_to_number_is_no_cast", {strings({"1"})},
           [](In x) { return ops::cast(x[0], kInt32); })
      .fails("but is string");
}

KILN_OP_CASES(cases) {
  using namespace std::string_view_literals;
  const Tensor words = Tensor::of<std::string_view>(
      {2, 3}, {"kiln", "", "a rather longer string", "\0\xff"sv, "na\xc3\xafve", "\"x\\ y\""});
  cases.add("strings_move", {words}, [](In x) {
    return Results{ops::transpose(x[0]), ops::tile(x[0], {1, 2}), ops::gather(x[0], {1, 1, 0}),
                   ops::concat({x[0], x[0]}, 1), ops::reverse(x[0], {1})};
  });
  cases.add("strings_are_viewed", {words}, [](In x) {
    const Output row = ops::slice(ops::reverse(x[0], {0}), {1, 0}, {1, 3});
    return Results{row, ops::reshape(row, {3})};
  });
  cases.add("strings_fill", {words}, [](In x) {
    return Results{ops::zeros_like(x[0]), ops::pad(x[0], {{1, 0}, {0, 1}}),
                   ops::fill(ops::shape(x[0]), "clay")};
  });
  cases.add("strings_compare", {words, strings({"kiln", "", "a"})}, [](In x) {
    return Results{ops::equal(x[0], x[1]), ops::not_equal(x[0], ""),
                   ops::where(ops::equal(x[0], ""), "none", x[0])};
  });
  cases.add("strings_add", {words, strings({"1", "", "3"})},
            [](In x) { return x[0] + "-" + x[1]; });
  cases.add("strings_in_a_variable", {strings({"a", "b", "c"}), strings({"longer", "x"})},
            [](In x) { return ops::scatter_nd_update(x.variable(0), {{2}, {0}}, x[1]); });
  cases.add("strings_in_a_loop", {strings({"a", "bc", ""})},
            [](In x) { return ops::map_fn([](const Output& word) { return word + word; }, x[0]); });
}

}  // namespace
}  // namespace kiln::test
