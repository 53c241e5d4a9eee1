#include "io/tensorflow/export/input_ranks.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace kiln::io {
namespace {

// Inputs `first` to `last` of `op` must have `rank`. An index of -1 is the node's last input.
struct RankRule {
  std::string_view op;
  int first;
  int last;
  int rank = 0;
};

// Only ops that a builder or a gradient adds are here, since TensorFlow has checked the others.
constexpr auto kRankRules = std::to_array<RankRule>({
    {"ArgMax", 1, 1},
    {"ArgMin", 1, 1},
    {"ConcatOffset", 0, 0},
    {"ConcatV2", -1, -1},
    {"Dequantize", 1, 2},
    {"FakeQuantWithMinMaxVars", 1, 2},
    {"FakeQuantWithMinMaxVarsGradient", 2, 3},
    {"Fill", 0, 0, 1},
    {"Fill", 1, 1},
    {"GatherV2", 2, 2},
    {"MatrixDiagV3", 2, 3},
    {"PrintV2", 0, 0},
    {"QuantizeAndDequantizeV2", 1, 2},
    {"QuantizeAndDequantizeV4", 1, 2},
    {"QuantizeAndDequantizeV4Grad", 2, 3},
    {"QuantizeV2", 1, 2},
    {"Range", 0, 2},
    {"Reshape", 1, 1, 1},
    {"Split", 0, 0},
    {"SplitV", 2, 2},
    {"TensorListReserve", 1, 1},
    {"TensorListResize", 1, 1},
    {"TensorListSplit", 2, 2, 1},
    {"UnsortedSegmentMax", 2, 2},
    {"UnsortedSegmentMin", 2, 2},
    {"UnsortedSegmentProd", 2, 2},
    {"UnsortedSegmentSum", 2, 2},
});

// A quantization along an axis has vectors for its range.
bool has_range_per_slice(const Node& node) {
  return node.attrs.has("axis") && node.attrs.get_int("axis") >= 0;
}

}  // namespace

std::optional<Tensor> shape_for_tensorflow(const Node& node, int index) {
  if (!node.runnable() || node.op->traits.is_custom) return std::nullopt;
  const auto place = [&](int i) { return i < 0 ? i + std::ssize(node.inputs) : i; };
  const auto* rule = std::ranges::find_if(kRankRules, [&](const RankRule& row) {
    return row.op == node.op->name && index >= place(row.first) && index <= place(row.last);
  });
  if (rule == kRankRules.end() || has_range_per_slice(node)) return std::nullopt;
  const Shape& given = node.inputs[index].info().shape;
  if (!given.has_rank() || given.rank() == rule->rank) return std::nullopt;
  return Tensor::full<std::int32_t>({rule->rank}, 1);
}

}  // namespace kiln::io
