// What must run once after a model's variables are restored: a SavedModel's main op, which mostly
// fills its look-up tables, or the table initializers of another kind of file.
#pragma once

#include <string>
#include <vector>

#include "io/model/model_file.h"
#include "io/tensorflow/import/import_nodes.h"
#include "kiln/session.h"

namespace kiln::io {

struct MainOp {
  std::vector<Operation> targets{};
  Feeds assets{};  // The name of each asset, for the tensor that stands for it.
  // Whether TensorFlow's loader runs it too, and fails if it does.
  bool is_required = false;
};

// `more` names further nodes of the file that are to run with it.
MainOp find_main_op(GraphStore& store, const ModelFile& file, const NodesByName& nodes,
                    const std::vector<std::string>& more);

// Leaves out, with a warning, each part that needs an op that Kiln lacks, a feed, or an asset that
// is missing. So a run that does not use that part's table still works.
void run_main_op(const MainOp& main_op, const std::string& source, Session& session);

// The name by which a node finds one of a SavedModel's assets.
inline std::string asset_name(const tf::AssetFileDef& asset) {
  return "assets/" + asset.filename();
}

}  // namespace kiln::io
