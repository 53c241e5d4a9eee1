#include "runtime/plan/printer.h"

#include <functional>
#include <vector>

namespace kiln {
namespace {

constexpr std::int64_t kMostElementsPrinted = 4;

template <class Items, class Print>
std::string comma_list(const Items& items, const Print& print) {
  std::string text;
  for (const auto& item : items) text += cat(text.empty() ? "" : ", ", print(item));
  return text;
}

std::string name_of(const Value* value) { return cat("%", value->id); }

std::string type_of(const Value* value) {
  if (value->dtype() == DType::kInvalid) return "token";
  return cat(value->info().is_list() ? "list of " : "", value->dtype(), " ", value->shape());
}

// Empty for a large tensor.
std::string elements_of(const Tensor& tensor) {
  if (tensor.num_elements() > kMostElementsPrinted) return "";
  const std::string text = comma_list(tensor.converted(DType::kFloat64).values<double>(),
                                      [](double element) { return element; });
  return tensor.shape().rank() == 0 ? text : cat("[", text, "]");
}

std::string print_attr(const AttrValue& value) {
  const auto list = [](const auto& items) {
    return cat("[", comma_list(items, [](const auto& item) { return cat(item); }), "]");
  };
  using enum AttrValue::Kind;
  switch (value.kind()) {
    case kInt:
      return cat(value.as_int());
    case kFloat:
      return cat(value.as_float());
    case kBool:
      return value.as_bool() ? "true" : "false";
    case kDType:
      return cat(value.as_dtype());
    case kString:
      return value.as_string();
    case kShape:
      return cat(value.as_shape());
    case kTensor:
      return cat(value.as_tensor().dtype(), " ", value.as_tensor().shape());
    case kInts:
      return list(value.as_ints());
    case kFloats:
      return list(value.as_floats());
    case kDTypes:
      return list(value.as_dtypes());
    case kStrings:
      return list(value.as_strings());
    case kShapes:
      return list(value.as_shapes());
    case kObject:
      return value.as_object()->describe();
  }
  throw InternalError("an attribute has no kind");
}

std::string print_attrs(const Instr& instr) {
  std::vector<std::string> shown;
  for (const Attr& attr : *instr.attrs) {
    if (attr.name.starts_with('_') || instr.op == &barrier_op()) continue;
    const std::string text = print_attr(attr.value);
    const AttrValue* standard = instr.op->defaults.find(attr.name);
    if (standard == nullptr || print_attr(*standard) != text) {
      shown.push_back(cat(attr.name, "=", text));
    }
  }
  return shown.empty() ? "" : printable(cat(" {", comma_list(shown, std::identity()), "}"));
}

std::string print_waits(const Instr& instr) {
  return instr.after.empty() ? "" : " after " + comma_list(instr.after, name_of);
}

std::string print_given(const Value& value, const HashMap<const Value*, const Node*>& inputs) {
  std::string what = "kept";  // By hoist_invariants.
  if (const Tensor* constant = value.constant()) {
    const std::string elements = elements_of(*constant);
    what = cat("constant", elements.empty() ? "" : " ", elements);
  } else if (const auto input = inputs.find(&value); input != inputs.end()) {
    const Node* node = input->second;
    what = node == nullptr
               ? "input"
               : cat(node->op->traits.is_variable ? "variable " : "input ", printable(node->name));
  }
  return cat(name_of(&value), " = ", what, " : ", type_of(&value));
}

}  // namespace

std::string print_instr(const Instr& instr) {
  return cat(comma_list(instr.outputs, name_of), " = ", printable(instr.op->name), "(",
             comma_list(instr.inputs, name_of), ")", print_attrs(instr), print_waits(instr), " : ",
             comma_list(instr.outputs, type_of));
}

std::string print_program(const Program& program, FunctionRef<std::string(const Value&)> note) {
  HashMap<const Value*, const Node*> inputs;
  for (const ProgramInput& input : program.inputs()) inputs[input.value] = input.origin;
  std::vector<bool> printed(program.value_count());
  std::string text;
  const auto add_line = [&](const std::string& line, std::span<Value* const> defined) {
    text += line;
    for (const Value* value : defined) {
      if (const std::string words = note(*value); !words.empty()) text += "  // " + words;
    }
    text += '\n';
  };
  for (const Instr* instr : program.order()) {
    for (Value* const& input : instr->inputs) {
      if (input->producer != nullptr || printed[input->id]) continue;
      printed[input->id] = true;
      add_line(print_given(*input, inputs), {&input, 1});
    }
    if (instr != &program.end()) add_line(print_instr(*instr), instr->outputs);
  }
  const Instr& end = program.end();
  return cat(text, "return", end.inputs.empty() ? "" : " ", comma_list(end.inputs, name_of),
             print_waits(end), "\n");
}

std::string print_program(const Program& program) {
  return print_program(program, [](const Value&) { return std::string(); });
}

}  // namespace kiln
