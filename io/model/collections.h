// A MetaGraphDef's collections of nodes, tensors and variables. Those of other things are left out.
#pragma once

#include "io/model/saver_impl.h"
#include "io/tensorflow/export/graph_writer.h"
#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/import/import_nodes.h"

namespace kiln::io {

void import_collections(Change& change, const tf::MetaGraphDef& meta, const NodesByName& nodes);
void export_collections(const GraphStore& store, GraphWriter& writer, tf::MetaGraphDef& meta);
// Lists only these variables, for a file that lacks the nodes which initialize them.
void export_bare_variables(const GraphStore& store, const std::vector<SavedVariable>& variables,
                           GraphWriter& writer, tf::MetaGraphDef& meta);

}  // namespace kiln::io
