#include "tests/ops/table/built_case.h"

#include <algorithm>

#include "kiln/ops/state.h"
#include "tests/ops/table/numbers.h"
#include "tests/support/resource_variable.h"

namespace kiln::test {
namespace {

// The nodes that stand for inputs are credited to this, and the case's own to its file.
constexpr Location kInputLocation = {.file = "the case's inputs", .line = 1};

Shape declared_shape(const Shape& shape, Form form) {
  if (form == Form::kUnknownRank) return Shape::unknown();
  return form == Form::kUnknownSizes ? Shape::of_rank(shape.rank()) : shape;
}

}  // namespace

std::string describe(Form form) {
  switch (form) {
    case Form::kFed:
      return "with fed inputs";
    case Form::kConstants:
      return "with constant inputs";
    case Form::kUnknownSizes:
      return "with inputs of unknown sizes";
    default:
      return "with inputs of unknown rank";
  }
}

std::vector<Form> other_forms(OpCase::Knowledge needs) {
  std::vector<Form> forms = {Form::kConstants};
  if (needs < OpCase::Knowledge::kShape) forms.push_back(Form::kUnknownSizes);
  if (needs < OpCase::Knowledge::kRank) forms.push_back(Form::kUnknownRank);
  return forms;
}

SessionOptions serial_options() { return {.on_growth = OnGrowth::kAllow, .threads = 1}; }

BuiltCase::BuiltCase(const OpCase& op_case, Form form, bool widened) : case_(op_case) {
  for (const Input& input : op_case.inputs) {
    const std::string name = cat("input", inputs_.size());
    Tensor value = draw(input, cat(op_case.name, "/", name));
    if (widened && value.dtype() == DType::kFloat32) value = value.converted(DType::kFloat64);
    if (widened && value.dtype() == DType::kComplex64) value = value.converted(DType::kComplex128);
    if (input.is_constant || form == Form::kConstants) {
      inputs_.push_back(ops::constant(graph_, value, {.name = name}, kInputLocation));
    } else {
      inputs_.push_back(ops::placeholder(graph_, value.dtype(), declared_shape(value.shape(), form),
                                         {.name = name}, kInputLocation));
      feeds_.push_back({inputs_.back(), value});
    }
    values_.push_back(value);
  }
}

void BuiltCase::build(const Builder& builder) { results_ = builder(*this); }

void BuiltCase::build_after(const BuiltCase& rehearsal,
                            const std::function<void()>& before_builder) {
  for (const auto& [index, variable] : rehearsal.variables_) {
    variable_of_kind(index, variable.op().type() == "VarHandleOp");
  }
  if (rehearsal.has_setup_) {
    at_end_of_setup_ = before_builder;
  } else {
    before_builder();
  }
  build(case_.build);
}

Output BuiltCase::carrier(int index) const {
  return carriers_.contains(index) ? carriers_.at(index) : inputs_.at(index);
}

std::vector<Operation> BuiltCase::added() const {
  std::vector<Operation> nodes = graph_.get_operations();
  std::erase_if(nodes, [](const Operation& node) {
    return std::string_view(node.location().file) == kInputLocation.file;
  });
  return nodes;
}

std::vector<Tensor> BuiltCase::run(const SessionOptions& options) const {
  Session session(graph_, options);
  session.initialize(feeds_);
  std::vector<Tensor> values = session.run(results_.tensors, feeds_, results_.targets);
  for (const Variable& variable : graph_.global_variables()) {
    values.push_back(session.read(variable));
  }
  return values;
}

Variable BuiltCase::variable(int index) const { return variable_of_kind(index, false); }

Variable BuiltCase::resource_variable(int index) const { return variable_of_kind(index, true); }

Variable BuiltCase::variable_of_kind(int index, bool resource) const {
  if (!variables_.contains(index)) {
    const std::string name = cat("variable", index);
    const Output initial = ops::constant(graph_, value(index), {}, kInputLocation);
    variables_[index] = resource
                            ? test::resource_variable(graph_, value(index), name, kInputLocation)
                            : ops::variable(initial, {.name = name}, kInputLocation);
    carriers_[index] = variables_[index];
  }
  return variables_[index];
}

void BuiltCase::feed(const Output& tensor, int index) const {
  feeds_.push_back({tensor, value(index)});
  carriers_[index] = tensor;
}

void BuiltCase::end_setup() const {
  has_setup_ = true;
  if (at_end_of_setup_) at_end_of_setup_();
}

}  // namespace kiln::test
