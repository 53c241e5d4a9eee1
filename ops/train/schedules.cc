// The global step, and learning rates that are functions of it.
#include "kiln/train/schedules.h"

#include <algorithm>
#include <functional>
#include <numbers>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/common/builder.h"
#include "ops/train/support.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/dtype_traits.h"

namespace kiln::train {
namespace {

// The nodes of one schedule, whose first three inputs are the rate, the step and decay_steps.
class Schedule {
 public:
  Schedule(std::string_view what, const OperandList& inputs, std::string_view name, Location where)
      : composite_(what, inputs, name, where),
        dtype_(promote(DType::kFloat32, dtype_of(inputs[0]))),
        rate_(scalar(inputs[0], "the learning rate")) {
    const Output step = scalar(inputs[1], "the global step");
    const Output steps = scalar(inputs[2], "decay_steps");
    if (const std::optional<Tensor> known = constant_value(inputs[2])) {
      const auto count = known->converted(DType::kFloat64).item<double>();
      require(count > 0, where.to_string(), ": decay_steps must be positive, not ", count);
    }
    progress_ = step / steps;
  }

  Output scalar(const Operand& value, std::string_view what) const {
    return scalar_in(composite_.graph(), value, dtype_, what);
  }
  const Output& rate() const { return rate_; }
  // global_step / decay_steps.
  Output progress(bool staircase = false) const {
    return staircase ? ops::floor(progress_) : progress_;
  }
  Output result(const Output& tensor) const { return composite_.result(tensor); }

 private:
  Composite composite_;
  DType dtype_;
  Output rate_;
  Output progress_;
};

}  // namespace

Variable get_or_create_global_step(const Graph& graph, Location where) {
  const auto lock = HandleAccess::store(graph)->lock();
  const std::vector<Output> listed = graph.get_collection(collections::kGlobalStep);
  const Operation named = graph.find_operation("global_step");
  if (!listed.empty() || named) {
    const Variable step(listed.empty() ? named.output(0) : listed[0]);
    require(kIndices.contains(step.dtype()) && step.shape().is_compatible_with({}),
            where.to_string(), ": the global step '", step.name(),
            "' must be an integer scalar, not ", step.dtype(), " ", step.shape());
    return step;
  }
  const Composite composite(graph, "global_step", {}, where);
  Variable step = make_variable(graph, {.name = "global_step",
                                        .options = {.dtype = DType::kInt64,
                                                    .initializer = initializers::zeros(),
                                                    .trainable = false}});
  graph.add_to_collection(collections::kGlobalStep, Output(step), where);
  return step;
}

Output exponential_decay(const Operand& learning_rate, const Operand& global_step,
                         const Operand& decay_steps, const Operand& decay_rate,
                         const DecayOptions& options, Location where) {
  const Schedule schedule("ExponentialDecay", {learning_rate, global_step, decay_steps, decay_rate},
                          options.name, where);
  const Output decay = schedule.scalar(decay_rate, "decay_rate");
  return schedule.result(schedule.rate() * ops::pow(decay, schedule.progress(options.staircase)));
}

Output inverse_time_decay(const Operand& learning_rate, const Operand& global_step,
                          const Operand& decay_steps, const Operand& decay_rate,
                          const DecayOptions& options, Location where) {
  const Schedule schedule("InverseTimeDecay", {learning_rate, global_step, decay_steps, decay_rate},
                          options.name, where);
  const Output decay = schedule.scalar(decay_rate, "decay_rate");
  return schedule.result(schedule.rate() / (1 + (decay * schedule.progress(options.staircase))));
}

Output polynomial_decay(const Operand& learning_rate, const Operand& global_step,
                        const Operand& decay_steps, const PolynomialDecayOptions& options,
                        Location where) {
  const Schedule schedule(
      "PolynomialDecay",
      {learning_rate, global_step, decay_steps, options.end_learning_rate, options.power},
      options.name, where);
  const Output end = schedule.scalar(options.end_learning_rate, "end_learning_rate");
  const Output power = schedule.scalar(options.power, "the power");
  const Output progress = schedule.progress();
  const Output done =
      options.cycle ? progress / ops::maximum(ops::ceil(progress), 1) : ops::minimum(progress, 1);
  const Output left = ops::pow(1 - done, power);
  return schedule.result(((schedule.rate() - end) * left) + end);
}

Output cosine_decay(const Operand& learning_rate, const Operand& global_step,
                    const Operand& decay_steps, const CosineDecayOptions& options, Location where) {
  const Schedule schedule("CosineDecay", {learning_rate, global_step, decay_steps, options.alpha},
                          options.name, where);
  const Output alpha = schedule.scalar(options.alpha, "alpha");
  const Output wave = (1 + ops::cos(ops::minimum(schedule.progress(), 1) * std::numbers::pi)) * 0.5;
  return schedule.result(schedule.rate() * (((1 - alpha) * wave) + alpha));
}

Output warm_up(const Operand& learning_rate, const Operand& global_step,
               const Operand& warmup_steps, const WarmUpOptions& options, Location where) {
  const Composite composite(
      "WarmUp", {learning_rate, global_step, warmup_steps, options.initial_learning_rate},
      options.name, where);
  const DType dtype = promote(DType::kFloat32, dtype_of(learning_rate));
  const auto scalar = [&](const Operand& value, std::string_view what) {
    return scalar_in(composite.graph(), value, dtype, what);
  };
  const Output rate = scalar(learning_rate, "the learning rate");
  const Output step = scalar(global_step, "the global step");
  const Output steps = scalar(warmup_steps, "warmup_steps");
  const Output initial = scalar(options.initial_learning_rate, "initial_learning_rate");
  require_not_negative(warmup_steps, cat(where.to_string(), ": warmup_steps"));
  const Output rising = initial + ((rate - initial) * ops::div_no_nan(step, steps));
  return composite.result(ops::where(step < steps, rising, rate));
}

Output piecewise_constant(const Operand& global_step, const std::vector<std::int64_t>& boundaries,
                          const std::vector<double>& values, const ops::OpOptions& options,
                          Location where) {
  const Composite composite("PiecewiseConstant", {global_step}, options.name, where);
  require(values.size() == boundaries.size() + 1, where.to_string(), ": ", boundaries.size(),
          " boundaries need ", boundaries.size() + 1, " values, not ", values.size());
  require(std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end(),
          where.to_string(), ": the boundaries must rise, but are ", boundaries);
  const Output step = scalar_in(composite.graph(), global_step, DType::kInt64, "the global step");
  const Output passed = ops::reduce_sum(ops::cast(step > boundaries, DType::kInt32));
  return composite.result(ops::gather(composite.tensor(values, DType::kFloat32), passed));
}

}  // namespace kiln::train
