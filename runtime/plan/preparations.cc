#include "runtime/plan/preparations.h"

#include <type_traits>
#include <utility>

#include "runtime/exec/planning_stop.h"
#include "runtime/op/key.h"
#include "runtime/plan/duplicates.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/wide_inputs.h"

namespace kiln {
namespace {

// A growing vector must move them, since a copy of a Kernel does not count its bytes.
static_assert(std::is_nothrow_move_constructible_v<Preparation>);

void append_address(std::string& key, const void* address) {
  key.append(reinterpret_cast<const char*>(&address), sizeof(address));
}

// Equal infos have one address, and so have the equal attributes that rewrites give their ops.
void append_kernel_key(std::string& key, const Instr& instr) {
  append_address(key, instr.op);
  if (instr.op->traits.internal) {
    append_address(key, instr.attrs);
  } else {
    append_all_attrs_key(key, *instr.attrs);
  }
  append_key(key, std::ssize(instr.inputs));
  for (int i = 0; i < std::ssize(instr.inputs); ++i) {
    const Value& input = *instr.inputs[i];
    if (input.constant() != nullptr && is_float_data(*instr.op, instr.inputs, i)) {
      key += {'c', static_cast<char>(input.dtype())};
      append_key(key, input.shape());
    } else {
      key += 'i';
      append_address(key, input.shared_info);
    }
  }
  for (const Value* output : instr.outputs) append_address(key, output->shared_info);
}

}  // namespace

bool has_own_kernel(const Instr& instr) {
  const Traits& traits = instr.op->traits;
  return instr.deferred || traits.stateful || traits.has_regions || traits.is_custom;
}

void Preparations::prepare(const Instr& instr, const PlanEnvironment& environment) {
  if (has_own_kernel(instr) || is_wide(instr)) return set(instr, kiln::prepare(instr, environment));
  key_.clear();
  append_kernel_key(key_, instr);
  if (const auto found = places_by_key_.find(key_); found != places_by_key_.end()) {
    check_planning_stop();
    return set_place(instr, found->second);
  }
  set(instr, kiln::prepare(instr, environment));
  places_by_key_.emplace(key_, places_[instr.id]);
}

void Preparations::set(const Instr& instr, Preparation preparation) {
  distinct_.push_back(std::move(preparation));
  set_place(instr, static_cast<std::uint32_t>(distinct_.size() - 1));
}

void Preparations::share(const Instr& prepared, const Instr& other) {
  set_place(other, places_[prepared.id]);
}

void Preparations::set_place(const Instr& instr, std::uint32_t place) {
  if (instr.id >= places_.size()) places_.resize(instr.id + 1);
  places_[instr.id] = place;
}

Kernel Preparations::take_kernel(const Instr& instr, std::size_t& table_bytes) {
  Preparation& preparation = distinct_[places_[instr.id]];
  table_bytes += std::exchange(preparation.table_bytes, 0);
  return std::exchange(preparation.kernel, Kernel(preparation.kernel));
}

}  // namespace kiln
