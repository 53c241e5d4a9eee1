// Runs a case as the least forgiving host would: on a small stack, with floating-point traps on.
#include <optional>

#include "kiln/gradients.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/checks.h"
#include "tests/ops/table/numbers.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

std::vector<Output> gradients_of(const OpCase& op_case, const BuiltCase& built) {
  std::vector<Output> ys = built.results().tensors;
  std::vector<Output> xs;
  for (int i = 0; i < std::ssize(op_case.inputs); ++i) xs.push_back(built.carrier(i));
  const auto is_not_float = [](const Output& tensor) { return !is_inexact(tensor.dtype()); };
  std::erase_if(ys, is_not_float);
  std::erase_if(xs, is_not_float);
  if (ys.empty() || xs.empty()) return {};
  return gradients(ys, xs, {.unconnected = Unconnected::kZero});
}

std::vector<Tensor> results_and_gradients(const OpCase& op_case, Form form, bool traps_on) {
  BuiltCase built(op_case, form);
  std::optional<FloatTraps> traps;
  if (traps_on) traps.emplace();
  built.build(op_case.build);
  std::vector<Tensor> values = built.run(serial_options());
  if (!has_gradients_to_check(op_case) || refuses_gradients(built.graph())) return values;
  const std::vector<Output> fetches = gradients_of(op_case, built);
  Session session(built.graph(), serial_options());
  session.initialize(built.feeds());
  for (const Tensor& gradient : session.run(fetches, built.feeds())) values.push_back(gradient);
  return values;
}

}  // namespace

void check_in_strict_host(const OpCase& op_case) {
  std::vector<Form> forms = other_forms(op_case.builder_needs);
  forms.push_back(Form::kFed);
  // Differentiating three nested branches and loops takes more.
  const std::size_t stack_kib = op_case.name == "nested" ? 96 : 64;
  for (const Form form : forms) {
    std::vector<Tensor> values;
    on_stack_of(stack_kib, [&] { values = results_and_gradients(op_case, form, true); });
    check(values == results_and_gradients(op_case, form, false), describe(form),
          ", the results differ from those on an ordinary thread");
  }
}

}  // namespace kiln::test
