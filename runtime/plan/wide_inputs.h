// Where values are among the inputs of wide instructions, such as a sum of thousands of terms or a
// loop with thousands of captures. The passes may replace each of those inputs, and searching for
// each would take quadratic time.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/function_ref.h"
#include "runtime/base/hash_table.h"
#include "runtime/plan/ir.h"

namespace kiln {

// Whether it has too many inputs to visit them all for the sake of one.
bool is_wide(const Instr& instr);

class WideInputs {
 public:
  // Notes the places of the instruction's inputs, unless that has been done.
  void index(Instr& user);
  // Calls `change` for each place of `old` in a live instruction. They become those of
  // `replacement`.
  void move(const Value& old, const Value& replacement,
            FunctionRef<void(Instr& user, Value*& input)> change);
  // Call it when inputs may have changed in any other way.
  void clear();

 private:
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  // One link of a value's list of places.
  struct Place {
    Instr* user = nullptr;
    std::uint32_t input = 0;
    std::uint32_t next = kNone;
  };

  std::uint32_t& first_place(const Value& value);

  HashSet<const Instr*> indexed_;
  std::vector<std::uint32_t> first_places_;  // By Value::id.
  std::vector<Place> places_;
};

}  // namespace kiln
