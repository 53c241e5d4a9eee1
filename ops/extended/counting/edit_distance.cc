// EditDistance: the Levenshtein distance between the sequences along the last axis of two sparse
// tensors. A sequence is its entries in turn, whatever their last coordinates are.
#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "kiln/ops/counting.h"
#include "ops/array/dims.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"
#include "ops/extended/counting/comparer.h"

namespace kiln {
namespace {

void infer_edit_distance(InferContext& context) {
  const std::int64_t rank = merge_dims(sparse_sizes(context, 0).rank, sparse_sizes(context, 3).rank,
                                       "the ranks of the hypothesis and the truth");
  require(rank == kAny || rank >= 2,
          "Input SparseTensors must have rank at least 2, but have rank ", rank);
  context.add_output(DType::kFloat32, shape_of_rank(rank == kAny ? kAny : rank - 1));
}

struct Sequence {
  const std::byte* values = nullptr;
  std::int64_t length = 0;
};

// Hands out a sparse tensor's sequences in turn. Each has a position in the result.
class SequenceReader {
 public:
  static constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

  SequenceReader(const SparseInput& sparse, const Shape& result)
      : sparse_(sparse), result_(result) {}

  std::int64_t next_position() const {
    if (entry_ == sparse_.count()) return kEnd;
    const IntSpan index = sparse_.indices[entry_];
    for (int axis = 0; axis < result_.rank(); ++axis) {
      require(index[axis] >= 0 && index[axis] < result_[axis], "indices[", entry_, "] = ", index,
              " is out of bounds: need 0 <= index < ", sparse_.dense_shape);
    }
    return dense_position(index, result_.dims());
  }
  // The sequence at `position`, which must not be past next_position(). It may be empty.
  Sequence take(std::int64_t position) {
    Sequence sequence = {.values = sparse_.value(entry_)};
    for (; next_position() == position; ++entry_) ++sequence.length;
    require(next_position() > position, "indices[", entry_, "] is out of order");
    return sequence;
  }

 private:
  const SparseInput& sparse_;
  const Shape& result_;
  std::int64_t entry_ = 0;
};

// `costs` has room for one more than the length of `b`. After step i, costs[j] is the distance
// between the first i elements of `a` and the first j of `b`.
std::int64_t levenshtein_distance(Sequence a, Sequence b, const ElementComparer& comparer,
                                  std::int64_t* costs) {
  std::iota(costs, costs + b.length + 1, 0);
  for (std::int64_t i = 0; i < a.length; ++i) {
    std::int64_t diagonal = std::exchange(costs[0], i + 1);
    for (std::int64_t j = 0; j < b.length; ++j) {
      const bool is_same =
          comparer.equal(a.values + (i * comparer.size), b.values + (j * comparer.size));
      const std::int64_t least =
          std::min({diagonal + (is_same ? 0 : 1), costs[j] + 1, costs[j + 1] + 1});
      diagonal = std::exchange(costs[j + 1], least);
    }
  }
  return costs[b.length];
}

void run_edit_distance(const KernelArgs& args) {
  const SparseInput hypothesis(args, 0);
  const SparseInput truth(args, 3);
  Shape shape;
  for (std::int64_t axis = 0; axis + 1 < truth.rank(); ++axis) {
    shape.push_back(std::max(hypothesis.dense_shape[axis], truth.dense_shape[axis]));
  }
  auto* distances = args.zeroed_output<float>(0, shape);
  const ElementComparer comparer = ElementComparer::of(args.dtype(1));
  const bool normalizes = args.attrs().get_bool("normalize");
  std::int64_t* costs = args.temporary(truth.count() + 1).data();
  SequenceReader guesses(hypothesis, shape);
  SequenceReader truths(truth, shape);
  while (true) {
    const std::int64_t position = std::min(guesses.next_position(), truths.next_position());
    if (position == SequenceReader::kEnd) return;
    const Sequence expected = truths.take(position);
    const auto distance =
        static_cast<float>(levenshtein_distance(guesses.take(position), expected, comparer, costs));
    if (!normalizes) {
      distances[position] = distance;
    } else {
      distances[position] = expected.length > 0 ? distance / static_cast<float>(expected.length)
                                                : std::numeric_limits<float>::infinity();
    }
  }
}

}  // namespace

void register_edit_distance_op(OpRegistry& registry) {
  constexpr Param kSymbols = input("T", kComparedDTypes);
  registry.add({.name = "EditDistance",
                .inputs = {kInt64Input, kSymbols, kInt64Input, kInt64Input, kSymbols, kInt64Input},
                .attrs = {"normalize"},
                .defaults = {{"normalize", true}},
                .infer = infer_edit_distance,
                .prepare = prepare_with_args<run_edit_distance>,
                .gradient = kNoGradient});
}

namespace ops {

Output edit_distance(const SparseTensor& hypothesis, const SparseTensor& truth,
                     const EditDistanceOptions& options, Location where) {
  return add_tensor("EditDistance", sparse_pair(hypothesis, truth),
                    {{"normalize", options.normalize}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
