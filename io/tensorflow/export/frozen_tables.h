// Look-up tables in a frozen graph. The table's name goes to an Identity that waits for a branch
// which fills it in the first run, so the graph needs no step that initializes it:
//
//   t/table = HashTableV2()
//   t/filled = if LookupTableSizeV2(t/table) == 0: LookupTableImportV2(t/table, t/keys, t/values)
//   t = Identity(t/table) after t/filled
//
// Only a resource can pass through an Identity, so the ops of TensorFlow's first version of tables
// become those of the second.
#pragma once

#include "io/tensorflow/export/graph_writer.h"

namespace kiln::io {

// Throws unless the graph may keep `writer`, a node that writes a table whose value is `value`.
void check_frozen_table_write(const Node& writer, const Node& table, const Tensor& value);

// Rewrites `def`, which is what has been written for the table. Returns false for a static table
// that has not been filled, which stays as it is.
bool freeze_table(const Node& table, const Tensor& value, tf::NodeDef& def, GraphWriter& writer);

// For a node that takes a table.
void use_second_version(tf::NodeDef& def);

}  // namespace kiln::io
