// _FusedElementwise, the op that fuse_chains() makes. What it computes is in one attribute.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "ops/math/elementwise.h"
#include "ops/math/formula.h"
#include "runtime/op/attrs.h"

namespace kiln {

// It equals only itself, since the ops that it is made of were merged with their duplicates before
// they were fused.
class FusedFormula : public AttrObject {
 public:
  static constexpr const char* kName = "formula";

  explicit FusedFormula(const Shape& result) : shape_(result) {}

  // Adds the next operation, which make_operation() made from `op`.
  void append(const ElementwiseOp& op, const FormulaOperation& operation);

  std::span<const FormulaOperation> operations() const { return operations_; }
  const Shape& shape() const { return shape_; }
  double element_cost() const { return element_cost_; }

  std::size_t bytes() const override;
  // For example "mul,add,tanh". Of a long formula, the first operations and the number of the rest.
  std::string describe() const override;

 private:
  Shape shape_;
  std::vector<FormulaOperation> operations_;
  std::vector<const char*> types_;  // The name of each operation's op.
  double element_cost_ = 0;
};

}  // namespace kiln
