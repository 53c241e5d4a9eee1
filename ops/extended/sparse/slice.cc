// Joining and cutting sparse tensors: SparseConcat, SparseSlice and SparseSplit.
#include <algorithm>
#include <cstring>

#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

// The inputs are all the indices, then all the values, then all the shapes.
SparseParts concat_parts(int tensor, int tensors) {
  return {tensor, tensors + tensor, (2 * tensors) + tensor};
}

std::int64_t sparse_axis(std::int64_t axis, std::int64_t rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

void infer_sparse_concat(InferContext& context) {
  const int tensors = context.input_count() / 3;
  SparseSizes total = {0, kAny};
  for (int i = 0; i < tensors; ++i) {
    const SparseSizes sizes = sparse_sizes(context, concat_parts(i, tensors));
    total = {add_dims(total.count, sizes.count),
             merge_dims(total.rank, sizes.rank, "the ranks of the tensors")};
  }
  const std::int64_t axis = context.attrs().get_int("concat_dim");
  if (total.rank != kAny) sparse_axis(axis, total.rank);
  add_sparse_outputs(context, context.dtype(tensors), total);
}

void run_sparse_concat(const KernelArgs& args) {
  const int tensors = args.input_count() / 3;
  const SparseInput first(args, concat_parts(0, tensors));
  const std::int64_t rank = first.rank();
  const std::int64_t axis = sparse_axis(args.attrs().get_int("concat_dim"), rank);
  std::int64_t count = 0;
  for (int i = 0; i < tensors; ++i) count += args.shape(i)[0];

  const std::span<std::int64_t> indices = args.temporary(count * rank);
  const std::span<const std::byte*> values = args.temporary<const std::byte*>(count);
  std::int64_t length = 0;
  std::int64_t next = 0;
  for (int i = 0; i < tensors; ++i) {
    const SparseInput part(args, concat_parts(i, tensors));
    for (std::int64_t other = 0; other < rank; ++other) {
      require(other == axis || part.dense_shape[other] == first.dense_shape[other],
              "Input shapes must match except along the axis, but are ", first.dense_shape, " and ",
              part.dense_shape);
    }
    for (std::int64_t entry = 0; entry < part.count(); ++entry, ++next) {
      std::ranges::copy(part.indices[entry], &indices[next * rank]);
      indices[(next * rank) + axis] = scalar::add(part.indices[entry][axis], length);
      values[next] = part.value(entry);
    }
    length = add_dims(length, part.dense_shape[axis]);
  }

  const Coordinates joined = {indices.data(), count, rank};
  SparseWriter writer(args, 0, 1, {count, rank});
  for (const std::int64_t entry : joined.sorted_order(args)) {
    writer.append(joined[entry], values[entry]);
  }
  auto* shape = args.output<std::int64_t>(2, {rank});
  std::ranges::copy(first.dense_shape, shape);
  shape[axis] = length;
}

void infer_sparse_slice(InferContext& context) {
  std::int64_t rank = sparse_sizes(context, 0).rank;
  rank = merge_dims(rank, vector_length(context, 3, "start"), "the rank and the length of start");
  rank = merge_dims(rank, vector_length(context, 4, "size"), "the rank and the length of size");
  add_sparse_outputs(context, context.dtype(1), {kAny, rank});
}

bool is_in_box(IntSpan index, IntSpan start, IntSpan size) {
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    // Unsigned, as the difference may need 64 bits.
    const auto offset = static_cast<std::uint64_t>(scalar::subtract(index[axis], start[axis]));
    if (index[axis] < start[axis] || offset >= static_cast<std::uint64_t>(size[axis])) return false;
  }
  return true;
}

void run_sparse_slice(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  const IntSpan start = args.ints(3);
  const IntSpan size = args.ints(4);
  auto* shape = args.output<std::int64_t>(2, {sparse.rank()});
  for (std::int64_t axis = 0; axis < sparse.rank(); ++axis) {
    require(size[axis] >= 0, "a slice's size must not be negative, but is ", size);
    const std::int64_t length = sparse.dense_shape[axis];
    shape[axis] =
        start[axis] < length - size[axis] ? size[axis] : length - std::min(start[axis], length);
  }
  std::int64_t count = 0;
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    count += is_in_box(sparse.indices[entry], start, size) ? 1 : 0;
  }
  SparseWriter writer(args, 0, 1, {count, sparse.rank()});
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    if (!is_in_box(sparse.indices[entry], start, size)) continue;
    const std::span<std::int64_t> index = writer.append(sparse.indices[entry], sparse.value(entry));
    for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] -= start[axis];
  }
}

void differentiate_sparse_slice(GradientContext& context) {
  context.set(1, add_tensor("SparseSliceGrad", {context.grad(1), context.input(0), context.input(3),
                                                context.output(0)}));
}

void infer_slice_gradient(InferContext& context) {
  const Shape whole = with_rank(context.shape(1), 2, "input_indices");
  merge_dims(sparse_sizes(context, {3, 0, 2}).rank, whole[1],
             "the ranks of the input and the slice");
  context.add_output(context.dtype(0), {whole[0]});
}

// The slice's entries are in the same order as in the whole.
void run_slice_gradient(const KernelArgs& args) {
  const Coordinates whole = Coordinates::of(args, 1);
  const IntSpan start = args.ints(2);
  const Coordinates part = Coordinates::of(args, 3);
  const std::size_t size = size_of(args.dtype(0));
  std::byte* result = args.zeroed_output(0, {whole.count});
  std::int64_t next = 0;
  for (std::int64_t entry = 0; entry < whole.count && next < part.count; ++entry) {
    bool is_same = true;
    for (std::int64_t axis = 0; axis < whole.rank; ++axis) {
      is_same &= whole[entry][axis] == scalar::add(part[next][axis], start[axis]);
    }
    if (is_same) std::memcpy(result + (entry * size), args.input(0) + (next++ * size), size);
  }
  require(next == part.count, "entry ", next, " of the slice is not among the input's entries");
}

void infer_sparse_split(InferContext& context) {
  const int parts = output_count_attr(context, "num_split", 1);
  with_rank(context.shape(0), 0, "split_dim");
  const std::int64_t rank = sparse_sizes(context, 1).rank;
  for (int i = 0; i < parts; ++i) context.add_output(DType::kInt64, {kAny, rank});
  for (int i = 0; i < parts; ++i) context.add_output(context.dtype(2), {kAny});
  for (int i = 0; i < parts; ++i) context.add_output(DType::kInt64, {rank});
}

void run_sparse_split(const KernelArgs& args) {
  const SparseInput sparse(args, 1);
  const int parts = args.output_count() / 3;
  const std::int64_t axis = sparse_axis(args.ints(0)[0], sparse.rank());
  const std::int64_t length = sparse.dense_shape[axis];
  require(parts <= length, "num_split must be between 1 and the size of the axis, ", length,
          ", but is ", parts);
  sparse.indices.check_bounds(sparse.dense_shape);

  // The first parts are longer by 1, to use up the remainder.
  const std::span<std::int64_t> starts = args.temporary(parts + 1);
  for (int i = 0; i <= parts; ++i) {
    starts[i] = (i * (length / parts)) + std::min<std::int64_t>(i, length % parts);
  }
  const std::span<std::int64_t> part_of = args.temporary(sparse.count());
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    part_of[entry] =
        std::ranges::upper_bound(starts, sparse.indices[entry][axis]) - starts.begin() - 1;
  }
  IntSpan entries = Coordinates{part_of.data(), sparse.count(), 1}.sorted_order(args);
  for (int i = 0; i < parts; ++i) {
    std::int64_t count = 0;
    while (count < std::ssize(entries) && part_of[entries[count]] == i) ++count;
    SparseWriter writer(args, i, parts + i, {count, sparse.rank()});
    for (const std::int64_t entry : entries.first(count)) {
      writer.append(sparse.indices[entry], sparse.value(entry))[axis] -= starts[i];
    }
    entries = entries.subspan(count);
    auto* shape = args.output<std::int64_t>((2 * parts) + i, {sparse.rank()});
    std::ranges::copy(sparse.dense_shape, shape);
    shape[axis] = starts[i + 1] - starts[i];
  }
}

}  // namespace

void register_sparse_slice_ops(OpRegistry& registry) {
  constexpr Param kValues = input("T", kByteCopyable);
  constexpr Param kInt64List = input_list(nullptr, "N", kInt64Input.dtypes);
  registry.add({.name = "SparseConcat",
                .inputs = {kInt64List, input_list("T", "N", kByteCopyable), kInt64List},
                .attrs = {"concat_dim"},
                .infer = infer_sparse_concat,
                .prepare = prepare_with_args<run_sparse_concat>,
                .gradient = kNoGradient});
  registry.add({.name = "SparseSlice",
                .inputs = {kInt64Input, kValues, kInt64Input, kInt64Input, kInt64Input},
                .infer = infer_sparse_slice,
                .prepare = prepare_with_args<run_sparse_slice>,
                .gradient = differentiate_sparse_slice});
  registry.add({.name = "SparseSliceGrad",
                .inputs = {input("T", kRealAndComplex), kInt64Input, kInt64Input, kInt64Input},
                .infer = infer_slice_gradient,
                .prepare = prepare_with_args<run_slice_gradient>,
                .gradient = refuse_gradient});
  registry.add({.name = "SparseSplit",
                .inputs = {kInt64Input, kInt64Input, kValues, kInt64Input},
                .attrs = {"num_split"},
                .infer = infer_sparse_split,
                .prepare = prepare_with_args<run_sparse_split>,
                .gradient = refuse_gradient});
}

namespace ops {

SparseTensor sparse_concat(const std::vector<SparseTensor>& sp_inputs, std::int64_t axis,
                           const OpOptions& options, Location where) {
  // TensorFlow's op takes at least two.
  if (sp_inputs.size() == 1) return sparse_reorder(sp_inputs[0], options, where);
  return sparse_result(add_op("SparseConcat", parts_by_kind(sp_inputs), {{"concat_dim", axis}},
                              options.name, where));
}

SparseTensor sparse_slice(const SparseTensor& sp_input, const Operand& start, const Operand& size,
                          const OpOptions& options, Location where) {
  return sparse_result(
      add_op("SparseSlice", sparse_operands(sp_input, {start, size}), {}, options.name, where));
}

std::vector<SparseTensor> sparse_split(const SparseTensor& sp_input, std::int64_t num_split,
                                       const Operand& axis, const OpOptions& options,
                                       Location where) {
  const std::vector<Output> outputs =
      add_op("SparseSplit", {axis, sp_input.indices, sp_input.values, sp_input.dense_shape},
             {{"num_split", num_split}}, options.name, where)
          .outputs();
  std::vector<SparseTensor> parts;
  for (std::int64_t i = 0; i < num_split; ++i) {
    parts.push_back({outputs[i], outputs[num_split + i], outputs[(2 * num_split) + i]});
  }
  return parts;
}

}  // namespace ops
}  // namespace kiln
