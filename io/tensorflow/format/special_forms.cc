#include "io/tensorflow/format/special_forms.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "io/tensorflow/format/attr_proto.h"

namespace kiln::io {
namespace {

// TensorFlow's name for an op, and the op that Kiln uses in its place on tensor lists.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kListOps = {
    {{"AddN", "_ListAddN"}, {"ZerosLike", "_ListZerosLike"}}};

// Appends the strings of `node` if it is a constant. Text that is computed in the run is left out.
void append_text(const Node* node, std::string& message) {
  constexpr std::size_t kLongestMessage = 4096;
  constexpr int kLongestChain = 16;
  for (int i = 0; i < kLongestChain && node->op->name == "Identity" && !node->inputs.empty(); ++i) {
    node = node->inputs[0].node;
  }
  const AttrValue* value = node->attrs.find("value");
  if (node->op->name != "Const" || value == nullptr) return;
  tf::AttrValue proto;
  attr_to_proto(*value, proto);
  for (const std::string& text : proto.tensor().string_val()) {
    if (text.empty() || message.size() >= kLongestMessage) continue;
    if (!message.empty()) message += ' ';
    message.append(text, 0, kLongestMessage);
  }
}

void move_text_to_message(NodeSpec& spec) {
  if (spec.inputs.empty()) return;
  std::string message;
  std::vector<Edge> kept = {spec.inputs[0]};
  for (const Edge& input : std::span(spec.inputs).subspan(1)) {
    if (is_supported(input.info().dtype)) {
      kept.push_back(input);
    } else {
      append_text(input.node, message);
    }
  }
  spec.inputs = std::move(kept);
  spec.attrs.set(kAssertMessage, message);
}

}  // namespace

DType file_dtype(const Edge& edge) {
  const TensorInfo& info = edge.info();
  if (info.is_list()) return DType::kVariant;
  return info.kind == TensorInfo::Kind::kResourceVariable ? DType::kResource : info.dtype;
}

Tensor shape_as_tensor(const Shape& shape) {
  if (!shape.has_rank()) return Tensor::scalar(-1);
  return Tensor::of<std::int64_t>({shape.rank()}, shape.dims()).converted(DType::kInt32);
}

void to_kiln_form(NodeSpec& spec, const OpRegistry& ops) {
  if (spec.op->name == "Assert") move_text_to_message(spec);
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
