// What follows a fused product's sums, as the op's attributes hold it and as a run sees it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/common/chain_attr.h"
#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {

// A kernels::Epilogue and its chain before the run. Each operand is the index of one of the fused
// op's inputs.
struct EpilogueSpec {
  static constexpr const char* kName = "epilogue";
  static constexpr int kAbsent = -1;
  // Which elements an operand of the chain has, if the product is taken as one matrix.
  enum class Spread : std::uint8_t { kOne, kEachColumn, kEachRow, kEachElement };

  int scale = kAbsent;
  int bias = kAbsent;
  int residual = kAbsent;
  kernels::Epilogue::Activation activation = kernels::Epilogue::Activation::kNone;
  float alpha = 0;
  int gate = kAbsent;
  int slopes = kAbsent;
  std::shared_ptr<const ChainAttr> chain{};
  std::vector<Spread> spreads{};
  double chain_cost = 0;  // For each element.

  // Whether it does the same to every row, wherever that lies.
  bool treats_rows_alike() const;
  // For each element of the result.
  double cost() const;
  // For example "bias,relu".
  std::string describe() const;
};

EpilogueSpec epilogue_of(const Attrs& attrs, std::string_view name = EpilogueSpec::kName);

// Sets the attributes that every fused product has: its epilogue, and the shape of its result.
void set_fused_result(Attrs& attrs, const EpilogueSpec& epilogue, const Shape& shape);

// Finds a product's output during a run, and its epilogue if it has one.
class OutputBinding {
 public:
  explicit OutputBinding(const OpContext& context);
  // For one of an op's several products, whose inputs come `shift` later than `epilogue` says.
  OutputBinding(const OpContext& context, EpilogueSpec epilogue, std::int64_t columns, int shift);

  // The result may point to `chain`.
  kernels::ProductOutput bind(const RunContext& run, kernels::BoundChain& chain) const;

 private:
  void measure_operands(const OpContext& context, std::int64_t columns);

  EpilogueSpec epilogue_;
  int shift_ = 0;
  std::vector<kernels::ChainOperand> operands_;  // Without their addresses.
};

}  // namespace kiln
