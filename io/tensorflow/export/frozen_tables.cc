#include "io/tensorflow/export/frozen_tables.h"

#include "io/tensorflow/format/attr_proto.h"
#include "ops/extended/lookup/table_contents.h"

namespace kiln::io {
namespace {

// Writes a branch that fills the table if it is empty, and returns the name of its last node.
std::string write_fill(GraphWriter& writer, const std::string& scope, const std::string& handle,
                       const TableType& type, const Tensor& value) {
  const auto add = [&](const char* name, const char* op, const std::vector<std::string>& inputs,
                       const Attrs& attrs) {
    return writer.add(cat(scope, "/", name), op, inputs, attrs).name();
  };
  const auto add_constant = [&](const char* name, const Tensor& tensor) {
    return add(name, "Const", {}, {{"dtype", tensor.dtype()}, {"value", tensor}});
  };
  // A dense table's entries take less room than its buckets.
  TableType as_entries = type;
  if (type.kind == TableKind::kDense) as_entries.kind = TableKind::kOfVectors;
  const ExportedTable contents = export_table(as_entries, value);

  const Attrs on_bool = {{"T", DType::kBool}};
  const std::string is_empty = add("is_empty", "Equal",
                                   {add("size", "LookupTableSizeV2", {handle}, {}),
                                    add_constant("zero", Tensor::scalar<std::int64_t>(0))},
                                   {{"T", DType::kInt64}});
  const std::string switched = add("Switch", "Switch", {is_empty, is_empty}, on_bool);
  const std::string pivot = add("if_empty", "Identity", {switched + ":1"}, on_bool);
  const std::string fill =
      add("fill", type.kind == TableKind::kStatic ? "LookupTableImportV2" : "LookupTableInsertV2",
          {handle, add_constant("keys", contents.keys), add_constant("values", contents.values),
           "^" + pivot},
          {{"Tin", type.key_dtype}, {"Tout", type.value_dtype}});
  const std::string done = add("done", "Identity", {pivot, "^" + fill}, on_bool);
  return add("filled", "Merge", {switched, done}, {{"T", DType::kBool}, {"N", 2}});
}

}  // namespace

// A run that removed the last entry would bring all the frozen ones back.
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
  def.set_op("Identity");
  def.add_input(maker.name());
  def.add_input("^" + write_fill(writer, table.name, maker.name(), type, value));
  set_attr(def, "T", DType::kResource);
  return true;
}

}  // namespace kiln::io
