#include "ops/train/layer.h"

#include <algorithm>

#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"

namespace kiln::layers {

Layer::Layer(const char* kind, const std::vector<std::string>& main_variables,
             const OperandList& inputs, const std::string& name, Location where)
    : composite_(kind, inputs, name, where),
      kind_(kind),
      where_(where),
      counted_in_(name.empty() ? current_variable_scope(graph()) : nullptr),
      name_(name.empty() ? default_name(main_variables) : name),
      description_(cat(where.to_string(), ": the ", kind, " layer '", name_, "'")) {}

Variable Layer::variable(std::string_view name, const Shape& shape,
                         const GetVariableOptions& options) const {
  return get_variable(graph(), cat(name_, "/", name), shape, options, where_);
}

std::int64_t Layer::channels(const Output& inputs, int axis) const {
  const Shape shape = inputs.shape();
  check(is_floating(inputs.dtype()), "takes floats, not ", inputs.dtype());
  check(axis >= -shape.rank() && axis < shape.rank() && shape[axis] != kAny,
        "must know the size of axis ", axis, " of its input, whose shape is ", shape);
  return shape[axis];
}

Output Layer::finish(const Output& result) const {
  Output named = composite_.result(result);
  if (counted_in_) ++counted_in_->layer_counts[kind_];
  return named;
}

std::string Layer::default_name(const std::vector<std::string>& main_variables) const {
  const auto numbered = [&](int number) { return number == 0 ? kind_ : cat(kind_, "_", number); };
  if (counted_in_) return numbered(counted_in_->layer_counts[kind_]);
  // Outside a VariableScope no variable is reused, so take the first name whose variables are free.
  int number = 0;
  const auto is_taken = [&](const std::string& variable) {
    return static_cast<bool>(graph().find_operation(cat(numbered(number), "/", variable)));
  };
  while (std::ranges::any_of(main_variables, is_taken)) ++number;
  return numbered(number);
}

Variable Weights::kernel(const Shape& shape) const {
  return layer_.variable("kernel", shape, kernel_);
}

Output Weights::add_bias(const Output& product, std::int64_t channels,
                         ops::DataFormat format) const {
  if (!use_bias_) return product;
  GetVariableOptions options = bias_;
  options.initializer = or_else(options.initializer, initializers::zeros());
  return ops::bias_add(product, layer_.variable("bias", {channels}, options),
                       {.data_format = format});
}

Initializer or_else(const Initializer& given, const Initializer& fallback) {
  return given ? given : fallback;
}

Operand size_of_axis(const Output& tensor, int axis) {
  const std::int64_t size = tensor.shape()[axis];
  return size == kAny ? Operand(ops::shape(tensor)[axis]) : Operand(size);
}

OperandList leading_sizes(const Output& tensor, int count) {
  OperandList sizes = {};
  for (int axis = 0; axis < count; ++axis) sizes.push_back(size_of_axis(tensor, axis));
  return sizes;
}

}  // namespace kiln::layers
