#include "io/model/saved_tables.h"

#include "ops/extended/lookup/table_contents.h"
#include "runtime/graph/handle_access.h"

namespace kiln::io {
namespace {

std::string op_for(const Node& table, std::string_view first_version) {
  return cat(first_version, is_resource({&table, 0}) ? "V2" : "");
}

}  // namespace

const Node& node_of(const SavedTable& saved) {
  return *HandleAccess::resolve(saved.table).edge.node;
}

void add_table_tensors(const SavedTable& saved, const Tensor& value,
                       std::vector<TensorToSave>& tensors) {
  const ExportedTable contents = export_table(type_of_table(node_of(saved)), value);
  tensors.push_back({.key = saved.stored.keys, .value = contents.keys});
  tensors.push_back({.key = saved.stored.values, .value = contents.values});
}

Tensor read_saved_table(const SavedTable& saved, CheckpointReader& reader) {
  const auto& tensors = reader.tensors();
  if (!tensors.contains(saved.stored.keys) || !tensors.contains(saved.stored.values)) return {};
  const TableType type = type_of_table(node_of(saved));
  const auto info_of = [&](const std::string& key) {
    return TensorInfo{.dtype = tensors.at(key).dtype, .shape = tensors.at(key).shape};
  };
  try {
    check_imported(type, info_of(saved.stored.keys), info_of(saved.stored.values));
  } catch (Error& error) {
    error.add_context(cat("the checkpoint's ", quote(saved.stored.keys), " and ",
                          quote(saved.stored.values), " do not fit ", node_of(saved).describe()));
    throw;
  }
  return import_table(type, {reader.read(saved.stored.keys), reader.read(saved.stored.values)});
}

std::string write_table_export(GraphWriter& writer, const SavedTable& saved) {
  const Node& table = node_of(saved);
  const TableType type = type_of_table(table);
  return writer
      .add("save/LookupTableExport", op_for(table, "LookupTableExport"), {table.name},
           {{"Tkeys", type.key_dtype}, {"Tvalues", type.value_dtype}})
      .name();
}

std::string write_table_import(GraphWriter& writer, const SavedTable& saved,
                               const std::string& keys, const std::string& values) {
  const Node& table = node_of(saved);
  const TableType type = type_of_table(table);
  return writer
      .add("save/LookupTableImport", op_for(table, "LookupTableImport"), {table.name, keys, values},
           {{"Tin", type.key_dtype}, {"Tout", type.value_dtype}})
      .name();
}

}  // namespace kiln::io
