// extend_graph(): an import whose inputs may name the nodes that the graph has already.
#include "io/model/model_file.h"
#include "io/tensorflow/format/import_record.h"
#include "io/tensorflow/import/import_nodes.h"
#include "runtime/graph/name_table.h"
#include "runtime/graph/tables.h"

namespace kiln::io {
namespace {

constexpr std::string_view kPieceSource = "a GraphDef in memory";

// Binds each input that is not among `nodes` to the tensor or node of that name in the graph.
Bindings bind_to_graph(const GraphStore& store, const NodeDefs& nodes) {
  HashSet<std::string_view> own;
  for (const tf::NodeDef& def : nodes) {
    if (const Node* rival = store.find(def.name())) {
      throw AlreadyExistsError(cat(describe(def), " has the name of ", rival->describe()));
    }
    own.insert(def.name());
  }
  Bindings bindings;
  for (const tf::NodeDef& def : nodes) {
    for (const std::string& input : def.input()) {
      const TensorName name = TensorName::parse(input);
      if (own.contains(name.node)) continue;
      const Node* node = store.find(name.node);
      if (node == nullptr || name.index >= std::ssize(node->outputs)) {
        throw NotFoundError(
            cat(describe(def), " has the input ", quote(input), ", which the graph lacks.",
                node == nullptr ? suggest_names(name.node, store.root().nodes(), "") : ""));
      }
      bindings[name.to_string()] = {node, name.index};
    }
  }
  return bindings;
}

void collect_new_variables(Change& change, std::size_t first_node) {
  for (const Node* node : change.store().nodes(first_node)) {
    if (!node->op->traits.is_variable || is_table(*node)) continue;
    change.record_variable({.node = node});
    change.add_to_collection(collections::kGlobalVariables, {node, 0});
  }
}

void add_piece(Change& change, std::string bytes, const std::map<std::string, Location>& lines) {
  ModelFile file = parse_model(std::move(bytes), {});
  require(file.kind == ModelKind::kGraphDef,
          "this is a whole model; import it with import_model()");
  tf::GraphDef& graph = *file.meta.mutable_graph_def();
  OpDefinitions functions;
  for (const tf::FunctionDef& function : graph.library().function()) {
    functions[function.signature().name()] = &function.signature();
  }
  // Only an export needs the record, and a program may send many thousands of pieces.
  if (!functions.empty()) record_import(change, file.fingerprint, kPieceSource, graph.library());
  const std::size_t first_node = change.store().node_count();
  import_nodes(change, *graph.mutable_node(),
               {.source = kPieceSource,
                .producer = graph.versions().producer(),
                .bindings = bind_to_graph(change.store(), graph.node()),
                .definitions = &functions,
                .library = &graph.library(),
                .lines = &lines,
                .assets = AssetFolder::with_file_ops()});
  if (!change.store().is_scratch()) collect_new_variables(change, first_node);
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void extend_graph(const Graph& graph, std::span<const std::byte> graph_def,
                  const std::map<std::string, Location>& lines, Location where) {
  Change change(graph, where, "add the nodes of a GraphDef");
  if (graph_def.empty()) return;  // That is how protobuf writes a GraphDef without nodes.
  io::about_file(io::kPieceSource, [&] {
    io::add_piece(change, {reinterpret_cast<const char*>(graph_def.data()), graph_def.size()},
                  lines);
  });
}

}  // namespace kiln
