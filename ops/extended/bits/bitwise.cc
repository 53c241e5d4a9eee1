// Logic on the bits of integers, shifts, and counting bits.
#include "kiln/ops/bitwise.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "ops/math/elementwise.h"

namespace kiln {
namespace {

// C++ leaves other shifts undefined, and TensorFlow's CPU kernels clamp them like this.
template <class T>
T shift_within_width(T shift) {
  return std::clamp<T>(shift, 0, (sizeof(T) * CHAR_BIT) - 1);
}

constexpr ElementwiseOp kBitwiseOps[] = {
    {.name = "BitwiseAnd",
     .loops = loops<kAllIntegers>([]<class T>(T x, T y) -> T { return x & y; })},
    {.name = "BitwiseOr",
     .loops = loops<kAllIntegers>([]<class T>(T x, T y) -> T { return x | y; })},
    {.name = "BitwiseXor",
     .loops = loops<kAllIntegers>([]<class T>(T x, T y) -> T { return x ^ y; })},
    {.name = "Invert", .loops = loops<kAllIntegers>([]<class T>(T x) -> T { return ~x; })},
    {.name = "LeftShift", .loops = loops<kAllIntegers>([]<class T>(T x, T y) -> T {
                            return static_cast<std::uint64_t>(x) << shift_within_width(y);
                          })},
    {.name = "RightShift", .loops = loops<kAllIntegers>([]<class T>(T x, T y) -> T {
                             return x >> shift_within_width(y);
                           })},
};

constexpr ElementwiseOp kPopulationCount = {
    .name = "PopulationCount", .loops = loops<kAllIntegers>([]<class T>(T x) -> std::uint8_t {
                                 return std::popcount(static_cast<std::make_unsigned_t<T>>(x));
                               })};

void infer_population_count(InferContext& context) {
  context.add_output(DType::kUInt8, context.shape(0));
}

}  // namespace

void register_bitwise_ops(OpRegistry& registry) {
  register_elementwise(registry, kBitwiseOps);
  OpDef count = define_elementwise(kPopulationCount);
  count.infer = infer_population_count;
  registry.add(std::move(count));
}

namespace ops {

Output bitwise_and(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("BitwiseAnd", {&x, &y}, options, where);
}

Output bitwise_or(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("BitwiseOr", {&x, &y}, options, where);
}

Output bitwise_xor(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("BitwiseXor", {&x, &y}, options, where);
}

Output invert(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Invert", {&x}, options, where);
}

Output left_shift(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("LeftShift", {&x, &y}, options, where);
}

Output right_shift(const Operand& x, const Operand& y, const OpOptions& options, Location where) {
  return add_elementwise("RightShift", {&x, &y}, options, where);
}

Output population_count(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("PopulationCount", {&x}, options, where);
}

}  // namespace ops
}  // namespace kiln
