// GatherTree, the last step of the beam search in TensorFlow 1's tf.contrib.seq2seq. Each step of
// the search recorded, for each beam, a token and the beam that it grew from. This op follows those
// parents back from the last step, so that each beam becomes one whole sequence.
#include <algorithm>

#include "ops/extended/common/kernel_args.h"

namespace kiln {
namespace {

void infer_gather_tree(InferContext& context) {
  Shape shape = merge_shapes(with_rank(context.shape(0), 3, "step_ids"), context.shape(1),
                             "the shapes of step_ids and parent_ids");
  const Shape lengths = with_rank(context.shape(2), 1, "max_sequence_lengths");
  shape.set(1, merge_dims(shape[1], lengths[0], "the batch sizes"));
  with_rank(context.shape(3), 0, "end_token");
  context.add_output(DType::kInt32, shape);
}

void run_gather_tree(const KernelArgs& args) {
  const Shape& shape = args.shape(0);  // [time, batch, beam]
  const auto* tokens = args.input<std::int32_t>(0);
  const auto* parents = args.input<std::int32_t>(1);
  const std::int32_t end_token = *args.input<std::int32_t>(3);
  auto* beams = args.output<std::int32_t>(0, shape);
  if (args.size(0) == 0) return;
  std::fill_n(beams, args.size(0), end_token);
  for (std::int64_t item = 0; item < shape[1]; ++item) {
    const auto length = std::min<std::int64_t>(args.input<std::int32_t>(2)[item], shape[0]);
    const auto at = [&](std::int64_t time, std::int64_t beam) {
      return (((time * shape[1]) + item) * shape[2]) + beam;
    };
    for (std::int64_t beam = 0; beam < shape[2]; ++beam) {
      std::int64_t parent = beam;
      for (std::int64_t time = length - 1; time >= 0; --time) {
        require(parent >= 0 && parent < shape[2], "Saw invalid parent id ", parent,
                " at (batch, time, beam) == (", item, ", ", time, ", ", beam, ")");
        beams[at(time, beam)] = tokens[at(time, parent)];
        parent = parents[at(time, parent)];
      }
      for (std::int64_t time = 1; time < length; ++time) {
        if (beams[at(time - 1, beam)] == end_token) beams[at(time, beam)] = end_token;
      }
    }
  }
}

}  // namespace

void register_gather_tree_op(OpRegistry& registry) {
  const Param ids = input("T", DTypeSet::of({DType::kInt32}));
  registry.add({.name = "GatherTree",
                .inputs = {ids, ids, input(DType::kInt32), ids},
                .infer = infer_gather_tree,
                .prepare = prepare_with_args<run_gather_tree>,
                .gradient = kNoGradient});
}

}  // namespace kiln
