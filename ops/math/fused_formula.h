// _FusedElementwise, the op that fuse_chains() makes. It has two attributes: the formula, and the
// "shape" of its result.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "ops/math/elementwise.h"
#include "ops/math/formula.h"
#include "runtime/op/attrs.h"

namespace kiln {

class FusedFormula : public AttrObject {
 public:
  static constexpr const char* kName = "formula";

  void reserve(std::size_t operations);
  // Adds the next operation, which make_operation() made from `op`.
  void append(const ElementwiseOp& op, const FormulaOperation& operation);

  std::span<const FormulaOperation> operations() const { return operations_; }
  std::span<const char* const> types() const { return types_; }
  double element_cost() const { return element_cost_; }

  void append_key(std::string& key) const override;
  std::size_t bytes() const override;
  std::string describe() const override;

 private:
  std::vector<FormulaOperation> operations_;
  std::vector<const char*> types_;  // The name of each operation's op.
  double element_cost_ = 0;
};

}  // namespace kiln
