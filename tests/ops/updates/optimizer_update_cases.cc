// The fused updates of the optimizers in kiln::extended, and the rarer updates of a variable.
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

// Inputs 0 to 3 are the variable and its slots, 4 the gradient, and 5 its rows. Slots 2 and 3 are
// positive.
struct Optimizer {
  std::string op;
  std::vector<int> slots;
  std::vector<Operand> scalars;
  std::vector<Operand> scalars_after{};
  Attrs attrs{};
};

enum class Forms : std::uint8_t { kEvery, kDense, kResource, kDenseResource };

OpCase& add_form(Cases& cases, const std::string& name, const Optimizer& optimizer, bool resource,
                 bool sparse) {
  const DType dtype = resource ? DType::kFloat64 : DType::kFloat32;
  const Input any = uniform(dtype, {4, 2}, -1, 1);
  const Input positive = uniform(dtype, {4, 2}, 0.2, 1);
  const Input gradient = uniform(dtype, {sparse ? 3 : 4, 2}, -1, 1);
  const auto build = [=](In x) {
    const auto variable = [&](int i) { return resource ? x.resource_variable(i) : x.variable(i); };
    OperandList inputs = {variable(0)};
    for (const int slot : optimizer.slots) inputs.push_back(variable(slot));
    for (const Operand& scalar : optimizer.scalars) inputs.push_back(scalar);
    inputs.push_back(x[4]);
    if (sparse) inputs.push_back(x[5]);
    for (const Operand& scalar : optimizer.scalars_after) inputs.push_back(scalar);
    const std::string type =
        std::string(resource ? "Resource" : "") + (sparse ? "Sparse" : "") + optimizer.op;
    return add_op(type, inputs, optimizer.attrs, {}, Location::here());
  };
  return cases
      .add(name + (sparse ? "_sparse" : "") + (resource ? "_resource" : ""),
           {any, any, positive, positive, gradient, ints({2, 0, 2})}, build)
      .skip_gradient();
}

void add_optimizer(Cases& cases, const std::string& name, const Optimizer& optimizer,
                   Forms forms = Forms::kEvery) {
  const bool has_sparse = forms == Forms::kEvery || forms == Forms::kResource;
  const bool has_reference = forms == Forms::kEvery || forms == Forms::kDense;
  for (const bool resource : {false, true}) {
    if (!resource && !has_reference) continue;
    add_form(cases, name, optimizer, resource, false);
    if (has_sparse) add_form(cases, name, optimizer, resource, true);
  }
}

Builder count_up_to(std::int64_t limit, bool resource) {
  return [=](In x) {
    return add_tensor(resource ? "ResourceCountUpTo" : "CountUpTo",
                      {resource ? x.resource_variable(0) : x.variable(0)}, {{"limit", limit}});
  };
}

}  // namespace

KILN_OP_CASES(cases) {
  const Attrs by_rate = {{"multiply_linear_by_lr", true}};
  add_optimizer(cases, "ftrl", {"ApplyFtrl", {2, 1}, {}, {0.5, 0.3, 0.2, -0.5}});
  add_optimizer(cases, "ftrl_by_rate", {"ApplyFtrl", {2, 1}, {}, {0.5, 0.3, 0.2, -0.3}, by_rate});
  add_optimizer(cases, "ftrl_v2", {"ApplyFtrlV2", {2, 1}, {}, {0.5, 0.0, 0.2, 0.1, -0.3}});
  add_optimizer(cases, "ftrl_v2_by_rate",
                {"ApplyFtrlV2", {2, 1}, {}, {0.5, 0.3, 0.2, 0.1, -0.5}, by_rate});
  add_optimizer(cases, "adadelta", {"ApplyAdadelta", {2, 3}, {0.5, 0.9, 0.01}});
  add_optimizer(cases, "dual_averaging", {"ApplyAdagradDA", {1, 2}, {}, {0.5, 0.125, 0.25, 3}});
  add_optimizer(cases, "proximal", {"ApplyProximalGradientDescent", {}, {0.5, 0.6, 0.2}});
  add_optimizer(cases, "proximal_adagrad", {"ApplyProximalAdagrad", {2}, {0.5, 0.6, 0.2}});
  add_optimizer(cases, "keras_momentum", {"ApplyKerasMomentum", {1}, {0.1}, {0.9}},
                Forms::kResource);
  add_optimizer(cases, "keras_nesterov",
                {"ApplyKerasMomentum", {1}, {0.1}, {0.9}, {{"use_nesterov", true}}},
                Forms::kResource);
  add_optimizer(cases, "adamax", {"ApplyAdaMax", {1, 2}, {0.81, 0.1, 0.9, 0.99, 0.01}},
                Forms::kDense);
  add_optimizer(cases, "amsgrad",
                {"ApplyAdamWithAmsgrad", {1, 2, 3}, {0.81, 0.98, 0.1, 0.9, 0.99, 0.01}},
                Forms::kDenseResource);
  add_optimizer(cases, "add_sign", {"ApplyAddSign", {1}, {0.1, 1.5, 0.8, 0.9}}, Forms::kDense);
  add_optimizer(cases, "power_sign", {"ApplyPowerSign", {1}, {0.1, 1.5, 0.8, 0.9}}, Forms::kDense);

  const auto refuse = [&](const char* name, const Optimizer& optimizer, const char* cause) {
    add_form(cases, name, optimizer, false, false).fails(cause);
  };
  refuse("ftrl_no_rate", {"ApplyFtrl", {2, 1}, {}, {0.0, 0.3, 0.2, -0.5}}, "lr is not a positive");
  refuse("ftrl_power", {"ApplyFtrl", {2, 1}, {}, {0.5, 0.3, 0.2, 0.5}}, "lr_power");
  refuse("ftrl_shrinkage", {"ApplyFtrlV2", {2, 1}, {}, {0.5, 0.3, 0.2, -1.0, -0.5}}, "shrinkage");
  refuse("proximal_l1", {"ApplyProximalAdagrad", {2}, {0.5, -1.0, 0.2}}, "l1 regularization");
  refuse("proximal_l2", {"ApplyProximalAdagrad", {2}, {0.5, 0.6, -1.0}}, "l2 regularization");

  for (const std::string type :
       {"ScatterNdMin", "ScatterNdMax", "ResourceScatterNdMin", "ResourceScatterNdMax"}) {
    const auto scatter = [=](const Attrs& attrs) -> Builder {
      return [=](In x) {
        const bool resource = type.starts_with("Resource");
        return add_op(type, {resource ? x.resource_variable(0) : x.variable(0), x[1], x[2]}, attrs,
                      {}, Location::here());
      };
    };
    cases.add(type, {f32({3, 3, 2}), i32({6, 2}, 0, 3), f32({6, 2})}, scatter({})).skip_gradient();
    cases.add(type + "_ignoring", {i32({3}), Tensor::of<std::int64_t>({3, 1}, {0, 7, 2}), i32({3})},
              scatter({{"bad_indices_policy", "IGNORE"}}));
  }

  cases.add("count_up_to", {Tensor::scalar(3)}, count_up_to(1000, false));
  cases.add("count_up_to_resource", {i64({})}, count_up_to(1000, true));
  cases.add("count_at_limit", {Tensor::scalar(3)}, count_up_to(3, false))
      .fails("Reached limit of 3");
  cases.add("count_vector", {i32({2})}, count_up_to(99, false)).fails("rank");
}

}  // namespace kiln::test
