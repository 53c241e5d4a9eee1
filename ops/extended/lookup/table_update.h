// What the kernels that write a table share.
#pragma once

#include "ops/extended/lookup/table_contents.h"

namespace kiln {

// A table may need a larger buffer, so these kernels set its new value themselves, and their
// prepare functions call sets_own_outputs().
inline constexpr Param kUpdatedTable = kTableInput.updated();

// The table at input 0, while a kernel changes it.
class TableUpdate {
 public:
  TableUpdate(RunContext& run, const Node& node, const TableType& type);

  TableReader reader() const { return {type_, table_.data()}; }

  // Each of these ends the update.
  void insert(const TableRows& rows);
  void remove(const TableRows& rows);
  void replace(const TableRows& rows);
  void leave_unchanged();

 private:
  using Change = void (*)(const TableType&, Tensor&, bool, const TableRows&, AllocateTable);
  void apply(Change change, const TableRows& rows);

  RunContext& run_;
  const Node& node_;
  const TableType& type_;
  Tensor table_;
};

// Throws InvalidArgumentError unless the op's table is a static one.
TableType static_table_type(const OpContext& initializer);

}  // namespace kiln
