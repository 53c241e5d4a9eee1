// Reading, from the nodes of a file's saver, which key of a checkpoint each variable takes.
#pragma once

#include <string>
#include <vector>

#include "io/proto/model.pb.h"

namespace kiln::io {

struct SaverKey {
  std::string variable;  // A node of the file.
  std::string key;
  std::string slice{};
};

// Follows the restore op, into functions too, or every node if the file names no restore op. Each
// variable comes once. Nothing if the file has no saver.
std::vector<SaverKey> find_saver_keys(const tf::MetaGraphDef& meta);

}  // namespace kiln::io
