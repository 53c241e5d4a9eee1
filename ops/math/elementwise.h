// An elementwise op as a row of a table. This row is the whole definition of Exp:
//
//   {.name = "Exp",
//    .loops = loops<kFloats>([]<class T>(T x) -> T { return std::exp(x); }),
//    .fast = &Fast::exp,
//    .complex = complex_loops([](Complex128 z) { return std::exp(z); }),
//    .cycles = kTranscendental,
//    .partials = {[](const Backward& b) { return b.grad * conjugate(b.result); }}}
//
// From it come the op's signature, shape rule, kernel, cost and gradient, and its place in fused
// chains.
#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <string_view>

#include "kiln/operand.h"
#include "ops/math/complex_loop.h"
#include "ops/math/formula.h"
#include "ops/math/portable_loop.h"
#include "runtime/op/op.h"

namespace kiln {

struct Value;

// What the gradient of an elementwise op is built from.
struct Backward {
  Output x, y;  // The first two inputs.
  Output result;
  Output grad;  // Of the loss, with respect to the result.
  const Attrs& attrs;
};

// The gradient with respect to one input, in the result's shape.
using Partial = Output (*)(const Backward&);

// The cycles that a portable loop takes for an element, roughly.
inline constexpr float kArithmetic = 2;
inline constexpr float kDivision = 6;
inline constexpr float kTranscendental = 20;

// A float attribute that a loop takes as its last operand.
struct LoopAttribute {
  const char* name = nullptr;
  float default_value = 0;
};
inline constexpr LoopAttribute kAlpha = {"alpha", 0.2F};

struct ElementwiseOp {
  const char* name = nullptr;
  const char* alias = nullptr;  // Another name for the same op.
  PortableLoops loops{};        // Chosen by the dtype of the last input.
  kernels::Loop kernels::ElementwiseKernels::* fast = nullptr;  // A vector loop for float32.
  ComplexLoops complex{};      // For an op whose `loops` do not serve complex numbers too.
  float cycles = kArithmetic;  // Decides when threads pay, and gives the op's cost.
  // Whether the loops for integers may throw. Such a node is not fused, so that errors name it.
  bool integers_can_fail = false;
  bool broadcasts = true;  // If not, the inputs must have one shape.
  LoopAttribute parameter{};
  std::array<Partial, 3> partials = {};  // With none, the op has no gradient.
  RewriteFn simplify = nullptr;
  RewriteFn recognize = nullptr;
  // Takes the place of `loops` and `fast` if the loop depends on the attributes, as Cast's does.
  kernels::Loop (*choose_loop)(DType, const Attrs&) = nullptr;
};

// The op's definition, which the caller may adjust before adding it to a registry.
OpDef define_elementwise(const ElementwiseOp& op);
void register_elementwise(OpRegistry& registry, std::span<const ElementwiseOp> table);

// The row behind an op, or null if it is of another kind.
const ElementwiseOp* as_elementwise(const OpDef& op);

// The row of AddV2, for the other ops that add.
const ElementwiseOp& addition();

// The op's cost for one element of its result. An addition is 1; dearer functions go by `cycles`.
double cost_per_element(const ElementwiseOp& op);

// The operation that computes `op` from the first inputs of a kernel.
FormulaOperation make_operation(const ElementwiseOp& op, DType last_input, DType result,
                                const Attrs& attrs);

// Joins `root` and the elementwise ops that only it needs into one kernel. See fuse_chains.cc.
void fuse_chains(Rewriter& rewriter, Instr& root);

// Whether `value` is a constant whose elements are all `number`. The sign of a zero counts.
bool is_filled_with(Rewriter& rewriter, const Value& value, double number);

// Replaces the instruction's result with `value` if they have the same shape, and says whether it
// did. They differ when the instruction broadcasts `value`.
bool replace_result(Rewriter& rewriter, const Instr& instr, Value* value);

// The body of a builder that adds one op. The node is named `default_name` or else `type`.
Output add_elementwise(std::string_view type, std::initializer_list<const Operand*> inputs,
                       const ops::OpOptions& options, Location where,
                       std::string_view default_name = {});

}  // namespace kiln
