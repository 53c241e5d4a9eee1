#include "runtime/plan/wide_inputs.h"

#include <utility>

namespace kiln {

bool is_wide(const Instr& instr) {
  constexpr std::size_t kMostInputsScanned = 64;
  return instr.inputs.size() > kMostInputsScanned;
}

std::uint32_t& WideInputs::first_place(const Value& value) {
  if (value.id >= first_places_.size()) first_places_.resize(value.id + 1, kNone);
  return first_places_[value.id];
}

void WideInputs::index(Instr& user) {
  if (!indexed_.insert(&user).second) return;
  for (std::uint32_t i = 0; i < user.inputs.size(); ++i) {
    const auto added = static_cast<std::uint32_t>(places_.size());
    places_.push_back({&user, i, std::exchange(first_place(*user.inputs[i]), added)});
  }
}

void WideInputs::move(const Value& old, const Value& replacement,
                      FunctionRef<void(Instr& user, Value*& input)> change) {
  if (places_.empty()) return;
  for (std::uint32_t next = std::exchange(first_place(old), kNone); next != kNone;) {
    Place& place = places_[next];
    next = std::exchange(place.next, std::exchange(first_place(replacement), next));
    if (!place.user->dead) change(*place.user, place.user->inputs[place.input]);
  }
}

void WideInputs::clear() {
  if (places_.empty()) return;
  indexed_.clear();
  first_places_.clear();
  places_.clear();
}

}  // namespace kiln
