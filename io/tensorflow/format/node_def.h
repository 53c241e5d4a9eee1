// How a file names its nodes, their tensors and their ops.
#pragma once

#include <string>
#include <string_view>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

using NodeDefs = google::protobuf::RepeatedPtrField<tf::NodeDef>;

// "node", "node:1" or "^node", taken apart.
struct TensorName {
  std::string_view node;
  int index = 0;  // Edge::kWholeNode for "^node".

  static TensorName parse(std::string_view text);
  // "node:0" or "^node".
  std::string to_string() const;
};

// Names a node in a message: "node 'scope/add' (AddV2)".
std::string describe(const tf::NodeDef& node);

// The ops and functions that a file defines itself, by name.
using OpDefinitions = HashMap<std::string_view, const tf::OpDef*>;

// Null if `in_file` is null, or lacks the op.
const tf::OpDef* definition_in_file(const OpDefinitions* in_file, std::string_view op);

}  // namespace kiln::io
