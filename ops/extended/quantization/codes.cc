#include "ops/extended/quantization/codes.h"

#include <limits>

#include "ops/common/attr_choice.h"
#include "runtime/op/signature.h"

namespace kiln {

CodeLimits::CodeLimits(DType dtype) {
  dispatch<kQuantized>(dtype, [this]<class T>() {
    lowest = std::numeric_limits<decltype(T::value)>::lowest();
    highest = std::numeric_limits<decltype(T::value)>::max();
  });
}

CodeScale::CodeScale(DType dtype, RealRange range) : limits_(dtype), range_(range) {
  const float width = range.max - range.min;
  const bool is_point = range.min == range.max;
  const auto lowest = static_cast<float>(limits_.lowest);
  real_per_code_ = static_cast<float>(width / limits_.steps());
  const float shifted_min =
      is_point ? range.min : std::round(range.min / real_per_code_) * real_per_code_;
  real_of_zero_code_ = shifted_min - (lowest * real_per_code_);
  codes_per_real_ = is_point ? 0 : static_cast<float>(limits_.steps() / width);
  shift_ = std::round(range.min * codes_per_real_) - lowest;
}

float CodeScale::exact_real(std::int64_t code) const {
  if (range_.min == range_.max) return range_.min;
  const double codes = limits_.steps() + 1;
  const double step = (range_.max - range_.min) * (codes / limits_.steps()) / codes;
  const auto float_step = static_cast<float>(step);
  const float shifted_min = std::round(range_.min / float_step) * float_step;
  const auto steps = static_cast<double>(widened_code(code) - limits_.lowest);
  return static_cast<float>(shifted_min + (steps * step));
}

double CodeScale::unbounded_code(float real) const {
  const auto lowest = static_cast<double>(limits_.lowest);
  if (range_.min == range_.max) return lowest;
  const double codes = limits_.steps() + 1;
  const double scale = codes / ((range_.max - range_.min) * (codes / limits_.steps()));
  return std::round(real * scale) - std::round(range_.min * scale) + lowest;
}

std::int32_t load_code(DType dtype, const std::byte* codes, std::int64_t index) {
  return dispatch<kQuantized>(dtype, [&]<class T>() -> std::int32_t {
    return reinterpret_cast<const T*>(codes)[index].value;
  });
}

void store_code(DType dtype, std::byte* codes, std::int64_t index, std::int64_t code) {
  dispatch<kQuantized>(dtype, [&]<class T>() {
    reinterpret_cast<T*>(codes)[index].value = static_cast<decltype(T::value)>(code);
  });
}

std::int64_t bounded_integer(double real) {
  return std::isnan(real) ? 0 : static_cast<std::int64_t>(std::clamp(real, -0x1p62, 0x1p62));
}

RealRange input_range(const RunContext& run, int first) {
  return {*run.input<float>(first), *run.input<float>(first + 1)};
}

void set_output_range(RunContext& run, int first, RealRange range) {
  *run.output<float>(first) = range.min;
  *run.output<float>(first + 1) = range.max;
}

void check_range_inputs(const OpContext& context, int first, int count) {
  for (int i = first; i < first + count; ++i) {
    const std::int64_t elements = context.shape(i).num_elements();
    require(elements == 1 || elements == kAny, "input ", i,
            " is a bound of a range, and must be a scalar, but has shape ", context.shape(i));
  }
}

void add_quantized_outputs(InferContext& context, DType dtype, const Shape& shape) {
  context.add_output(dtype, shape);
  context.add_output(DType::kFloat32, {});
  context.add_output(DType::kFloat32, {});
}

DType code_dtype_attr(const OpContext& context, const char* name, DTypeSet dtypes) {
  const DType dtype = context.attrs().get_dtype(name);
  require_implemented(dtypes.contains(dtype), name, " must be ", dtypes.to_string(), ", but is ",
                      dtype);
  return dtype;
}

const FloatOp& FloatOp::of(const OpDef& quantized) {
  return *std::any_cast<FloatOp>(&quantized.data);
}

Attrs FloatOp::attrs_from(const Attrs& quantized) const {
  Attrs shared = op->defaults;
  for (const char* name : attrs) {
    const AttrValue* value = quantized.find(name);
    require(value != nullptr, "the attribute '", name, "' is missing");
    shared.set(name, *value);
  }
  return shared;
}

Shape shape_of_float_op(const OpContext& context, const std::vector<int>& inputs) {
  std::vector<TensorInfo> infos;
  for (const int index : inputs) {
    infos.push_back(kQuantized.contains(context.dtype(index))
                        ? TensorInfo{.dtype = DType::kFloat32, .shape = context.shape(index)}
                        : context.input(index));
  }
  std::vector<const TensorInfo*> pointers;
  for (const TensorInfo& info : infos) pointers.push_back(&info);
  const FloatOp& twin = FloatOp::of(context.op());
  return infer_outputs(*twin.op, twin.attrs_from(context.attrs()), pointers).front().shape;
}

std::vector<Param> with_range_inputs(std::vector<Param> inputs, int count) {
  inputs.insert(inputs.end(), count, input(DType::kFloat32));
  return inputs;
}

}  // namespace kiln
