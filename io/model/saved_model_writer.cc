// export_saved_model(). It writes TensorFlow 1's kind of SavedModel, which both versions load: a
// MetaGraphDef with signatures, and a checkpoint of the variables and the mutable tables. A static
// table is filled from constants, by the model's main op.
#include <algorithm>
#include <array>

#include "io/files/atomic_folder.h"
#include "io/model/collections.h"
#include "io/model/meta_graph_writer.h"
#include "io/model/root_functions.h"
#include "io/model/saved_tables.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "kiln/io/export.h"
#include "ops/extended/lookup/table_contents.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/tables.h"
#include "runtime/session/session_access.h"

namespace kiln::io {
namespace {

using NamedOutputs = std::map<std::string, Output>;

// `file` is relative to the model's folder. Assets are never written again, so none is replaced.
bool is_replaced_by_export(const std::string& file) {
  constexpr auto kParts =
      std::to_array<std::string_view>({"saved_model.pb", "saved_model.pbtxt", "fingerprint.pb",
                                       "keras_metadata.pb", "variables/variables.index"});
  return std::ranges::find(kParts, file) != kParts.end() ||
         file.starts_with("variables/variables.data-");
}

void refuse_to_lose_files(const Path& folder) {
  std::error_code error;
  if (std::filesystem::exists(folder, error) && !is_folder(folder)) {
    throw AlreadyExistsError("this is a file, and a SavedModel is a folder");
  }
  const bool has_model =
      is_file(folder / "saved_model.pb") || is_file(folder / "saved_model.pbtxt");
  std::vector<std::string> files;
  for (const Path& entry : list_folder(folder)) {
    const Path name = entry.filename();
    if (is_folder(entry) && (name == "variables" || name == "assets")) {
      for (const Path& inner : list_folder(entry)) files.push_back(name / inner.filename());
    } else {
      files.push_back(name);
    }
  }
  for (const std::string& file : files) {
    if (has_model && is_replaced_by_export(file)) continue;
    throw AlreadyExistsError(cat("the folder holds ", quote(file),
                                 ", which the export would delete; export into a new folder"));
  }
}

// TensorFlow needs a reference variable's shape to be its value's, or else wholly unknown.
void fit_variable_shape(const Node& variable, const Tensor& value, tf::NodeDef& def) {
  const Shape& declared = variable.outputs[0]->shape;
  if (declared.is_fully_defined()) {
    set_attr(def, "shape", value.shape());
  } else if (declared.has_rank() && is_reference({&variable, 0})) {
    set_attr(def, "shape", Shape::unknown());
  }
}

class SavedModelWriter {
 public:
  SavedModelWriter(const Session& session, tf::MetaGraphDef& meta)
      : session_(session), store_(HandleAccess::store(session.graph())), meta_(meta) {}

  void add_signature(const std::string& name, const Signature& signature) {
    require(!name.empty() && is_callable_signature(name), "it cannot have that name");
    require(!signature.outputs.empty(), "it has no outputs");
    tf::MetaGraphDef::SignatureEntry& entry = *meta_.add_signature_def();
    entry.set_key(name);
    tf::SignatureDef& def = *entry.mutable_value();
    def.set_method_name("tensorflow/serving/predict");
    const std::vector<Edge> inputs = add_tensors(signature.inputs, *def.mutable_inputs());
    const std::vector<Edge> outputs = add_tensors(signature.outputs, *def.mutable_outputs());
    check_complete(inputs, outputs);
    part_.add(outputs, inputs);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!is_reference(outputs[i]) && !is_resource(outputs[i])) continue;
      variable_outputs_.emplace_back(outputs[i], def.mutable_outputs(i)->mutable_value());
    }
  }

  // Writes the graph, and returns what belongs in the checkpoint.
  CheckpointContents finish() {
    std::vector<Variable> held;
    for (const Node* node : part_.nodes()) {
      if (node->op->traits.is_variable) held.emplace_back(HandleAccess::output(store_, {node, 0}));
    }
    const std::vector<Tensor> values = SessionAccess::snapshot(session_, held).values;
    HashMap<const Node*, Tensor> value_of;
    for (const Variable& variable : held) {
      value_of.emplace(HandleAccess::resolve(variable).edge.node, values[value_of.size()]);
    }

    GraphWriter writer(*store_, *meta_.mutable_graph_def());
    writer.write_part(part_, [&](const Node& node, tf::NodeDef& def) {
      if (node.op->traits.is_variable && !is_table(node)) {
        fit_variable_shape(node, value_of.at(&node), def);
      }
    });
    // TensorFlow 2 returns only values.
    for (const auto& [edge, info] : variable_outputs_) {
      const std::string name = edge.node->name + "/value";
      const Attrs attrs = {{"T", edge.info().dtype}};
      info->set_name(writer.add(name, "Identity", {writer.value_of(edge, name)}, attrs).name() +
                     ":0");
    }
    for (std::size_t i = 0; i < held.size(); ++i) add_state(held[i], values[i], writer);

    export_bare_variables(*store_, saver_.variables, writer, meta_);
    if (!checkpoint_.tensors.empty()) add_saver(writer, saver_, *meta_.mutable_saver_def());
    if (!table_fillers_.empty()) {
      tf::MetaGraphDef::CollectionEntry& main_op = *meta_.add_collection_def();
      main_op.set_key("saved_model_main_op");
      main_op.mutable_value()->mutable_node_list()->add_value(
          writer.add("init_all_tables", "NoOp", table_fillers_).name());
    }
    return std::move(checkpoint_);
  }

 private:
  std::vector<Edge> add_tensors(const NamedOutputs& tensors,
                                google::protobuf::RepeatedPtrField<tf::SignatureDef::Entry>& list) {
    std::vector<Edge> edges;
    for (const auto& [key, tensor] : tensors) {
      const Resolved resolved = HandleAccess::resolve(tensor);
      store_ = join_stores(store_, resolved);
      const TensorInfo& info = resolved.edge.info();
      require(!key.empty(), "a tensor has an empty name");
      require(resolved.edge.node->region == nullptr, quote(key), " is inside a branch or a loop");
      require(is_supported(info.dtype) && !info.is_list(), quote(key),
              " is a list or a handle, which a caller can neither give nor take");
      tf::SignatureDef::Entry& entry = *list.Add();
      entry.set_key(key);
      entry.mutable_value()->set_name(resolved.edge.name());
      entry.mutable_value()->set_dtype(dtype_to_proto(info.dtype));
      shape_to_proto(info.shape, *entry.mutable_value()->mutable_tensor_shape());
      edges.push_back(resolved.edge);
    }
    return edges;
  }

  static void check_complete(const std::vector<Edge>& inputs, const std::vector<Edge>& outputs) {
    RunQuery query{.fetches = outputs};
    for (const Edge& input : inputs) {
      require(!is_reference(input) && !is_resource(input), "its input ", quote(input.name()),
              " is a variable, which TensorFlow cannot always feed");
      require(query.fed.insert({input, 0}).second, "two of its inputs are ", quote(input.name()));
    }
    for (const Node* node : find_needs(std::move(query)).nodes) {
      require(!node->op->traits.feedable || !node->inputs.empty(), "its outputs need ",
              node->describe(), ", which is not among its inputs");
    }
  }

  void add_state(const Variable& variable, const Tensor& value, GraphWriter& writer) {
    const Node& node = *HandleAccess::resolve(variable).edge.node;
    if (!is_table(node)) {
      saver_.variables.push_back({variable, {.key = node.name}});
      checkpoint_.tensors.push_back({.key = node.name, .value = value});
      return;
    }
    const SavedTable table{variable, stored_by_name(node.name)};
    const TableType type = type_of_table(node);
    if (type.kind != TableKind::kStatic) {
      saver_.tables.push_back(table);
      add_table_tensors(table, value, checkpoint_.tensors);
      return;
    }
    const ExportedTable contents = export_table(type, value);
    if (contents.keys.num_elements() == 0) {
      const auto fills_it = [&](const Node* other) {
        return takes_table(*other->op) && table_behind(other->inputs[0]) == &node &&
               !written_inputs(*other).empty();
      };
      if (std::ranges::any_of(part_.nodes(), fills_it)) return;
      store_->warn(
          cat(node.describe(), " was exported before it was filled, so look-ups will fail."));
      return;
    }
    const auto add_constant = [&](const char* name, const Tensor& tensor) {
      const Attrs attrs = {{"dtype", tensor.dtype()}, {"value", tensor}};
      return writer.add(node.name + name, "Const", {}, attrs).name();
    };
    const std::string keys = add_constant("/keys", contents.keys);
    table_fillers_.push_back(
        "^" + write_table_import(writer, table, keys, add_constant("/values", contents.values)));
  }

  const Session& session_;
  std::shared_ptr<GraphStore> store_;
  tf::MetaGraphDef& meta_;
  UsedPart part_;
  std::vector<std::pair<Edge, tf::SignatureDef::TensorInfo*>> variable_outputs_;
  SaverSpec saver_;
  CheckpointContents checkpoint_;
  std::vector<std::string> table_fillers_;  // As control inputs.
};

}  // namespace
}  // namespace kiln::io

namespace kiln {

void export_saved_model(const Session& session, const std::filesystem::path& folder,
                        const std::map<std::string, Signature>& signatures,
                        const SavedModelOptions& options) {
  require(!folder.empty(), "a SavedModel needs a folder");
  io::about_file(folder, [&] {
    require(!signatures.empty(), "a SavedModel needs a signature");
    io::refuse_to_lose_files(folder);
    tf::SavedModel model;
    model.set_saved_model_schema_version(1);
    tf::MetaGraphDef& meta = *model.add_meta_graphs();
    for (const std::string& tag : options.tags) meta.mutable_meta_info_def()->add_tags(tag);
    io::SavedModelWriter writer(session, meta);
    for (const auto& [name, signature] : signatures) {
      try {
        writer.add_signature(name, signature);
      } catch (Error& error) {
        error.add_context("the signature " + io::quote(name));
        throw;
      }
    }
    const io::CheckpointContents checkpoint = writer.finish();

    io::AtomicFolder output(folder);
    const io::Path variables = output.draft() / "variables";
    io::make_folders(variables);
    if (!checkpoint.tensors.empty()) io::write_checkpoint(variables / "variables", checkpoint);
    io::write_message_file(
        output.draft() / (options.as_text ? "saved_model.pbtxt" : "saved_model.pb"), model,
        options.as_text);
    output.commit();
  });
}

}  // namespace kiln
