// Values of attributes that the other files' cases leave out. Many come only from files.
#include <limits>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Attrs policy(const char* name) { return {{"bad_indices_policy", name}}; }

// Into a [3, 2, ...]: good ones before, between and after the bad, whose coordinates must not mix.
Input some_bad_indices() {
  return Tensor::of<std::int32_t>({6, 2}, {2, 1, 3, 0, 0, 2, 0, 1, -1, 1, 1, 0});
}

KILN_OP_CASES(cases) {
  const Attrs ignore = policy("IGNORE");
  const auto gather = [=](In x) { return add_tensor("GatherNd", x.all(), ignore); };
  cases.add("gather_nd_ignores", {f32({3, 2, 3}), some_bad_indices()}, gather).second_order();
  cases.add("gather_nd_ignores_elements", {u8({3, 2}, 1), some_bad_indices()}, gather);
  cases.add("gather_nd_ignores_in_a_shape", {f32({3, 2})}, [=](In x) {
    return add_tensor("GatherNd", {ops::shape(x[0]), Tensor::of<int>({2, 1}, {1, 2})}, ignore);
  });
  cases
      .add("scatter_nd_ignores", {some_bad_indices(), f32({6, 3})},
           [=](In x) { return add_tensor("ScatterNd", {x[0], x[1], {3, 2, 3}}, ignore); })
      .second_order();
  for (const std::string kind : {"Update", "Add", "Sub"}) {
    const std::initializer_list<Input> inputs = {f32({3, 2, 3}), some_bad_indices(), f32({6, 3})};
    cases.add("TensorScatter" + kind + "_ignores", inputs,
              [=](In x) { return add_tensor("TensorScatter" + kind, x.all(), ignore); });
    cases
        .add("ScatterNd" + kind + "_ignores", inputs,
             [=](In x) {
               return add_tensor("ScatterNd" + kind, {x.variable(0), x[1], x[2]}, ignore);
             })
        .skip_gradient();
    cases
        .add("ResourceScatterNd" + kind + "_ignores", inputs,
             [=](In x) {
               return add_op("ResourceScatterNd" + kind, {x.resource_variable(0), x[1], x[2]},
                             ignore, {}, Location::here());
             })
        .skip_gradient();
  }
  for (const char* name : {"", "DEFAULT", "ERROR"}) {
    cases
        .add(std::string("gather_nd_refuses_") + name, {f32({3, 2}), some_bad_indices()},
             [=](In x) { return add_tensor("GatherNd", x.all(), policy(name)); })
        .fails("indices[1] = [3, 0]");
  }
}

KILN_OP_CASES(cases) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const Tensor doubles = Tensor::of<double>({7}, {0.1, -0.1, 1 - 1e-12, 1e300, -1e300, kNan, 0});
  const auto truncate = [](In x) {
    return add_tensor("Cast", {x[0]}, {{"DstT", DType::kFloat32}, {"Truncate", true}});
  };
  cases.add("cast_truncates", {doubles}, truncate).tolerance(1e-9);
  cases.add("cast_rounds_integers", {ints({16777219, -16777219})}, truncate).tolerance(1e-9);
}

KILN_OP_CASES(cases) {
  cases.add("logical_keep_dims", {bools({2, 3})}, [](In x) {
    const Attrs keep = {{"keep_dims", true}};
    return Results{add_tensor("All", {x[0], 1}, keep), add_tensor("Any", {x[0], 0}, keep)};
  });
  cases.add("adjoints", {f32({2, 3, 4}), f32({2, 5, 3})}, [](In x) {
    Attrs attrs = {{"adj_x", true}, {"adj_y", true}};
    const Output first = add_tensor("BatchMatMul", x.all(), attrs);
    return Results{first, add_tensor("BatchMatMulV3", x.all(), attrs.set("Tout", x[0].dtype()))};
  });
  const Attrs wide = {{"out_idx", DType::kInt64}};
  cases.add("unique_int64", {ints({4, 1, 4})},
            [=](In x) { return add_tensor("Unique", x.all(), wide).op(); });
  cases.add("list_diff_int64", {ints({4, 1, 4}), ints({1})},
            [=](In x) { return add_tensor("ListDiff", x.all(), wide).op(); });
  cases.add("top_k_int64", {ints({4, 1, 7})}, [](In x) {
    return add_tensor("TopKV2", {x[0], 2}, {{"index_type", DType::kInt64}}).op();
  });
  cases.add("shapes_int64", {i32({2, 3}), i32({4})}, [](In x) {
    const Attrs attrs = {{"out_type", DType::kInt64}};
    const Output of_variable = add_tensor("VariableShape", {x.resource_variable(1)}, attrs);
    return Results{of_variable, add_tensor("ShapeN", {x[0]}, attrs)};
  });
  cases.add("resource_gather_batches", {f32({2, 3, 2}), i32({2, 4}, 0, 3)}, [](In x) {
    return add_tensor("ResourceGather", {x.resource_variable(0), x[1]}, {{"batch_dims", 1}});
  });
}

// These matter to a run that fails.
KILN_OP_CASES(cases) {
  const auto assert_five = [](In x) {
    return add_op("Assert", x.all(), {{"summarize", 5}}, {}, Location::here());
  };
  cases.add("assert_holds", {Tensor::scalar(true), i32({6})}, assert_five);
  cases.add("assert_summarizes", {Tensor::scalar(false), ints({1, 2, 3, 4, 5, 6})}, assert_five)
      .fails("[1 2 3 4 5...]");
  const auto prevent = [](In x) {
    return add_tensor("PreventGradient", x.all(), {{"message", "why"}});
  };
  cases.add("prevent_gradient", {f32({2})}, prevent).skip_gradient();
  cases
      .add("prevent_gradient_says_why", {f32({2})},
           [=](In x) { return gradients(prevent(x), {x[0]}); })
      .fails("Reason: why");
  const auto assign = [](In x) {
    return add_op("AssignVariableOp", {x.resource_variable(0), x[1]}, {{"validate_shape", true}},
                  {}, Location::here());
  };
  cases.add("assign_fits", {i32({2}), i32({2})}, assign);
  cases.add("assign_misfits", {i32({2}), i32({3})}, assign).fails("shapes of the variable");
  const auto stack_three = [](In x) {
    return add_tensor("TensorListStack", {ops::tensor_list_from_tensor(x[0]), -1},
                      {{"element_dtype", DType::kInt32}, {"num_elements", 3}});
  };
  cases.add("stack_counts", {i32({3, 2})}, stack_three);
  cases.add("stack_miscounts", {i32({4, 2})}, stack_three).fails("3");
}

KILN_OP_CASES(cases) {
  cases.add("set_item_grows", {i32({2, 2}), i32({2})}, [](In x) {
    return ops::tensor_list_stack(add_tensor("TensorListSetItem",
                                             {ops::tensor_list_from_tensor(x[0]), 3, x[1]},
                                             {{"resize_if_index_out_of_bounds", true}}));
  });
  for (const std::string prefix : {"", "Sparse", "Resource", "ResourceSparse"}) {
    const std::string type = prefix + "ApplyAdagradV2";
    cases
        .add(type + "_keeps_slots", {f32({2, 3}), f32({2, 3}, 2, 3), f32({2, 3})},
             [=](In x) {
               const auto variable = [&](int index) {
                 return type.starts_with("Resource") ? x.resource_variable(index)
                                                     : x.variable(index);
               };
               OperandList inputs = {variable(0), variable(1), 0.1, 0.25, x[2]};
               if (prefix.ends_with("Sparse")) inputs.push_back({1, 0});
               return add_op(type, inputs, {{"update_slots", false}}, {}, Location::here());
             })
        .skip_gradient();
  }
}

// TensorFlow has few kernels for NCHW on a CPU, so it is given the same sum between transpositions.
using InFormat = Output (*)(In x, const Output& images, ops::DataFormat format);

OpCase& add_nchw(Cases& cases, const std::string& name, std::initializer_list<Input> inputs,
                 InFormat build) {
  return cases.add(name, inputs, [=](In x) { return build(x, x[0], ops::DataFormat::kNCHW); })
      .same_as([=](In x) {
        const Output images = ops::transpose(x[0], {0, 2, 3, 1});
        return ops::transpose(build(x, images, ops::DataFormat::kNHWC), {0, 3, 1, 2});
      })
      .second_order();
}

KILN_OP_CASES(cases) {
  using ops::DataFormat;
  add_nchw(cases, "depthwise_nchw_padded", {f32({1, 2, 3, 4}), f32({2, 3, 2, 2})},
           [](In x, const Output& images, DataFormat format) {
             return ops::depthwise_conv2d(
                 images, x[1],
                 {.explicit_paddings = ops::ExplicitPadding{.top = 1, .right = 2},
                  .data_format = format});
           });
  const Input planes = f32({1, 2, 3, 4}).distinct();
  add_nchw(cases, "max_pool_nchw", {planes}, [](In, const Output& images, DataFormat format) {
    return ops::max_pool(images, 2, {1, 2}, ops::Padding::kValid, {.data_format = format});
  });
  add_nchw(cases, "max_pool_v2_nchw", {planes}, [](In, const Output& images, DataFormat format) {
    const bool nchw = format == DataFormat::kNCHW;
    const std::vector<int> window = nchw ? std::vector{1, 1, 3, 2} : std::vector{1, 3, 2, 1};
    return add_tensor("MaxPoolV2", {images, window, window},
                      {{"padding", "SAME"}, {"data_format", nchw ? "NCHW" : "NHWC"}});
  });
}

KILN_OP_CASES(cases) {
  const Input mean = f32({3}).differentiated(false);
  const Input variance = f32({3}, 0.5, 2).differentiated(false);
  const std::initializer_list<Input> inputs = {f32({2, 3, 2, 2}), f32({3}), f32({3}), mean,
                                               variance};
  for (const std::string type : {"FusedBatchNorm", "FusedBatchNormV2"}) {
    cases.add(type + "_infers", inputs, [=](In x) {
      return add_tensor(type, x.all(),
                        {{"is_training", false}, {"data_format", "NCHW"}, {"epsilon", 0.25}});
    });
    cases
        .add(type + "_averages", inputs,
             [=](In x) {
               const Operation node =
                   add_tensor(type, x.all(),
                              {{"exponential_avg_factor", 0.25}, {"data_format", "NCHW"}})
                       .op();
               return Results{node.output(0), node.output(1), node.output(2)};
             })
        .skip_gradient();
  }
}

}  // namespace
}  // namespace kiln::test
