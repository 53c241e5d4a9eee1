// The layers: functions that make their own variables, under the names that tf.layers gives them.
#include "kiln/layers.h"

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/conv.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/common/operand_access.h"
#include "ops/train/support.h"

namespace kiln::layers {
namespace {

// One call of a layer: its nodes, and the scope of its variables.
class Layer {
 public:
  // `main_variable` is one that every layer of the kind has.
  Layer(const char* kind, const char* main_variable, const OperandList& inputs,
        const std::string& name, Location where)
      : composite_(kind, inputs, name, where),
        kind_(kind),
        where_(where),
        counted_in_(name.empty() ? current_variable_scope(graph()) : nullptr),
        name_(name.empty() ? default_name(main_variable) : name) {}

  const Graph& graph() const { return composite_.graph(); }

  Variable variable(const char* name, const Shape& shape, const GetVariableOptions& options) const {
    return get_variable(graph(), cat(name_, "/", name), shape, options, where_);
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, where_.to_string(), ": the ", kind_, " layer '", name_, "' ", parts...);
  }

  std::int64_t channels(const Output& inputs, int axis) const {
    const Shape shape = inputs.shape();
    check(is_floating(inputs.dtype()), "takes floats, not ", inputs.dtype());
    check(axis >= -shape.rank() && axis < shape.rank() && shape[axis] != kAny,
          "must know the size of axis ", axis, " of its input, whose shape is ", shape);
    return shape[axis];
  }

  // Names the result. The layer is counted only here, so one that fails does not use up a name.
  Output finish(const Output& result) const {
    Output named = composite_.result(result);
    if (counted_in_) ++counted_in_->layer_counts[kind_];
    return named;
  }

 private:
  std::string numbered(int number) const { return number == 0 ? kind_ : cat(kind_, "_", number); }

  std::string default_name(const char* main_variable) const {
    if (counted_in_) return numbered(counted_in_->layer_counts[kind_]);
    // Outside a VariableScope no variable is reused, so take the first name whose variable is free.
    int number = 0;
    while (graph().find_operation(cat(numbered(number), "/", main_variable))) ++number;
    return numbered(number);
  }

  Composite composite_;
  std::string kind_;
  Location where_;
  // The scope that numbers the default names; null for a named layer, or outside any scope.
  std::shared_ptr<VariableScopeState> counted_in_;
  std::string name_;
};

Initializer or_else(const Initializer& given, const Initializer& fallback) {
  return given ? given : fallback;
}

// `product(kernel)` plus a bias, with the options that dense() and conv2d() have in common.
template <class Options, class Product>
Output affine(const Layer& layer, const Shape& kernel_shape, DType dtype, const Options& options,
              ops::DataFormat format, const Product& product) {
  Output result = product(layer.variable(
      "kernel", kernel_shape,
      {.dtype = dtype, .initializer = options.kernel_initializer, .trainable = options.trainable}));
  if (!options.use_bias) return result;
  const Variable bias =
      layer.variable("bias", {kernel_shape[-1]},
                     {.dtype = dtype,
                      .initializer = or_else(options.bias_initializer, initializers::zeros()),
                      .trainable = options.trainable});
  return ops::bias_add(result, bias, {.data_format = format});
}

// The flag's value, if it is the same in every run.
std::optional<bool> fixed_flag(const Operand& training, Location where) {
  require(dtype_of(training) == DType::kBool && shape_of(training).is_compatible_with({}),
          where.to_string(), ": `training` must be a bool scalar, not ", dtype_of(training), " ",
          shape_of(training));
  if (OperandAccess::is_tensor_of_graph(training)) return std::nullopt;
  return constant_value(training).value().item<bool>();
}

class BatchNorm {
 public:
  BatchNorm(const Layer& layer, const Output& inputs, const BatchNormalizationOptions& options)
      : layer_(layer),
        inputs_(inputs),
        options_(options),
        channels_(layer.channels(inputs, options.axis)),
        rank_(inputs.shape().rank()),
        axis_(normalize_axis(options.axis, rank_)),
        gamma_(options.scale
                   ? weight("gamma", or_else(options.gamma_initializer, initializers::ones()),
                            options.trainable)
                   : initializers::ones()(layer.graph(), {channels_}, inputs.dtype())),
        beta_(options.center
                  ? weight("beta", or_else(options.beta_initializer, initializers::zeros()),
                           options.trainable)
                  : initializers::zeros()(layer.graph(), {channels_}, inputs.dtype())),
        moving_mean_(weight("moving_mean", initializers::zeros(), false)),
        moving_variance_(weight("moving_variance", initializers::ones(), false)) {}

  // `training` is empty if each run decides.
  Output apply(std::optional<bool> training) const {
    if (training && has_fused_form()) return fused(*training);
    if (training == false) return normalized(moving_mean_, moving_variance_);

    std::vector<std::int64_t> axes;
    for (int axis = 0; axis < rank_; ++axis) {
      if (axis != axis_) axes.push_back(axis);
    }
    const ops::Moments batch = ops::moments(inputs_, axes);
    const auto chosen = [&](const Output& of_batch, const Variable& moving) {
      return training ? of_batch : ops::where(options_.training, of_batch, moving);
    };
    const Output mean = chosen(batch.mean, moving_mean_);
    update(moving_mean_, mean);
    update(moving_variance_, chosen(unbiased(batch.variance), moving_variance_));
    return normalized(mean, chosen(batch.variance, moving_variance_));
  }

 private:
  Variable weight(const char* name, const Initializer& initializer, bool trainable) const {
    return layer_.variable(
        name, {channels_},
        {.dtype = inputs_.dtype(), .initializer = initializer, .trainable = trainable});
  }

  bool has_fused_form() const {
    return rank_ == 4 && (axis_ == 1 || axis_ == 3) && inputs_.dtype() == DType::kFloat32;
  }

  Output fused(bool training) const {
    const ops::FusedBatchNorm result = ops::fused_batch_norm(
        inputs_, gamma_, beta_,
        {.mean = training ? Operand(std::nullopt) : moving_mean_,
         .variance = training ? Operand(std::nullopt) : moving_variance_,
         .epsilon = static_cast<float>(options_.epsilon),
         .data_format = axis_ == 1 ? ops::DataFormat::kNCHW : ops::DataFormat::kNHWC,
         .is_training = training});
    if (training) {
      update(moving_mean_, result.mean);
      update(moving_variance_, result.variance);
    }
    return result.y;
  }

  // As in TensorFlow, the moving variance has Bessel's correction just where the fused op applies.
  Output unbiased(const Output& variance) const {
    if (!has_fused_form()) return variance;
    const Output count = ops::cast(ops::size(inputs_), variance.dtype()) / channels_;
    return variance * (count / ops::maximum(count - 1, 1));
  }

  Output normalized(const Output& mean, const Output& variance) const {
    std::vector<std::int64_t> dims(rank_ - axis_, 1);
    dims[0] = channels_;
    const auto along_axis = [&](const Output& vector) {
      return dims.size() == 1 ? vector : ops::reshape(vector, dims);
    };
    const Output mean_along = along_axis(mean);
    const Output variance_along = along_axis(variance);
    const Output beta_along = along_axis(beta_);
    return ops::batch_normalization(inputs_, mean_along, variance_along, beta_along,
                                    along_axis(gamma_), options_.epsilon);
  }

  void update(const Variable& moving, const Output& value) const {
    const Output assigned = ops::assign_sub(moving, (moving - value) * (1 - options_.momentum),
                                            {.name = "AssignMovingAvg"});
    layer_.graph().add_to_collection(collections::kUpdateOps, assigned.op());
  }

  const Layer& layer_;
  const Output& inputs_;
  const BatchNormalizationOptions& options_;
  std::int64_t channels_;
  int rank_;
  int axis_;
  Output gamma_;
  Output beta_;
  Variable moving_mean_;
  Variable moving_variance_;
};

// The sizes of the first `count` axes: numbers where they are known.
OperandList leading_sizes(const Output& tensor, int count) {
  OperandList sizes = {};
  for (int axis = 0; axis < count; ++axis) {
    const std::int64_t size = tensor.shape()[axis];
    sizes.push_back(size == kAny ? Operand(ops::shape(tensor)[axis]) : Operand(size));
  }
  return sizes;
}

}  // namespace

Output dense(const Output& inputs, std::int64_t units, const DenseOptions& options,
             Location where) {
  const Layer layer("dense", "kernel", {inputs}, options.name, where);
  const std::int64_t width = layer.channels(inputs, -1);
  layer.check(units > 0, "needs a positive number of units, not ", units);
  const int rank = inputs.shape().rank();
  const Output matrix = rank == 2 ? inputs : ops::reshape(inputs, {-1, width});
  const Output result =
      affine(layer, {width, units}, inputs.dtype(), options, ops::DataFormat::kNHWC,
             [&](const Variable& kernel) { return ops::matmul(matrix, kernel); });
  if (rank == 2) return layer.finish(result);
  OperandList sizes = leading_sizes(inputs, rank - 1);
  sizes.push_back(ops::constant(layer.graph(), units));
  return layer.finish(ops::reshape(result, ops::stack(sizes)));
}

Output conv2d(const Output& inputs, std::int64_t filters, ops::Size2D kernel_size,
              const Conv2DOptions& options, Location where) {
  const Layer layer("conv2d", "kernel", {inputs}, options.name, where);
  layer.check(inputs.shape().rank() == 4, "takes images of rank 4, not ", inputs.shape());
  layer.check(filters > 0 && kernel_size.height > 0 && kernel_size.width > 0,
              "needs a positive number of filters and a positive kernel size");
  const std::int64_t channels =
      layer.channels(inputs, options.data_format == ops::DataFormat::kNCHW ? 1 : 3);
  return layer.finish(affine(layer, {kernel_size.height, kernel_size.width, channels, filters},
                             inputs.dtype(), options, options.data_format,
                             [&](const Variable& kernel) {
                               return ops::conv2d(inputs, kernel,
                                                  {.strides = options.strides,
                                                   .padding = options.padding,
                                                   .data_format = options.data_format,
                                                   .dilations = options.dilations});
                             }));
}

Output batch_normalization(const Output& inputs, const BatchNormalizationOptions& options,
                           Location where) {
  const Layer layer("batch_normalization", "moving_mean", {inputs, options.training}, options.name,
                    where);
  layer.check(options.momentum >= 0 && options.momentum <= 1, "needs a momentum in [0, 1], not ",
              options.momentum);
  return layer.finish(BatchNorm(layer, inputs, options).apply(fixed_flag(options.training, where)));
}

Output dropout(const Output& inputs, const Operand& rate, const DropoutOptions& options,
               Location where) {
  const Composite composite("dropout", {inputs, rate, options.training}, options.name, where);
  const std::optional<bool> training = fixed_flag(options.training, where);
  if (const std::optional<Tensor> known = constant_value(rate)) {
    const auto number = known->converted(DType::kFloat64).item<double>();
    require(number >= 0 && number < 1, where.to_string(), ": the rate must be in [0, 1), not ",
            number);
  }
  if (training == false) return composite.result(ops::identity(inputs));
  const Output when_training = scalar_in(composite.graph(), rate, inputs.dtype(), "the rate");
  return composite.result(ops::dropout(
      inputs, training ? when_training : ops::where(options.training, when_training, 0),
      {.noise_shape = options.noise_shape, .seed = options.seed}));
}

Output embedding(const Output& ids, std::int64_t input_dim, std::int64_t output_dim,
                 const EmbeddingOptions& options, Location where) {
  const Layer layer("embedding", "embeddings", {ids}, options.name, where);
  layer.check(input_dim > 0 && output_dim > 0, "needs positive sizes, not ", input_dim, " and ",
              output_dim);
  const Initializer small = initializers::random_uniform({.minval = -0.05, .maxval = 0.05});
  const Variable table = layer.variable("embeddings", {input_dim, output_dim},
                                        {.dtype = options.dtype,
                                         .initializer = or_else(options.initializer, small),
                                         .trainable = options.trainable});
  return layer.finish(ops::embedding_lookup(table, ids));
}

Output flatten(const Output& inputs, const ops::OpOptions& options, Location where) {
  const Composite composite("flatten", {inputs}, options.name, where);
  const Shape shape = inputs.shape();
  require(shape.rank() >= 1, where.to_string(), ": flatten needs a known rank of at least 1, not ",
          shape);
  const std::int64_t width = product_of_dims(shape, 1, shape.rank());
  // The width is spelled out, since a reshape cannot work out a -1 when the batch is empty.
  const Operand columns =
      width != kAny ? Operand(width) : ops::reduce_prod(ops::shape(inputs)[Slice(1, kOpen)]);
  return composite.result(ops::reshape(inputs, {leading_sizes(inputs, 1)[0], columns}));
}

}  // namespace kiln::layers
