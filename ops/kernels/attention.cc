#include "ops/kernels/attention.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/kernels/loops/rows.h"

namespace kiln::kernels {
namespace {

int64_t in_whole_lines(int64_t floats) { return round_up(floats, kCacheLineFloats); }

// Adds scores' * band to a result of `[keys, columns]`.
ProductShape summed_over_band(int64_t keys, int64_t band, int64_t columns, int64_t row_stride) {
  return {.rows = keys,
          .columns = columns,
          .depth = band,
          .right = RightLayout::kPlain,
          .copies_left = true,
          .row_stride = row_stride};
}

}  // namespace

// One task's work on a head. It hands out its scratch memory piece by piece.
class Attention::Head {
 public:
  Head(const Attention& attention, int64_t index, float* scratch)
      : target_(attention.target_),
        keys_(attention.shape_.keys),
        band_(attention.band_),
        index_(index),
        free_(scratch) {}

  int64_t index() const { return index_; }
  float* take_scores() { return take(band_ * keys_); }

  // Packs this head's `[keys, width]` matrix, or its transpose, as a right operand.
  const float* pack(const Matrices& matrices, int64_t width, bool transposed) {
    const Panels panels(target_.isa);
    const int64_t depth = transposed ? width : keys_;
    const int64_t columns = transposed ? keys_ : width;
    float* packed = take(panels.floats(depth, columns));
    panels.pack(matrices.matrix(index_), matrices.row_stride, transposed, depth, columns, packed,
                depth * panels.width());
    return packed;
  }

  // scores = some rows of `left` * packed
  void score(const Matrices& left, Range rows, int64_t depth, const float* packed,
             float* scores) const {
    multiply(rows_of(left, rows), {.rows = rows.size(), .columns = keys_, .depth = depth}, packed,
             scores);
  }

  // some rows of `result` = scores * packed
  void weigh(const float* scores, Range rows, const float* packed, int64_t columns,
             const ResultMatrices& result) const {
    multiply(
        {scores, keys_},
        {.rows = rows.size(), .columns = columns, .depth = keys_, .row_stride = result.row_stride},
        packed, matrix_of(result) + rows.begin * result.row_stride);
  }

  // result += scores' * some rows of `right`, starting from zero at the first row
  void add_transposed(const float* scores, const Matrices& right, Range rows, int64_t columns,
                      const ResultMatrices& result) const {
    Product(summed_over_band(keys_, rows.size(), columns, result.row_stride), target_)
        .run([&](Sweep& sweep) { sweep_transposed({scores, keys_}, sweep); }, rows_of(right, rows),
             {.data = matrix_of(result), .accumulate = rows.begin > 0}, free_, Workers());
  }

 private:
  float* take(int64_t floats) { return std::exchange(free_, free_ + in_whole_lines(floats)); }
  Matrices rows_of(const Matrices& matrices, Range rows) const {
    return {matrices.matrix(index_) + rows.begin * matrices.row_stride, matrices.row_stride};
  }
  float* matrix_of(const ResultMatrices& result) const {
    return result.data + result.map->matrix(index_);
  }
  void multiply(const Matrices& left, const ProductShape& shape, const float* packed,
                float* out) const {
    Product(shape, target_)
        .run([&](Sweep& sweep) { sweep_plain(left, sweep); }, {.data = packed}, {.data = out},
             free_, Workers());
  }

  const Target& target_;
  int64_t keys_;
  int64_t band_;
  int64_t index_;
  float* free_;
};

Attention::Attention(const AttentionShape& shape, const Target& target, bool backward)
    : shape_(shape), target_(target) {
  constexpr double kWorthSharing = 50000;  // Multiply-adds.
  constexpr int64_t kLeastBand = 4 * int64_t{kTileRows};
  target_.threads = 1;
  const auto [heads, queries, keys, depth, value_depth] = shape;
  if (static_cast<double>(heads * queries) * static_cast<double>(keys * (depth + value_depth)) >
      kWorthSharing) {
    threads_ = target.threads;
  }
  // Each part packs the keys and values again. Parts of the gradient would add to the same sums.
  if (!backward && heads < 8 * int64_t{threads_}) {
    parts_ =
        std::min(threads_ / std::gcd<int64_t>(heads, threads_), divide_up(queries, kLeastBand));
  }
  const int64_t part = divide_up(queries, parts_);
  const int64_t fit = std::max(target.l1_bytes / kFloatBytes / keys, kLeastBand);
  band_ = std::min(part, round_up(divide_up(part, divide_up(part, fit)), kTileRows));

  const Panels panels(target.isa);
  const auto packed = [&](int64_t rows, int64_t columns) {
    return in_whole_lines(panels.floats(rows, columns));
  };
  const int64_t scores = in_whole_lines(multiply_dims(band_, keys));
  int64_t product = kTileRows * spread_stride(kMaxBlockDepth);
  worker_floats_ = packed(depth, keys);
  if (backward) {
    worker_floats_ += packed(value_depth, keys) + packed(keys, depth) + 2 * scores;
    for (const int64_t rows : {band_, (queries - 1) % band_ + 1}) {
      for (const int64_t columns : {depth, value_depth}) {
        const Product sum(summed_over_band(keys, rows, columns, columns), target_);
        product = std::max(product, sum.scratch_floats());
      }
    }
  } else {
    worker_floats_ += packed(keys, value_depth) + scores;
  }
  worker_floats_ += in_whole_lines(product);
  threads_ = task_count() > 1 ? threads_ : 1;
}

void Attention::each_task(float* scratch, const Workers& workers,
                          FunctionRef<void(Head&, Range)> body) const {
  const Workers alone;
  (threads_ > 1 ? workers : alone).run(task_count(), [&](int64_t task, int worker) {
    Head head(*this, task / parts_, scratch + worker * worker_floats_);
    body(head, share(shape_.queries, parts_, task % parts_));
  });
}

void Attention::run(const AttentionOperands& operands, AdjustScores adjust,
                    const ResultMatrices& result, float* scratch, const Workers& workers) const {
  const RowKernels& loops = table<RowKernels>(target_.isa);
  each_task(scratch, workers, [&](Head& head, Range queries) {
    const float* keys = head.pack(operands.keys, shape_.depth, /*transposed=*/true);
    const float* values = head.pack(operands.values, shape_.value_depth, /*transposed=*/false);
    float* scores = head.take_scores();
    for (int64_t first = queries.begin; first < queries.end; first += band_) {
      const Range rows = {first, std::min(first + band_, queries.end)};
      head.score(operands.queries, rows, shape_.depth, keys, scores);
      adjust(ScoreStage::kLogits, head.index(), rows, scores);
      loops.softmax(scores, rows.size(), shape_.keys, scores);
      adjust(ScoreStage::kWeights, head.index(), rows, scores);
      head.weigh(scores, rows, values, shape_.value_depth, result);
    }
  });
}

void Attention::run_backward(const AttentionOperands& operands, const Matrices& result_gradient,
                             AdjustScores adjust, const ResultMatrices (&gradients)[3],
                             float* scratch, const Workers& workers) const {
  const RowKernels& loops = table<RowKernels>(target_.isa);
  each_task(scratch, workers, [&](Head& head, Range queries) {
    const float* keys_across = head.pack(operands.keys, shape_.depth, /*transposed=*/true);
    const float* values = head.pack(operands.values, shape_.value_depth, /*transposed=*/true);
    const float* keys = head.pack(operands.keys, shape_.depth, /*transposed=*/false);
    float* scores = head.take_scores();
    float* slopes = head.take_scores();
    for (int64_t first = queries.begin; first < queries.end; first += band_) {
      const Range rows = {first, std::min(first + band_, queries.end)};
      head.score(operands.queries, rows, shape_.depth, keys_across, scores);
      adjust(ScoreStage::kLogits, head.index(), rows, scores);
      loops.softmax(scores, rows.size(), shape_.keys, scores);
      head.score(result_gradient, rows, shape_.value_depth, values, slopes);
      adjust(ScoreStage::kWeightsGradient, head.index(), rows, slopes);
      loops.softmax_gradient(scores, slopes, rows.size(), shape_.keys, slopes);
      adjust(ScoreStage::kLogitsGradient, head.index(), rows, slopes);
      adjust(ScoreStage::kWeights, head.index(), rows, scores);
      head.weigh(slopes, rows, keys, shape_.depth, gradients[0]);
      head.add_transposed(slopes, operands.queries, rows, shape_.depth, gradients[1]);
      head.add_transposed(scores, result_gradient, rows, shape_.value_depth, gradients[2]);
    }
  });
}

}  // namespace kiln::kernels
