#include "io/tensorflow/format/special_forms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "io/tensorflow/format/encoded_ragged.h"
#include "runtime/graph/tables.h"

namespace kiln::io {
namespace {

// TensorFlow's name for an op, and the op that Kiln uses in its place on tensor lists.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kListOps = {
    {{"AddN", "_ListAddN"}, {"ZerosLike", "_ListZerosLike"}}};

// What an Assert prints is no reason to refuse a run, so it goes without data that Kiln cannot
// give.
void drop_unprintable_data(NodeSpec& spec) {
  const auto is_unprintable = [](const Edge& input) {
    return !is_supported(input.info().dtype) ||
           (!input.node->runnable() && input.info().dtype == DType::kString);
  };
  if (spec.inputs.empty()) return;
  spec.inputs.erase(std::remove_if(spec.inputs.begin() + 1, spec.inputs.end(), is_unprintable),
                    spec.inputs.end());
}

}  // namespace

DType file_dtype(const Edge& edge) {
  const TensorInfo& info = edge.info();
  if (info.is_list() || is_encoded_ragged(edge)) return DType::kVariant;
  if (const Node* table = table_behind(edge)) {
    const bool is_first_version = table->outputs[0]->kind == TensorInfo::Kind::kReferenceVariable;
    return is_first_version ? DType::kString : DType::kResource;
  }
  return info.kind == TensorInfo::Kind::kResourceVariable ? DType::kResource : info.dtype;
}

Tensor shape_as_tensor(const Shape& shape) {
  if (!shape.has_rank()) return Tensor::scalar(-1);
  return Tensor::of<std::int64_t>({shape.rank()}, shape.dims()).converted(DType::kInt32);
}

void to_kiln_form(NodeSpec& spec, const OpRegistry& ops) {
  if (spec.op->name == "Assert") drop_unprintable_data(spec);
  if (spec.inputs.empty() || !spec.inputs[0].info().is_list()) return;
  for (const auto& [in_file, for_lists] : kListOps) {
    if (spec.op->name == in_file) spec.op = &ops.get(for_lists);
  }
}

std::string_view file_op_name(const OpDef& op) {
  for (const auto& [in_file, for_lists] : kListOps) {
    if (op.name == for_lists) return in_file;
  }
  return op.name;
}

}  // namespace kiln::io
