// Functions of two numbers, other than divisions and comparisons.
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/scalar_math.h"
#include "ops/math/add_strings.h"
#include "ops/math/elementwise.h"
#include "ops/patterns/patterns.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

// Drops the op if its second input is a constant that is `neutral` throughout, as in x * 1. If the
// op `commutes`, the first input may be that constant too.
void drop_neutral(Rewriter& rewriter, const Instr& instr, double neutral, bool commutes) {
  rewriter.follows_sizes();
  for (int side = 1; side >= (commutes ? 0 : 1); --side) {
    if (is_filled_with(rewriter, *instr.inputs[side], neutral) &&
        replace_result(rewriter, instr, instr.inputs[1 - side])) {
      return;
    }
  }
}

void simplify_power(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* base = instr.inputs[0];
  if (is_filled_with(rewriter, *instr.inputs[1], 2) && base->shape() == instr.outputs[0]->shape()) {
    replace_result(rewriter, instr, rewriter.add("Square", {base}));
  } else {
    drop_neutral(rewriter, instr, 1, /*commutes=*/false);
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(scalar::flushed(base), scalar::flushed(exponent));
  } else {
    require(!scalar::is_negative(exponent), "Integers to negative integer powers are not allowed");
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = scalar::multiply(base, base)) {
      if (exponent % 2 != 0) result = scalar::multiply(result, base);
    }
    return result;
  }
}

// Where the base has no logarithm, TensorFlow takes the gradient to be 0.
Output power_gradient_of_exponent(const Backward& b) {
  const Output has_logarithm = is_complex(b.x.dtype()) ? ops::not_equal(b.x, 0) : b.x > 0;
  return b.grad * conjugate(b.result) * conjugate(ops::log(ops::where(has_logarithm, b.x, 1)));
}

Output one_unless_zero(const Output& x) { return ops::cast(ops::not_equal(x, 0), x.dtype()); }

// The squared difference of complex numbers is |x - y|^2, whose imaginary part never changes.
Output twice_real_part(const Output& x) { return is_complex(x.dtype()) ? x + conjugate(x) : x * 2; }

Output squared_radius(const Backward& b) { return ops::square(b.x) + ops::square(b.y); }

constexpr ElementwiseOp kAddition = {
    .name = "AddV2",
    .loops =
        loops < kNumbers | kComplexes > ([]<class T>(T x, T y) -> T { return scalar::add(x, y); }),
    .fast = &Fast::add,
    .partials = {[](const Backward& b) { return b.grad; },
                 [](const Backward& b) { return b.grad; }},
    // The neutral element is -0, since adding +0 turns a -0 into +0.
    .simplify = [](Rewriter& rewriter, Instr& instr) {
      drop_neutral(rewriter, instr, -0.0, /*commutes=*/true);
    }};

constexpr ElementwiseOp kArithmeticOps[] = {
    {.name = "Sub",
     .loops = loops < kNumbers |
              kComplexes > ([]<class T>(T x, T y) -> T { return scalar::subtract(x, y); }),
     .fast = &Fast::sub,
     .partials = {[](const Backward& b) { return b.grad; },
                  [](const Backward& b) { return -b.grad; }},
     .simplify = [](Rewriter& rewriter,
                    Instr& instr) { drop_neutral(rewriter, instr, 0, /*commutes=*/false); }},
    {.name = "Mul",
     .loops = loops < kNumbers |
              kComplexes > ([]<class T>(T x, T y) -> T { return scalar::multiply(x, y); }),
     .fast = &Fast::mul,
     .partials = {[](const Backward& b) { return b.grad * conjugate(b.y); },
                  [](const Backward& b) { return b.grad * conjugate(b.x); }},
     .simplify = [](Rewriter& rewriter,
                    Instr& instr) { drop_neutral(rewriter, instr, 1, /*commutes=*/true); }},
    {.name = "MulNoNan",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return y == 0 ? 0 : x * y; }),
     .fast = &Fast::mul_no_nan,
     .complex =
         complex_loops([](Complex128 x, Complex128 y) { return y == 0.0 ? Complex128() : x * y; }),
     .partials = {[](const Backward& b) { return ops::multiply_no_nan(b.grad, conjugate(b.y)); },
                  [](const Backward& b) { return ops::multiply_no_nan(conjugate(b.x), b.grad); }}},
    {.name = "SquaredDifference",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T {
       const T difference = scalar::subtract(x, y);
       return scalar::multiply(difference, difference);
     }),
     .fast = &Fast::squared_difference,
     .complex =
         complex_loops([](Complex128 x, Complex128 y) { return Complex128(std::norm(x - y)); }),
     .partials = {[](const Backward& b) { return twice_real_part(b.grad) * (b.x - b.y); },
                  [](const Backward& b) { return twice_real_part(b.grad) * (b.y - b.x); }}},
    // In a tie, the gradient goes to x.
    {.name = "Maximum",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return scalar::maximum(x, y); }),
     .fast = &Fast::maximum,
     .partials = {[](const Backward& b) { return ops::where(b.x >= b.y, b.grad, 0); },
                  [](const Backward& b) { return ops::where(b.x >= b.y, 0, b.grad); }},
     .recognize = recognize_activation},
    {.name = "Minimum",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return scalar::minimum(x, y); }),
     .fast = &Fast::minimum,
     .partials = {[](const Backward& b) { return ops::where(b.x <= b.y, b.grad, 0); },
                  [](const Backward& b) { return ops::where(b.x <= b.y, 0, b.grad); }},
     .recognize = recognize_activation},
    {.name = "Pow",
     .loops = loops<kNumbers>([]<class T>(T x, T y) -> T { return power(x, y); }),
     .fast = &Fast::pow,
     .complex = complex_loops([](Complex128 x, Complex128 y) { return std::pow(x, y); }),
     .cycles = 2 * kTranscendental,
     .integers_can_fail = true,
     .partials = {[](const Backward& b) {
                    return b.grad * conjugate(b.y) * conjugate(ops::pow(b.x, b.y - 1));
                  },
                  power_gradient_of_exponent},
     .simplify = simplify_power,
     .recognize = recognize_layer_norm},
    // As in std::atan2, the first input is the point's y coordinate.
    {.name = "Atan2",
     .loops = loops<kFloats>(
         []<class T>(T x, T y) -> T { return std::atan2(scalar::flushed(x), scalar::flushed(y)); }),
     .fast = &Fast::atan2,
     .cycles = 2 * kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * b.y / squared_radius(b); },
                  [](const Backward& b) { return -b.grad * b.x / squared_radius(b); }}},
    {.name = "Xlogy",
     .loops = loops<kFloats>(
         []<class T>(T x, T y) -> T { return x == 0 ? x : x * std::log(scalar::flushed(y)); }),
     .fast = &Fast::xlogy,
     .complex =
         complex_loops([](Complex128 x, Complex128 y) { return x == 0.0 ? x : x * std::log(y); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
                    return b.grad * conjugate(ops::xlogy(one_unless_zero(b.x), b.y));
                  },
                  [](const Backward& b) { return b.grad * conjugate(ops::xdivy(b.x, b.y)); }}},
    {.name = "Xlog1py",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return x == 0 ? x : x * std::log1p(y); }),
     .fast = &Fast::xlog1py,
     .complex = complex_loops(
         [](Complex128 x, Complex128 y) { return x == 0.0 ? x : x * complex_log1p(y); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
                    return b.grad * conjugate(ops::xlog1py(one_unless_zero(b.x), b.y));
                  },
                  [](const Backward& b) { return b.grad * conjugate(ops::xdivy(b.x, b.y + 1)); }}},
    {.name = "Xdivy",
     .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return x == 0 ? x : x / y; }),
     .fast = &Fast::xdivy,
     .complex = complex_loops([](Complex128 x, Complex128 y) { return x == 0.0 ? x : x / y; }),
     .cycles = kDivision,
     .partials = {
         [](const Backward& b) {
           return b.grad * conjugate(ops::xdivy(one_unless_zero(b.x), b.y));
         },
         [](const Backward& b) { return b.grad * conjugate(ops::xdivy(-b.x, ops::square(b.y))); }}},
};

}  // namespace

const ElementwiseOp& addition() { return kAddition; }

void register_arithmetic_ops(OpRegistry& registry) {
  register_elementwise(registry, kArithmeticOps);
  for (const char* name : {"AddV2", "Add"}) {
    OpDef add = define_elementwise(kAddition);
    add.name = name;
    accept_strings(add);
    registry.add(std::move(add));
  }
}

namespace ops {

Output add(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise(addition_of(x, y, where), {&x, &y}, options, where, "Add");
}

Output subtract(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Sub", {&x, &y}, options, where);
}

Output multiply(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Mul", {&x, &y}, options, where);
}

Output multiply_no_nan(const Operand& x, const Operand& y, const OpOptions& options,
                       Location where) {
  return add_elementwise("MulNoNan", {&x, &y}, options, where, "multiply_no_nan");
}

Output squared_difference(const Operand& x, const Operand& y, const OpOptions& options,
                          Location where) {
  return add_elementwise("SquaredDifference", {&x, &y}, options, where);
}

Output maximum(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Maximum", {&x, &y}, options, where);
}

Output minimum(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Minimum", {&x, &y}, options, where);
}

Output pow(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Pow", {&x, &y}, options, where);
}

Output xlogy(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Xlogy", {&x, &y}, options, where);
}

Output xlog1py(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Xlog1py", {&x, &y}, options, where);
}

Output xdivy(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("Xdivy", {&x, &y}, options, where);
}

Output atan2(const Operand& y, const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Atan2", {&y, &x}, options, where);
}

}  // namespace ops
}  // namespace kiln
