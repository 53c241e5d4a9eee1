// Quotients and remainders.
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/operand_access.h"
#include "ops/common/scalar_math.h"
#include "ops/math/elementwise.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

// Rounds an integer quotient towards zero. The lowest integer over -1 wraps around to itself.
template <class T>
T quotient(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    require(y != 0, "Integer division by zero");
    if (scalar::is_negative(y) && y + 1 == 0) return scalar::negate(x);
  }
  return x / y;
}

template <class T>
T truncated_remainder(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(x, y);
  } else {
    return scalar::subtract(x, scalar::multiply(quotient(x, y), y));
  }
}

// Whether rounding the quotient down differs from rounding it towards zero.
template <class T>
bool was_rounded_up(T remainder, T y) {
  return remainder != 0 && scalar::is_negative(remainder) != scalar::is_negative(y);
}

template <class T>
T truncated_quotient(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) return std::trunc(x / y);
  return quotient(x, y);
}

template <class T>
T floored_quotient(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) return std::floor(x / y);
  return quotient(x, y) - (was_rounded_up(truncated_remainder(x, y), y) ? 1 : 0);
}

template <class T>
T floored_remainder(T x, T y) {
  const T remainder = truncated_remainder(x, y);
  return was_rounded_up(remainder, y) ? remainder + y : remainder;
}

void drop_division_by_one(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (is_filled_with(rewriter, *instr.inputs[1], 1))
    replace_result(rewriter, instr, instr.inputs[0]);
}

// Dividing twice keeps the square of y from overflowing.
constexpr std::array<Partial, 3> kQuotientPartials = {
    [](const Backward& b) { return b.grad / conjugate(b.y); },
    [](const Backward& b) { return b.grad * conjugate(-b.x / b.y / b.y); }};

constexpr ElementwiseOp kDivisionOps[] = {
    {.name = "RealDiv",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return x / y; }),
     .fast = &Fast::div,
     .complex = complex_loops([](Complex128 x, Complex128 y) { return x / y; }),
     .cycles = kDivision,
     .partials = kQuotientPartials,
     .simplify = drop_division_by_one},
    {.name = "Div",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return quotient(x, y); }),
     .fast = &Fast::div,
     .complex = complex_loops([](Complex128 x, Complex128 y) { return x / y; }),
     .cycles = kDivision,
     .integers_can_fail = true,
     .partials = kQuotientPartials,
     .simplify = drop_division_by_one},
    {.name = "DivNoNan",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return y == 0 ? 0 : x / y; }),
     .fast = &Fast::div_no_nan,
     .complex =
         complex_loops([](Complex128 x, Complex128 y) { return y == 0.0 ? Complex128() : x / y; }),
     .cycles = kDivision,
     .partials = {[](const Backward& b) { return ops::divide_no_nan(b.grad, conjugate(b.y)); },
                  [](const Backward& b) {
                    return b.grad *
                           conjugate(ops::divide_no_nan(ops::divide_no_nan(-b.x, b.y), b.y));
                  }},
     .simplify = drop_division_by_one},
    {.name = "FloorDiv",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return floored_quotient(x, y); }),
     .fast = &Fast::floor_div,
     .cycles = 2 * kDivision,
     .integers_can_fail = true},
    {.name = "TruncateDiv",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return truncated_quotient(x, y); }),
     .fast = &Fast::truncate_div,
     .cycles = 2 * kDivision,
     .integers_can_fail = true},
    {.name = "FloorMod",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return floored_remainder(x, y); }),
     .fast = &Fast::floor_mod,
     .cycles = kTranscendental,
     .integers_can_fail = true,
     .partials = {[](const Backward& b) { return b.grad; },
                  [](const Backward& b) { return b.grad * -ops::floordiv(b.x, b.y); }}},
    {.name = "TruncateMod",
     .alias = "Mod",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return truncated_remainder(x, y); }),
     .fast = &Fast::truncate_mod,
     .cycles = kTranscendental,
     .integers_can_fail = true,
     .partials = {[](const Backward& b) { return b.grad; },
                  [](const Backward& b) { return b.grad * -ops::truncatediv(b.x, b.y); }}},
};

// The dtype that both operands take: a plain number takes that of the tensor beside it.
DType common_dtype(const Operand& x, const Operand& y) {
  return dtype_of(OperandAccess::fixed_dtype(x) ? x : y);
}

}  // namespace

void register_division_ops(OpRegistry& registry) { register_elementwise(registry, kDivisionOps); }

namespace ops {

Output divide(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  const DType dtype = common_dtype(x, y);
  if (!kAllIntegers.contains(dtype)) {
    return add_elementwise("RealDiv", {&x, &y}, options, where, "truediv");
  }
  const Composite composite("RealDiv", {x, y}, where);
  // As in TensorFlow, integers of up to 16 bits divide as float32, and wider ones as float64.
  const DType real = size_of(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
  const auto as_real = [&](const Operand& operand) {
    const Output tensor = composite.tensor(operand, dtype);
    require(tensor.dtype() == dtype, where.to_string(), ": cannot divide with both ", dtype,
            " and ", tensor.dtype(), "; cast one of them");
    return cast(tensor, real);
  };
  const Operand numerator = as_real(x);
  const Operand denominator = as_real(y);
  return add_elementwise("RealDiv", {&numerator, &denominator}, options, where, "truediv");
}

Output truediv(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return divide(x, y, options, where);
}

Output div(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise(kAllIntegers.contains(common_dtype(x, y)) ? "FloorDiv" : "RealDiv",
                         {&x, &y}, options, where, "div");
}

Output realdiv(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("RealDiv", {&x, &y}, options, where);
}

Output divide_no_nan(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("DivNoNan", {&x, &y}, options, where, "div_no_nan");
}

Output div_no_nan(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("DivNoNan", {&x, &y}, options, where, "div_no_nan");
}

Output floordiv(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("FloorDiv", {&x, &y}, options, where, "floordiv");
}

Output floormod(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("FloorMod", {&x, &y}, options, where);
}

Output mod(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("FloorMod", {&x, &y}, options, where);
}

Output truncatediv(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("TruncateDiv", {&x, &y}, options, where);
}

Output truncatemod(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("TruncateMod", {&x, &y}, options, where);
}

}  // namespace ops
}  // namespace kiln
