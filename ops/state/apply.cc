// The shape rule and the kernel of the optimizers' fused updates, and the ops whose arithmetic is
// in ops/kernels/loops/updates.h.
#include "ops/state/apply.h"

#include <optional>
#include <type_traits>

#include "ops/common/cost_rules.h"
#include "ops/common/rows.h"
#include "ops/kernels/isa.h"
#include "ops/state/state_ops.h"

namespace kiln {
namespace {

using kernels::UpdateRule;

constexpr double kCyclesPerElement = 1;

const ApplySignature& apply_signature_of(const OpContext& context) {
  return std::any_cast<const ApplySignature&>(context.op().data);
}

bool apply_flag_of(const OpContext& context) {
  const ApplySignature& signature = apply_signature_of(context);
  if (signature.flag == nullptr || !context.attrs().has(signature.flag)) {
    return signature.flag_default;
  }
  return context.attrs().get_bool(signature.flag);
}

void infer_apply(InferContext& context) {
  const ApplySignature& signature = apply_signature_of(context);
  apply_flag_of(context);
  Shape shape = context.shape(0);
  for (int slot = 1; slot <= signature.slots; ++slot) {
    shape = merge_shapes(shape, context.shape(slot), "the shapes of the variable and its slots");
  }
  for (int i = 0; i < signature.scalar_count(); ++i) {
    with_rank(context.shape(signature.scalar(i)), 0,
              cat("the hyperparameter at input ", signature.scalar(i)));
  }
  if (signature.sparse) {
    require_min_rank(shape, 1, "the variable");
    Shape rows = shape;
    const std::int64_t count = with_rank(context.shape(signature.indices()), 1, "the indices")[0];
    if (rows.has_rank()) rows.set(0, count);
    merge_shapes(rows, context.shape(signature.gradient()),
                 "the shapes of the indexed rows and the gradient");
  } else {
    shape = merge_shapes(shape, context.shape(signature.gradient()),
                         "the shapes of the variable and its gradient");
  }
  if (context.op().traits.returns_variable) context.add_output(context.dtype(0), shape);
}

template <class T>
class Apply {
 public:
  explicit Apply(PrepareContext& context)
      : signature_(apply_signature_of(context)),
        flag_(apply_flag_of(context)),
        width_(
            product_of_dims(context.shape(0), signature_.sparse ? 1 : 0, context.shape(0).rank())) {
    if (signature_.sparse) {
      rows_.emplace(context, signature_.indices(), context.shape(signature_.indices()),
                    Shape{context.shape(0)[0]});
    }
    const kernels::UpdateKernels& loops =
        signature_.loops != nullptr ? *signature_.loops : kernels::table<kernels::UpdateKernels>();
    if constexpr (std::is_same_v<T, float>) {
      apply_ = loops.apply_float;
    } else {
      static_assert(std::is_same_v<T, double>);
      apply_ = loops.apply_double;
    }
  }

  void operator()(RunContext& run) const { rows_ ? update_rows(run) : update_all(run); }

 private:
  kernels::Update<T> operands(const RunContext& run) const {
    kernels::Update<T> update = {signature_.rule, flag_, run.variable<T>(0), {}, {}};
    for (int i = 0; i < signature_.slots; ++i) update.slots[i] = run.variable<T>(1 + i);
    double scalars[std::extent_v<decltype(update.scalars)>] = {};
    for (int i = 0; i < signature_.scalar_count(); ++i) {
      const int input = signature_.scalar(i);
      const bool is_step = signature_.ends_with_step && i + 1 == signature_.scalar_count();
      update.scalars[i] =
          is_step ? static_cast<T>(*run.input<std::int64_t>(input)) : *run.input<T>(input);
      scalars[i] = update.scalars[i];
    }
    if (signature_.check != nullptr) signature_.check(scalars, flag_);
    return update;
  }

  void update_all(const RunContext& run) const {
    const kernels::Update<T> update = operands(run);
    const T* gradient = run.input<T>(signature_.gradient());
    run.parallel_ranges(width_, kCyclesPerElement,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          apply_(update, begin, gradient + begin, end - begin);
                        });
  }

  // One after another, because a row may be named twice.
  void update_rows(const RunContext& run) const {
    const std::int64_t* rows = (*rows_)(run);
    const kernels::Update<T> update = operands(run);
    const T* gradient = run.input<T>(signature_.gradient());
    for (std::int64_t i = 0; i < rows_->count(); ++i) {
      apply_(update, rows[i] * width_, gradient + (i * width_), width_);
    }
  }

  ApplySignature signature_;
  bool flag_;
  std::int64_t width_;  // Of a row, or of the whole variable if the update is dense.
  std::optional<RowFinder> rows_;
  void (*apply_)(const kernels::Update<T>&, std::int64_t, const T*, std::int64_t) = nullptr;
};

double apply_cost(const SizedContext& context) {
  const ApplySignature& signature = apply_signature_of(context);
  return signature.operations * known_elements(context.shape(signature.gradient()));
}

Kernel prepare_apply(PrepareContext& context) {
  return dispatch<kFloats>(context.dtype(0),
                           [&]<class T>() -> Kernel { return Apply<T>(context); });
}

}  // namespace

void add_apply_op(OpRegistry& registry, const std::string& name, const ApplySignature& signature) {
  OpDef op = {.name = name,
              .defaults = {{"use_locking", false}},
              .infer = infer_apply,
              .prepare = prepare_apply,
              .cost = apply_cost,
              .gradient = kNoGradient,
              .data = signature};
  op.inputs.assign(1 + signature.slots, input("T", kFloats).updated());
  op.inputs.insert(op.inputs.end(), signature.scalar_count() + 1, input("T", kFloats));
  if (signature.ends_with_step) op.inputs.back() = input(DType::kInt64);
  if (signature.sparse) {
    op.inputs.insert(op.inputs.begin() + signature.indices(), input("Tindices", kIndices));
  }
  if (signature.flag != nullptr) {
    op.attrs = {signature.flag};
    if (!signature.flag_is_new) op.defaults.set(signature.flag, signature.flag_default);
  }

  OpDef resource = op;
  resource.name = "Resource" + name;
  registry.add(std::move(resource));
  if (!signature.has_reference_form) return;
  op.traits.returns_variable = true;
  registry.add(std::move(op));
}

void add_dense_and_sparse_apply_ops(OpRegistry& registry, const std::string& name,
                                    ApplySignature signature) {
  add_apply_op(registry, name, signature);
  signature.sparse = true;
  add_apply_op(registry, "Sparse" + name, signature);
}

void register_apply_ops(OpRegistry& registry) {
  add_apply_op(
      registry, "ApplyGradientDescent",
      {.rule = UpdateRule::kGradientDescent, .operations = 2, .slots = 0, .scalars_before = 1});
  add_apply_op(registry, "ApplyAdam",
               {.rule = UpdateRule::kAdam,
                .operations = 12,
                .slots = 2,
                .scalars_before = 6,
                .flag = "use_nesterov"});
  add_dense_and_sparse_apply_ops(registry, "ApplyMomentum",
                                 {.rule = UpdateRule::kMomentum,
                                  .operations = 4,
                                  .slots = 1,
                                  .scalars_before = 1,
                                  .scalars_after = 1,
                                  .flag = "use_nesterov"});
  add_dense_and_sparse_apply_ops(
      registry, "ApplyRMSProp",
      {.rule = UpdateRule::kRmsProp, .operations = 11, .slots = 2, .scalars_before = 4});
  add_dense_and_sparse_apply_ops(
      registry, "ApplyCenteredRMSProp",
      {.rule = UpdateRule::kCenteredRmsProp, .operations = 16, .slots = 3, .scalars_before = 4});
  ApplySignature adagrad = {.rule = UpdateRule::kAdagrad,
                            .operations = 7,
                            .slots = 1,
                            .scalars_before = 1,
                            .flag = "update_slots",
                            .flag_default = true};
  add_dense_and_sparse_apply_ops(registry, "ApplyAdagrad", adagrad);
  adagrad.scalars_before = 2;  // The first version has no epsilon, which leaves it 0.
  add_dense_and_sparse_apply_ops(registry, "ApplyAdagradV2", adagrad);
}

}  // namespace kiln
