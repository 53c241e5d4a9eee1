// File ops: those of an imported graph that only a session with allow_file_ops runs.
//
// In the graph such a node is unrunnable, like any that Kiln lacks, so whatever reads a graph
// treats it the same for every session. Only the planner of a session that opts in looks further,
// and plans the internal op that the node's FileOp attribute gives: "_SaveV2" for "SaveV2".
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// The OpDef::data of an internal op that runs in a file op's place.
struct RunsFileOp {};

// No file can spell this attribute, so only an import can grant it, once it has checked the node.
struct FileOp : AttrObject {
  static constexpr const char* kAttr = "_kiln_file_op";

  explicit FileOp(const OpDef& runner) : op(runner) {}
  std::size_t bytes() const override { return sizeof(FileOp); }
  std::string describe() const override { return op.name; }

  const OpDef& op;
};

// The op that runs a node with these attributes; null if it is no file op.
inline const OpDef* file_op_in(const Attrs& attrs) {
  const AttrValue* value = attrs.find(FileOp::kAttr);
  if (value == nullptr || value->kind() != AttrValue::Kind::kObject) return nullptr;
  const auto* file_op = dynamic_cast<const FileOp*>(value->as_object().get());
  return file_op != nullptr ? &file_op->op : nullptr;
}

}  // namespace kiln
