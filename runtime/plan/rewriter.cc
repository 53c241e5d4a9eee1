#include "runtime/plan/rewriter.h"

#include <algorithm>
#include <utility>

#include "runtime/exec/thread_pool.h"
#include "runtime/plan/program.h"

namespace kiln {

const Optimizations& Rewriter::optimizations() const {
  return program_.environment().optimizations;
}

int Rewriter::threads() const { return program_.environment().threads.size(); }

Value* Rewriter::add(std::string_view type, const std::vector<Value*>& inputs, Attrs attrs) {
  return add_outputs(type, inputs, std::move(attrs)).front();
}

Value* Rewriter::constant(const Tensor& value) { return program_.constant(value); }

Value* Rewriter::ints(const std::vector<std::int64_t>& values) {
  const bool narrow = std::all_of(values.begin(), values.end(),
                                  [](std::int64_t x) { return std::in_range<std::int32_t>(x); });
  return constant(Tensor::of<std::int64_t>({std::ssize(values)}, values)
                      .converted(narrow ? DType::kInt32 : DType::kInt64));
}

void Rewriter::replace(Value* old, Value* replacement) { program_.replace(old, replacement); }

Instr* Rewriter::sole_consumer(const Value* value) const {
  if (value->uses != 1) return nullptr;
  const std::vector<Instr*> users = consumers(value);
  return users.size() == 1 && is_open_to_rewrites(*users.front()) ? users.front() : nullptr;
}

std::vector<Instr*> Rewriter::consumers(const Value* value) const {
  std::vector<Instr*> users = value->consumers;
  std::erase_if(users, [](const Instr* user) { return user->dead; });
  std::sort(users.begin(), users.end(), [](Instr* a, Instr* b) { return a->id < b->id; });
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

}  // namespace kiln
