// Writing a graph as a MetaGraphDef, which is what a .meta file holds.
#pragma once

#include "io/model/saver_impl.h"
#include "io/tensorflow/export/graph_writer.h"

namespace kiln::io {

// Adds nodes with which TensorFlow saves and restores as `spec` says, and names them in `saver`.
void add_saver(GraphWriter& writer, const SaverSpec& spec, tf::SaverDef& saver);

// The graph with its collections, and nodes with which TensorFlow saves and restores as `saver`
// does.
tf::MetaGraphDef meta_graph_of(const Graph& graph, const SaverSpec& saver);

}  // namespace kiln::io
