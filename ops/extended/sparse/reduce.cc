// Combining a sparse tensor's entries along axes: SparseReduceSum and SparseReduceMax, with a dense
// or a sparse result, and SparseSoftmax. The zeros between the entries take no part.
#include <algorithm>
#include <any>
#include <cmath>
#include <cstring>
#include <string>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

using ReduceOperation = ElementMath::Update ElementMath::*;

// For each dimension of the result, the input's axis that it comes from.
class ReducedAxes {
 public:
  ReducedAxes(std::int64_t rank, IntSpan axes, bool keep_dims) {
    require(rank <= kMaxRank, "cannot reduce a sparse tensor of rank ", rank, ", past ", kMaxRank);
    bool is_reduced[kMaxRank] = {};
    for (const std::int64_t axis : axes) {
      require(axis >= -rank && axis < rank, "Invalid reduction dimension ", axis,
              ", for input with ", rank, " dimensions.");
      is_reduced[axis < 0 ? axis + rank : axis] = true;
    }
    for (int axis = 0; axis < rank; ++axis) {
      if (keep_dims || !is_reduced[axis]) sources_.push_back(is_reduced[axis] ? kAny : axis);
    }
  }

  int rank() const { return sources_.rank(); }
  // What the result keeps of coordinates or sizes. A reduced axis that is kept gets `filler`.
  void project(IntSpan from, std::int64_t filler, std::int64_t* to) const {
    for (const std::int64_t axis : sources_) *to++ = axis == kAny ? filler : from[axis];
  }
  Shape shape(IntSpan input_shape) const {
    std::int64_t sizes[kMaxRank] = {};
    project(input_shape, 1, sizes);
    return Shape(IntSpan(sizes, rank()));
  }

 private:
  Shape sources_;  // kAny for a reduced axis that is kept.
};

Shape reduced_sparse_shape(const OpContext& context) {
  const std::int64_t rank = sparse_sizes(context, 0).rank;
  require(context.shape(3).rank() <= 1, "the axes must be a scalar or a vector, but have shape ",
          context.shape(3));
  const auto axes = context.ints(3);
  if (rank == kAny || !axes) return Shape::unknown();
  const ReducedAxes reduced(rank, *axes, context.attrs().get_bool("keep_dims"));
  const Shape shape = with_rank(context.shape_from(2), static_cast<int>(rank), "the dense shape");
  return reduced.shape(shape.dims());
}

void infer_reduce_to_dense(InferContext& context) {
  context.add_output(context.dtype(1), reduced_sparse_shape(context));
}

void infer_reduce_to_sparse(InferContext& context) {
  const Shape shape = reduced_sparse_shape(context);
  add_sparse_outputs(context, context.dtype(1), {kAny, shape.has_rank() ? shape.rank() : kAny});
}

// The result's entries, in order, in temporary memory.
struct ReducedEntries {
  explicit ReducedEntries(const KernelArgs& args);

  Shape shape;
  Coordinates indices;
  const std::byte* values;
};

ReducedEntries::ReducedEntries(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  const ReducedAxes reduced(sparse.rank(), args.ints(3), args.attrs().get_bool("keep_dims"));
  sparse.indices.check_bounds(sparse.dense_shape);
  const int rank = reduced.rank();
  std::int64_t* projected = args.temporary(sparse.count() * rank).data();
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    reduced.project(sparse.indices[entry], 0, projected + (entry * rank));
  }

  const ElementMath& math = ElementMath::of(args.dtype(1));
  const ElementMath::Update update = math.*std::any_cast<ReduceOperation>(args.op().data);
  const Coordinates targets = {projected, sparse.count(), rank};
  std::int64_t* distinct = args.temporary(sparse.count() * rank).data();
  std::byte* totals = args.temporary_bytes(sparse.count(), math.size);
  shape = reduced.shape(sparse.dense_shape);
  indices = {distinct, 0, rank};
  values = totals;
  for (const std::int64_t entry : targets.sorted_order(args)) {
    const std::int64_t last = indices.count - 1;
    if (last >= 0 && std::is_eq(compare_coordinates(indices[last], targets[entry]))) {
      update(totals + (last * math.size), sparse.value(entry));
    } else {
      std::ranges::copy(targets[entry], distinct + (indices.count * rank));
      std::memcpy(totals + (indices.count++ * math.size), sparse.value(entry), math.size);
    }
  }
}

void run_reduce_to_dense(const KernelArgs& args) {
  const ReducedEntries entries(args);
  const std::size_t size = size_of(args.dtype(1));
  std::byte* result = args.zeroed_output(0, entries.shape);
  for (std::int64_t entry = 0; entry < entries.indices.count; ++entry) {
    std::memcpy(result + (dense_position(entries.indices[entry], entries.shape.dims()) * size),
                entries.values + (entry * size), size);
  }
}

void run_reduce_to_sparse(const KernelArgs& args) {
  const ReducedEntries entries(args);
  args.set_output(0, {entries.indices.count, entries.indices.rank}, entries.indices.data);
  args.set_output(1, {entries.indices.count}, entries.values);
  args.set_ints_output(2, entries.shape.dims());
}

// With the reduced axes put back at size 1, the gradient broadcasts to the entries.
void differentiate_sparse_sum(GradientContext& context) {
  const Output& shape = context.input(2);
  const Output& axes = context.input(3);
  const Output rank = ops::size(shape);
  const Output times_reduced = ops::unsorted_segment_sum(
      ops::ones_like(axes), ops::where(axes < 0, axes + rank, axes), rank);
  const Output gradient = ops::reshape(context.grad(), ops::where(times_reduced > 0, 1, shape));
  const ops::SparseTensor ones = {context.input(0), ops::ones_like(context.input(1)), shape};
  context.set(1, ops::sparse_multiply(ones, gradient).values);
}

void infer_sparse_softmax(InferContext& context) {
  const SparseSizes sizes = sparse_sizes(context, 0);
  require(sizes.rank == kAny || sizes.rank >= 2, "Input should have rank >= 2, but has rank ",
          sizes.rank);
  context.add_output(context.dtype(1), {sizes.count});
}

template <class T>
void softmax_in_place(std::span<T> row) {
  const T largest = std::ranges::max(row);
  T sum = 0;
  for (T& value : row) {
    value = std::exp(value - largest);
    sum += value;
  }
  for (T& value : row) value /= sum;
}

// As in TensorFlow, the results come in the order of the sorted entries.
void run_sparse_softmax(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  const IntSpan order = sparse.indices.sorted_order(args);
  const auto row_of = [&](std::int64_t i) {
    return sparse.indices[order[i]].first(sparse.rank() - 1);
  };
  std::byte* result = args.output(0, {sparse.count()});
  for (std::int64_t first = 0, end = 0; first < sparse.count(); first = end) {
    for (; end < sparse.count() && std::is_eq(compare_coordinates(row_of(first), row_of(end)));
         ++end) {
      std::memcpy(result + (end * sparse.value_size), sparse.value(order[end]), sparse.value_size);
    }
    dispatch<kFloats>(args.dtype(1), [&]<class T>() {
      softmax_in_place(std::span(reinterpret_cast<T*>(result) + first, end - first));
    });
  }
}

void differentiate_sparse_softmax(GradientContext& context) {
  const Output& indices = context.input(0);
  const Output& shape = context.input(2);
  const Output product = context.grad() * context.output();
  const Output row_sums = ops::sparse_reduce_sum({indices, product, shape}, -1, {.keepdims = true});
  context.set(1,
              product - ops::sparse_multiply({indices, context.output(), shape}, row_sums).values);
}

void add_reduce_ops(OpRegistry& registry, const std::string& name, DTypeSet dtypes,
                    ReduceOperation operation, GradientRule gradient) {
  OpDef op = {.name = name,
              .inputs = {kInt64Input, input("T", dtypes), kInt64Input, input(DType::kInt32)},
              .attrs = {"keep_dims"},
              .defaults = {{"keep_dims", false}},
              .infer = infer_reduce_to_dense,
              .prepare = prepare_with_args<run_reduce_to_dense>,
              .gradient = gradient,
              .data = operation};
  registry.add(op);
  op.name += "Sparse";
  op.infer = infer_reduce_to_sparse;
  op.prepare = prepare_with_args<run_reduce_to_sparse>;
  op.gradient = refuse_gradient;
  registry.add(op);
}

Output add_sparse_reduce(std::string_view type, const ops::SparseTensor& tensor,
                         const Operand& axis, const ops::SparseReduceOptions& options,
                         Location where) {
  const Composite composite(type, sparse_operands(tensor), where);
  const Operand axes = axis.has_value() ? axis : ops::range(ops::size(tensor.dense_shape));
  return add_tensor(type, sparse_operands(tensor, {axes}), {{"keep_dims", options.keepdims}},
                    options.name);
}

}  // namespace

void register_sparse_reduce_ops(OpRegistry& registry) {
  add_reduce_ops(registry, "SparseReduceSum", kRealAndComplex, &ElementMath::add,
                 differentiate_sparse_sum);
  add_reduce_ops(registry, "SparseReduceMax", kNumbers, &ElementMath::maximum, refuse_gradient);
  registry.add({.name = "SparseSoftmax",
                .inputs = {kInt64Input, input("T", kFloats), kInt64Input},
                .infer = infer_sparse_softmax,
                .prepare = prepare_with_args<run_sparse_softmax>,
                .gradient = differentiate_sparse_softmax});
}

namespace ops {

Output sparse_reduce_sum(const SparseTensor& sp_input, const Operand& axis,
                         const SparseReduceOptions& options, Location where) {
  return add_sparse_reduce("SparseReduceSum", sp_input, axis, options, where);
}

Output sparse_reduce_max(const SparseTensor& sp_input, const Operand& axis,
                         const SparseReduceOptions& options, Location where) {
  return add_sparse_reduce("SparseReduceMax", sp_input, axis, options, where);
}

SparseTensor sparse_softmax(const SparseTensor& sp_input, const OpOptions& options,
                            Location where) {
  return {sp_input.indices,
          add_tensor("SparseSoftmax", sparse_operands(sp_input), {}, options.name, where),
          sp_input.dense_shape};
}

}  // namespace ops
}  // namespace kiln
