// MatMul and the BatchMatMuls, and the rewrites that turn a float32 one into a _TiledMatMul, with
// its right operand packed by a _PackMatrices where that pays. The kernels are in matmul_kernel.cc.
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"
#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "ops/common/unbroadcast.h"
#include "ops/kernels/isa.h"
#include "ops/math/matmul_kernel.h"
#include "ops/patterns/patterns.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

constexpr DTypeSet kMultipliable = kSigned | kComplexes;

// Whether each operand is transposed. The batched ops call that adjoint, and also conjugate a
// complex operand; MatMul does not.
struct Transposes {
  bool a;
  bool b;

  struct AttrNames {
    const char* a;
    const char* b;
  };
  static AttrNames names(std::string_view type) {
    return type == "MatMul" ? AttrNames{"transpose_a", "transpose_b"} : AttrNames{"adj_x", "adj_y"};
  }

  static Transposes of(std::string_view type, const Attrs& attrs) {
    return {attrs.get_bool(names(type).a), attrs.get_bool(names(type).b)};
  }
  bool conjugates(std::string_view type, int index) const {
    return type != "MatMul" && (index == 0 ? a : b);
  }
  Attrs attrs(std::string_view type) const { return {{names(type).a, a}, {names(type).b, b}}; }
};

Shape batch_of(const Shape& matrices) {
  return matrices.has_rank() ? sub_shape(matrices, 0, matrices.rank() - 2) : matrices;
}

void infer_matmul(InferContext& context) {
  const std::string& type = context.op().name;
  const auto matrices = [&](int index, std::string_view what) {
    if (type == "MatMul") return with_rank(context.shape(index), 2, what);
    require_min_rank(context.shape(index), 2, what);
    return context.shape(index);
  };
  const Shape a = matrices(0, "the first operand");
  const Shape b = matrices(1, "the second operand");
  const Transposes transposed = Transposes::of(type, context.attrs());
  const std::int64_t a_depth = a[transposed.a ? -2 : -1];
  const std::int64_t b_depth = b[transposed.b ? -1 : -2];
  require(a_depth == b_depth || a_depth == kAny || b_depth == kAny,
          "the inner dimensions must be equal, but are ", a_depth, " and ", b_depth,
          " in the product of ", a, transposed.a ? " transposed" : "", " and ", b,
          transposed.b ? " transposed" : "");
  Shape shape = type == "BatchMatMul"
                    ? merge_shapes(batch_of(a), batch_of(b), "the batch dimensions")
                    : broadcast_shapes(batch_of(a), batch_of(b));
  shape.push_back(a[transposed.a ? -1 : -2]);
  shape.push_back(b[transposed.b ? -2 : -1]);
  const DType dtype =
      type == "BatchMatMulV3" ? context.attrs().get_dtype("Tout") : context.dtype(0);
  require(kMultipliable.contains(widened(dtype)), "the result must be ", kMultipliable.to_string(),
          ", not ", dtype);
  context.add_output(dtype, shape);
}

Kernel prepare_matmul(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const Transposes transposed = Transposes::of(context.op().name, context.attrs());
  const MatMulLayout layout(context.shape(0), context.shape(1), transposed.a, transposed.b);
  if (context.dtype(0) != DType::kFloat32) return prepare_eigen_matmul(context, layout);
  return prepare_tiled_matmul(context, layout, {});
}

Kernel prepare_fused_matmul(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  const Transposes transposed = Transposes::of(context.op().name, attrs);
  return prepare_tiled_matmul(
      context,
      MatMulLayout(context.shape(0), attrs.get_shape("b_shape"), transposed.a, transposed.b),
      {.packed = attrs.get_bool("packed"), .symmetric = attrs.get_bool("symmetric")});
}

// Each element of the result takes one multiply-add for each element of a row of the left operand.
double matmul_cost(const SizedContext& context) {
  const bool transposed = Transposes::of(context.op().name, context.attrs()).a;
  const std::int64_t depth = context.shape(0)[transposed ? -2 : -1];
  return kMultiplyAddCost * known_elements({depth}) * known_elements(context.output_shape(0));
}

double fused_matmul_cost(const SizedContext& context) {
  return matmul_cost(context) + epilogue_cost(context);
}

Kernel prepare_pack_matrices(PrepareContext& context) {
  const Shape& b = context.shape(0);
  const bool transposed = context.attrs().get_bool("transposed");
  kernels::ProductShape shape = {
      .batch = batch_of(b).num_elements(),
      .columns = b[transposed ? -2 : -1],
      .depth = b[transposed ? -1 : -2],
      .right = transposed ? kernels::RightLayout::kTransposed : kernels::RightLayout::kPlain};
  shape.narrow = kernels::is_narrow(shape.depth, shape.columns);
  return [shape, stride = b[-1], isa = kernels::active_isa()](RunContext& run) {
    pack_matrices(shape, isa, {run.input<float>(0), stride, shape.depth * shape.columns},
                  run.output<float>(0), RunWorkers(run));
  };
}

// BatchMatMulV3 casts both operands to the result's dtype, and is then a BatchMatMulV2.
void expand_mixed_dtypes(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  std::vector<Value*> operands = instr.inputs;
  const DType dtype = instr.outputs[0]->dtype();
  for (Value*& operand : operands) {
    if (operand->dtype() != dtype) operand = rewriter.add("Cast", {operand}, {{"DstT", dtype}});
  }
  const Attrs attrs = Transposes::of(instr.op->name, *instr.attrs).attrs("BatchMatMulV2");
  rewriter.replace(instr.outputs[0], rewriter.add("BatchMatMulV2", operands, attrs));
}

// A complex product is four real ones, which the tuned kernels compute.
void expand_complex_matmul(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const std::string& type = instr.op->name;
  const Transposes transposed = Transposes::of(type, *instr.attrs);
  Value* real[2];
  Value* imag[2];
  for (const int i : {0, 1}) {
    real[i] = rewriter.add("Real", {instr.inputs[i]});
    imag[i] = rewriter.add("Imag", {instr.inputs[i]});
    if (transposed.conjugates(type, i)) imag[i] = rewriter.add("Neg", {imag[i]});
  }
  const auto product = [&](Value* a, Value* b) {
    return rewriter.add(type, {a, b}, transposed.attrs(type));
  };
  Value* real_part = rewriter.add("Sub", {product(real[0], real[1]), product(imag[0], imag[1])});
  Value* imag_part = rewriter.add("AddV2", {product(real[0], imag[1]), product(imag[0], real[1])});
  rewriter.replace(instr.outputs[0], rewriter.add("Complex", {real_part, imag_part}));
}

// If `operand` is a Transpose that only swaps the last two axes, replaces it with that op's input
// and flips `transposed`. Says whether it did.
bool absorb_transpose(Rewriter& rewriter, Value*& operand, bool& transposed) {
  const Instr* transpose = operand->made_by("Transpose");
  if (transpose == nullptr || rewriter.fixed_constant(transpose->inputs[1]) == nullptr)
    return false;
  const std::vector<std::int64_t> order = to_ints(*transpose->inputs[1]->constant());
  const std::int64_t rank = std::ssize(order);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (order[axis] != (axis < rank - 2 ? axis : (2 * rank) - 3 - axis)) return false;
  }
  operand = transpose->inputs[0];
  transposed = !transposed;
  return true;
}

void simplify_matmul(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const std::string& type = instr.op->name;
  Transposes transposed = Transposes::of(type, *instr.attrs);
  Value* a = instr.inputs[0];
  Value* b = instr.inputs[1];
  Value* result = instr.outputs[0];
  const Shape shape = result->shape();
  if (shape.rank() == 2 && shape[0] > 1 && shape[1] == 1 && a->invariant && !b->invariant) {
    // W * x for a column x is computed as the row x' * W'. The weights are then the right operand,
    // which is packed once and is wide enough to fill the vectors.
    Value* row = rewriter.add(type, {b, a}, Transposes{!transposed.b, !transposed.a}.attrs(type));
    rewriter.replace(result, rewriter.add("Reshape", {row, rewriter.sizes({shape[0], 1})}));
    return;
  }
  bool absorbed = false;
  while (absorb_transpose(rewriter, a, transposed.a) ||
         absorb_transpose(rewriter, b, transposed.b)) {
    absorbed = true;
  }
  if (absorbed) {
    rewriter.replace(result, rewriter.add(type, {a, b}, transposed.attrs(type)));
  }
}

// These two are SizeRules of the operands' shapes, and of whether each is transposed.
std::int64_t has_many_rows(std::span<const Shape> operands, std::span<const std::int64_t> flags) {
  constexpr std::int64_t kManyRows = 1024;
  const MatMulLayout layout(operands[0], operands[1], flags[0] != 0, flags[1] != 0);
  return layout.rows >= kManyRows && layout.rows >= layout.columns ? 1 : 0;
}

std::int64_t packed_floats(std::span<const Shape> operands, std::span<const std::int64_t> flags) {
  const MatMulLayout layout(operands[0], operands[1], flags[0] != 0, flags[1] != 0);
  return multiply_dims(batch_of(operands[1]).num_elements(), layout.packed_floats());
}

void fuse_matmul(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* a = instr.inputs[0];
  Value* b = instr.inputs[1];
  if (a->dtype() != DType::kFloat32 || a->shape().num_elements() == 0 ||
      b->shape().num_elements() == 0) {
    return;
  }
  const Transposes transposed = Transposes::of(instr.op->name, *instr.attrs);
  const auto decide = [&](SizeRule rule) {
    return rewriter.decide(rule, {a->shape(), b->shape()},
                           {transposed.a ? 1 : 0, transposed.b ? 1 : 0});
  };
  // x * x' and x' * x are symmetric, so half of the result is computed and then mirrored.
  const bool symmetric = a == b && transposed.a != transposed.b;
  // Packing all of `b` pays if it is kept between runs, or serves many rows or many products.
  // Otherwise each task packs its own block, straight into its cache.
  constexpr int kManyUses = 5;
  const bool packed =
      !symmetric &&
      (b->invariant ? !a->invariant : b->uses >= kManyUses || decide(has_many_rows) != 0);
  Attrs attrs = transposed.attrs("_TiledMatMul");
  attrs.set("b_shape", b->shape()).set("packed", packed).set("symmetric", symmetric);
  if (packed) {
    const std::int64_t floats = decide(packed_floats);
    b = rewriter.add("_PackMatrices", {b}, {{"transposed", transposed.b}, {"floats", floats}});
  }
  fuse_product(rewriter, instr, "_TiledMatMul", {a, b}, std::move(attrs),
               symmetric ? WithEpilogue::kNo : WithEpilogue::kAny);
}

// The matrices of `x` one above the other, where their width is known.
Output stack_rows(const Output& x, std::int64_t width) { return ops::reshape(x, {-1, width}); }

void matmul_gradient(GradientContext& context) {
  const Transposes transposed = Transposes::of(context.op().type(), context.attrs());
  const Output grad = context.grad();
  const std::string type = context.op().type();
  // The conjugate of what the op multiplies by.
  const auto operand = [&](int index) {
    Output x = context.input(index);
    if (x.dtype() != grad.dtype()) x = ops::cast(x, grad.dtype());  // Only in BatchMatMulV3.
    return transposed.conjugates(type, index) ? x : conjugate(x);
  };
  const auto set = [&](int index, const Output& gradient) {
    const Output& x = context.input(index);
    Output summed = type == "MatMul" ? gradient : unbroadcast(gradient, x);
    if (transposed.conjugates(type, index)) summed = conjugate(summed);
    context.set(index, x.dtype() == grad.dtype() ? summed : ops::cast(summed, x.dtype()));
  };
  if (context.needs(0)) {
    set(0, transposed.a ? ops::matmul(operand(1), grad, {transposed.b, true})
                        : ops::matmul(grad, operand(1), {false, !transposed.b}));
  }
  if (!context.needs(1)) return;
  Output a = operand(0);
  Output rows = grad;
  const Shape b = context.input(1).shape();
  if (!transposed.a && a.shape().rank() != 2 && b.rank() == 2 && b.num_elements() > 0) {
    // The whole batch shares b. Stacking its matrices gives b's gradient as one product, instead of
    // a product for each matrix and then their sum.
    a = stack_rows(a, b[transposed.b ? 1 : 0]);
    rows = stack_rows(grad, b[transposed.b ? 0 : 1]);
  }
  set(1, transposed.b ? ops::matmul(rows, a, {true, transposed.a})
                      : ops::matmul(a, rows, {!transposed.a, false}));
}

}  // namespace

void register_matmul_ops(OpRegistry& registry) {
  for (const char* type : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    registry.add({.name = type,
                  .inputs = {input("T", kMultipliable), input("T", kMultipliable)},
                  .attrs = {Transposes::names(type).a, Transposes::names(type).b},
                  .defaults = Transposes{false, false}.attrs(type),
                  .infer = infer_matmul,
                  .prepare = prepare_matmul,
                  .cost = matmul_cost,
                  .gradient = matmul_gradient,
                  .rewrites = {.expand = expand_complex_matmul,
                               .expand_for = kComplexes,
                               .simplify = simplify_matmul,
                               .recognize = recognize_summed_products,
                               .fuse = fuse_matmul}});
  }
  registry.add({.name = "BatchMatMulV3",
                .inputs = {input("Ta", kNumbers | kComplexes), input("Tb", kNumbers | kComplexes)},
                .attrs = {"adj_x", "adj_y", "Tout"},
                .defaults = Transposes{false, false}.attrs("BatchMatMulV3"),
                .infer = infer_matmul,
                .cost = matmul_cost,
                .gradient = matmul_gradient,
                .rewrites = {.expand = expand_mixed_dtypes}});
  registry.add(packing_op("_PackMatrices", prepare_pack_matrices));
  registry.add(fused_product_op("_TiledMatMul", prepare_fused_matmul, fused_matmul_cost));
}

namespace ops {

Output matmul(const Operand& a, const Operand& b, const MatMulOptions& options, Location where) {
  const Composite composite("matmul", {a, b}, where);
  const bool plain = shape_of(a).rank() == 2 && shape_of(b).rank() == 2;
  const char* type = plain ? "MatMul" : "BatchMatMulV2";
  require(
      !(options.transpose_a && options.adjoint_a) && !(options.transpose_b && options.adjoint_b),
      where.to_string(), ": matmul takes an operand's transpose or its adjoint, but not both");
  const Transposes transposed = {options.transpose_a || options.adjoint_a,
                                 options.transpose_b || options.adjoint_b};
  const auto operand = [&](const Operand& x, int index, bool adjoint) -> Operand {
    if (!is_complex(dtype_of(x)) || transposed.conjugates(type, index) == adjoint) return x;
    return conjugate(composite.tensor(x));
  };
  return add_tensor(type, {operand(a, 0, options.adjoint_a), operand(b, 1, options.adjoint_b)},
                    transposed.attrs(type), options.name.empty() ? "MatMul" : options.name);
}

}  // namespace ops
}  // namespace kiln
