#include "ops/extended/lookup/table_update.h"

#include "runtime/exec/frame_context.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

TableUpdate::TableUpdate(RunContext& run, const Node& node, const TableType& type)
    : run_(run), node_(node), type_(type), table_(run.take_input(0)) {}

void TableUpdate::apply(Change change, const TableRows& rows) {
  RunState& state = FrameContext::of(run_).run_state();
  Buffer* const before = TensorAccess::buffer(table_);
  const bool is_writable = before->is_writable_as(&node_);
  const bool is_sessions = !before->is_unique();
  change(type_, table_, is_writable, rows,
         [&](std::size_t bytes) { return state.allocate(bytes); });
  if (TensorAccess::buffer(table_) == before) {
    before->note_write();
    if (is_sessions) state.has_updated = true;
  }
  run_.set_output(0, std::move(table_));
}

void TableUpdate::insert(const TableRows& rows) { apply(insert_rows, rows); }

void TableUpdate::remove(const TableRows& rows) { apply(remove_rows, rows); }

void TableUpdate::replace(const TableRows& rows) {
  RunState& state = FrameContext::of(run_).run_state();
  run_.set_output(0,
                  table_of(type_, rows, [&](std::size_t bytes) { return state.allocate(bytes); }));
}

void TableUpdate::leave_unchanged() { run_.set_output(0, std::move(table_)); }

TableType static_table_type(const OpContext& initializer) {
  const Node& table = taken_table(initializer);
  TableType type = type_of_table(table);
  require(type.kind == TableKind::kStatic, "Table ", printable(table.name),
          " is not initializable: it is a mutable one");
  return type;
}

}  // namespace kiln
