/// \file
/// Writing graphs that TensorFlow 1.14 and later can load. Nothing here changes the graph.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/io/import.h"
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

/// The options of export_saved_model().
struct SavedModelOptions {
  std::vector<std::string> tags = {"serve"};  ///< What a loader asks for the graph by.
  bool as_text = false;                       ///< Writes saved_model.pbtxt.
};

/// Writes a SavedModel of what the signatures' outputs need, with the values that its variables and
/// tables have in `session`. TensorFlow Serving looks for the signature "serving_default".
///
/// The folder appears whole or not at all. It replaces a SavedModel, but throws AlreadyExistsError
/// rather than lose any other file. Throws InvalidArgumentError if an output needs a placeholder
/// that is not among its signature's inputs, and FailedPreconditionError if a variable has no
/// value.
void export_saved_model(const Session& session, const std::filesystem::path& folder,
                        const std::map<std::string, Signature>& signatures,
                        const SavedModelOptions& options = {});

}  // namespace kiln

#pragma GCC visibility pop
