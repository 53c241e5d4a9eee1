#include "runtime/plan/duplicates.h"

#include <algorithm>

#include "runtime/op/key.h"
#include "runtime/plan/program.h"

namespace kiln {
namespace {

constexpr std::size_t kUsersSearched = 8;

std::string key_of(const Attrs& attrs, bool is_users_op) {
  std::string key;
  append_attrs_key(key, attrs, is_users_op);
  return key;
}

std::string key_of(const Expression& expression) {
  std::string key = key_of(expression.attrs, expression.is_users_op);
  append_key(key, expression.op.name);
  append_key(key, std::ssize(expression.inputs));
  for (const Value* value : expression.inputs) append_key(key, value->id);
  for (const Value* value : expression.after) append_key(key, value->id);
  return key;
}

bool is_intact(const Instr& instr) {
  return !instr.dead && instr.op != &barrier_op() &&
         std::none_of(instr.outputs.begin(), instr.outputs.end(),
                      [](const Value* value) { return value->replacement != nullptr; });
}

bool computes(const Instr& instr, const Expression& expression) {
  return instr.op == &expression.op && instr.inputs == expression.inputs &&
         instr.after == expression.after && is_intact(instr) &&
         key_of(*instr.attrs, expression.is_users_op) ==
             key_of(expression.attrs, expression.is_users_op);
}

}  // namespace

void append_attrs_key(std::string& key, const Attrs& attrs, bool is_users_op) {
  if (!is_users_op) return attrs.append_key(key);
  for (const Attr& attr : attrs) {
    append_key(key, attr.name);
    attr.value.append_key(key);
  }
  append_key(key, "");
}

const Instr* Duplicates::find(const Expression& expression, bool deferred, std::string& key) const {
  if (!deferred && !expression.inputs.empty()) {
    const std::vector<Instr*>& users =
        std::ranges::max(expression.inputs, {}, &Value::id)->consumers;
    for (const Instr* user : std::span(users).first(std::min(users.size(), kUsersSearched))) {
      if (computes(*user, expression)) return user;
    }
    if (users.size() < kUsersSearched) return nullptr;
  }
  key = key_of(expression);
  const auto found = by_key_.find(key);
  return found != by_key_.end() && is_intact(*found->second) ? found->second : nullptr;
}

}  // namespace kiln
