#include "io/model/file_saver.h"

#include <algorithm>

#include "io/tensorflow/checkpoint/slice.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/node_def.h"
#include "ops/registry.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

std::vector<FileVariable> collected_by_name(const tf::MetaGraphDef& meta, std::string_view name) {
  std::vector<FileVariable> variables;
  const auto add = [&](std::string_view tensor) -> StoredAs& {
    const std::string node(TensorName::parse(tensor).node);
    variables.push_back({node, {.key = node}});
    return variables.back().stored;
  };
  for (const auto& collection : meta.collection_def()) {
    if (collection.key() != name) continue;
    for (const std::string& item : collection.value().node_list().value()) add(item);
    for (const std::string& item : collection.value().bytes_list().value()) {
      tf::VariableDef def;
      if (!def.ParseFromString(item)) continue;
      StoredAs& stored = add(def.variable_name());
      const tf::SaveSliceInfoDef& part = def.save_slice_info_def();
      if (!part.full_name().empty()) {
        stored = {.key = part.full_name(), .slice = Slice::spec_of(part)};
      }
    }
  }
  return variables;
}

// Without a collection of the global variables, all count that are not local.
std::vector<FileVariable> globals_by_name(const tf::MetaGraphDef& meta) {
  std::vector<FileVariable> variables = collected_by_name(meta, collections::kGlobalVariables);
  if (!variables.empty()) return variables;
  HashSet<std::string> local;
  for (const FileVariable& variable : collected_by_name(meta, collections::kLocalVariables)) {
    local.insert(variable.node);
  }
  for (const tf::NodeDef& def : meta.graph_def().node()) {
    const OpDef* op = builtin_ops().find(def.op());
    const bool makes_table = find_attr(def, "value_dtype") != nullptr;
    if (op != nullptr && op->traits.is_variable && !makes_table && !local.contains(def.name())) {
      variables.push_back({def.name(), {.key = def.name()}});
    }
  }
  return variables;
}

// Adds the variables of `saver` to `all`. False if the two differ on one's key.
bool merge_keys(const SaverTrace& saver, SaverTrace& all, HashMap<std::string, std::string>& keys) {
  for (const FileVariable& variable : saver.variables) {
    const auto [known, is_new] = keys.try_emplace(variable.node, variable.stored.key);
    if (is_new) all.variables.push_back(variable);
    if (known->second != variable.stored.key) return false;
  }
  all.tables.insert(all.tables.end(), saver.tables.begin(), saver.tables.end());
  return true;
}

// A GraphDef does not say which of its savers is the model's, so they count only if they agree.
void trace_unnamed_savers(const tf::GraphDef& graph, FileSaver& saver) {
  constexpr int kMostSavers = 16;  // Each takes a walk of the graph, and a leaky one has thousands.
  HashMap<std::string, std::string> keys;
  int savers = 0;
  for (const tf::NodeDef& node : graph.node()) {
    if (node.op() != "NoOp" || !("/" + node.name()).ends_with("/restore_all")) continue;
    if (!merge_keys(trace_saver(graph, node.name(), ""), saver.trace, keys)) {
      saver.trace = {};
      saver.warning =
          "its savers give a variable different keys, and it does not say which saver is the "
          "model's, as a .meta would. Kiln took the variables' names for their keys.";
      return;
    }
    if (++savers == kMostSavers) return;
  }
  if (savers > 0 || std::ranges::none_of(graph.node(), is_restore)) return;
  saver.trace.variables = trace_restore_ops(graph);
}

}  // namespace

FileSaver read_file_saver(const ModelFile& file) {
  const tf::MetaGraphDef& meta = file.meta;
  const tf::GraphDef& graph = meta.graph_def();
  const std::string_view restore_op = TensorName::parse(meta.saver_def().restore_op_name()).node;
  FileSaver saver{.by_name = globals_by_name(meta)};
  if (file.kind == ModelKind::kGraphDef) {
    trace_unnamed_savers(graph, saver);
  } else if (!restore_op.empty()) {
    if (std::ranges::find(graph.node(), restore_op, &tf::NodeDef::name) != graph.node().end()) {
      saver.def = meta.saver_def();
      saver.trace = trace_saver(graph, restore_op, meta.saver_def().save_tensor_name());
      saver.objects = apply_object_graph(meta, saver.trace);
    } else {
      saver.warning = cat("its graph lacks its saver's node ", quote(restore_op),
                          ". Kiln took the variables' names for their keys.");
    }
  }
  if (!saver.def && saver.trace.variables.empty()) saver.trace.variables = saver.by_name;
  if (!saver.warning.empty()) {
    saver.warning = cat(printable(file.path.string()), ": ", saver.warning);
  }
  return saver;
}

}  // namespace kiln::io
