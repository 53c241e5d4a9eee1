// Ops that only model files hold, and writes to a slice of a variable.
#include "kiln/ops/array.h"
#include "kiln/ops/rearranging.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Builder op_on_all(const std::string& type, const Attrs& attrs = {}) {
  return [=](In x) { return add_op(x.graph(), type, x.all(), attrs, {}, Location::here()); };
}

}  // namespace

KILN_OP_CASES(cases) {
  cases.add("guarantee_const", {f32({2, 3})}, op_on_all("GuaranteeConst"));
  cases.add("debug_gradient_identity", {f32({3})}, op_on_all("DebugGradientIdentity"));
  cases.add("ref_identity", {f32({3})}, [](In x) {
    const Variable variable = x.variable(0);
    x.end_setup();
    return add_tensor("RefIdentity", {variable});
  });

  cases.add("disable_copy_on_read", {f32({3})}, [](In x) {
    const Variable variable = x.resource_variable(0);
    x.end_setup();
    return add_op("DisableCopyOnRead", {variable}, {}, {}, Location::here());
  });

  // TensorFlow leaves the elements undefined.
  cases
      .add("fake_param", {},
           op_on_all("FakeParam", {{"dtype", DType::kInt32}, {"shape", Shape{2}}}))
      .expect({Tensor::of<std::int32_t>({2}, {0, 0})});
  cases.add("fake_param_of_unknown_size", {},
            op_on_all("FakeParam", {{"dtype", DType::kFloat32}, {"shape", Shape{kAny, 3}}}));
  cases
      .add("fake_param_of_unknown_rank", {},
           op_on_all("FakeParam", {{"dtype", DType::kFloat32}, {"shape", Shape::unknown()}}))
      .expect({Tensor::scalar(0.0F)});

  using Names = std::vector<std::string>;
  cases.add("device_index", {}, op_on_all("DeviceIndex", {{"device_names", Names{"GPU", "CPU"}}}));
  cases.add("device_index_default", {},
            op_on_all("DeviceIndex", {{"device_names", Names{"GPU", "TPU"}}}));

  cases.add("number_to_bool", {Tensor::scalar(-0.5F)}, op_on_all("ToBool"));
  cases.add("zero_to_bool", {Tensor::scalar(0)}, op_on_all("ToBool"));
  cases.add("bool_to_bool", {Tensor::scalar(true)}, op_on_all("ToBool"));
  cases.add("string_to_bool", {Tensor::scalar("")}, op_on_all("ToBool"));
  cases.add("zeros_to_bool", {ints({0, 0})}, op_on_all("ToBool"));
  cases.add("empty_to_bool", {i32({2, 0})}, op_on_all("ToBool"));

  cases.add("approximate_equal", {floats({1, 2, 3}), floats({1.25, 2.5, 2})},
            op_on_all("ApproximateEqual", {{"tolerance", 0.5F}}));
  cases
      .add("approximate_equal_does_not_broadcast", {floats({1, 2}), floats({1})},
           op_on_all("ApproximateEqual"))
      .fails("shapes");

  cases.add("non_aliasing_add",
            {f32({4, 2}), Tensor::of<std::int32_t>({3, 1}, {2, 0, 2}), f32({3, 2})},
            op_on_all("ScatterNdNonAliasingAdd"));
  cases.add("non_aliasing_add_ignores_bad_indices",
            {f32({4}), Tensor::of<std::int32_t>({2, 1}, {7, 1}), f32({2})},
            op_on_all("ScatterNdNonAliasingAdd", {{"bad_indices_policy", "IGNORE"}}));
}

KILN_OP_CASES(cases) {
  for (const bool is_resource : {false, true}) {
    const std::string kind = is_resource ? "resource_" : "";
    const auto assign = [=](const ops::StridedSliceOptions& options) {
      return [=](In x) {
        const Variable variable = is_resource ? x.resource_variable(0) : x.variable(0);
        x.end_setup();
        return ops::strided_slice_assign(variable, x[1], x[2], x[3], x[4], options);
      };
    };
    cases.add(kind + "slice_assign",
              {i32({4, 5}), ints({1, 4}), ints({3, 0}), ints({1, -2}), i32({2, 2})}, assign({}));
    cases.add(kind + "slice_assign_new_axis",
              {i32({3, 4, 2}), ints({1, 0, 1}), ints({2, 0, 2}), ints({1, 1, 1}), i32({3, 1})},
              assign({.end_mask = 4, .new_axis_mask = 2, .shrink_axis_mask = 1}));
    cases.add(kind + "slice_assign_ellipsis",
              {i32({2, 2, 4}), ints({0, 1}), ints({0, 3}), ints({1, 2}), i32({})},
              assign({.begin_mask = 2, .ellipsis_mask = 1}));
    cases.add(kind + "slice_assign_of_strings",
              {strings({"a", "b", "c"}), ints({1}), ints({2}), ints({1}), strings({"long"})},
              assign({}));
    cases
        .add(kind + "slice_assign_bad_value", {i32({4}), ints({0}), ints({3}), ints({1}), i32({2})},
             assign({}))
        .fails("cannot be broadcast");
  }
}

// TensorFlow's Session cannot run XLA's ops, so it takes the same slices with others.
KILN_OP_CASES(cases) {
  const Input matrix = i32({4, 5});
  cases.add("dynamic_slice", {matrix, ints({-1, 4}), ints({2, 3})}, op_on_all("XlaDynamicSlice"))
      .same_as([](In x) { return ops::slice(x[0], {0, 2}, {2, 3}); });
  cases
      .add("dynamic_slice_too_large", {matrix, ints({0, 0}), ints({5, 1})},
           op_on_all("XlaDynamicSlice"))
      .fails("does not fit");
  cases
      .add("dynamic_update", {matrix, i32({2, 3}), ints({1, 9})},
           op_on_all("XlaDynamicUpdateSlice"))
      .same_as([](In x) {
        return ops::tensor_strided_slice_update(x[0], {1, 2}, {3, 5}, {1, 1}, x[1]);
      });
  cases
      .add("dynamic_update_few_starts", {matrix, i32({2, 3}), ints({1})},
           op_on_all("XlaDynamicUpdateSlice"))
      .fails("start indices");
}

KILN_OP_CASES(cases) {
  cases.add("isotonic", {f64({2, 2, 7}).distinct()},
            op_on_all("IsotonicRegression", {{"output_dtype", DType::kFloat64}}));
  cases.add("isotonic_ties", {Tensor::of<float>({1, 7}, {3, 3, 1, 2, 0, 3, 0})},
            op_on_all("IsotonicRegression"));
  cases.add("isotonic_empty", {Tensor(DType::kFloat32, {0, 3})}, op_on_all("IsotonicRegression"));
  for (const std::int64_t k : {2, 9}) {
    cases.add(
        "nearest_" + std::to_string(k),
        {f32({5, 3}).differentiated(false), f32({4, 3}).differentiated(false), Tensor::scalar(k)},
        op_on_all("NearestNeighbors"));
  }
}

// The expected samples are TensorFlow 1.14's; TensorFlow 2 lacks the op.
KILN_OP_CASES(cases) {
  const Tensor image =
      Tensor::of<float>({1, 2, 3, 2}, {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121});
  const Tensor warp = Tensor::of<float>({1, 3, 2}, {0.5, 0.25, -0.5, 0.5, 2.5, 1.5});
  const Tensor samples = Tensor::of<float>({1, 3, 2}, {14, 20, 9, 12.5, 25, 30.25});
  cases
      .add("resampler", {Input(image).differentiated(), Input(warp).differentiated()},
           op_on_all("Resampler"))
      .expect({samples});
  cases
      .add("resampler_outside", {image, Tensor::of<float>({1, 2, 2}, {3, 0, -1, 1})},
           op_on_all("Resampler"))
      .expect({Tensor(DType::kFloat32, {1, 2, 2})});
  cases
      .add("resampler_grad",
           {image, Tensor::of<float>({1, 2}, {0.5, 0.25}), Tensor::of<float>({1, 2}, {8, 0})},
           op_on_all("ResamplerGrad"))
      .expect({Tensor::of<float>({1, 2, 3, 2}, {3, 0, 3, 0, 0, 0, 1, 0, 1, 0, 0, 0}),
               Tensor::of<float>({1, 2}, {80, 384})});
}

// The expected beams are TensorFlow 1.14's; TensorFlow 2 lacks the op.
KILN_OP_CASES(cases) {
  const auto steps = [](std::initializer_list<std::int32_t> values) {
    return Tensor::of<std::int32_t>({3, 2, 3}, values);
  };
  const Tensor tokens = steps({1, 2, 3, 4, 5, 6, 7, 9, 8, 1, 2, 3, 4, 5, 6, 7, 8, 1});
  const Tensor parents = steps({0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 0, 1, 2, 1, 2, 1, 0, 0});
  cases
      .add("gather_tree", {tokens, parents, ints({3, 2}), Tensor::scalar(9)},
           op_on_all("GatherTree"))
      .expect({steps({2, 2, 2, 6, 4, 5, 8, 9, 8, 1, 2, 3, 4, 9, 6, 9, 9, 9})});
  cases
      .add("gather_tree_bad_parent", {tokens, tokens, ints({3, 2}), Tensor::scalar(9)},
           op_on_all("GatherTree"))
      .fails("invalid parent id");
}

}  // namespace kiln::test
