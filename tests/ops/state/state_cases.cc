// Constants, placeholders, variables and assignment.
#include "kiln/ops/state.h"
#include "kiln/scopes.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Output fed(In x, const Output& tensor) {
  x.feed(tensor, 0);
  return tensor;
}

// A variable that nothing initializes.
Output bare_variable(In x, const char* type) {
  return add_tensor(x.graph(), type, {},
                    {{"dtype", DType::kFloat32}, {"shape", Shape{2}}, {"shared_name", "bare"}});
}

}  // namespace

KILN_OP_CASES(cases) {
  cases.add("constant_list", {}, [](In x) { return ops::constant(x.graph(), {{1.5, 2}, {3, 4}}); });
  cases.add("constant_int64", {}, [](In x) { return ops::constant(x.graph(), -(1LL << 60) - 1); });
  cases.add("constant_bool", {}, [](In x) { return ops::constant(x.graph(), {true, false}); });
  cases.add("constant_converted", {},
            [](In x) { return ops::constant(x.graph(), {0, 255}, {.dtype = DType::kUInt8}); });
  cases.add("constant_empty", {},
            [](In x) { return ops::constant(x.graph(), Tensor(DType::kFloat64, {2, 0})); });
  cases
      .add("constant_overflow", {},
           [](In x) { return ops::constant(x.graph(), 256, {.dtype = DType::kUInt8}); })
      .fails("256");

  cases.add("placeholder", {f32({2, 3})},
            [](In x) { return fed(x, ops::placeholder(x.graph(), DType::kFloat32, {kAny, 3})); });
  cases
      .add("placeholder_v2", {i64({3})},
           [](In x) {
             return fed(x, add_tensor(x.graph(), "PlaceholderV2", {},
                                      {{"dtype", DType::kInt64}, {"shape", Shape{3}}}));
           })
      .same_as([](In x) { return ops::identity(x[0]); });
  cases
      .add("placeholder_unfed", {},
           [](In x) { return ops::placeholder(x.graph(), DType::kBool, {}, {.name = "flag"}); })
      .fails("flag");
  cases
      .add("placeholder_misfed", {f32({2})},
           [](In x) { return fed(x, ops::placeholder(x.graph(), DType::kFloat32, {3})); })
      .fails("[3]");
  cases
      .add("default", {f32({2, 3})},
           [](In x) { return ops::placeholder_with_default(x[0], {kAny, 3}); })
      .second_order();
  cases.add("default_fed", {i32({4}), i32({2})},
            [](In x) { return fed(x, ops::placeholder_with_default(x[1], {kAny})); });
  cases
      .add("default_misfit", {f32({2})},
           [](In x) { return ops::placeholder_with_default(x[0], {3}); })
      .fails("does not fit");

  cases.add("identity", {f32({2, 3})}, [](In x) { return ops::identity(x[0]); }).second_order();
  cases.add("identity_bool", {bools({5})}, [](In x) { return ops::identity(x[0]); });
  cases.add("no_op", {}, [](In x) { return ops::no_op(x.graph()); });
  cases.add("group", {i32({2}), i32({2})}, [](In x) {
    return ops::group({ops::assign_add(x.variable(0), x[1]), ops::assign(x.variable(1), {7, 8})});
  });
}

KILN_OP_CASES(cases) {
  cases.add("variable", {f32({2, 3}).constant()}, [](In x) { return ops::variable(x[0]); });
  cases.add("variable_from_feed", {i64({3})}, [](In x) { return ops::variable(x[0]); });
  cases.add("alias", {f32({3})}, [](In x) { return ops::identity(x.variable(0)); });
  cases.add("read_value", {f32({3})}, [](In x) { return ops::read_value(x.variable(0)); });
  cases.add("read_resource", {f32({3})},
            [](In x) { return ops::read_value(x.resource_variable(0)); });
  cases.add("variable_shape", {i32({2, 3})},
            [](In x) { return add_tensor("VariableShape", {x.resource_variable(0)}); });
  cases.add("initialized", {u8({3})},
            [](In x) { return ops::is_variable_initialized(x.variable(0)); });
  cases.add("initialized_resource", {f32({})},
            [](In x) { return ops::is_variable_initialized(x.resource_variable(0)); });

  for (const char* type : {"Variable", "VariableV2", "VarHandleOp"}) {
    const auto bare = [type](In x) { return Variable(bare_variable(x, type)); };
    cases.add(std::string("uninitialized_") + type, {},
              [=](In x) { return ops::is_variable_initialized(bare(x)); });
    cases
        .add(std::string("read_uninitialized_") + type, {},
             [=](In x) { return ops::read_value(bare(x)); })
        .fails("uninitialized");
    cases.add(std::string("first_assign_") + type, {floats({1, 2})},
              [=](In x) { return ops::assign(bare(x), x[0]); });
  }
}

KILN_OP_CASES(cases) {
  for (const bool resource : {false, true}) {
    const std::string kind = resource ? "_resource" : "";
    const auto v = [resource](In x) { return resource ? x.resource_variable(0) : x.variable(0); };
    const auto assign = [v](In x) { return ops::assign(v(x), x[1]); };
    const auto add = [v](In x) { return ops::assign_add(v(x), x[1]); };
    const auto sub = [v](In x) { return ops::assign_sub(v(x), x[1]); };
    // A read that is ordered after a write passes its gradient to the variable, not the new value.
    cases.add("assign" + kind, {f32({2, 3}), f32({2, 3})}, assign).skip_gradient();
    cases.add("assign_bool" + kind, {bools({4}), bools({4})}, assign);
    cases.add("assign_add" + kind, {f32({70, 999}), f32({70, 999})}, add).skip_gradient();
    cases.add("assign_add_wraps" + kind, {ints({2147483647, 1}), ints({1, 1})}, add);
    cases.add("assign_sub" + kind, {f64({5}), f64({5})}, sub).skip_gradient();
    cases.add("assign_sub_empty" + kind, {i64({0, 2}), i64({0, 2})}, sub);
    cases.add("assign_add_misfit" + kind, {f32({2}), f32({3})}, add).fails("shapes");
    cases.add("assign_dtype" + kind, {f32({2}), i32({2})}, assign).fails("int32");
    cases.add("ordered_writes" + kind, {i32({3}), i32({3})}, [=](In x) {
      const ControlDependencies after(x.graph(), {assign(x)});
      return add(x);
    });
  }
  cases
      .add("assign_misfit", {f32({2}), f32({3})},
           [](In x) { return ops::assign(x.variable(0), x[1]); })
      .fails("shapes");
  cases.add("assign_reshapes", {i32({2}), i32({2, 3})},
            [](In x) { return ops::assign(x.variable(0), x[1], {.validate_shape = false}); });
}

}  // namespace kiln::test
