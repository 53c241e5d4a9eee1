// SparseTensorDenseMatMul, the product of a sparse and a dense matrix; and SparseMatMul, which
// despite its name takes two dense ones, with a hint that they hold many zeros.
#include <cstring>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/complex.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

Shape product_shape(const Shape& a, bool transpose_a, const Shape& b, bool transpose_b) {
  const Shape left = with_rank(a, 2, "the first matrix");
  const Shape right = with_rank(b, 2, "the second matrix");
  merge_dims(left[transpose_a ? 0 : 1], right[transpose_b ? 1 : 0], "the inner dimensions");
  return {left[transpose_a ? 1 : 0], right[transpose_b ? 0 : 1]};
}

void infer_sparse_product(InferContext& context) {
  merge_dims(sparse_sizes(context, 0).rank, 2, "the ranks of the sparse tensor and of a matrix");
  const Attrs& attrs = context.attrs();
  context.add_output(context.dtype(1),
                     product_shape(context.shape_from(2), attrs.get_bool("adjoint_a"),
                                   context.shape(3), attrs.get_bool("adjoint_b")));
}

// The conjugate transpose of input 3, so that the product reads whole rows.
const std::byte* adjoint_of_dense(const KernelArgs& args, const ElementMath& math) {
  const Shape& shape = args.shape(3);
  const std::int64_t count = shape.num_elements();
  std::byte* adjoint = args.temporary_bytes(count, math.size);
  for (std::int64_t i = 0; i < count; ++i) {
    std::byte* target = adjoint + ((((i % shape[1]) * shape[0]) + (i / shape[1])) * math.size);
    std::memcpy(target, args.input(3) + (i * math.size), math.size);
    math.conjugate(target);
  }
  return adjoint;
}

// Each entry adds a multiple of one row of the dense matrix to one row of the result.
void run_sparse_product(const KernelArgs& args) {
  const SparseInput a(args, 0);
  const bool adjoint_a = args.attrs().get_bool("adjoint_a");
  const bool adjoint_b = args.attrs().get_bool("adjoint_b");
  const Shape shape = product_shape(Shape(a.dense_shape), adjoint_a, args.shape(3), adjoint_b);
  std::byte* result = args.zeroed_output(0, shape);
  if (shape.num_elements() == 0) return;
  a.indices.check_bounds(a.dense_shape);

  const ElementMath& math = ElementMath::of(args.dtype(1));
  const std::byte* b = adjoint_b ? adjoint_of_dense(args, math) : args.input(3);
  const std::size_t row_bytes = shape[1] * math.size;
  std::byte* factor = args.temporary_bytes(1, math.size);
  for (std::int64_t entry = 0; entry < a.count(); ++entry) {
    std::memcpy(factor, a.value(entry), math.size);
    if (adjoint_a) math.conjugate(factor);
    const IntSpan index = a.indices[entry];
    math.add_scaled_row(result + (index[adjoint_a ? 1 : 0] * row_bytes), factor,
                        b + (index[adjoint_a ? 0 : 1] * row_bytes), shape[1]);
  }
}

double sparse_product_cost(const SizedContext& context) {
  const std::int64_t width = context.shape(3)[context.attrs().get_bool("adjoint_b") ? 0 : 1];
  return 2 * static_cast<double>(context.shape(1)[0]) * static_cast<double>(width);
}

void differentiate_sparse_product(GradientContext& context) {
  const bool adjoint_a = context.attrs().get_bool("adjoint_a");
  const bool adjoint_b = context.attrs().get_bool("adjoint_b");
  const auto oriented = [&](const Output& x) {
    return adjoint_b ? conjugate(ops::transpose(x, {1, 0})) : x;
  };
  if (context.needs(1)) {
    const auto rows_of = [&](const Output& matrix, int axis) {
      return ops::gather(matrix, ops::gather(context.input(0), axis, {.axis = 1}));
    };
    const Output gradient =
        ops::reduce_sum(rows_of(context.grad(), adjoint_a ? 1 : 0) *
                            conjugate(rows_of(oriented(context.input(3)), adjoint_a ? 0 : 1)),
                        1);
    context.set(1, adjoint_a ? conjugate(gradient) : gradient);
  }
  if (context.needs(3)) {
    const OperandList inputs = {context.input(0), context.input(1), context.input(2),
                                context.grad()};
    context.set(
        3, oriented(add_tensor("SparseTensorDenseMatMul", inputs, {{"adjoint_a", !adjoint_a}})));
  }
}

void infer_hinted_product(InferContext& context) {
  const Attrs& attrs = context.attrs();
  context.add_output(DType::kFloat32,
                     product_shape(context.shape(0), attrs.get_bool("transpose_a"),
                                   context.shape(1), attrs.get_bool("transpose_b")));
}

void expand_hinted_product(Rewriter& rewriter, Instr& instr) {
  std::vector<Value*> operands = instr.inputs;
  for (Value*& operand : operands) {
    if (operand->dtype() == DType::kFloat32) continue;
    operand = rewriter.add("Cast", {operand}, {{"DstT", DType::kFloat32}});
  }
  const Attrs attrs = {{"transpose_a", instr.attrs->get_bool("transpose_a")},
                       {"transpose_b", instr.attrs->get_bool("transpose_b")}};
  rewriter.replace(instr.outputs[0], rewriter.add("MatMul", operands, attrs));
}

void differentiate_hinted_product(GradientContext& context) {
  const bool transposed[] = {context.attrs().get_bool("transpose_a"),
                             context.attrs().get_bool("transpose_b")};
  const auto cast = [](const Output& x, DType dtype) {
    return x.dtype() == dtype ? x : ops::cast(x, dtype);
  };
  for (const int side : {0, 1}) {
    if (!context.needs(side)) continue;
    const Output other = cast(context.input(1 - side), DType::kFloat32);
    const Output gradient =
        side == 0 ? ops::matmul(context.grad(), other, {.transpose_b = !transposed[1]})
                  : ops::matmul(other, context.grad(), {.transpose_a = !transposed[0]});
    context.set(side, cast(transposed[side] ? ops::transpose(gradient, {1, 0}) : gradient,
                           context.input(side).dtype()));
  }
}

}  // namespace

void register_sparse_matmul_ops(OpRegistry& registry) {
  constexpr Param kValues = input("T", kRealAndComplex);
  registry.add({.name = "SparseTensorDenseMatMul",
                .inputs = {input("Tindices", kIndices), kValues, kInt64Input, kValues},
                .attrs = {"adjoint_a", "adjoint_b"},
                .defaults = {{"adjoint_a", false}, {"adjoint_b", false}},
                .infer = infer_sparse_product,
                .prepare = prepare_with_args<run_sparse_product>,
                .cost = sparse_product_cost,
                .gradient = differentiate_sparse_product});
  constexpr DTypeSet kFactors = DTypeSet::of({DType::kFloat32, DType::kBFloat16});
  registry.add({.name = "SparseMatMul",
                .inputs = {input("Ta", kFactors), input("Tb", kFactors)},
                .attrs = {"transpose_a", "transpose_b"},
                .ignored_attrs = {"a_is_sparse", "b_is_sparse"},
                .defaults = {{"transpose_a", false}, {"transpose_b", false}},
                .infer = infer_hinted_product,
                .gradient = differentiate_hinted_product,
                .rewrites = {.expand = expand_hinted_product}});
}

namespace ops {

Output sparse_tensor_dense_matmul(const SparseTensor& a, const Operand& b,
                                  const SparseMatMulOptions& options, Location where) {
  return add_tensor("SparseTensorDenseMatMul", sparse_operands(a, {b}),
                    {{"adjoint_a", options.adjoint_a}, {"adjoint_b", options.adjoint_b}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
