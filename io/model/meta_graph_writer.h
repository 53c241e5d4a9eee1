// Writing a graph as a MetaGraphDef, which is what a .meta file holds.
#pragma once

#include "io/model/saver_impl.h"

namespace kiln::io {

// The graph with its collections, and nodes with which TensorFlow saves and restores as `saver`
// does.
tf::MetaGraphDef meta_graph_of(const Graph& graph, const SaverSpec& saver);

}  // namespace kiln::io
