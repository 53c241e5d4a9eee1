#include "io/model/meta_graph_writer.h"

#include "io/model/collections.h"
#include "io/model/saved_tables.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "io/tensorflow/export/graph_writer.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/proto_file.h"
#include "kiln/io/export.h"
#include "ops/extended/lookup/table_type.h"
#include "runtime/graph/handle_access.h"

namespace kiln::io {
namespace {

std::string add_strings(GraphWriter& writer, std::string_view name,
                        const std::vector<std::string>& values, bool scalar = false) {
  const Tensor value =
      Tensor::of<std::string>(scalar ? Shape() : Shape{std::ssize(values)}, values);
  return writer.add(name, "Const", {}, {{"dtype", DType::kString}, {"value", value}}).name();
}

std::string add_assignment(GraphWriter& writer, Edge variable, const std::string& value) {
  const std::vector<std::string> inputs = {variable.node->name, value};
  const DType dtype = variable.info().dtype;
  if (is_resource(variable)) {
    return writer.add("save/AssignVariableOp", "AssignVariableOp", inputs, {{"dtype", dtype}})
        .name();
  }
  const bool has_shape = variable.info().shape.is_fully_defined();
  return writer.add("save/Assign", "Assign", inputs, {{"T", dtype}, {"validate_shape", has_shape}})
      .name();
}

// The tensors that one SaveV2 or RestoreV2 node handles.
struct KeyList {
  void add(const std::string& key, const std::string& slice, DType dtype) {
    keys.push_back(key);
    slices.push_back(slice);
    dtypes.push_back(dtype);
  }

  void add(const SavedTable& saved) {
    const TableType type = type_of_table(node_of(saved));
    add(saved.stored.keys, "", type.key_dtype);
    add(saved.stored.values, "", type.value_dtype);
  }

  std::string add_node(GraphWriter& writer, const char* op, const std::string& prefix,
                       const std::vector<std::string>& values = {}) const {
    const std::string name = cat("save/", op);
    std::vector<std::string> inputs = {prefix, add_strings(writer, name + "/tensor_names", keys),
                                       add_strings(writer, name + "/shape_and_slices", slices)};
    inputs.insert(inputs.end(), values.begin(), values.end());
    return writer.add(name, op, inputs, {{"dtypes", dtypes}}).name();
  }

  std::vector<std::string> keys;
  std::vector<std::string> slices;
  std::vector<DType> dtypes;
};

// Returns the assignments, as control inputs.
std::vector<std::string> add_restore_nodes(GraphWriter& writer, const SaverSpec& spec,
                                           const std::string& prefix) {
  KeyList list;
  for (const SavedVariable& saved : spec.variables) {
    list.add(saved.stored.key, saved.stored.slice, saved.variable.dtype());
  }
  for (const SavedTable& saved : spec.tables) list.add(saved);
  const std::string restore = list.add_node(writer, "RestoreV2", prefix);
  std::vector<std::string> assignments;
  for (std::size_t i = 0; i < spec.variables.size(); ++i) {
    const Edge variable = HandleAccess::resolve(spec.variables[i].variable).edge;
    assignments.push_back("^" + add_assignment(writer, variable, cat(restore, ":", i)));
  }
  for (std::size_t i = 0; i < spec.tables.size(); ++i) {
    const std::size_t keys = spec.variables.size() + (2 * i);
    assignments.push_back("^" + write_table_import(writer, spec.tables[i], cat(restore, ":", keys),
                                                   cat(restore, ":", keys + 1)));
  }
  return assignments;
}

// An import of this file finds the aliases and the object graph in these nodes again.
std::string add_save_nodes(GraphWriter& writer, const SaverSpec& spec, const std::string& prefix) {
  KeyList list;
  std::vector<std::string> values;
  for (const auto& [variable, stored, fallback] : spec.variables) {
    list.add(stored.key, stored.slice, variable.dtype());
    for (const std::string& alias : stored.aliases) list.add(alias, stored.slice, variable.dtype());
    values.resize(list.keys.size(), writer.value_of(HandleAccess::resolve(variable).edge, "save"));
  }
  for (const SavedTable& saved : spec.tables) {
    list.add(saved);
    const std::string contents = write_table_export(writer, saved);
    values.insert(values.end(), {contents, contents + ":1"});
  }
  if (spec.object_graph) {
    list.add(std::string(kObjectGraphKey), "", DType::kString);
    values.push_back(
        add_strings(writer, "save/object_graph", {*spec.object_graph}, /*scalar=*/true));
  }
  return list.add_node(writer, "SaveV2", prefix, values);
}

}  // namespace

// TensorFlow feeds the prefix, and then fetches one node to save or runs another to restore.
void add_saver(GraphWriter& writer, const SaverSpec& spec, tf::SaverDef& saver) {
  const std::string prefix = add_strings(writer, "save/Const", {"model"}, /*scalar=*/true);
  const std::vector<std::string> assignments = add_restore_nodes(writer, spec, prefix);
  const std::string save = add_save_nodes(writer, spec, prefix);
  const tf::NodeDef& saved = writer.add("save/control_dependency", "Identity", {prefix, "^" + save},
                                        {{"T", DType::kString}});

  saver.set_filename_tensor_name(prefix + ":0");
  saver.set_save_tensor_name(saved.name() + ":0");
  saver.set_restore_op_name(writer.add("save/restore_all", "NoOp", assignments).name());
  saver.set_max_to_keep(static_cast<int>(SaveOptions().max_to_keep));
  saver.set_keep_checkpoint_every_n_hours(10000);  // TensorFlow's default: in effect, never.
  saver.set_version(tf::SaverDef::V2);
}

tf::MetaGraphDef meta_graph_of(const Graph& graph, const SaverSpec& saver) {
  const GraphStore& store = *HandleAccess::store(graph);
  const auto lock = store.lock();
  tf::MetaGraphDef meta;
  GraphWriter writer(store, *meta.mutable_graph_def());
  writer.write_all();
  export_collections(store, writer, meta);
  // The imported saver restores the carried tensors too, so it will do only if none is missing.
  if (saver.imported && (!saver.carried || saver.carried->contents().missing.empty())) {
    *meta.mutable_saver_def() = *saver.imported;
  } else if (!saver.variables.empty() || !saver.tables.empty()) {
    add_saver(writer, saver, *meta.mutable_saver_def());
  }
  return meta;
}

}  // namespace kiln::io

namespace kiln {

void export_meta_graph(const Graph& graph, const std::filesystem::path& file,
                       const ExportOptions& options) {
  const Saver saver(graph);
  io::write_message_file(file, io::meta_graph_of(graph, SaverAccess::spec(saver)), options.as_text);
}

}  // namespace kiln
