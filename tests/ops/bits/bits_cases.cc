// Bitcast, and the ops on the bits of integers.
#include <cstdint>
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/bitwise.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Builder bitcast_to(DType type) {
  return [type](In x) { return ops::bitcast(x[0], type); };
}

}  // namespace

KILN_OP_CASES(cases) {
  cases.add("bitcast_same_size", {f32({2, 3})}, bitcast_to(DType::kInt32));
  cases.add("bitcast_to_bytes", {f32({3})}, bitcast_to(DType::kUInt8));
  cases.add("bitcast_scalar", {i64({})}, bitcast_to(DType::kInt16));
  cases.add("bitcast_from_bytes", {u8({3, 4})}, bitcast_to(DType::kInt32));
  cases.add("bitcast_to_complex", {f32({3, 2})}, bitcast_to(DType::kComplex64));
  cases.add("bitcast_from_complex", {uniform(DType::kComplex128, {3}, -2, 2)},
            bitcast_to(DType::kFloat64));
  cases.add("bitcast_float16", {uniform(DType::kFloat16, {4}, -2, 2)}, bitcast_to(DType::kUInt16));
  cases.add("bitcast_quantized", {u8({4})}, bitcast_to(DType::kQInt8));
  cases.add("bitcast_empty", {u8({0, 2})}, bitcast_to(DType::kUInt16));
  cases.add("bitcast_of_a_computed_tensor", {i32({5})}, [](In x) {
    const Output sum = x[0] + 1;
    return Results{sum, ops::bitcast(sum, DType::kUInt8), ops::bitcast(sum * 2, DType::kUInt32)};
  });
  cases.add("bitcast_unaligned", {u8({9})}, [](In x) {
    return ops::bitcast(ops::reshape(ops::slice(x[0], {1}, {8}), {2, 4}), DType::kInt32) / 2;
  });
  cases.add("bitcast_wrong_width", {u8({2, 3})}, bitcast_to(DType::kInt32))
      .fails("the last dimension must be 4");
  cases.add("bitcast_scalar_to_larger", {u8({})}, bitcast_to(DType::kInt32))
      .fails("the last dimension must be 4");
  cases.add("bitcast_to_bool", {u8({2})}, bitcast_to(DType::kBool)).fails("cannot bitcast to bool");
  cases.add("bitcast_to_string", {u8({16})}, bitcast_to(DType::kString))
      .fails("cannot bitcast to string");
}

KILN_OP_CASES(cases) {
  using Binary = Output (*)(const Operand&, const Operand&, const ops::OpOptions&, Location);
  struct Named {
    const char* name;
    Binary build;
  };
  for (const DType dtype : {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64,
                            DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64}) {
    const std::string suffix = "_" + to_string(dtype);
    const bool is_signed = suffix[1] == 'i';
    const Input bits = uniform(dtype, {2, 4}, is_signed ? -128 : 0, is_signed ? 128 : 256);
    // Some shifts are negative, and some are wider than the dtype.
    const Input others = uniform(dtype, {4}, is_signed ? -8 : 0, size_of(dtype) * 10.0);
    for (const Named& op : {Named{"and", ops::bitwise_and}, Named{"or", ops::bitwise_or},
                            Named{"xor", ops::bitwise_xor}, Named{"left", ops::left_shift},
                            Named{"right", ops::right_shift}}) {
      cases.add(op.name + suffix, {bits, others},
                [op](In x) { return op.build(x[0], x[1], {}, Location::here()); });
    }
    cases.add("invert" + suffix, {bits}, [](In x) { return ops::invert(x[0]); });
    cases.add("count" + suffix, {bits}, [](In x) { return ops::population_count(x[0]); });
  }
  constexpr auto kLowest = std::numeric_limits<std::int32_t>::lowest();
  cases.add("extreme_shifts", {ints({kLowest, -1, 1, 5}), ints({31, 32, 1000, kLowest})}, [](In x) {
    return Results{ops::left_shift(x[0], x[1]), ops::right_shift(x[0], x[1])};
  });
  cases.add("fused",
            {uniform(DType::kInt16, {3, 5}, -900, 900), uniform(DType::kInt16, {3, 1}, 0, 9)},
            [](In x) {
              return ops::population_count(ops::bitwise_xor(x[0], ops::right_shift(x[0], x[1])));
            });
  cases.add("floats", {f32({2})}, [](In x) { return ops::invert(x[0]); }).fails("but is float32");
}

}  // namespace kiln::test
