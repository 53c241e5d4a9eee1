/// \file
/// Writing graphs that TensorFlow 1.14 and later can load. Nothing here changes the graph.
#pragma once

#include <filesystem>
#include <vector>

#include "kiln/graph.h"
#include "kiln/session.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of an export.
struct ExportOptions {
  bool as_text = false;  ///< Writes protobuf's text format, as in a .pbtxt file.
};

/// Writes every node of `graph` as a GraphDef.
void export_graph_def(const Graph& graph, const std::filesystem::path& file,
                      const ExportOptions& options = {});

/// Writes a .meta file: the nodes, the collections, and a saver of the global variables, whose
/// nodes exist only in the file.
void export_meta_graph(const Graph& graph, const std::filesystem::path& file,
                       const ExportOptions& options = {});

/// Writes a GraphDef of what `outputs` need, in which each variable is a constant with its value in
/// `session`. Throws FailedPreconditionError if one has no value, and InvalidArgumentError if the
/// outputs need a node that writes one. A look-up table keeps its entries, and fills itself.
void export_frozen_graph(const Session& session, const std::vector<Output>& outputs,
                         const std::filesystem::path& file, const ExportOptions& options = {});

}  // namespace kiln

#pragma GCC visibility pop
