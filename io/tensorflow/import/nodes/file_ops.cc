#include "io/tensorflow/import/nodes/file_ops.h"

#include <algorithm>
#include <any>

#include "ops/registry.h"
#include "runtime/op/file_op.h"

namespace kiln::io {
namespace {

bool knows_file_op_attr(const OpDef& op, const Attr& attr) {
  const auto is_named = [&](const char* name) { return attr.name == name; };
  return attr.name.starts_with('_') || std::ranges::any_of(op.attrs, is_named) ||
         std::ranges::any_of(op.ignored_attrs, is_named);
}

bool fits_file_op(const OpDef& op, const NodeSpec& spec) try {
  const auto is_known = [&](const Attr& attr) { return knows_file_op_attr(op, attr); };
  if (!std::ranges::all_of(spec.attrs, is_known)) return false;
  std::vector<const TensorInfo*> inputs;
  inputs.reserve(spec.inputs.size());
  for (const Edge& input : spec.inputs) inputs.push_back(&input.info());
  return std::ranges::equal(infer_outputs(op, spec.attrs, inputs), spec.outputs, {},
                            &TensorInfo::dtype, &TensorInfo::dtype);
} catch (const InvalidArgumentError&) {
  return false;
}

}  // namespace

bool mark_file_op(NodeSpec& spec) {
  const OpDef* op = builtin_ops().find("_" + spec.op->name);
  if (op == nullptr || std::any_cast<RunsFileOp>(&op->data) == nullptr) return false;
  if (!fits_file_op(*op, spec)) return false;
  spec.attrs.set(FileOp::kAttr, std::make_shared<FileOp>(*op));
  return true;
}

}  // namespace kiln::io
