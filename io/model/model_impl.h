// What a Model holds.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/files/file.h"
#include "io/model/main_op.h"
#include "io/model/saver_impl.h"
#include "io/model/signatures.h"
#include "io/tensorflow/import/nodes/nodes_by_name.h"
#include "kiln/io/import.h"

namespace kiln::io {

struct ImportedModel {
  ModelKind kind = ModelKind::kGraphDef;
  std::string source{};
  NodesByName nodes{};
  Signatures signatures{};
  // The file's tensors that an input map replaced, and by what.
  HashMap<Edge, Edge> bound_inputs{};
  SaverSpec saver{};
  std::optional<Path> checkpoint{};
  MainOp main_op{};
};

}  // namespace kiln::io

namespace kiln {

struct Model::Impl : io::ImportedModel {};

struct ModelAccess {
  static Model make(io::ImportedModel model) {
    return Model(std::make_shared<const Model::Impl>(Model::Impl{std::move(model)}));
  }
};

}  // namespace kiln
