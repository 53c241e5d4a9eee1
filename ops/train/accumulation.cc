// Gradient accumulation.
//
// Adding and updating are two runs, not one with a branch. A Step keeps only the buffers that its
// last call took, so a branch that is taken now and then would allocate each time.
#include "kiln/train/accumulation.h"

#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/control.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/scatter.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/train/support.h"
#include "ops/train/variable_gradients.h"
#include "runtime/tensor/dtype_traits.h"

namespace kiln::train {
namespace {

// A scalar is kept as a vector of one, so that set_to_zero() has a row to write.
Variable make_sum(const Graph& graph, const std::string& name, const Shape& shape, DType dtype) {
  require(shape.is_fully_defined(), "'", name, "' needs a fully defined shape, not ", shape);
  return make_variable(
      graph,
      {.name = name,
       .shape = shape.rank() == 0 ? Shape{1} : shape,
       .options = {.dtype = dtype, .initializer = initializers::zeros(), .trainable = false}});
}

Operation add_to(const Variable& sum, const Output& term) {
  return ops::assign_add(sum, ops::reshape(term, sum.shape()));
}

// Writes in place. An assignment would swap the variable's buffer, and the next addition would
// allocate one.
Operation set_to_zero(const Variable& sum) {
  return ops::scatter_update(sum, ops::range(sum.graph(), sum.shape()[0]), 0);
}

// A write that changes nothing. For a run that only reads a weight, the session keeps a packed
// copy, and allocates another after each update. Accumulation is for those who are short of memory,
// so its run packs in the arena, as a whole training step does.
Operation mark_as_written(const Variable& variable) {
  if (variable.shape().rank() == 0) return ops::assign_sub(variable, 0);
  return ops::scatter_sub(variable, Tensor(DType::kInt32, {0}), 0);
}

// The sum of one variable's gradients. For a sparse gradient it also counts the uses of each row,
// since most optimizers treat a row with a gradient of zero differently from one with none.
class GradientSum {
 public:
  GradientSum(const VariableGradient& item, const std::string& name)
      : item_(item),
        sum_(make_sum(item.variable.graph(), cat(item.variable.op().name(), "/", name),
                      item.variable.shape(), widened(item.variable.dtype()))) {
    if (!item.rows) return;
    uses_ = make_sum(sum_.graph(), sum_.op().name() + "_uses", {sum_.shape()[0]}, DType::kInt64);
  }

  const Variable& trained() const { return item_.variable; }

  void list_variables(std::vector<Variable>& variables) const {
    variables.push_back(sum_);
    if (uses_) variables.push_back(uses_);
  }

  Operation add(const Output& weight) const {
    // The mean loss of an empty micro-batch may have NaN gradients, which a weight of 0 drops.
    const Output term = ops::multiply_no_nan(ops::cast(item_.gradient, sum_.dtype()),
                                             ops::cast(weight, sum_.dtype()));
    if (!uses_) return add_to(sum_, term);
    const ControlDependencies after_check(sum_.graph(), {weight});
    return ops::group(
        {ops::scatter_add(sum_, item_.rows, term), ops::scatter_add(uses_, item_.rows, 1)});
  }

  // The sum times `scale`.
  VariableGradient mean(const Output& scale) const {
    const Output factor = ops::cast(scale, sum_.dtype());
    const auto scaled = [&](const Output& sum) {
      return ops::cast(sum * factor, item_.variable.dtype());
    };
    if (!uses_) return {item_.variable, ops::reshape(scaled(sum_), item_.variable.shape())};
    // The number of distinct rows changes from update to update, and each new shape would be
    // planned and allocated. The number of uses is steady, so take that many rows. Those that were
    // not used hold zeros, and pass for repeats of one that was.
    const Output count = ops::minimum(ops::reduce_sum(uses_), sum_.shape()[0]);
    const ops::TopK most_used = ops::top_k(uses_, ops::cast(count, DType::kInt32));
    const Output& rows = most_used.indices;
    const Output values = scaled(ops::gather(sum_, rows));
    const Output is_used = most_used.values > 0;
    return {item_.variable, values, ops::where(is_used, rows, rows[Slice(0, 1)])};
  }

  Operation clear(const VariableGradient& mean) const {
    if (!uses_) return set_to_zero(sum_);
    return ops::group(
        {ops::scatter_update(sum_, mean.rows, 0), ops::scatter_update(uses_, mean.rows, 0)});
  }

 private:
  VariableGradient item_;
  Variable sum_;   // At least float32, since a weighted sum soon overflows float16.
  Variable uses_;  // Empty for a dense gradient.
};

// The sums of all gradients, with the number and the total weight of their micro-batches.
class Accumulator {
 public:
  Accumulator(const Graph& graph, const std::vector<VariableGradient>& gradients,
              const std::string& name, Location where)
      : graph_(graph),
        where_(where),
        count_(make_sum(graph, name + "/count", {}, DType::kInt64)),
        total_weight_(make_sum(graph, name + "/total_weight", {}, DType::kFloat64)) {
    for (const VariableGradient& item : gradients) sums_.emplace_back(item, name);
  }

  std::vector<Variable> variables() const {
    std::vector<Variable> all = {count_, total_weight_};
    for (const GradientSum& sum : sums_) sum.list_variables(all);
    return all;
  }

  Output add(const Output& weight) const {
    std::vector<Operation> additions;
    for (const GradientSum& sum : sums_) additions.push_back(sum.add(weight));
    // Not a read of the variable, whose buffer the caller would then hold on to.
    const Output count = count_[0] + 1;
    const ControlDependencies after_sums(graph_, {ops::group(additions), count});
    std::vector<Operation> writes = {ops::assign_add(count_, {1}), add_to(total_weight_, weight)};
    for (const GradientSum& sum : sums_) writes.push_back(mark_as_written(sum.trained()));
    const ControlDependencies after_writes(graph_, writes);
    return ops::identity(count, {.name = "add"});
  }

  Operation update(const UpdateFunction& build_update) const {
    const Output scale = checked_scale();
    std::vector<VariableGradient> means;
    std::vector<Operation> before_clearing;
    for (const GradientSum& sum : sums_) {
      means.push_back(sum.mean(scale));
      before_clearing.emplace_back(means.back().gradient);
    }
    before_clearing.push_back(build_update(means, total_weight_[0]));
    require(static_cast<bool>(before_clearing.back()), where_.to_string(),
            ": the function that builds the update must return its node");

    const ControlDependencies after(graph_, {ops::group(before_clearing)});
    std::vector<Operation> cleared = {set_to_zero(count_), set_to_zero(total_weight_)};
    for (std::size_t i = 0; i < sums_.size(); ++i) cleared.push_back(sums_[i].clear(means[i]));
    return ops::group(cleared, {.name = "update"});
  }

 private:
  // What turns a sum into a mean. An update from nothing would still move weights with momentum.
  Output checked_scale() const {
    const ControlDependencies after(
        graph_,
        {ops::assert_that(count_[0] > 0, "no micro-batch was added since the last update")});
    return ops::div_no_nan(1, total_weight_[0]);
  }

  Graph graph_;
  Location where_;
  Variable count_;
  Variable total_weight_;
  std::vector<GradientSum> sums_;
};

// One NaN would stay in the sums, and the update would then write it to every variable.
Output checked_weight(const Output& weight) {
  const ControlDependencies after(
      weight.graph(), {ops::assert_that(ops::logical_and(ops::is_finite(weight), weight >= 0),
                                        "a micro-batch's weight must be finite and at least 0, not",
                                        {.data = {weight}})});
  return ops::identity(weight);
}

}  // namespace

Accumulation accumulate_gradients(const std::vector<VariableGradient>& gradients,
                                  const UpdateFunction& build_update,
                                  const AccumulateOptions& options, Location where) {
  require(!gradients.empty(), where.to_string(), ": accumulate_gradients needs a gradient");
  require(static_cast<bool>(build_update), where.to_string(),
          ": accumulate_gradients needs a function that builds the update");
  const std::string name = name_or(options.name, "Accumulator");
  OperandList inputs = tensors_of(gradients);
  inputs.push_back(options.weight);
  const Composite composite("accumulate_gradients", inputs, name, where);
  std::ranges::for_each(gradients, check_gradient);
  const Output weight = scalar_in(composite.graph(), options.weight, DType::kFloat64, "the weight");
  require_not_negative(options.weight, cat(where.to_string(), ": the weight"));

  const Accumulator accumulator(composite.graph(), gradients, name, where);
  return {accumulator.add(constant_value(options.weight) ? weight : checked_weight(weight)),
          accumulator.update(build_update), accumulator.variables()};
}

}  // namespace kiln::train
