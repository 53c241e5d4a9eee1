// Functions of two or more tensors.
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "ops/common/builder.h"
#include "tests/ops/math/special_values.h"

namespace kiln::test {
namespace {

using Binary = Output (*)(const Operand&, const Operand&, const ops::OpOptions&, Location);

struct Function {
  std::string name;
  Binary build;
};

Builder call(Binary build) {
  return [build](In x) { return build(x[0], x[1], {}, Location::here()); };
}

Builder raw(const char* type) {
  return [type](In x) { return add_tensor(type, x.all()); };
}

Input special_partners() {
  return floats({1, 2, 0, 0, 3, kNan, kInf, -kInf, 0, -2, 6, 0.5F, 3, 1, -4, 0});
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const auto& [name, build] :
       std::initializer_list<Function>{{"add", ops::add},
                                       {"subtract", ops::subtract},
                                       {"multiply", ops::multiply},
                                       {"multiply_no_nan", ops::multiply_no_nan},
                                       {"realdiv", ops::realdiv},
                                       {"divide_no_nan", ops::divide_no_nan},
                                       {"floormod", ops::floormod},
                                       {"truncatemod", ops::truncatemod},
                                       {"pow", ops::pow},
                                       {"atan2", ops::atan2},
                                       {"xlogy", ops::xlogy},
                                       {"xlog1py", ops::xlog1py},
                                       {"xdivy", ops::xdivy},
                                       {"maximum", ops::maximum},
                                       {"minimum", ops::minimum},
                                       {"squared_difference", ops::squared_difference}}) {
    cases.add(name, {f32({11}, 0.3, 3), f32({11}, 0.3, 3)}, call(build));
    cases.add(name + "_f64", {f64({2, 1}, 0.3, 3), f64({3}, 0.3, 3)}, call(build)).second_order();
    cases.add(name + "_special", {special_floats(), special_partners()}, call(build));
  }
  for (const auto& [name, build] :
       std::initializer_list<Function>{{"floordiv", ops::floordiv},
                                       {"truncatediv", ops::truncatediv},
                                       {"equal", ops::equal},
                                       {"not_equal", ops::not_equal},
                                       {"less", ops::less},
                                       {"less_equal", ops::less_equal},
                                       {"greater", ops::greater},
                                       {"greater_equal", ops::greater_equal}}) {
    cases.add(name + "_special", {special_floats(), special_partners()}, call(build));
  }
  for (const auto& [name, build] :
       std::initializer_list<Function>{{"add", ops::add},
                                       {"subtract", ops::subtract},
                                       {"multiply", ops::multiply},
                                       {"divide", ops::divide},
                                       {"div", ops::div},
                                       {"floordiv", ops::floordiv},
                                       {"floormod", ops::floormod},
                                       {"truncatediv", ops::truncatediv},
                                       {"maximum", ops::maximum},
                                       {"minimum", ops::minimum},
                                       {"equal", ops::equal},
                                       {"less", ops::less},
                                       {"greater_equal", ops::greater_equal}}) {
    cases.add(name + "_i32",
              {ints({7, -7, 7, -7, 6, 2, 2147483647}), ints({2, 2, -2, -2, -3, 2, 3})},
              call(build));
    cases.add(name + "_i64", {i64({4}, -1e12, 1e12), i64({}, 1, 1e9)}, call(build));
    cases.add(name + "_u8", {u8({4}), u8({4}, 1)}, call(build));
  }
}

KILN_OP_CASES(cases) {
  const Input numerators = ints({7, -7, 7, -7});
  const Input denominators = ints({2, 2, -2, -2});
  cases.add("Add", {f32({3}), f32({3})}, raw("Add"));
  cases.add("Div", {f32({3}), f32({}, 1)}, raw("Div")).second_order();
  for (const char* type : {"Div", "Mod", "TruncateMod", "SquaredDifference"}) {
    cases.add(std::string(type) + "_i32", {numerators, denominators}, raw(type));
  }
  cases.add("Mod", {f32({3}), f32({3}, 1)}, raw("Mod"));
  constexpr std::int32_t kLowest = std::numeric_limits<std::int32_t>::min();
  for (const std::string type :
       {"Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"}) {
    const auto build = [type](In x) { return add_tensor(type, x.all()); };
    cases.add(type + "_by_zero", {numerators, ints({1, 1, 0, 1})}, build).fails("division by zero");
    cases.add(type + "_overflow", {ints({kLowest}), ints({-1})}, build)
        .expect({Tensor::of<std::int32_t>({1}, {type.ends_with("Div") ? kLowest : 0})});
  }
  cases.add("pow_i32", {ints({2, -3, 0, 7, 3}), ints({10, 3, 0, 1, 40})}, call(ops::pow));
  cases.add("pow_negative", {ints({2}), ints({-1})}, call(ops::pow)).fails("negative");
  cases.add("pow_whole", {f32({11})}, [](In x) {
    return Results{ops::pow(x[0], 1), ops::pow(x[0], 2), ops::pow(x[0], 3), ops::pow(x[0], 4)};
  });
  cases.add("neutral_operands", {special_floats()}, [](In x) {
    return Results{x[0] * 1, 1 / (x[0] + 0), x[0] - 0, 0 - x[0], x[0] / 1, x[0] * 0, x[0] - x[0]};
  });
  cases.add("neutral_operand_broadcasts", {f32({3})},
            [](In x) { return x[0] * Tensor::full<float>({2, 1}, 1); });
}

KILN_OP_CASES(cases) {
  const Builder multiply = call(ops::multiply);
  cases.add("broadcast_scalar", {f32({}), f32({2, 3})}, multiply);
  cases.add("broadcast_ones", {f32({1, 1, 1}), f32({3})}, multiply);
  cases.add("broadcast_alternating", {f32({2, 1, 3, 1}), f32({2, 1, 2})}, multiply);
  cases.add("broadcast_empty", {f32({0, 1}), f32({3})}, multiply);
  cases.add("broadcast_mismatch", {f32({2, 3}), f32({2})}, multiply).fails("[2, 3]");
  cases.add("mixed_dtypes", {f32({2}), f64({2})}, multiply).fails("float64");
  cases.add("divide_mixed_integers", {i32({2}), i64({2})}, call(ops::divide)).fails("int64");
  cases.add("divide_number_by_integers", {i64({3}, 1)}, [](In x) { return 2 / x[0]; });
  cases.add("BroadcastGradientArgs", {ints({1, 1, 3}), ints({4, 2, 1, 3})}, [](In x) {
    return add_op("BroadcastGradientArgs", x.all(), {}, {}, Location::here());
  });
  cases.add("BroadcastGradientArgs_mismatch", {ints({2}), ints({3})}, raw("BroadcastGradientArgs"))
      .fails("[3]");

  cases.add("logical_not", {bools({4})}, [](In x) { return ~x[0]; });
  cases.add("logical_or", {bools({4}), bools({})}, [](In x) { return x[0] | x[1]; });
  cases.add("logic", {bools({3, 1}), bools({4})}, [](In x) {
    return Results{x[0] & x[1], x[0] | x[1], x[0] ^ x[1], ~x[1], ops::equal(x[0], x[1])};
  });
  cases.add("aliases", {f32({3}), f32({3}, 1)}, [](In x) {
    return Results{ops::truediv(x[0], x[1]), ops::div(x[0], x[1]), ops::div_no_nan(x[0], x[1]),
                   ops::mod(x[0], x[1])};
  });
  cases.add("equal_of_other_shapes", {i32({2}), i32({3})}, [](In x) {
    const Attrs lenient = {{"incompatible_shape_error", false}};
    return Results{add_tensor("Equal", x.all(), lenient), add_tensor("NotEqual", x.all(), lenient)};
  });
}

KILN_OP_CASES(cases) {
  const auto where = [](In x) { return ops::where(x[0], x[1], x[2]); };
  cases.add("where", {bools({11}), f32({11}), f32({})}, where).second_order();
  cases.add("where_broadcast", {bools({2, 1}), f32({3}), f32({2, 1, 1})}, where);
  cases.add("where_i64", {bools({4}), i64({4}), i64({4})}, where);
  cases.add("where_constant", {f32({3}), f32({3})}, [](In x) {
    return Results{ops::where(true, x[0], x[1]), ops::where(false, x[0], x[1])};
  });
  const auto select = [](In x) { return ops::select(x[0], x[1], x[2]); };
  cases.add("select", {bools({2, 3}), f32({2, 3}), f32({2, 3})}, select);
  cases.add("select_rows", {bools({4}), f32({4, 2}), f32({4, 2})}, select);
  cases.add("select_scalar", {bools({}), u8({3}), u8({3})}, select);
  cases.add("select_columns", {bools({2}), f32({4, 2}), f32({4, 2})}, select).fails("rows");

  const auto clip = [](In x) { return ops::clip_by_value(x[0], x[1], x[2]); };
  cases.add("clip_by_value", {f32({3, 4}), f32({4}, -1, 0), f32({}, 0, 1)}, clip);
  cases.add("clip_by_value_special", {special_floats()},
            [](In x) { return ops::clip_by_value(x[0], -1, 2); });
  cases.add("ClipByValue", {f32({9}), f32({}, -1, 0), f32({9}, 0, 1)}, raw("ClipByValue"));
  cases.add("ClipByValue_crossed", {f32({9}), f32({}, 0, 1), f32({}, -1, 0)}, raw("ClipByValue"));
  cases.add("ClipByValue_shapes", {f32({2, 3}), f32({3}), f32({})}, raw("ClipByValue"))
      .fails("limit");

  const auto add_n = [](In x) { return ops::add_n(x.all()); };
  cases.add("add_n_1", {f32({3})}, add_n);
  cases.add("add_n_2", {i32({3}), i32({3})}, add_n);
  cases.add("add_n_4", {f32({11}), f32({11}), f32({11}), f32({11})}, add_n).second_order();
  cases.add("add_n_repeats", {f32({3})}, [](In x) {
    const Output y = ops::square(x[0]);
    return ops::add_n({y, x[0], y, y});
  });
  cases.add("add_n_shapes", {f32({3}), f32({1})}, add_n).fails("shapes");
}

KILN_OP_CASES(cases) {
  const auto bias_add = [](In x) { return ops::bias_add(x[0], x[1]); };
  cases.add("bias_add", {f32({2, 2, 3}), f32({3})}, bias_add).second_order();
  cases
      .add("bias_add_nchw", {f32({2, 3, 1, 2}), f32({3})},
           [](In x) { return ops::bias_add(x[0], x[1], {.data_format = ops::DataFormat::kNCHW}); })
      .second_order();
  cases.add("bias_add_length", {f32({2, 3}), f32({1})}, bias_add).fails("channels");
  cases.add("bias_add_rank", {f32({3}), f32({3})}, bias_add).fails("rank");
  cases.add("BiasAddV1", {f32({2, 3}), f32({3})}, raw("BiasAddV1"));
  cases.add("BiasAddGrad", {f32({2, 3, 4})}, raw("BiasAddGrad"));
  cases.add("BiasAddGrad_nchw", {f32({2, 3, 2, 2})},
            [](In x) { return add_tensor("BiasAddGrad", {x[0]}, {{"data_format", "NCHW"}}); });
}

}  // namespace kiln::test
