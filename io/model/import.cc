// Adding a parsed model file to a graph.
#include "kiln/io/import.h"

#include <algorithm>

#include "io/model/collections.h"
#include "io/model/imported_saver.h"
#include "io/model/main_op.h"
#include "io/model/model_file.h"
#include "io/model/model_impl.h"
#include "io/model/root_functions.h"
#include "io/model/saved_functions.h"
#include "io/tensorflow/format/import_record.h"
#include "io/tensorflow/import/import_nodes.h"
#include "kiln/scopes.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/name_table.h"

namespace kiln::io {
namespace {

using Store = std::shared_ptr<GraphStore>;

enum class Parts : std::uint8_t { kNodes, kNodesAndCollections };

bool names_a_node(const tf::GraphDef& graph, std::string_view name) {
  const std::string_view node = TensorName::parse(name).node;
  return std::ranges::find(graph.node(), node, &tf::NodeDef::name) != graph.node().end();
}

// The file's tensors for those names of the input map that are no node's, and so a signature's.
TensorNames aliases_in_map(const tf::GraphDef& graph, const Signatures& signatures,
                           const ImportOptions& options) {
  std::vector<std::string> aliases;
  for (const auto& [name, tensor] : options.input_map) {
    if (!names_a_node(graph, name)) aliases.push_back(name);
  }
  const TensorNames known = likely_signature(signatures, aliases, {}).inputs;
  TensorNames found;
  for (const std::string& alias : aliases) {
    if (!known.contains(alias)) {
      std::vector<std::string_view> nodes;
      for (const tf::NodeDef& node : graph.node()) nodes.emplace_back(node.name());
      throw NotFoundError(cat("the input map names ", quote(alias), ", which is not in the file",
                              known.empty()
                                  ? "." + suggest_names(TensorName::parse(alias).node, nodes)
                                  : "; " + describe_missing("input", alias, keys_of(known))));
    }
    found[alias] = known.at(alias);
  }
  return found;
}

// A node's name wins over a signature's, which is the other way round from Model::call().
void warn_of_ambiguous_names(ModelFile& file, const Signatures& signatures,
                             const ImportOptions& options) {
  for (const auto& [name, tensor] : options.input_map) {
    const auto means_another = [&, &name = name](const auto& signature) {
      const auto input = signature.second.inputs.find(name);
      return input != signature.second.inputs.end() &&
             TensorName::parse(input->second).node != name;
    };
    if (std::ranges::any_of(signatures, means_another) &&
        names_a_node(file.meta.graph_def(), name)) {
      file.warnings.push_back(cat(printable(file.path.string()),
                                  ": the input map replaces the node ", quote(name),
                                  ", not the signature's input of that name."));
    }
  }
}

Bindings bind_inputs(const Store& store, const TensorNames& aliases, const ImportOptions& options) {
  Bindings bindings;
  for (const auto& [name, tensor] : options.input_map) {
    const auto alias = aliases.find(name);
    const TensorName parsed = TensorName::parse(alias != aliases.end() ? alias->second : name);
    const Resolved resolved = HandleAccess::resolve(tensor);
    require(join_stores(store, resolved) == store, "the input map gives a tensor of a Scratch for ",
            quote(name), "; import into that Scratch");
    bindings[parsed.to_string()] = resolved.edge;
  }
  return bindings;
}

// Returns the tensors that were replaced, with their replacements.
HashMap<Edge, Edge> check_bound_inputs(const Bindings& bindings, const NodesByName& nodes) {
  HashMap<Edge, Edge> bound;
  for (const auto& [name, replacement] : bindings) {
    const Edge replaced = find_edge(nodes, name);
    if (replaced.node == nullptr) {
      throw NotFoundError(cat("the input map names ", quote(name), ", which is not in the file"));
    }
    if (replaced.index == Edge::kWholeNode) continue;
    const DType wanted = replaced.info().dtype;
    require(wanted == DType::kInvalid || wanted == replacement.info().dtype, "the input map gives ",
            replacement.info().dtype, " for ", quote(name), ", which is ", wanted);
    bound[replaced] = replacement;
  }
  return bound;
}

OpDefinitions definitions_in(const tf::MetaGraphDef& meta) {
  OpDefinitions definitions;
  for (const tf::OpDef& op : meta.meta_info_def().stripped_op_list().op()) {
    definitions[op.name()] = &op;
  }
  for (const tf::FunctionDef& function : meta.graph_def().library().function()) {
    definitions[function.signature().name()] = &function.signature();
  }
  return definitions;
}

std::shared_ptr<AssetFolder> assets_of(const ModelFile& file, const ImportOptions& options) {
  if (!options.assets_folder.empty()) return AssetFolder::within(options.assets_folder, {});
  return file.is_on_disk ? AssetFolder::within(folder_of(file.path), file.path)
                         : AssetFolder::nowhere();
}

ImportedModel add_model(Change& change, const Graph& graph, ModelFile& file,
                        const ImportOptions& options, Parts parts, int earlier_imports) {
  const Store store = change.store().shared_from_this();
  ImportedModel model{.kind = file.kind, .source = file.path, .checkpoint = file.checkpoint};
  tf::GraphDef& graph_def = *file.meta.mutable_graph_def();
  const std::string prefix =
      options.prefix.empty() ? "" : NameScope(graph, options.prefix).prefix();
  const OpDefinitions definitions = definitions_in(file.meta);
  const FileSaver saver = read_file_saver(file);  // While the nodes have their attributes.
  const std::vector<std::string> initializers =
      add_root_signatures(file.meta, saver.trace, options.add_training_signature);
  model.signatures = signatures_of(file.meta);
  const TensorNames aliases = aliases_in_map(graph_def, model.signatures, options);
  warn_of_ambiguous_names(file, model.signatures, options);
  const NodeImport import{.source = model.source,
                          .prefix = prefix,
                          .first_suffix = std::max(earlier_imports, 1),
                          .producer = graph_def.versions().producer(),
                          .bindings = bind_inputs(store, aliases, options),
                          .definitions = &definitions,
                          .library = &graph_def.library(),
                          .saved_functions = saved_functions(file.meta),
                          .weights = std::move(file.weights),
                          .assets = assets_of(file, options)};

  NodesByName nodes = import_nodes(change, *graph_def.mutable_node(), import);
  model.bound_inputs = check_bound_inputs(import.bindings, nodes);
  if (parts == Parts::kNodesAndCollections && !store->is_scratch()) {
    import_collections(change, file.meta, nodes);
    collect_object_variables(change, saver.objects, nodes, prefix);
  }

  model.saver = import_saver(change, saver, nodes, prefix, parts == Parts::kNodesAndCollections);
  model.main_op = find_main_op(*store, file, nodes, initializers);
  model.nodes = std::move(nodes);
  return model;
}

// The change opens first, so that a finalized graph refuses before any file is read.
Model import_from(const Graph& graph, std::string_view source, FunctionRef<ModelFile()> read,
                  const ImportOptions& options, Parts parts, Location where) {
  Repetition repetition;
  std::vector<std::string> warnings;
  const Model model = [&] {
    Change change(graph, where, cat("import ", printable(source)), Intent::kImport);
    ModelFile file = read();
    Model added = about_file(file.path, [&] {
      repetition = record_import(change, file.fingerprint, source, file.meta.graph_def().library());
      return ModelAccess::make(
          add_model(change, graph, file, options, parts, repetition.earlier_imports));
    });
    warnings = std::move(file.warnings);
    return added;
  }();
  if (!repetition.warning.empty()) warnings.push_back(repetition.warning);
  for (const std::string& warning : warnings) HandleAccess::store(graph)->warn(warning);
  return model;
}

Model import_path(const Graph& graph, const Path& path, const ImportOptions& options, Parts parts,
                  Location where) {
  const auto read = [&] { return read_model(path, options.tags); };
  return import_from(graph, path.native(), read, options, parts, where);
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

Model import_model(const Graph& graph, const std::filesystem::path& path,
                   const ImportOptions& options, Location where) {
  return io::import_path(graph, path, options, io::Parts::kNodesAndCollections, where);
}

Model import_model_from_bytes(const Graph& graph, std::span<const std::byte> bytes,
                              const ImportOptions& options, Location where) {
  constexpr std::string_view kSource = "a model in memory";
  const auto parse = [&] {
    io::ModelFile file = io::about_file(kSource, [&] {
      return io::parse_model({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                             options.tags);
    });
    file.path = kSource;
    return file;
  };
  return io::import_from(graph, kSource, parse, options, io::Parts::kNodesAndCollections, where);
}

Model import_graph_def(const Graph& graph, const std::filesystem::path& path,
                       const ImportOptions& options, Location where) {
  return io::import_path(graph, path, options, io::Parts::kNodes, where);
}

Saver import_meta_graph(const Graph& graph, const std::filesystem::path& path,
                        const ImportOptions& options, Location where) {
  return import_model(graph, path, options, where).saver();
}

}  // namespace kiln
