#include <string>
#include <vector>

#include "kiln/ops/quantization.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::QuantizeMode;
using Sizes = std::vector<std::int64_t>;

Operation node(std::string_view type, const OperandList& inputs, const Attrs& attrs = {},
               Location where = Location::here()) {
  return add_op(type, inputs, attrs, {}, where);
}

Results parts(const ops::QuantizedTensor& x) { return {x.output, x.output_min, x.output_max}; }

Input quint8(const Shape& shape) { return uniform(DType::kQUInt8, shape, 0, 256); }
Input qint8(const Shape& shape) { return uniform(DType::kQInt8, shape, -128, 128); }
Input qint32(const Shape& shape, double bound = 2e9) {
  return uniform(DType::kQInt32, shape, -bound, bound);
}
// Rounding has no useful finite differences.
Input reals(const Shape& shape) { return f32(shape).differentiated(false); }

KILN_OP_CASES(cases) {
  for (const QuantizeMode mode :
       {QuantizeMode::kMinCombined, QuantizeMode::kMinFirst, QuantizeMode::kScaled}) {
    const auto name = [=](const char* op, DType dtype) {
      return cat(op, "_", dtype, "_", static_cast<int>(mode));
    };
    for (const Input& codes : {quint8({20}), qint8({20}), uniform(DType::kQUInt16, {9}, 0, 65536),
                               uniform(DType::kQInt16, {9}, -32768, 32768), qint32({9})}) {
      const DType dtype = codes.dtype;
      cases.add(name("dequantize", dtype), {codes},
                [=](In x) { return ops::dequantize(x[0], -1.3F, 2.9F, {.mode = mode}); });
      // TensorFlow lets the highest code of qint32 overflow, and the lowest bits depend on whether
      // it was built to fuse multiply-adds. A range of width 4 avoids both.
      const float min = dtype == DType::kQInt32 ? -1.5F : -1.3F;
      const float max = dtype == DType::kQInt32 ? 2.5F : 1.7F;
      cases.add(name("quantize", dtype), {reals({40})},
                [=](In x) { return parts(ops::quantize(x[0], min, max, dtype, {.mode = mode})); });
    }
  }
  const Input mins = floats({-1, -4, 0.5F});
  const Input maxes = floats({1, 0.25F, 3});
  cases.add("dequantize_channels", {qint8({2, 3, 4}), mins, maxes}, [](In x) {
    return Results{
        ops::dequantize(x[0], x[1], x[2], {.axis = 1}),
        ops::dequantize(x[0], x[1], x[2],
                        {.mode = QuantizeMode::kScaled, .narrow_range = true, .axis = 1})};
  });
  cases.add("dequantize_to_bfloat16", {quint8({9})},
            [](In x) { return ops::dequantize(x[0], -1, 3, {.dtype = DType::kBFloat16}); });
  cases.add("dequantize_one_value", {quint8({3})},
            [](In x) { return ops::dequantize(x[0], 2, 2, {.mode = QuantizeMode::kMinFirst}); });
  cases.add("dequantize_nothing", {quint8({0, 2})},
            [](In x) { return ops::dequantize(x[0], 0, 1); });
  cases
      .add("dequantize_few_ranges", {quint8({2, 4}), mins, maxes},
           [](In x) { return ops::dequantize(x[0], x[1], x[2], {.axis = 1}); })
      .fails("the channels and the range");
  cases
      .add("dequantize_no_range", {quint8({2}), floats({})},
           [](In x) { return ops::dequantize(x[0], x[1], x[1]); })
      .fails("must be a scalar");
  cases.add("quantize_channels", {reals({2, 4, 3}), mins, maxes}, [](In x) {
    return parts(ops::quantize(x[0], x[1], x[2], DType::kQInt8,
                               {.mode = QuantizeMode::kScaled, .narrow_range = true, .axis = 2}));
  });
  cases.add("quantize_ties", {floats({0.5F, 1.5F, 2.5F, -0.5F, -2.5F})}, [](In x) {
    const auto codes = [&](bool to_even) {
      return ops::quantize(x[0], -128, 127, DType::kQInt8,
                           {.mode = QuantizeMode::kScaled, .round_half_to_even = to_even})
          .output;
    };
    return Results{codes(false), codes(true)};
  });
  cases.add("quantize_narrow", {reals({9})}, [](In x) {
    return parts(ops::quantize(x[0], 0, 0, DType::kQUInt8, {.ensure_minimum_range = 0.5F}));
  });
  cases
      .add("quantize_reversed_range", {reals({2})},
           [](In x) { return parts(ops::quantize(x[0], 1, -1, DType::kQUInt8)); })
      .fails("must be larger than");
}

KILN_OP_CASES(cases) {
  const ops::FakeQuantOptions coarse = {.num_bits = 3, .narrow_range = true};
  const Attrs coarse_attrs = {{"num_bits", 3}, {"narrow_range", true}};
  const Input mins = floats({-1, 0, 0.5F, -3});
  const Input maxes = floats({1.1F, 0, 1.5F, -1});
  cases.add("fake_quant", {reals({6, 4}), mins, maxes}, [=](In x) {
    return Results{ops::fake_quant_with_min_max_args(x[0]),
                   ops::fake_quant_with_min_max_args(x[0], -0.7F, 1.2F, coarse),
                   ops::fake_quant_with_min_max_vars(x[0], -0.7F, 1.2F),
                   ops::fake_quant_with_min_max_vars(x[0], 0.2F, 1.2F, coarse),
                   ops::fake_quant_with_min_max_vars(x[0], 0, 0),
                   ops::fake_quant_with_min_max_vars_per_channel(x[0], x[1], x[2], coarse)};
  });
  cases.add("fake_quant_nothing", {reals({0, 3})},
            [](In x) { return ops::fake_quant_with_min_max_vars(x[0], -1, 1); });
  cases.add("fake_quant_vector", {reals({4}), mins, maxes},
            [](In x) { return ops::fake_quant_with_min_max_vars_per_channel(x[0], x[1], x[2]); });
  // With 16 bits, the steps are too fine for finite differences to see.
  cases.add("fake_quant_slopes", {f32({4, 2}, -0.2, 0.2)}, [](In x) {
    const ops::FakeQuantOptions fine = {.num_bits = 16};
    return Results{
        ops::fake_quant_with_min_max_args(x[0], -0.1F, 0.1F, fine),
        ops::fake_quant_with_min_max_vars(x[0], -0.1F, 0.1F, fine),
        ops::fake_quant_with_min_max_vars_per_channel(x[0], {-0.1F, 0}, {0.1F, 0.15F}, fine)};
  });
  cases.add("fake_quant_args_gradient", {reals({9}), reals({9})}, [=](In x) {
    return node("FakeQuantWithMinMaxArgsGradient", x.all(),
                Attrs(coarse_attrs).set("min", -0.7).set("max", 1.2));
  });
  cases.add("fake_quant_vars_gradient", {reals({20}), reals({20})}, [=](In x) {
    return node("FakeQuantWithMinMaxVarsGradient", {x[0], x[1], -0.7F, 1.2F}, coarse_attrs);
  });
  cases.add("fake_quant_channels_gradient", {reals({6, 4}), reals({6, 4}), mins, maxes}, [=](In x) {
    return node("FakeQuantWithMinMaxVarsPerChannelGradient", x.all(), coarse_attrs);
  });
  cases
      .add("fake_quant_many_bits", {reals({2})},
           [](In x) { return ops::fake_quant_with_min_max_vars(x[0], 0, 1, {.num_bits = 17}); })
      .fails("between 2 and 16");
  cases
      .add("fake_quant_reversed_range", {reals({2})},
           [](In x) { return ops::fake_quant_with_min_max_args(x[0], 1, 0); })
      .fails("min has to be smaller than max");
  cases
      .add("fake_quant_few_ranges", {reals({2, 5}), mins, maxes},
           [](In x) { return ops::fake_quant_with_min_max_vars_per_channel(x[0], x[1], x[2]); })
      .fails("the channels and the range");
}

KILN_OP_CASES(cases) {
  const Input mins = floats({-1, -4, 0});
  const Input maxes = floats({1, 0.25F, 1.5F});
  for (const bool is_v4 : {false, true}) {
    const auto round_trip = is_v4 ? ops::quantize_and_dequantize_v2 : ops::quantize_and_dequantize;
    const auto add = [=](const Output& x, const Operand& min, const Operand& max,
                         const ops::QuantizeAndDequantizeOptions& options) {
      return round_trip(x, min, max, options, Location::here());
    };
    const std::string name = is_v4 ? "round_trip_v4" : "round_trip_v2";
    cases.add(name, {reals({2, 3, 4}), mins, maxes}, [=](In x) {
      return Results{
          add(x[0], 0, 0, {}), add(x[0], x[1], x[2], {.num_bits = 4, .axis = 1}),
          add(x[0], 0, 1.5F, {.signed_input = false, .num_bits = 3, .range_given = true}),
          add(x[0], -1.5F, 1, {.range_given = true, .narrow_range = true})};
    });
    cases.add(name + "_ties", {floats({0.5F, 1.5F, 2.5F, -0.5F, -1.5F})}, [=](In x) {
      return Results{add(x[0], -128, 127, {.range_given = true}),
                     add(x[0], -128, 127, {.range_given = true, .round_half_up = true})};
    });
    // With 50 bits, the steps are too fine for finite differences to see.
    OpCase& slopes = cases.add(name + "_slopes", {f64({9})}, [=](In x) {
      return add(x[0], is_v4 ? -1 : -2, is_v4 ? 1 : 2, {.num_bits = 50, .range_given = true});
    });
    if (is_v4) slopes.second_order();
    cases
        .add(name + "_reversed_range", {reals({2})},
             [=](In x) { return add(x[0], 1, 0, {.range_given = true}); })
        .fails("Invalid range");
  }
  // TensorFlow no longer loads the first version.
  cases
      .add("round_trip_v1", {f64({9}, 0.5, 2)},
           [](In x) {
             return node("QuantizeAndDequantize", {x[0]},
                         {{"signed_input", false},
                          {"num_bits", 50},
                          {"range_given", true},
                          {"input_min", 0.25},
                          {"input_max", 3.0}});
           })
      .same_as([](In x) {
        return ops::quantize_and_dequantize(
            x[0], 0.25, 3, {.signed_input = false, .num_bits = 50, .range_given = true});
      });
  cases
      .add("round_trip_v1_coarse", {reals({9})},
           [](In x) { return node("QuantizeAndDequantize", {x[0]}, {{"num_bits", 3}}); })
      .same_as([](In x) { return ops::quantize_and_dequantize(x[0], 0, 0, {.num_bits = 3}); });
  cases.add("round_trip_v3", {reals({3, 4}), mins, maxes, Tensor::scalar(4)}, [](In x) {
    return Results{
        add_tensor("QuantizeAndDequantizeV3", x.all(), {{"narrow_range", true}, {"axis", 0}}),
        add_tensor("QuantizeAndDequantizeV3", {x[0], 0, 0, x[3]},
                   {{"signed_input", false}, {"range_given", false}})};
  });
  cases.add("round_trip_v3_slopes", {f64({5})},
            [](In x) { return node("QuantizeAndDequantizeV3", {x[0], -2, 2, 50}); });
  cases
      .add("round_trip_v3_many_bits", {reals({2})},
           [](In x) { return node("QuantizeAndDequantizeV3", {x[0], -2, 2, 64}); })
      .fails("num_bits is out of range");
  cases.add("round_trip_gradient", {f32({4, 3}), reals({4, 3}), mins, maxes},
            [](In x) { return node("QuantizeAndDequantizeV4Grad", x.all(), {{"axis", 1}}); });
}

KILN_OP_CASES(cases) {
  const auto conv = [](In x, const char* padding, std::int64_t stride, float min,
                       std::int64_t dilation = 1) {
    return node("QuantizedConv2D", {x[0], x[1], min, 3.1F, -0.6F, 0.4F},
                {{"strides", Sizes{1, stride, stride, 1}},
                 {"padding", padding},
                 {"dilations", Sizes{1, dilation, dilation, 1}}});
  };
  cases.add("conv", {quint8({2, 4, 4, 5}), quint8({3, 3, 5, 3})},
            [=](In x) { return conv(x, "SAME", 1, -1.2F); });
  cases.add("conv_range_without_zero", {quint8({1, 5, 6, 2}), quint8({3, 2, 2, 3})},
            [=](In x) { return conv(x, "SAME", 2, 0.5F); });
  for (const char* padding : {"SAME", "VALID"}) {
    cases.add(cat("conv_with_pixels_left_", padding), {quint8({1, 10, 9, 2}), quint8({2, 2, 2, 3})},
              [=](In x) { return conv(x, padding, 5, -1.2F); });
  }
  // TensorFlow has no dilation here, so it gets a filter with holes. The code of zero is 153.
  cases
      .add("conv_dilated",
           {quint8({1, 3, 6, 1}), Tensor::of<QUInt8>({1, 2, 1, 1}, {{7}, {200}}),
            Tensor::of<QUInt8>({1, 3, 1, 1}, {{7}, {153}, {200}})},
           [=](In x) { return conv(x, "VALID", 1, -1.2F, 2); })
      .same_as([](In x) {
        return node("QuantizedConv2D", {x[0], x[2], -1.2F, 3.1F, -0.6F, 0.4F},
                    {{"strides", Sizes{1, 1, 1, 1}}, {"padding", "VALID"}});
      });
  cases.add("matmul", {quint8({3, 600}), quint8({600, 4})},
            [](In x) { return node("QuantizedMatMul", {x[0], x[1], 0, 3.1F, -0.1F, 4}); });
  cases.add("matmul_transposed", {quint8({5, 3}), quint8({4, 5})}, [](In x) {
    return node("QuantizedMatMul", {x[0], x[1], -1.2F, 3.1F, -0.6F, 0.4F},
                {{"transpose_a", true}, {"transpose_b", true}});
  });
  cases
      .add("matmul_other_depths", {quint8({2, 3}), quint8({4, 5})},
           [](In x) { return node("QuantizedMatMul", {x[0], x[1], 0, 1, 0, 1}); })
      .fails("must be equal");
  for (const char* type : {"QuantizedAdd", "QuantizedMul"}) {
    for (const Shape& shape : {Shape(), Shape({5}), Shape({4, 5})}) {
      cases.add(cat(type, "_rank_", shape.rank()), {quint8({4, 5}), quint8(shape)},
                [=](In x) { return node(type, {x[0], x[1], -1.2F, 3.1F, -7.6F, 0.4F}); });
    }
  }
  const Attrs to_qint32 = {{"out_type", DType::kQInt32}};
  for (const auto codes : {quint8, qint8}) {
    cases.add(cat("bias_add_", codes({}).dtype), {codes({2, 3, 5}), codes({5})}, [=](In x) {
      return node("QuantizedBiasAdd", {x[0], x[1], -1.2F, 3.1F, -7.6F, 0.4F}, to_qint32);
    });
    for (const char* type : {"QuantizedMaxPool", "QuantizedAvgPool"}) {
      cases.add(cat(type, "_", codes({}).dtype), {codes({2, 5, 4, 3})}, [=](In x) {
        return node(
            type, {x[0], -1, 2},
            {{"ksize", Sizes{1, 3, 2, 1}}, {"strides", Sizes{1, 2, 1, 1}}, {"padding", "SAME"}});
      });
    }
  }
  cases.add("batch_norm",
            {quint8({2, 2, 3, 4}), quint8({4}), quint8({4}), quint8({4}), quint8({4})}, [=](In x) {
              const auto norm = [&](bool scales) {
                return add_tensor("QuantizedBatchNormWithGlobalNormalization",
                                  {x[0], -8, 9, x[1], -1, 2, x[2], 0, 3, x[3], -2, 1, x[4], 0, 2},
                                  Attrs(to_qint32)
                                      .set("variance_epsilon", 0.01)
                                      .set("scale_after_normalization", scales));
              };
              return Results{norm(false), norm(true), norm(true).op().output(2)};
            });
  cases.add("instance_norm", {quint8({2, 3, 4, 3})},
            [](In x) { return node("QuantizedInstanceNorm", {x[0], -1, 2}); });
  cases.add("instance_norm_given_range", {quint8({1, 3, 4, 2})}, [](In x) {
    return node("QuantizedInstanceNorm", {x[0], -1, 2},
                {{"output_range_given", true},
                 {"given_y_min", -1.0},
                 {"given_y_max", 0.5},
                 {"variance_epsilon", 0.1},
                 {"min_separation", 2.0}});
  });
}

KILN_OP_CASES(cases) {
  const Attrs to_quint8 = {{"out_type", DType::kQUInt8}};
  cases.add("requantization_range", {qint32({9}, 1e5)},
            [](In x) { return node("RequantizationRange", {x[0], -9000, 9000}); });
  cases.add("shrink_wide_range", {qint32({60})}, [=](In x) {
    return node("QuantizeDownAndShrinkRange", {x[0], -9000, 9000}, to_quint8);
  });
  cases.add("shrink_range", {qint32({60}, 1e5)}, [=](In x) {
    return node("QuantizeDownAndShrinkRange", {x[0], -9000, 9000}, to_quint8);
  });
  for (const DType dtype : {DType::kQUInt8, DType::kQInt8}) {
    cases.add(cat("requantize_to_", dtype), {qint32({60}, 1e6)}, [=](In x) {
      return node("Requantize", {x[0], -9000, 9001, -2.2F, 3.3F}, {{"out_type", dtype}});
    });
  }
  cases
      .add("requantize_above_zero", {qint32({2})},
           [=](In x) { return node("Requantize", {x[0], -9, 9, 1, 2}, to_quint8); })
      .fails("requested_output_min must be <= 0");
  for (const Input& codes : {quint8({2, 3, 4, 2}), qint32({2, 3, 4, 2})}) {
    const DType dtype = codes.dtype;
    for (const char* type : {"QuantizedRelu", "QuantizedRelu6"}) {
      cases.add(cat(type, "_", dtype), {codes},
                [=](In x) { return node(type, {x[0], -5.5F, 11}, {{"out_type", dtype}}); });
    }
    cases.add(cat("reshape_", dtype), {codes},
              [](In x) { return node("QuantizedReshape", {x[0], {-1, 6}, -1, 2}); });
    cases.add(cat("concat_", dtype), {codes, codes},
              [](In x) { return node("QuantizedConcat", {2, x[0], x[1], -4, 0.5F, 4, 2.5F}); });
    for (const char* flag : {"align_corners", "half_pixel_centers"}) {
      cases.add(cat("resize_", dtype, "_", flag), {codes}, [=](In x) {
        return node("QuantizedResizeBilinear", {x[0], {12, 2}, -1, 2}, {{flag, true}});
      });
    }
  }
}

}  // namespace
}  // namespace kiln::test
