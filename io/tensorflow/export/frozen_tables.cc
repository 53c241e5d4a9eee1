#include "io/tensorflow/export/frozen_tables.h"

#include "io/tensorflow/format/attr_proto.h"
#include "ops/extended/lookup/table_contents.h"

namespace kiln::io {

// Each run inserts the entries again, which would undo the earlier runs' writes.
void check_frozen_table_write(const Node& writer, const Node& table, const Tensor& value) {
  const TableType type = type_of_table(table);
  if (type.kind == TableKind::kStatic || TableReader(type, value.data()).size() == 0) return;
  fail("cannot freeze: the outputs need ", writer.describe(),
       ", which writes a table that has entries");
}

void use_second_version(tf::NodeDef& def) {
  if (!def.op().ends_with("V2") && !def.op().starts_with("Anonymous")) def.set_op(def.op() + "V2");
}

bool freeze_table(const Node& table, const Tensor& value, tf::NodeDef& def, GraphWriter& writer) {
  const TableType type = type_of_table(table);
  if (table.inputs.size() == 1) {
    throw UnimplementedError(cat("cannot freeze: ", table.describe(), " has no deleted key"));
  }
  use_second_version(def);
  if (TableReader(type, value.data()).size() == 0) return type.kind != TableKind::kStatic;

  tf::NodeDef& maker = writer.add(table.name + "/table", def.op());
  maker.mutable_input()->Swap(def.mutable_input());
  maker.mutable_attr()->Swap(def.mutable_attr());
  const auto add_constant = [&](const char* name, const Tensor& tensor) {
    return writer
        .add(table.name + name, "Const", {}, {{"dtype", tensor.dtype()}, {"value", tensor}})
        .name();
  };
  // A dense table's entries take less room than its buckets.
  TableType as_entries = type;
  if (type.kind == TableKind::kDense) as_entries.kind = TableKind::kOfVectors;
  const ExportedTable contents = export_table(as_entries, value);
  const char* op = type.kind == TableKind::kStatic ? "LookupTableImportV2" : "LookupTableInsertV2";
  const tf::NodeDef& fill = writer.add(table.name + "/fill", op,
                                       {maker.name(), add_constant("/keys", contents.keys),
                                        add_constant("/values", contents.values)},
                                       {{"Tin", type.key_dtype}, {"Tout", type.value_dtype}});
  def.set_op("Identity");
  def.add_input(maker.name());
  def.add_input("^" + fill.name());
  set_attr(def, "T", DType::kResource);
  return true;
}

}  // namespace kiln::io
