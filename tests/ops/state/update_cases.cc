// Scatter updates, and the optimizers' fused updates.
#include <limits>

#include "kiln/ops/scatter.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using Scatter = Output (*)(const Variable&, const Operand&, const Operand&, const ops::OpOptions&,
                           Location);

Variable variable_of(In x, int index, bool resource) {
  return resource ? x.resource_variable(index) : x.variable(index);
}

Builder scatter(Scatter function, bool resource) {
  return
      [=](In x) { return function(variable_of(x, 0, resource), x[1], x[2], {}, Location::here()); };
}

void add_row_scatters(Cases& cases, const std::string& name, Scatter function) {
  for (const bool resource : {false, true}) {
    const std::string stem = name + (resource ? "_resource" : "");
    const Builder build = scatter(function, resource);
    cases.add(stem, {f32({4, 3}), ints({3, 0, 3}), f32({3, 3}, 0.5, 2)}, build).skip_gradient();
    cases.add(stem + "_matrix", {i64({5, 2}), i64({2, 2}, 0, 5), i64({2, 2, 2}, -4, 0)}, build);
    cases.add(stem + "_scalar", {f64({4, 2}), ints({1, 2}), f64({}, 1, 2)}, build).skip_gradient();
  }
}

void add_nd_scatters(Cases& cases, const std::string& name, Scatter function) {
  for (const bool resource : {false, true}) {
    const std::string stem = name + (resource ? "_resource" : "");
    const Builder build = scatter(function, resource);
    cases.add(stem, {f32({3, 3, 2}), i32({4, 2}, 0, 3), f32({4, 2})}, build).skip_gradient();
    cases.add(stem + "_elements", {i32({3, 3}), i64({2, 1, 2}, 0, 3), i32({2, 1})}, build);
  }
}

// Inputs 0 to 3 are the variable and its slots, 4 the gradient, and 5 its rows.
struct Rule {
  std::string op;
  std::vector<int> slots;
  std::vector<double> scalars;
  std::vector<double> scalars_after{};
  Attrs attrs{};
};

Builder apply(const Rule& rule, bool resource, bool sparse) {
  return [=](In x) {
    OperandList inputs = {variable_of(x, 0, resource)};
    for (const int slot : rule.slots) inputs.push_back(variable_of(x, slot, resource));
    for (const double scalar : rule.scalars) inputs.push_back(scalar);
    inputs.push_back(x[4]);
    if (sparse) inputs.push_back(x[5]);
    for (const double scalar : rule.scalars_after) inputs.push_back(scalar);
    const std::string type =
        std::string(resource ? "Resource" : "") + (sparse ? "Sparse" : "") + rule.op;
    return add_op(type, inputs, rule.attrs, {}, Location::here());
  };
}

// Slot 2 is the one that goes under a root.
OpCase& add_apply(Cases& cases, const std::string& name, DType dtype, const Shape& shape,
                  const Shape& gradient, const Input& rows, const Builder& build) {
  const Input any = uniform(dtype, shape, -1, 1);
  return cases
      .add(name,
           {any, any, uniform(dtype, shape, 2, 3), any, uniform(dtype, gradient, -1, 1), rows},
           build)
      .skip_gradient();
}

void add_rule(Cases& cases, const std::string& name, const Rule& rule, bool has_sparse = true) {
  const Input none = ints({});
  add_apply(cases, name, DType::kFloat32, {131, 523}, {131, 523}, none, apply(rule, false, false));
  add_apply(cases, name + "_resource", DType::kFloat64, {11}, {11}, none, apply(rule, true, false));
  if (!has_sparse) return;
  add_apply(cases, name + "_sparse", DType::kFloat32, {4, 19}, {3, 19}, ints({2, 0, 2}),
            apply(rule, false, true));
  add_apply(cases, name + "_sparse_resource", DType::kFloat64, {5}, {2}, i64({2}, 0, 5),
            apply(rule, true, true));
}

}  // namespace

KILN_OP_CASES(cases) {
  add_row_scatters(cases, "update", ops::scatter_update);
  add_row_scatters(cases, "add", ops::scatter_add);
  add_row_scatters(cases, "sub", ops::scatter_sub);
  add_row_scatters(cases, "mul", ops::scatter_mul);
  add_row_scatters(cases, "div", ops::scatter_div);
  add_row_scatters(cases, "min", ops::scatter_min);
  add_row_scatters(cases, "max", ops::scatter_max);
  add_nd_scatters(cases, "nd_update", ops::scatter_nd_update);
  add_nd_scatters(cases, "nd_add", ops::scatter_nd_add);
  add_nd_scatters(cases, "nd_sub", ops::scatter_nd_sub);

  const Builder update = scatter(ops::scatter_update, false);
  const Builder divide = scatter(ops::scatter_div, false);
  const Builder nd_add = scatter(ops::scatter_nd_add, false);
  constexpr std::int32_t kLowest = std::numeric_limits<std::int32_t>::min();
  cases.add("update_bool", {bools({6}), ints({4, 1}), bools({2})}, update);
  cases.add("update_nothing", {i32({3, 2}), ints({}), i32({0, 2})}, update);
  cases.add("update_one_row", {i32({3, 2}), i32({}, 0, 3), i32({2})}, update);
  cases.add("update_past_end", {f32({3}), ints({0, 3}), f32({2})}, update)
      .fails("indices[1] = 3 is not in [0, 3)");
  cases.add("update_negative", {f32({3}), ints({-1}), f32({1})}, update).fails("-1");
  cases.add("update_misfit", {f32({3, 2}), ints({0}), f32({1, 3})}, update).fails("updates");
  cases.add("update_scalar_variable", {f32({}), ints({0}), f32({1})}, update).fails("rank");
  cases.add("div_by_zero", {i32({3}), ints({0, 1}), ints({1, 0})}, divide).fails("by zero");
  cases.add("div_wraps", {ints({kLowest}), ints({0}), ints({-1})}, divide)
      .expect({ints({kLowest}).literal, ints({kLowest}).literal});
  cases.add("nd_too_deep", {f32({3}), i32({1, 2}, 0, 1), f32({1})}, nd_add).fails("dimensions");
  cases.add("nd_past_end", {f32({3, 2}), ints({1, 2}), f32({})}, nd_add).fails("[1, 2]");
}

KILN_OP_CASES(cases) {
  const Attrs nesterov = {{"use_nesterov", true}};
  const Rule momentum = {"ApplyMomentum", {1}, {0.1}, {0.9}};
  const std::vector<double> adam = {0.81, 0.98, 0.1, 0.9, 0.99, 0.01};
  const std::vector<double> rms = {0.1, 0.9, 0.5, 0.01};
  add_rule(cases, "gradient_descent", {"ApplyGradientDescent", {}, {0.1}}, false);
  add_rule(cases, "momentum", momentum);
  add_rule(cases, "nesterov", {"ApplyMomentum", {1}, {0.1}, {0.9}, nesterov});
  add_rule(cases, "adam", {"ApplyAdam", {1, 2}, adam}, false);
  add_rule(cases, "nadam", {"ApplyAdam", {1, 2}, adam, {}, nesterov}, false);
  add_rule(cases, "rms_prop", {"ApplyRMSProp", {2, 3}, rms});
  add_rule(cases, "centered_rms_prop", {"ApplyCenteredRMSProp", {1, 2, 3}, rms});
  add_rule(cases, "adagrad", {"ApplyAdagrad", {2}, {0.1}});
  add_rule(cases, "adagrad_v2", {"ApplyAdagradV2", {2}, {0.1, 0.25}});
  add_rule(cases, "adagrad_frozen", {"ApplyAdagrad", {2}, {0.1}, {}, {{"update_slots", false}}});

  const DType dtype = DType::kFloat32;
  const Builder sparse = apply(momentum, false, true);
  add_apply(cases, "apply_misfit", dtype, {3}, {4}, ints({}), apply(momentum, false, false))
      .fails("gradient");
  add_apply(cases, "sparse_misfit", dtype, {3, 2}, {2, 2}, ints({0}), sparse).fails("rows");
  add_apply(cases, "sparse_past_end", dtype, {3}, {1}, ints({3}), sparse).fails("not in [0, 3)");
  cases
      .add("apply_vector_rate", {f32({2}), f32({2})},
           [](In x) { return add_tensor("ApplyGradientDescent", {x.variable(0), x[1], x[1]}); })
      .fails("hyperparameter");
}

}  // namespace kiln::test
