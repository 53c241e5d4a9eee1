#include "ops/common/epilogue_spec.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "runtime/op/key.h"

namespace kiln {
namespace {

// The names of the operations that are applied in registers, in order.
std::vector<const char*> operations_in_registers(const EpilogueSpec& spec) {
  using enum kernels::Epilogue::Activation;
  std::vector<const char*> names;
  if (spec.scale != EpilogueSpec::kAbsent) names.push_back("scale");
  if (spec.bias != EpilogueSpec::kAbsent) names.push_back("bias");
  if (spec.residual != EpilogueSpec::kAbsent) names.push_back("residual");
  if (spec.activation == kRelu) names.push_back("relu");
  if (spec.activation == kRelu6) names.push_back("relu6");
  if (spec.activation == kLeakyRelu) {
    names.push_back(spec.slopes != EpilogueSpec::kAbsent ? "prelu" : "leaky_relu");
  }
  if (spec.gate != EpilogueSpec::kAbsent) names.push_back("relu_grad");
  return names;
}

struct EpilogueAttr : AttrObject {
  explicit EpilogueAttr(EpilogueSpec spec) : spec(std::move(spec)) {}

  void append_key(std::string& key) const override {
    for (const int field : {spec.scale, spec.bias, spec.residual, static_cast<int>(spec.activation),
                            std::bit_cast<int>(spec.alpha), spec.gate, spec.slopes}) {
      kiln::append_key(key, field);
    }
    key += spec.chain ? 'c' : '-';
    if (spec.chain) spec.chain->append_key(key);
    for (const EpilogueSpec::Spread spread : spec.spreads) key += static_cast<char>(spread);
  }
  std::size_t bytes() const override {
    return sizeof(*this) + (spec.chain ? spec.chain->bytes() : 0);
  }
  std::string describe() const override { return spec.describe(); }

  EpilogueSpec spec;
};

}  // namespace

bool EpilogueSpec::treats_rows_alike() const {
  return residual == kAbsent && gate == kAbsent && std::ranges::all_of(spreads, [](Spread spread) {
           return spread == Spread::kOne || spread == Spread::kEachColumn;
         });
}

double EpilogueSpec::cost() const {
  return static_cast<double>(operations_in_registers(*this).size()) + chain_cost;
}

std::string EpilogueSpec::describe() const {
  std::vector<const char*> names = operations_in_registers(*this);
  if (chain) names.insert(names.end(), chain->types.begin(), chain->types.end());
  return names.empty() ? "none" : describe_operations(names);
}

EpilogueSpec epilogue_of(const Attrs& attrs, std::string_view name) {
  return attrs.get_object<EpilogueAttr>(name)->spec;
}

void set_fused_result(Attrs& attrs, const EpilogueSpec& epilogue, const Shape& shape) {
  attrs.set(EpilogueSpec::kName, std::make_shared<EpilogueAttr>(epilogue)).set("shape", shape);
}

OutputBinding::OutputBinding(const OpContext& context) {
  // A graph's own MatMul has no epilogue, even if a file gave it an attribute of that name.
  if (!context.op().traits.internal) return;
  epilogue_ = epilogue_of(context.attrs());
  if (epilogue_.chain) measure_operands(context, context.attrs().get_shape("row")[0]);
}

OutputBinding::OutputBinding(const OpContext& context, EpilogueSpec epilogue, std::int64_t columns,
                             int shift)
    : epilogue_(std::move(epilogue)), shift_(shift) {
  if (epilogue_.chain) measure_operands(context, columns);
}

void OutputBinding::measure_operands(const OpContext& context, std::int64_t columns) {
  using enum EpilogueSpec::Spread;
  for (std::size_t i = 0; i < epilogue_.spreads.size(); ++i) {
    const EpilogueSpec::Spread spread = epilogue_.spreads[i];
    const auto size =
        static_cast<std::int64_t>(size_of(context.dtype(epilogue_.chain->inputs[i] + shift_)));
    kernels::ChainOperand& operand = operands_.emplace_back();
    if (spread == kEachColumn || spread == kEachElement) operand.column_bytes = size;
    if (spread == kEachRow) operand.row_bytes = size;
    if (spread == kEachElement) operand.row_bytes = size * columns;
  }
}

kernels::ProductOutput OutputBinding::bind(const RunContext& run,
                                           kernels::BoundChain& chain) const {
  const auto operand = [&](int input) {
    return input == EpilogueSpec::kAbsent ? nullptr : run.input<float>(input + shift_);
  };
  if (epilogue_.chain) chain.chain = &epilogue_.chain->chain;
  for (std::size_t i = 0; i < operands_.size(); ++i) {
    chain.operands[i] = operands_[i];
    chain.operands[i].data = run.input(epilogue_.chain->inputs[i] + shift_);
  }
  return {.data = run.output<float>(0),
          .epilogue = {.scale = operand(epilogue_.scale),
                       .bias = operand(epilogue_.bias),
                       .residual = operand(epilogue_.residual),
                       .activation = epilogue_.activation,
                       .alpha = epilogue_.alpha,
                       .gate = operand(epilogue_.gate),
                       .slopes = operand(epilogue_.slopes)},
          .chain = epilogue_.chain ? &chain : nullptr};
}

}  // namespace kiln
