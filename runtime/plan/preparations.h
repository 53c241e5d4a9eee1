// The Preparation of each instruction of a program. Instructions with one op, the same attributes
// and the same shapes, such as those of a model's layers or of an unrolled loop, share one, and so
// one kernel with its tables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/exec/environment.h"
#include "runtime/plan/ir.h"

namespace kiln {

// Whether its kernel depends on its node, or on the elements of its constant inputs.
bool has_own_kernel(const Instr& instr);

class Preparations {
 public:
  // Prepares the instruction, unless one like it has been. An error names the node.
  void prepare(const Instr& instr, const PlanEnvironment& environment);
  void set(const Instr& instr, Preparation preparation);
  void share(const Instr& prepared, const Instr& other);

  // By Instr::id. Good until another is added.
  const Preparation& operator[](std::uint32_t id) const { return distinct_[places_[id]]; }
  // Each of them once.
  auto begin() const { return distinct_.begin(); }
  auto end() const { return distinct_.end(); }

  // The instruction's kernel, for the plan. Only the first to take a shared one gets its
  // Kernel::bytes(), and adds its tables to `table_bytes`.
  Kernel take_kernel(const Instr& instr, std::size_t& table_bytes);

 private:
  void set_place(const Instr& instr, std::uint32_t place);

  std::vector<Preparation> distinct_;
  std::vector<std::uint32_t> places_;  // In distinct_, by Instr::id.
  HashMap<std::string, std::uint32_t> places_by_key_;
  std::string key_;  // Kept for its room.
};

}  // namespace kiln
