// QuantizedAdd and QuantizedBiasAdd: sums of 8-bit codes, as 32-bit codes.
//
// Both operands are first converted to the result's range, which is symmetric and much wider than
// theirs. There are only 256 codes, so each operand's conversion is a table.
#include <array>

#include "ops/common/scalar_math.h"
#include "ops/extended/common/broadcast_index.h"
#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

// Indexed by a code's byte.
using WideCodes = std::array<std::int32_t, 256>;

RealRange range_for_sum(const RunContext& run, float headroom) {
  const RealRange x = input_range(run, 2);
  const RealRange y = input_range(run, 4);
  const float bound = std::max({x.max, -x.min, y.max, -y.min}) * headroom;
  return {-bound, bound};
}

// Adds inputs 0 and 1 through their tables. A sum wraps around, as in TensorFlow.
class TableSum {
 public:
  explicit TableSum(const PrepareContext& context)
      : count_(context.output_shape(0).num_elements()),
        x_at_(context.shape(0), context.output_shape(0)),
        y_at_(context.shape(1), context.output_shape(0)) {}

  void operator()(RunContext& run, const WideCodes& x, const WideCodes& y) const {
    for (std::int64_t i = 0; i < count_; ++i) {
      run.output<QInt32>(0)[i].value = scalar::add(x[run.input<std::uint8_t>(0)[x_at_(i)]],
                                                   y[run.input<std::uint8_t>(1)[y_at_(i)]]);
    }
  }

 private:
  std::int64_t count_;
  BroadcastIndex x_at_;
  BroadcastIndex y_at_;
};

// TensorFlow converts a scalar operand exactly. For any other, it extrapolates from codes 0 and 1.
WideCodes widen_for_add(RealRange range, const CodeScale& wide, bool is_scalar) {
  require(range.max > range.min, "an operand's max must be larger than its min, but they are ",
          range.max, " and ", range.min);
  const CodeScale narrow(DType::kQUInt8, range);
  const CodeLimits limits(DType::kQInt32);
  const double first = wide.unbounded_code(narrow.exact_real(0));
  const double step = wide.unbounded_code(narrow.exact_real(1)) - first;
  WideCodes table;
  for (int code = 0; code < std::ssize(table); ++code) {
    table[code] = is_scalar ? wide.exact_code(narrow.exact_real(code))
                            : limits.saturate(first + (code * step));
  }
  return table;
}

void infer_quantized_add(InferContext& context) {
  check_range_inputs(context, 2, 4);
  add_quantized_outputs(context, code_dtype_attr(context, "Toutput", kQInt32s),
                        broadcast_shapes(context.shape(0), context.shape(1)));
}

Kernel prepare_quantized_add(PrepareContext& context) {
  const bool x_is_scalar = context.shape(0).num_elements() == 1;
  const bool y_is_scalar = context.shape(1).num_elements() == 1 && !x_is_scalar;
  return [=, sum = TableSum(context)](RunContext& run) {
    const RealRange range = range_for_sum(run, 1 << 14);
    const CodeScale wide(DType::kQInt32, range);
    sum(run, widen_for_add(input_range(run, 2), wide, x_is_scalar),
        widen_for_add(input_range(run, 4), wide, y_is_scalar));
    set_output_range(run, 1, range);
  };
}

WideCodes widen_for_bias(DType dtype, RealRange range, const CodeScale& wide, std::int32_t offset) {
  const CodeScale narrow(dtype, range);
  WideCodes table;
  for (std::size_t index = 0; index < table.size(); ++index) {
    const auto byte = static_cast<std::byte>(index);
    table[index] = scalar::add(wide.code(narrow.real(load_code(dtype, &byte, 0))), offset);
  }
  return table;
}

void infer_quantized_bias_add(InferContext& context) {
  check_range_inputs(context, 2, 4);
  add_quantized_outputs(context, code_dtype_attr(context, "out_type", kQInt32s),
                        shape_of_float_op(context, {0, 1}));
}

Kernel prepare_quantized_bias_add(PrepareContext& context) {
  return [sum = TableSum(context), x = context.dtype(0), bias = context.dtype(1)](RunContext& run) {
    const RealRange range = range_for_sum(run, 1 << 17);
    const CodeScale wide(DType::kQInt32, range);
    sum(run, widen_for_bias(x, input_range(run, 2), wide, 0),
        widen_for_bias(bias, input_range(run, 4), wide, wide.exact_code(0)));
    set_output_range(run, 1, range);
  };
}

}  // namespace

void register_quantized_sum_ops(OpRegistry& registry) {
  registry.add({.name = "QuantizedAdd",
                .inputs = with_range_inputs({input("T1", kQUInt8s), input("T2", kQUInt8s)}, 4),
                .attrs = {"Toutput"},
                .defaults = {{"Toutput", DType::kQInt32}},
                .infer = infer_quantized_add,
                .prepare = prepare_quantized_add,
                .gradient = kNoGradient});
  registry.add({.name = "QuantizedBiasAdd",
                .inputs = with_range_inputs({input("T1", kByteCodes), input("T2", kByteCodes)}, 4),
                .attrs = {"out_type"},
                .infer = infer_quantized_bias_add,
                .prepare = prepare_quantized_bias_add,
                .gradient = kNoGradient,
                .data = FloatOp{&registry.get("BiasAdd")}});
}

}  // namespace kiln
