#include "runtime/plan/duplicates.h"

#include <algorithm>

#include "runtime/op/key.h"

namespace kiln {
namespace {

constexpr std::size_t kUsersSearched = 8;

std::string key_of(const OpDef& op, const Attrs& attrs) {
  std::string key;
  append_attrs_key(key, op, attrs);
  return key;
}

std::string key_of(const Expression& expression) {
  std::string key = key_of(expression.op, expression.attrs);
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
         (instr.attrs == &expression.attrs ||
          key_of(*instr.op, *instr.attrs) == key_of(expression.op, expression.attrs));
}

}  // namespace

void append_attrs_key(std::string& key, const OpDef& op, const Attrs& attrs) {
  if (!op.traits.is_custom) return attrs.append_key(key);
  append_all_attrs_key(key, attrs);
}

void append_all_attrs_key(std::string& key, const Attrs& attrs) {
  for (const Attr& attr : attrs) {
    append_key(key, attr.name);
    attr.value.append_key(key);
  }
  append_key(key, "");
}

const Instr* Duplicates::find(const Expression& expression, bool deferred, std::string& key) const {
  if (!deferred && !expression.inputs.empty()) {
    const std::span<Instr* const> users =
        std::ranges::max(expression.inputs, {}, &Value::id)->consumers;
    for (const Instr* user : users.first(std::min(users.size(), kUsersSearched))) {
      if (computes(*user, expression)) return user;
    }
    if (users.size() < kUsersSearched) return nullptr;
  }
  key = key_of(expression);
  if (deferred) {
    const auto found = deferred_.find(key);
    return found != deferred_.end() && is_intact(*found->second) ? found->second : nullptr;
  }
  const auto found = by_hash_.find(absl::HashOf(key));
  return found != by_hash_.end() && computes(*found->second, expression) ? found->second : nullptr;
}

void Duplicates::remember(std::string key, const Instr& instr) {
  if (instr.deferred) {
    deferred_[std::move(key)] = &instr;
  } else {
    by_hash_[absl::HashOf(key)] = &instr;
  }
}

}  // namespace kiln
