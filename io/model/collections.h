// A MetaGraphDef's collections of nodes, tensors and variables. Those of other things are left out.
#pragma once

#include "io/graph/graph_writer.h"
#include "io/graph/import_nodes.h"
#include "io/proto/model.pb.h"

namespace kiln::io {

void import_collections(Change& change, const tf::MetaGraphDef& meta, const NodesByName& nodes);
void export_collections(const GraphStore& store, GraphWriter& writer, tf::MetaGraphDef& meta);

}  // namespace kiln::io
