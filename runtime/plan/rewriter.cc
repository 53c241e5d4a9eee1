#include "runtime/plan/rewriter.h"

#include <algorithm>
#include <utility>

#include "runtime/exec/thread_pool.h"
#include "runtime/plan/program.h"
#include "runtime/plan/size_trace.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {

const Optimizations& Rewriter::optimizations() const {
  return program_.environment().optimizations;
}

int Rewriter::threads() const { return program_.environment().threads.size(); }

Value* Rewriter::add(std::string_view type, const std::vector<Value*>& inputs, Attrs attrs) {
  return add_outputs(type, inputs, std::move(attrs)).front();
}

Value* Rewriter::constant(const Tensor& value) {
  return program_.constant(value, /*open=*/is_tied_to_sizes());
}

Value* Rewriter::ints(const std::vector<std::int64_t>& values) {
  return constant(narrowest_ints(values));
}

Value* Rewriter::sizes(std::span<const std::int64_t> values) {
  Value* constant = program_.constant(narrowest_ints(values), /*open=*/met_open_);
  if (met_open_ && program_.trace() != nullptr) program_.trace()->note_sizes(values, *constant);
  return constant;
}

std::int64_t Rewriter::product(const Shape& factors) {
  if (met_open_ && program_.trace() != nullptr) program_.trace()->note_product(factors);
  return factors.num_elements();
}

std::int64_t Rewriter::decide(SizeRule rule, std::initializer_list<Shape> shapes,
                              std::initializer_list<std::int64_t> parameters) {
  const std::int64_t answer = rule(shapes, parameters);
  if (met_open_ && program_.trace() != nullptr) {
    program_.trace()->note_guard({rule, shapes, parameters, answer});
  }
  return answer;
}

const Tensor* Rewriter::fixed_constant(const Value* value) {
  if (value->open && value->constant() != nullptr && program_.trace() != nullptr) {
    program_.trace()->fix(*value);
  }
  return value->constant();
}

bool Rewriter::test_constant(const Value* value, ConstantTest test, double parameter) {
  if (value->constant() == nullptr) return false;
  const bool answer = test(*value->constant(), parameter);
  if (value->open && program_.trace() != nullptr) {
    program_.trace()->note_guard(*value, test, parameter, answer);
  }
  return answer;
}

void Rewriter::replace(Value* old, Value* replacement) { program_.replace(old, replacement); }

void Rewriter::annotate(Instr& instr, std::string_view name, std::vector<std::int64_t> value) {
  Attrs attrs = *instr.attrs;
  attrs.set(name, std::move(value));
  instr.attrs = program_.keep(std::move(attrs));
}

Instr* Rewriter::sole_consumer(const Value* value) const {
  if (value->uses != 1) return nullptr;
  const std::vector<Instr*> users = consumers(value);
  return users.size() == 1 && is_open_to_rewrites(*users.front()) ? users.front() : nullptr;
}

std::vector<Instr*> Rewriter::consumers(const Value* value) const {
  std::vector<Instr*> users(value->consumers.begin(), value->consumers.end());
  std::erase_if(users, [](const Instr* user) { return user->dead; });
  std::sort(users.begin(), users.end(), [](Instr* a, Instr* b) { return a->id < b->id; });
  users.erase(std::unique(users.begin(), users.end()), users.end());
  for (const Instr* user : users) {
    // Each input of a wide instruction may ask, and its outputs are open if any input is.
    met_open_ |= is_wide(*user) ? user->outputs.front()->open : any_open(user->inputs);
  }
  return users;
}

}  // namespace kiln
