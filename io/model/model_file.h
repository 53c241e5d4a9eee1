// Finding and parsing a model file of any kind.
//
// A folder stands for its saved_model.pb; else for the .meta of its latest checkpoint; else for its
// only model; else for the graph in its TensorBoard log. A checkpoint, such as "run/model-200" or
// "run/model-200.index", stands for its .meta.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/import/nodes/node_import.h"
#include "kiln/io/import.h"

namespace kiln::io {

struct ModelFile {
  Path path;
  bool is_on_disk = false;  // If not, `path` only describes it.
  ModelKind kind = ModelKind::kGraphDef;
  tf::MetaGraphDef meta;        // Of a GraphDef, only graph_def is set.
  Weights weights;              // The values that were read apart from their Const nodes.
  std::size_t fingerprint = 0;  // Of the content, within this process.
  std::optional<Path> checkpoint;
  std::vector<std::string> warnings;  // Of what was taken in place of something else.
};

// `path` and `tags` are as for import_model(). The file's bytes are gone when this returns.
ModelFile read_model(const Path& path, const std::vector<std::string>& tags);
ModelFile parse_model(std::string bytes, const std::vector<std::string>& tags);

}  // namespace kiln::io
