// Reading, from the nodes of a file's saver, what it restores and saves. Kiln never runs them.
//
// The trace goes backwards from the restore op to each assignment. From Assign(w, RestoreV2(file,
// ["a", "dense/w"], slices):1) it learns that the variable w is stored under the key "dense/w".
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/model/saver_impl.h"

namespace kiln::io {

struct FileVariable {
  std::string node;  // Its name in the file.
  StoredAs stored;
};

struct FileTable {
  std::string node;
  TableStoredAs stored;
};

struct SaverTrace {
  std::vector<FileVariable> variables{};  // Each comes once.
  std::vector<FileTable> tables{};
  std::set<std::string> keys_read{};  // Also those of tables and other state.
  // Variables that the saver sets to something other than a tensor of the checkpoint.
  std::vector<std::string> computed{};
  std::string object_graph{};  // Serialized, if the saver writes one.
};

// Follows the two nodes, into functions too. `save_op` may be empty.
SaverTrace trace_saver(const tf::GraphDef& graph, std::string_view restore_op,
                       std::string_view save_op);

// Whether the node reads a checkpoint, other than for a warm start.
bool is_restore(const tf::NodeDef& node);
// For a graph whose saver has no known node: what any of its restore ops sets.
std::vector<FileVariable> trace_restore_ops(const tf::GraphDef& graph);

}  // namespace kiln::io
