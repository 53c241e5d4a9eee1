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
//
// Any other elementwise ops can follow as a chain (ops/kernels/chain.h), which is applied to a few
// rows at a time while they are in the first cache.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/common/epilogue_spec.h"
#include "runtime/op/op.h"

namespace kiln {

struct Value;

// What fuse_product() and append_chain() may take in.
enum class WithEpilogue : std::uint8_t { kNo, kInRegisters, kAny };

// Replaces the result of `product`, and whatever follows it that the tile can do in registers, with
// one op of `type`. Its inputs are `inputs`, and then the epilogue's operands.
void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type,
                  std::vector<Value*> inputs, Attrs attrs,
                  WithEpilogue with_epilogue = WithEpilogue::kAny);

// Elementwise ops that compute `result` from a product's result, which is their value 0.
struct ChainAfterProduct {
  Value* product = nullptr;
  Value* result = nullptr;
  std::vector<Value*> operands{};
  std::vector<kernels::Chain::Step> steps{};
  std::vector<const char*> types{};
  double cost = 0;  // For each element.
};

// The fused product that gives `value` and could take in a chain, or null.
Instr* product_open_to_chain(const Value& value);
// Adds the chain to the product's epilogue if its operands allow that, and says whether it did.
bool append_chain(Rewriter& rewriter, ChainAfterProduct chain);

// The definition of such an op. Its `cost` should include epilogue_cost().
OpDef fused_product_op(std::string_view type, PrepareFn prepare, CostFn cost);
double epilogue_cost(const SizedContext& context);

// The definition of an op that packs its one input into as many floats as the attribute "floats".
OpDef packing_op(std::string_view type, PrepareFn prepare);

// Adds `operand` to a fused op's inputs and returns its index; or EpilogueSpec::kAbsent for null.
int append_input(std::vector<Value*>& inputs, Value* operand);

// Whether `operand` has one element for each of the `columns` that a tensor of `shape` ends in.
bool spans_columns(const Shape& operand, const Shape& shape, std::int64_t columns);

}  // namespace kiln
