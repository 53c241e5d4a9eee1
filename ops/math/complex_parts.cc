// Complex, Real, Imag, ComplexAbs, Angle and Conj.
#include <complex>
#include <numbers>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/complex.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/math/elementwise.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// Like loops(), for a lambda of one complex operand whose result may be of any type.
template <class F>
constexpr PortableLoops part_loops(F /*function*/) {
  return {.dtypes = kComplexes, .arity = 1, .for_dtype = [](DType dtype) {
            return dispatch<kComplexes>(
                dtype, []<class T>() -> kernels::Loop { return portable_loop<F, T>; });
          }};
}

Output as_complex(const Output& x) { return ops::cast(x, complex_dtype(x.dtype())); }

constexpr ElementwiseOp kComplexParts[] = {
    {.name = "Complex",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> std::complex<T> { return {x, y}; }),
     .partials = {[](const Backward& b) { return ops::real(b.grad); },
                  [](const Backward& b) { return ops::imag(b.grad); }}},
    {.name = "Real",
     .loops = part_loops([](auto z) { return z.real(); }),
     .partials = {[](const Backward& b) { return as_complex(b.grad); }}},
    {.name = "Imag",
     .loops = part_loops([](auto z) { return z.imag(); }),
     .partials = {[](const Backward& b) { return ops::complex(0, b.grad); }}},
    {.name = "ComplexAbs",
     .loops = part_loops([](auto z) { return std::abs(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return ops::divide_no_nan(as_complex(b.grad) * b.x, as_complex(b.result));
     }}},
    {.name = "Angle",
     .loops = part_loops([](auto z) { return std::arg(z); }),
     .cycles = 2 * kTranscendental,
     .partials = {[](const Backward& b) { return ops::complex(0, b.grad) / conjugate(b.x); }}},
};

void simplify_conjugate(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (const Instr* inner = instr.inputs[0]->made_by("Conj")) {
    replace_result(rewriter, instr, inner->inputs[0]);
  }
}

constexpr ElementwiseOp kConjugate = {
    .name = "Conj",
    .loops = part_loops([](auto z) { return std::conj(z); }),
    .partials = {[](const Backward& b) { return conjugate(b.grad); }},
    .simplify = simplify_conjugate};

// The real dtype of a complex one, and the other way round.
DType counterpart(DType dtype) {
  return is_complex(dtype) ? real_dtype(dtype) : complex_dtype(dtype);
}

void infer_complex_part(InferContext& context) {
  require_dtype(context.dtype(0), kFloats | kComplexes);
  const DType dtype = counterpart(context.dtype(0));
  if (context.attrs().has("Tout")) {
    const DType asked = context.attrs().get_dtype("Tout");
    require(asked == dtype, "Tout must be ", dtype, " for ", context.dtype(0), ", but is ", asked);
  }
  context.add_output(dtype,
                     broadcast_shapes(context.shape(0), context.shape(context.input_count() - 1)));
}

Output add_part(const char* type, const Operand& input, const ops::OpOptions& options,
                Location where) {
  return add_tensor(type, {input}, {{"Tout", real_dtype(dtype_of(input))}}, options.name, where);
}

Output unchanged(const char* what, const Operand& input, const ops::OpOptions& options,
                 Location where) {
  const Composite composite(what, {input}, options.name, where);
  return composite.result(composite.tensor(input));
}

}  // namespace

void register_complex_part_ops(OpRegistry& registry) {
  for (const ElementwiseOp& op : kComplexParts) {
    OpDef part = define_elementwise(op);
    part.attrs = {"Tout"};
    part.infer = infer_complex_part;
    registry.add(std::move(part));
  }
  registry.add(define_elementwise(kConjugate));
}

namespace ops {

Output complex(const Operand& real, const Operand& imag, const OpOptions& options, Location where) {
  const Composite composite("Complex", {real, imag}, where);
  const bool is_double = dtype_of(real) == DType::kFloat64 || dtype_of(imag) == DType::kFloat64;
  return add_tensor("Complex", {real, imag},
                    {{"Tout", is_double ? DType::kComplex128 : DType::kComplex64}}, options.name);
}

Output real(const Operand& input, const OpOptions& options, Location where) {
  const Composite composite("Real", {input}, where);
  return is_complex(dtype_of(input)) ? add_part("Real", input, options, where)
                                     : unchanged("Real", input, options, where);
}

Output imag(const Operand& input, const OpOptions& options, Location where) {
  const Composite composite("Imag", {input}, where);
  return is_complex(dtype_of(input)) ? add_part("Imag", input, options, where)
                                     : zeros_like(input, {.name = options.name});
}

Output angle(const Operand& input, const OpOptions& options, Location where) {
  const Composite composite("Angle", {input}, where);
  if (is_complex(dtype_of(input))) return add_part("Angle", input, options, where);
  const Output x = composite.tensor(input);
  return ops::where(x < 0, std::numbers::pi, zeros_like(x), options);
}

Output conj(const Operand& x, const OpOptions& options, Location where) {
  const Composite composite("Conj", {x}, where);
  return is_complex(dtype_of(x)) ? add_elementwise("Conj", {&x}, options, where)
                                 : unchanged("Conj", x, options, where);
}

}  // namespace ops
}  // namespace kiln
