#include "runtime/plan/size_trace.h"

#include <algorithm>
#include <array>
#include <bit>

#include "runtime/op/key.h"
#include "runtime/op/signature.h"
#include "runtime/plan/duplicates.h"
#include "runtime/plan/invariance.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/strings.h"

namespace kiln {
namespace {

template <class T>
std::size_t bytes_in(const std::vector<T>& items) {
  return heap_bytes(items.capacity() * sizeof(T));
}

void append_numbers(std::string& key, const auto& numbers) {
  append_key(key, std::ssize(numbers));
  for (const std::int64_t number : numbers) append_key(key, number);
}

}  // namespace

void append_op_key(std::string& key, const OpDef& op, const Attrs& attrs) {
  append_key(key, std::bit_cast<std::intptr_t>(&op));
  append_all_attrs_key(key, attrs);
}

std::size_t SizeSteps::bytes() const {
  std::size_t total = bytes_in(forms) + bytes_in(input_forms) + bytes_in(steps) +
                      bytes_in(size_guards) + bytes_in(constant_guards) + bytes_in(fixed_sizes);
  for (const Form& form : forms) {
    if (form.info.value && !form.fixed) total += own_constant_bytes(*form.info.value);
  }
  for (const Step& step : steps) {
    total +=
        step.attrs.bytes() + bytes_in(step.inputs) + bytes_in(step.outputs) + bytes_in(step.sizes);
  }
  for (const SizeGuard& guard : size_guards) {
    total += bytes_in(guard.shapes) + bytes_in(guard.parameters);
  }
  return total;
}

void SizeTrace::note_value(const Value& value) {
  if (value.open) return;
  fixed_sizes_.insert(value.shape().begin(), value.shape().end());
  fixed_sizes_.insert(value.shape().num_elements());
}

void SizeTrace::note_input(const Value& value) { steps_.input_forms.push_back(form_of(value)); }

int SizeTrace::add_form(const TensorInfo& info, bool fixed) {
  steps_.forms.push_back({info, fixed});
  return static_cast<int>(steps_.forms.size() - 1);
}

int SizeTrace::form_of_shape(const TensorInfo& info, bool fixed) {
  std::string key = {static_cast<char>(info.dtype), info.is_list() ? 'l' : 't'};
  append_key(key, info.shape);
  const auto [entry, is_added] = forms_by_shape_.try_emplace(std::move(key));
  if (is_added) {
    const auto kind = info.is_list() ? TensorInfo::Kind::kList : TensorInfo::Kind::kValue;
    entry->second = add_form({.dtype = info.dtype, .kind = kind, .shape = info.shape}, fixed);
  }
  steps_.forms[entry->second].fixed |= fixed;
  return entry->second;
}

int SizeTrace::form_of(const Value& value) {
  if (value.open && value.info().partial_ints) give_up();
  if (value.constant() == nullptr && !value.info().partial_ints) {
    return form_of_shape(value.info(), !value.open);
  }
  const auto [entry, is_added] = forms_of_constants_.try_emplace(&value);
  if (is_added) entry->second = add_form(value.info(), !value.open);
  return entry->second;
}

int SizeTrace::form_of_input(const OpDef& op, std::span<Value* const> inputs, int index) {
  const Value& value = *inputs[index];
  const bool only_shape_matters = !value.open && is_float_data(op, inputs, index);
  return only_shape_matters ? form_of_shape(value.info(), /*fixed=*/true) : form_of(value);
}

void SizeTrace::fix(const Value& value) { steps_.forms[form_of(value)].fixed = true; }

void SizeTrace::note_op(const OpContext& context, const Node* origin,
                        std::span<Value* const> inputs, std::span<const TensorInfo> outputs,
                        Folding folding, std::span<Value* const> results) {
  SizeSteps::Step step{.op = &context.op(), .origin = origin, .folding = folding};
  const bool may_fold = std::ranges::all_of(inputs, &Value::constant);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    step.inputs.push_back(may_fold ? form_of(*inputs[i]) : form_of_input(context.op(), inputs, i));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].partial_ints) give_up();
    step.outputs.push_back(results.empty() ? form_of_shape(outputs[i], /*fixed=*/false)
                                           : form_of(*results[i]));
  }
  if (std::ranges::all_of(inputs, &Value::invariant)) {
    step.outgrows = outgrows_inputs(context, outputs);
  }
  std::string key = step.outgrows ? "i" : "o";
  append_op_key(key, context.op(), context.attrs());
  append_numbers(key, step.inputs);
  append_numbers(key, step.outputs);
  if (!is_new(std::move(key))) return;
  step.attrs = context.attrs();
  steps_.steps.push_back(std::move(step));
}

void SizeTrace::note_sizes(std::span<const std::int64_t> sizes, const Value& constant) {
  const int form = form_of(constant);
  if (!is_new(cat("s", form))) return;
  steps_.steps.push_back({.kind = SizeSteps::Step::Kind::kSizes,
                          .outputs = {form},
                          .sizes = {sizes.begin(), sizes.end()}});
}

void SizeTrace::note_product(const Shape& factors) {
  if (factors.rank() < 2 || !is_new(cat("p", factors))) return;
  steps_.steps.push_back(
      {.kind = SizeSteps::Step::Kind::kProduct, .sizes = {factors.begin(), factors.end()}});
}

void SizeTrace::note_guard(SizeSteps::SizeGuard guard) {
  std::string key = "g";
  append_key(key, std::bit_cast<std::intptr_t>(guard.rule));
  append_numbers(key, guard.parameters);
  for (const Shape& shape : guard.shapes) append_key(key, shape);
  if (is_new(std::move(key))) steps_.size_guards.push_back(std::move(guard));
}

void SizeTrace::note_guard(const Value& constant, ConstantTest test, double parameter,
                           bool answer) {
  const int form = form_of(constant);
  std::string key = "c";
  append_numbers(key, std::array<std::int64_t, 3>{form, std::bit_cast<std::intptr_t>(test),
                                                  std::bit_cast<std::int64_t>(parameter)});
  if (is_new(std::move(key))) steps_.constant_guards.push_back({form, test, parameter, answer});
}

SizeSteps SizeTrace::take() {
  for (const SizeSteps::Form& form : steps_.forms) {
    if (!form.fixed) continue;
    fixed_sizes_.insert(form.info.shape.begin(), form.info.shape.end());
    fixed_sizes_.insert(form.info.shape.num_elements());
  }
  steps_.fixed_sizes.assign(fixed_sizes_.begin(), fixed_sizes_.end());
  std::ranges::sort(steps_.fixed_sizes);
  return std::move(steps_);
}

}  // namespace kiln
