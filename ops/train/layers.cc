// The dense, normalization, dropout and embedding layers.
#include "kiln/layers.h"

#include <algorithm>
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/common/operand_access.h"
#include "ops/train/layer.h"
#include "runtime/tensor/dtype_traits.h"

namespace kiln::layers {
namespace {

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

}  // namespace

Output dense(const Output& inputs, std::int64_t units, const DenseOptions& options,
             Location where) {
  const Layer layer("dense", {"kernel"}, {inputs}, options.name, where);
  const std::int64_t width = layer.channels(inputs, -1);
  layer.check(units > 0, "needs a positive number of units, not ", units);
  const int rank = inputs.shape().rank();
  const Output matrix = rank == 2 ? inputs : ops::reshape(inputs, {-1, width});
  const Weights weights(layer, inputs.dtype(), options);
  const Output result =
      weights.add_bias(ops::matmul(matrix, weights.kernel({width, units})), units);
  if (rank == 2) return layer.finish(result);
  OperandList sizes = leading_sizes(inputs, rank - 1);
  sizes.push_back(ops::constant(layer.graph(), units));
  return layer.finish(ops::reshape(result, ops::stack(sizes)));
}

Output batch_normalization(const Output& inputs, const BatchNormalizationOptions& options,
                           Location where) {
  const Layer layer("batch_normalization", {"moving_mean"}, {inputs, options.training},
                    options.name, where);
  layer.check(options.momentum >= 0 && options.momentum <= 1, "needs a momentum in [0, 1], not ",
              options.momentum);
  return layer.finish(BatchNorm(layer, inputs, options).apply(fixed_flag(options.training, where)));
}

Output layer_normalization(const Output& inputs, const LayerNormalizationOptions& options,
                           Location where) {
  const Layer layer("layer_normalization", {"gamma", "beta"}, {inputs}, options.name, where);
  layer.check(!options.axes.empty(), "needs an axis");
  layer.check(std::isfinite(options.epsilon) && options.epsilon >= 0,
              "needs an epsilon of at least 0, not ", options.epsilon);
  const Shape shape = inputs.shape();
  std::vector<std::int64_t> axes;
  for (const int axis : options.axes) {
    layer.channels(inputs, axis);
    axes.push_back(normalize_axis(axis, shape.rank()));
  }
  std::ranges::sort(axes);
  layer.check(std::ranges::adjacent_find(axes) == axes.end(), "was given an axis twice: ", axes);

  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> aligned(shape.rank() - axes[0], 1);  // To broadcast against the input.
  for (const std::int64_t axis : axes) {
    sizes.push_back(shape[static_cast<int>(axis)]);
    aligned[axis - axes[0]] = sizes.back();
  }
  // The squares of 16-bit floats overflow early, and their sums lose too much.
  const DType wide = promote(DType::kFloat32, inputs.dtype());
  const auto weight = [&](const char* name, const Initializer& initializer) {
    const Variable variable = layer.variable(
        name, Shape(sizes),
        {.dtype = inputs.dtype(), .initializer = initializer, .trainable = options.trainable});
    return ops::cast(aligned == sizes ? Output(variable) : ops::reshape(variable, aligned), wide);
  };
  const auto mean = [&](const Output& x) { return ops::reduce_mean(x, axes, {.keepdims = true}); };

  Output result = ops::cast(inputs, wide);
  result -= mean(result);
  result *= ops::rsqrt(mean(ops::square(result)) + options.epsilon);
  if (options.scale) {
    result *= weight("gamma", or_else(options.gamma_initializer, initializers::ones()));
  }
  if (options.center) {
    result += weight("beta", or_else(options.beta_initializer, initializers::zeros()));
  }
  return layer.finish(ops::cast(result, inputs.dtype()));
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
  const Layer layer("embedding", {"embeddings"}, {ids}, options.name, where);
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
