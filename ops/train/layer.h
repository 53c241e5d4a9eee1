// What the layers share: naming, checking their inputs, and making their variables.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/initializers.h"
#include "kiln/ops/window.h"
#include "ops/common/builder.h"
#include "ops/train/support.h"

namespace kiln::layers {

// One call of a layer: its nodes, and the scope of its variables.
class Layer {
 public:
  // Every layer of the kind that has variables has one of `main_variables`.
  Layer(const char* kind, const std::vector<std::string>& main_variables, const OperandList& inputs,
        const std::string& name, Location where);

  const Graph& graph() const { return composite_.graph(); }

  Variable variable(std::string_view name, const Shape& shape,
                    const GetVariableOptions& options) const;

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, description_, " ", parts...);
  }
  // The user's line, and the layer's kind and name: the start of an error message.
  const std::string& description() const { return description_; }

  // The size of `axis`, which must be known, of a tensor of floats.
  std::int64_t channels(const Output& inputs, int axis) const;

  // Names the result. The layer is counted only here, so one that fails does not use up a name.
  Output finish(const Output& result) const;

 private:
  std::string default_name(const std::vector<std::string>& main_variables) const;

  Composite composite_;
  std::string kind_;
  Location where_;
  // The scope that numbers the default names; null for a named layer, or outside any scope.
  std::shared_ptr<VariableScopeState> counted_in_;
  std::string name_;
  std::string description_;
};

// Makes a layer's "kernel" and "bias", by the options that most layers have in common.
class Weights {
 public:
  template <class Options>
  Weights(const Layer& layer, DType dtype, const Options& options)
      : layer_(layer),
        use_bias_(options.use_bias),
        kernel_{dtype, options.kernel_initializer, options.trainable},
        bias_{dtype, options.bias_initializer, options.trainable} {}

  Variable kernel(const Shape& shape) const;
  // `product` plus a bias for each of its `channels`, if the layer has one.
  Output add_bias(const Output& product, std::int64_t channels,
                  ops::DataFormat format = ops::DataFormat::kNHWC) const;

 private:
  const Layer& layer_;
  bool use_bias_;
  GetVariableOptions kernel_;
  GetVariableOptions bias_;
};

Initializer or_else(const Initializer& given, const Initializer& fallback);

// The size of `axis`: a number if it is known, and otherwise an int32 scalar.
Operand size_of_axis(const Output& tensor, int axis);

// The same for each of the first `count` axes.
OperandList leading_sizes(const Output& tensor, int count);

}  // namespace kiln::layers
