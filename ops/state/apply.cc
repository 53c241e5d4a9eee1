// The optimizers' fused updates: ApplyAdam and its like, with their Sparse and Resource forms.
// Each takes a variable, its slots, scalars and a gradient; a sparse one takes indices after that.
#include <optional>
#include <type_traits>

#include "ops/common/rows.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/updates.h"
#include "ops/state/state_ops.h"

namespace kiln {
namespace {

using kernels::UpdateRule;

constexpr double kCyclesPerElement = 1;

struct Form {
  UpdateRule rule;
  int slots;
  int scalars_before;  // Before the gradient.
  int scalars_after = 0;
  const char* flag = nullptr;  // The attribute behind Update::flag.
  bool flag_default = false;
  bool sparse = false;

  int gradient() const { return 1 + slots + scalars_before; }
  int indices() const { return gradient() + 1; }
  int scalar_count() const { return scalars_before + scalars_after; }
  int scalar(int i) const { return 1 + slots + i + (i < scalars_before ? 0 : sparse ? 2 : 1); }
};

const Form& form_of(const OpContext& context) {
  return std::any_cast<const Form&>(context.op().data);
}

void infer_apply(InferContext& context) {
  const Form& form = form_of(context);
  Shape shape = context.shape(0);
  for (int slot = 1; slot <= form.slots; ++slot) {
    shape = merge_shapes(shape, context.shape(slot), "the shapes of the variable and its slots");
  }
  for (int i = 0; i < form.scalar_count(); ++i) {
    with_rank(context.shape(form.scalar(i)), 0,
              cat("the hyperparameter at input ", form.scalar(i)));
  }
  if (form.sparse) {
    require_min_rank(shape, 1, "the variable");
    Shape rows = shape;
    const std::int64_t count = with_rank(context.shape(form.indices()), 1, "the indices")[0];
    if (rows.has_rank()) rows.set(0, count);
    merge_shapes(rows, context.shape(form.gradient()),
                 "the shapes of the indexed rows and the gradient");
  } else {
    shape = merge_shapes(shape, context.shape(form.gradient()),
                         "the shapes of the variable and its gradient");
  }
  if (context.op().traits.returns_variable) context.add_output(context.dtype(0), shape);
}

template <class T>
class Apply {
 public:
  explicit Apply(PrepareContext& context)
      : form_(form_of(context)),
        flag_(form_.flag != nullptr && context.attrs().get_bool(form_.flag)),
        width_(product_of_dims(context.shape(0), form_.sparse ? 1 : 0, context.shape(0).rank())) {
    if (form_.sparse) {
      rows_.emplace(context, form_.indices(), context.shape(form_.indices()),
                    Shape{context.shape(0)[0]});
    }
    if constexpr (std::is_same_v<T, float>) {
      apply_ = kernels::table<kernels::UpdateKernels>().apply_float;
    } else {
      apply_ = kernels::table<kernels::UpdateKernels>().apply_double;
    }
  }

  void operator()(RunContext& run) const { rows_ ? update_rows(run) : update_all(run); }

 private:
  kernels::Update<T> operands(const RunContext& run) const {
    kernels::Update<T> update = {form_.rule, flag_, run.variable<T>(0), {}, {}};
    for (int i = 0; i < form_.slots; ++i) update.slots[i] = run.variable<T>(1 + i);
    for (int i = 0; i < form_.scalar_count(); ++i)
      update.scalars[i] = *run.input<T>(form_.scalar(i));
    return update;
  }

  void update_all(const RunContext& run) const {
    const kernels::Update<T> update = operands(run);
    const T* gradient = run.input<T>(form_.gradient());
    run.parallel_ranges(width_, kCyclesPerElement,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          apply_(update, begin, gradient + begin, end - begin);
                        });
  }

  // One after another, because a row may be named twice.
  void update_rows(const RunContext& run) const {
    const std::int64_t* rows = (*rows_)(run);
    const kernels::Update<T> update = operands(run);
    const T* gradient = run.input<T>(form_.gradient());
    for (std::int64_t i = 0; i < rows_->count(); ++i) {
      apply_(update, rows[i] * width_, gradient + (i * width_), width_);
    }
  }

  Form form_;
  bool flag_;
  std::int64_t width_;  // Of a row, or of the whole variable if the update is dense.
  std::optional<RowFinder> rows_;
  void (*apply_)(const kernels::Update<T>&, std::int64_t, const T*, std::int64_t) = nullptr;
};

Kernel prepare_apply(PrepareContext& context) {
  return dispatch<kFloats>(context.dtype(0),
                           [&]<class T>() -> Kernel { return Apply<T>(context); });
}

void register_form(OpRegistry& registry, const std::string& name, const Form& form) {
  OpDef op = {.name = name,
              .defaults = {{"use_locking", false}},
              .infer = infer_apply,
              .prepare = prepare_apply,
              .gradient = kNoGradient,
              .data = form};
  op.inputs.assign(1 + form.slots, input("T", kFloats).updated());
  op.inputs.insert(op.inputs.end(), form.scalar_count() + 1, input("T", kFloats));
  if (form.sparse)
    op.inputs.insert(op.inputs.begin() + form.indices(), input("Tindices", kIndices));
  if (form.flag != nullptr) op.defaults.set(form.flag, form.flag_default);

  OpDef resource = op;
  resource.name = "Resource" + name;
  registry.add(std::move(resource));
  op.traits.returns_variable = true;
  registry.add(std::move(op));
}

void register_dense_and_sparse(OpRegistry& registry, const std::string& name, Form form) {
  register_form(registry, name, form);
  form.sparse = true;
  register_form(registry, "Sparse" + name, form);
}

}  // namespace

void register_apply_ops(OpRegistry& registry) {
  register_form(registry, "ApplyGradientDescent",
                {.rule = UpdateRule::kGradientDescent, .slots = 0, .scalars_before = 1});
  register_form(
      registry, "ApplyAdam",
      {.rule = UpdateRule::kAdam, .slots = 2, .scalars_before = 6, .flag = "use_nesterov"});
  register_dense_and_sparse(registry, "ApplyMomentum",
                            {.rule = UpdateRule::kMomentum,
                             .slots = 1,
                             .scalars_before = 1,
                             .scalars_after = 1,
                             .flag = "use_nesterov"});
  register_dense_and_sparse(registry, "ApplyRMSProp",
                            {.rule = UpdateRule::kRmsProp, .slots = 2, .scalars_before = 4});
  register_dense_and_sparse(
      registry, "ApplyCenteredRMSProp",
      {.rule = UpdateRule::kCenteredRmsProp, .slots = 3, .scalars_before = 4});
  Form adagrad = {.rule = UpdateRule::kAdagrad,
                  .slots = 1,
                  .scalars_before = 1,
                  .flag = "update_slots",
                  .flag_default = true};
  register_dense_and_sparse(registry, "ApplyAdagrad", adagrad);
  adagrad.scalars_before = 2;  // The first version has no epsilon, which leaves it 0.
  register_dense_and_sparse(registry, "ApplyAdagradV2", adagrad);
}

}  // namespace kiln
