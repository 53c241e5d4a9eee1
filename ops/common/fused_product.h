// Fuses a float32 matrix product or convolution with the elementwise ops that follow it.
//
// The tile (ops/kernels/loops/tile.h) can apply an epilogue to its sums while they are still in
// registers: a scale and a bias for each column, a residual tensor, an activation, and the gate of
// a ReluGrad, in that order. So
//
//   %2 = MatMul(%x, %w)
//   %3 = BiasAdd(%2, %b)
//   %4 = Relu(%3)
//
// becomes the following, which writes the result once instead of three times:
//
//   %5 = _PackMatrices(%w)
//   %6 = _TiledMatMul(%x, %5, %b) {epilogue=bias,relu}
#pragma once

#include <string_view>

#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {

struct Value;

// Whether fuse_product() may take in the ops that follow the product.
enum class WithEpilogue : bool { kNo, kYes };

// Replaces the result of `product`, and whatever follows it that an epilogue can do, with one op of
// `type`. Its inputs are `left`, `right`, and then the epilogue's operands.
void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type, Value* left,
                  Value* right, Attrs attrs, WithEpilogue with_epilogue = WithEpilogue::kYes);

// The definition of such an op. Its `cost` should include epilogue_cost().
OpDef fused_product_op(std::string_view type, PrepareFn prepare, CostFn cost);
double epilogue_cost(const SizedContext& context);

// The definition of an op that packs its one input into as many floats as the attribute "floats".
OpDef packing_op(std::string_view type, PrepareFn prepare);

// A kernels::Epilogue before the run: each operand is the index of one of the fused op's inputs.
struct EpilogueSpec {
  static constexpr int kAbsent = -1;

  int scale = kAbsent;
  int bias = kAbsent;
  int residual = kAbsent;
  kernels::Epilogue::Activation activation = kernels::Epilogue::Activation::kNone;
  float alpha = 0;
  int gate = kAbsent;
};

// Sets the attributes that every fused product has: its epilogue, and the shape of its result.
void set_fused_result(Attrs& attrs, const EpilogueSpec& epilogue, const Shape& shape);

// Finds a product's output during a run, and its epilogue if fuse_product() gave it one.
class OutputBinding {
 public:
  explicit OutputBinding(const OpContext& context);
  kernels::ProductOutput bind(const RunContext& run) const;

 private:
  EpilogueSpec epilogue_;
};

}  // namespace kiln
