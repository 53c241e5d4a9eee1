// _ChannelDot(a, a_center, b, b_center): for each channel, on the last axis, the sum of
// (a - a_center) * (b - b_center). Batch norm's variance and gradient are made of it.
#include <algorithm>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/cost_rules.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/normalize.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// The rows are summed in pieces that do not depend on the threads, so neither does the rounding.
constexpr std::int64_t kMinPieceRows = 128;
constexpr std::int64_t kMaxPieces = 64;

void infer_channel_dot(InferContext& context) {
  context.add_output(context.dtype(0), context.shape(1));
}

template <class T>
Kernel channel_dot_kernel(PrepareContext& context) {
  const std::int64_t channels = context.shape(1)[0];
  const std::int64_t rows = context.shape(0).num_elements() / channels;
  const std::int64_t piece_rows = std::max(kMinPieceRows, divide_up(rows, kMaxPieces));
  const std::int64_t pieces = divide_up(rows, piece_rows);
  const ScratchBlock scratch = context.reserve_scratch(byte_size(kDTypeOf<T>, {pieces, channels}));
  const auto* loops = &kernels::loops_for<T>(kernels::table<kernels::NormalizeKernels>());
  return [=](RunContext& run) {
    T* sums = run.scratch<T>(scratch);
    const auto sum_pieces = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t piece = begin; piece < end; ++piece) {
        const std::int64_t first = piece * piece_rows;
        loops->column_dots({run.input<T>(0) + (first * channels), run.input<T>(1)},
                           {run.input<T>(2) + (first * channels), run.input<T>(3)},
                           std::min(piece_rows, rows - first), channels, sums + (piece * channels));
      }
    };
    run.parallel_ranges(pieces, static_cast<double>(piece_rows * channels) / 4, sum_pieces);
    T* result = run.output<T>(0);
    std::fill_n(result, channels, T{0});
    for (std::int64_t piece = 0; piece < pieces; ++piece, sums += channels) {
      for (std::int64_t i = 0; i < channels; ++i) result[i] += sums[i];
    }
  };
}

Kernel prepare_channel_dot(PrepareContext& context) {
  if (context.shape(1)[0] == 0) return {};
  return dispatch<kFloats>(context.dtype(0),
                           [&]<class T>() { return channel_dot_kernel<T>(context); });
}

double channel_dot_cost(const SizedContext& context) {
  constexpr double kSubtractions = 2;
  return (kSubtractions + kMultiplyAddCost) * known_elements(context.shape(0));
}

}  // namespace

void register_channel_dot_op(OpRegistry& registry) {
  registry.add({.name = "_ChannelDot",
                .inputs = std::vector<Param>(4, input("T", kFloats)),
                .traits = {.internal = true},
                .infer = infer_channel_dot,
                .prepare = prepare_channel_dot,
                .cost = channel_dot_cost,
                .gradient = kNoGradient});
}

}  // namespace kiln
