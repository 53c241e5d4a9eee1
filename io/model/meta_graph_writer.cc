#include "io/model/meta_graph_writer.h"

#include "io/files/proto_file.h"
#include "io/graph/attr_proto.h"
#include "io/graph/graph_writer.h"
#include "io/model/collections.h"
#include "kiln/io/export.h"
#include "runtime/graph/handle_access.h"

namespace kiln::io {
namespace {

std::string add_strings(GraphWriter& writer, std::string_view name,
                        const std::vector<std::string>& values, bool scalar = false) {
  tf::NodeDef& def = writer.add(name, "Const", {}, {{"dtype", DType::kString}});
  tf::TensorProto& tensor = *reset_attr(def, "value").mutable_tensor();
  tensor.set_dtype(tf::DT_STRING);
  tf::TensorShapeProto& shape = *tensor.mutable_tensor_shape();
  if (!scalar) shape.add_dim()->set_size(std::ssize(values));
  for (const std::string& value : values) tensor.add_string_val(value);
  return def.name();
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

// TensorFlow feeds the prefix, and then fetches one node to save or runs another to restore.
void add_saver(GraphWriter& writer, const std::vector<SavedVariable>& variables,
               tf::SaverDef& saver) {
  std::vector<std::string> keys;
  std::vector<std::string> slices;
  std::vector<DType> dtypes;
  std::vector<Edge> edges;
  for (const SavedVariable& saved : variables) {
    keys.push_back(saved.key);
    slices.push_back(saved.slice);
    dtypes.push_back(saved.variable.dtype());
    edges.push_back(HandleAccess::resolve(saved.variable).edge);
  }
  const std::string prefix = add_strings(writer, "save/Const", {"model"}, /*scalar=*/true);
  std::vector<std::string> inputs = {prefix, add_strings(writer, "save/tensor_names", keys),
                                     add_strings(writer, "save/shape_and_slices", slices)};

  const std::string restore =
      writer.add("save/RestoreV2", "RestoreV2", inputs, {{"dtypes", dtypes}}).name();
  std::vector<std::string> assignments;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    assignments.push_back("^" + add_assignment(writer, edges[i], cat(restore, ":", i)));
    inputs.push_back(writer.value_of(edges[i], "save"));
  }
  const std::string save = writer.add("save/SaveV2", "SaveV2", inputs, {{"dtypes", dtypes}}).name();
  const tf::NodeDef& saved = writer.add("save/control_dependency", "Identity", {prefix, "^" + save},
                                        {{"T", DType::kString}});

  saver.set_filename_tensor_name(prefix + ":0");
  saver.set_save_tensor_name(saved.name() + ":0");
  saver.set_restore_op_name(writer.add("save/restore_all", "NoOp", assignments).name());
  saver.set_max_to_keep(static_cast<int>(SaveOptions().max_to_keep));
  saver.set_keep_checkpoint_every_n_hours(10000);  // TensorFlow's default: in effect, never.
  saver.set_version(tf::SaverDef::V2);
}

}  // namespace

tf::MetaGraphDef meta_graph_of(const Graph& graph, const SaverSpec& saver) {
  const GraphStore& store = *HandleAccess::store(graph);
  const auto lock = store.lock();
  tf::MetaGraphDef meta;
  GraphWriter writer(store, *meta.mutable_graph_def());
  writer.write_all();
  export_collections(store, writer, meta);
  if (saver.imported) {
    *meta.mutable_saver_def() = *saver.imported;
  } else if (!saver.variables.empty()) {
    add_saver(writer, saver.variables, *meta.mutable_saver_def());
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
