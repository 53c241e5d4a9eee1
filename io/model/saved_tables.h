// Mutable look-up tables in a checkpoint. Each is two tensors, as TensorFlow exports them.
#pragma once

#include <string>
#include <vector>

#include "io/model/saver_impl.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "io/tensorflow/checkpoint/writer.h"
#include "io/tensorflow/export/graph_writer.h"

namespace kiln::io {

// The keys under which TensorFlow 1 saves the table with this name.
inline TableStoredAs stored_by_name(const std::string& name) {
  return {.keys = name + "-keys", .values = name + "-values"};
}

// Adds the two tensors of a table, whose value in a session is `value`.
void add_table_tensors(const SavedTable& saved, const Tensor& value,
                       std::vector<TensorToSave>& tensors);

// The table's value for a session; without one if the checkpoint lacks its keys.
Tensor read_saved_table(const SavedTable& saved, CheckpointReader& reader);

// These write the nodes with which TensorFlow's saver reads and sets a table. They return the name
// of the node: one whose outputs are the keys and the values, and one that takes those.
std::string write_table_export(GraphWriter& writer, const SavedTable& saved);
std::string write_table_import(GraphWriter& writer, const SavedTable& saved,
                               const std::string& keys, const std::string& values);

const Node& node_of(const SavedTable& saved);

}  // namespace kiln::io
