// Updating part of a variable: ScatterAdd, ScatterNdAdd and their like, with their Resource twins.
//
// ScatterAdd with the indices [2 0 2] and the updates [1 2 3] makes [0 0 0] into [2 0 4]. Updates
// are applied in order, so for ScatterUpdate the last of a repeated index wins.
#include "kiln/ops/scatter.h"

#include <algorithm>
#include <type_traits>

#include "ops/common/cost_rules.h"
#include "ops/common/rows.h"
#include "ops/common/scalar_math.h"
#include "ops/state/state_ops.h"

namespace kiln {
namespace {

enum class Combine : std::uint8_t { kUpdate, kAdd, kSub, kMul, kDiv, kMin, kMax };

struct ScatterForm {
  Combine combine;
  bool nd;  // Whether the indices' last axis holds coordinates; else each index names a row.
};

const ScatterForm& scatter_form_of(const OpContext& context) {
  return std::any_cast<const ScatterForm&>(context.op().data);
}

NdIndexing indexing_of(const OpContext& context) {
  // An index of a row is a tuple of one coordinate.
  const Shape& indices = context.shape(1);
  return {context.shape(0), scatter_form_of(context).nd ? indices : concat_shapes(indices, {1})};
}

void check_updates(const InferContext& context) {
  require_min_rank(context.shape(0), 1, "the variable");
  const NdIndexing indexing = indexing_of(context);
  if (!scatter_form_of(context).nd && context.shape(2).rank() == 0) return;
  merge_shapes(concat_shapes(indexing.positions, indexing.row), context.shape(2),
               "the shapes of the indexed slices and the updates");
}

void infer_scatter(InferContext& context) {
  ignores_bad_indices(context.attrs());
  check_updates(context);
  if (context.op().traits.returns_variable) context.add_output(context.dtype(0), context.shape(0));
}

template <Combine kCombine, class T>
T combined(T old, T update) {
  if constexpr (kCombine == Combine::kAdd) return scalar::add(old, update);
  if constexpr (kCombine == Combine::kSub) return scalar::subtract(old, update);
  if constexpr (kCombine == Combine::kMul) return scalar::multiply(old, update);
  if constexpr (kCombine == Combine::kDiv) {
    // The lowest integer divided by -1 overflows.
    return std::is_signed_v<T> && update == T(-1) ? scalar::negate(old) : old / update;
  }
  if constexpr (!ComplexNumber<T>) {
    if constexpr (kCombine == Combine::kMin) return scalar::minimum(old, update);
    if constexpr (kCombine == Combine::kMax) return scalar::maximum(old, update);
  }
  return update;
}

// `stride` is 0 for an update that is one scalar, and otherwise 1.
using CombineFn = void (*)(void* slice, const void* updates, std::int64_t stride,
                           std::int64_t count);

template <Combine kCombine, class T>
void combine_slice(void* slice, const void* updates, std::int64_t stride, std::int64_t count) {
  auto* to = static_cast<T*>(slice);
  const auto* from = static_cast<const T*>(updates);
  for (std::int64_t i = 0; i < count; ++i) to[i] = combined<kCombine>(to[i], from[i * stride]);
}

CombineFn combine_fn(Combine combine, DType dtype) {
  if (combine == Combine::kUpdate) {
    return dispatch<kByteCopyable>(
        dtype, []<class T>() -> CombineFn { return combine_slice<Combine::kUpdate, T>; });
  }
  return dispatch < kNumbers |
         kComplexes > (dtype, [&]<class T>() {
           constexpr CombineFn kInOrder[] = {
               combine_slice<Combine::kUpdate, T>, combine_slice<Combine::kAdd, T>,
               combine_slice<Combine::kSub, T>,    combine_slice<Combine::kMul, T>,
               combine_slice<Combine::kDiv, T>,    combine_slice<Combine::kMin, T>,
               combine_slice<Combine::kMax, T>};
           return kInOrder[static_cast<int>(combine)];
         });
}

// Only the indexed rows are touched, however large the variable is.
double scatter_cost(const SizedContext& context) {
  const NdIndexing indexing = indexing_of(context);
  return known_elements(indexing.positions) * known_elements(indexing.row);
}

class Scatter {
 public:
  Scatter(PrepareContext& context, const NdIndexing& indexing)
      : combine_(combine_fn(scatter_form_of(context).combine, context.dtype(0))),
        dtype_(context.dtype(0)),
        rows_(context, 1, indexing.positions, indexing.indexed),
        width_(indexing.row.num_elements()),
        update_stride_(context.shape(2).rank() == 0 ? 0 : 1),
        divisors_to_check_(scatter_form_of(context).combine == Combine::kDiv &&
                                   kIntegers.contains(dtype_)
                               ? context.shape(2).num_elements()
                               : 0) {}

  void operator()(RunContext& run) const {
    const std::int64_t* rows = rows_(run);
    if (divisors_to_check_ > 0) check_divisors(run);
    if (width_ == 0) return;
    std::byte* variable = run.variable(0);
    const auto slice_bytes = static_cast<std::int64_t>(width_ * size_of(dtype_));
    for (std::int64_t i = 0; i < rows_.count(); ++i) {
      if (rows[i] == RowFinder::kNoRow) continue;
      combine_(variable + (rows[i] * slice_bytes),
               run.input(2) + (i * update_stride_ * slice_bytes), update_stride_, width_);
    }
  }

 private:
  void check_divisors(const RunContext& run) const {
    dispatch<kIntegers>(dtype_, [&]<class T>() {
      const T* end = run.input<T>(2) + divisors_to_check_;
      require(std::find(run.input<T>(2), end, 0) == end, "integer division by zero");
    });
  }

  CombineFn combine_;
  DType dtype_;
  RowFinder rows_;
  std::int64_t width_;
  std::int64_t update_stride_;
  std::int64_t divisors_to_check_;
};

void register_scatter(OpRegistry& registry, const std::string& name, ScatterForm form) {
  const bool copies = form.combine == Combine::kUpdate;
  const bool compares = form.combine == Combine::kMin || form.combine == Combine::kMax;
  std::vector<const char*> attrs;
  if (form.nd) attrs.push_back("bad_indices_policy");
  const auto definition = [&](const std::string& op_name, const char* type_attr) {
    const Param values = input(type_attr, copies     ? kByteCopyable
                                          : compares ? kNumbers
                                                     : kNumbers | kComplexes);
    return OpDef{.name = op_name,
                 .inputs = {values.updated(), input("Tindices", kIndices), values},
                 .attrs = attrs,
                 .infer = infer_scatter,
                 .prepare = [](PrepareContext& context) -> Kernel {
                   return Scatter(context, indexing_of(context));
                 },
                 .cost = scatter_cost,
                 .gradient = kNoGradient,
                 .data = form};
  };
  OpDef reference = definition(name, "T");
  reference.defaults.set("use_locking", copies);
  reference.traits.returns_variable = true;
  registry.add(std::move(reference));

  OpDef resource = definition("Resource" + name, form.nd ? "T" : "dtype");
  if (form.nd) resource.defaults.set("use_locking", true);
  registry.add(std::move(resource));
}

Output add_scatter(const std::string& type, const OperandList& inputs,
                   const ops::OpOptions& options, Location where) {
  return add_variable_update(type, "Resource" + type, inputs, {}, options.name, where);
}

}  // namespace

void register_scatter_update_ops(OpRegistry& registry) {
  register_scatter(registry, "ScatterUpdate", {.combine = Combine::kUpdate, .nd = false});
  register_scatter(registry, "ScatterAdd", {.combine = Combine::kAdd, .nd = false});
  register_scatter(registry, "ScatterSub", {.combine = Combine::kSub, .nd = false});
  register_scatter(registry, "ScatterMul", {.combine = Combine::kMul, .nd = false});
  register_scatter(registry, "ScatterDiv", {.combine = Combine::kDiv, .nd = false});
  register_scatter(registry, "ScatterMin", {.combine = Combine::kMin, .nd = false});
  register_scatter(registry, "ScatterMax", {.combine = Combine::kMax, .nd = false});
  register_scatter(registry, "ScatterNdUpdate", {.combine = Combine::kUpdate, .nd = true});
  register_scatter(registry, "ScatterNdAdd", {.combine = Combine::kAdd, .nd = true});
  register_scatter(registry, "ScatterNdSub", {.combine = Combine::kSub, .nd = true});
  register_scatter(registry, "ScatterNdMin", {.combine = Combine::kMin, .nd = true});
  register_scatter(registry, "ScatterNdMax", {.combine = Combine::kMax, .nd = true});
}

namespace ops {

Output scatter_update(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options, Location where) {
  return add_scatter("ScatterUpdate", {variable, indices, updates}, options, where);
}

Output scatter_add(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterAdd", {variable, indices, updates}, options, where);
}

Output scatter_sub(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterSub", {variable, indices, updates}, options, where);
}

Output scatter_mul(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterMul", {variable, indices, updates}, options, where);
}

Output scatter_div(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterDiv", {variable, indices, updates}, options, where);
}

Output scatter_min(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterMin", {variable, indices, updates}, options, where);
}

Output scatter_max(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options, Location where) {
  return add_scatter("ScatterMax", {variable, indices, updates}, options, where);
}

Output scatter_nd_update(const Variable& variable, const Operand& indices, const Operand& updates,
                         const OpOptions& options, Location where) {
  return add_scatter("ScatterNdUpdate", {variable, indices, updates}, options, where);
}

Output scatter_nd_add(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options, Location where) {
  return add_scatter("ScatterNdAdd", {variable, indices, updates}, options, where);
}

Output scatter_nd_sub(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options, Location where) {
  return add_scatter("ScatterNdSub", {variable, indices, updates}, options, where);
}

}  // namespace ops
}  // namespace kiln
