// FractionalMaxPool, FractionalAvgPool and their gradients (Graham, arXiv:1412.6071). The random
// cuts follow TensorFlow's, so that the same seeds give the same cells.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kiln/ops/array.h"
#include "kiln/ops/volumes.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/volumes/pool_cells.h"
#include "ops/random/stream.h"

namespace kiln {
namespace {

bool takes_largest(std::string_view type) { return type.starts_with("FractionalMax"); }

void infer_fractional_pool(InferContext& context) {
  const Attrs& attrs = context.attrs();
  const std::vector<float>& ratios = attrs.get_floats("pooling_ratio");
  require(ratios.size() == 4, "pooling_ratio must have 4 values, but has ", ratios.size());
  for (const float ratio : ratios) {
    require(ratio >= 1, "pooling_ratio cannot be smaller than 1, got: ", ratio);
  }
  require_implemented(ratios[0] == 1 && ratios[3] == 1,
                      "pooling_ratio must be 1 for the batch and the channels");
  require(attrs.get_bool("deterministic") ||
              (attrs.get_int("seed") == 0 && attrs.get_int("seed2") == 0),
          "Both seed and seed2 should be 0 if deterministic is false");
  Shape shape = with_rank(context.shape(0), 4, "the input");
  for (const int axis : {1, 2}) {
    if (shape[axis] == kAny) continue;
    require(shape[axis] <= std::numeric_limits<std::int32_t>::max(), "the input is too large");
    const auto cells = static_cast<std::int64_t>(static_cast<float>(shape[axis]) / ratios[axis]);
    require(cells > 0, "the pooling ratio ", ratios[axis], " is higher than the size ", shape[axis],
            " of dimension ", axis);
    shape.set(axis, std::min(cells, shape[axis]));
  }
  context.add_output(context.dtype(0), shape);
  for (const int axis : {1, 2}) context.add_output(DType::kInt64, {add_dims(shape[axis], 1)});
}

// Cell i begins at ceil(ratio * (i + u)) - 1, for one random u that is small enough to keep the
// first and the last cell as long as the others.
void cut_evenly(const WindowAxis& axis, RandomWords& words, std::int64_t* cuts) {
  const auto size = static_cast<double>(axis.input);
  const auto cells = static_cast<double>(axis.output);
  const double ratio = size / cells;
  const double shortest = std::floor(ratio);
  const double most =
      std::min(((shortest + 2) / ratio) - 1, ((size + 1 - shortest) / ratio) - (cells - 1));
  const double u = unit_interval<double>(words) * most;
  for (std::int64_t i = 1; i < axis.output; ++i) {
    const double cut = std::ceil(ratio * (static_cast<double>(i) + u)) - 1;
    // Only rounding, or a u of zero, could leave a cell empty.
    cuts[i] =
        std::clamp(static_cast<std::int64_t>(cut), cuts[i - 1] + 1, axis.input - (axis.output - i));
  }
  cuts[axis.output] = axis.input;
}

// Shuffles the cells' lengths, and then adds them up.
void cut_at_random(const WindowAxis& axis, RandomWords& words, std::int64_t* cuts) {
  std::int64_t* lengths = cuts + 1;
  for (std::int64_t i = 0; i < axis.output; ++i) {
    lengths[i] = kernels::share(axis.input, axis.output, i).size();
  }
  for (std::int64_t i = 0; i + 1 < axis.output; ++i) {
    std::swap(lengths[i], lengths[i + (words.next() % (axis.output - i))]);
  }
  std::partial_sum(lengths, lengths + axis.output, lengths);
}

// The cells between `image` and `pooled`, without their cuts.
PoolCells fractional_cells(const Attrs& attrs, const Shape& image, const Shape& pooled) {
  const auto along = [&](int axis) {
    return CellAxis{.window = {.input = image[axis], .output = pooled[axis]},
                    .overlap = attrs.get_bool("overlapping") ? 1 : 0};
  };
  return {.batch = image[0], .rows = along(1), .columns = along(2), .channels = image[3]};
}

template <class T>
void average_cell(const Cell& cell, const T* image, T* pooled) {
  const std::int64_t channels = cell.pool->channels;
  T* sums = pooled + cell.output;
  std::fill_n(sums, channels, T{0});
  cell.each_pixel([&](std::int64_t pixel) {
    for (std::int64_t c = 0; c < channels; ++c) sums[c] = scalar::add(sums[c], image[pixel + c]);
  });
  for (std::int64_t c = 0; c < channels; ++c) {
    sums[c] = static_cast<T>(sums[c] / cell.pixel_count());
  }
}

Kernel prepare_fractional_pool(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  const PoolCells uncut = fractional_cells(attrs, context.shape(0), context.output_shape(0));
  const ScratchBlock scratch = reserve_places(context, uncut.channels);
  const auto stream = context.random_stream(attrs.get_int("seed"), attrs.get_int("seed2"));
  const bool deterministic = attrs.get_bool("deterministic");
  const bool even = attrs.get_bool("pseudo_random");
  const bool is_max = takes_largest(context.op().name);
  return [=, dtype = context.dtype(0)](RunContext& run) {
    PoolCells pool = uncut;
    std::uint64_t position = 0;
    for (const int output : {1, 2}) {
      CellAxis& axis = output == 1 ? pool.rows : pool.columns;
      const std::uint64_t count = even ? 1 : divide_up(axis.window.output, kPhiloxWords);
      if (!deterministic) position = stream->position.fetch_add(count);
      const RandomBlocks blocks(kernels::PhiloxState{stream->seed, position, stream->seed2});
      position += count;
      RandomWords words(blocks, 0);
      auto* cuts = run.output<std::int64_t>(output);
      cuts[0] = 0;
      (even ? cut_evenly : cut_at_random)(axis.window, words, cuts);
      axis.cuts = cuts;
    }
    pool.each(run, [&](const Cell& cell, int worker) {
      auto* places = run.scratch<std::int64_t>(scratch, worker);
      if (is_max) find_largest(cell, dtype, run.input(0), places);
      dispatch<kSigned>(dtype, [&]<class T>() {
        if (!is_max) return average_cell(cell, run.input<T>(0), run.output<T>(0));
        for (std::int64_t c = 0; c < pool.channels; ++c) {
          run.output<T>(0)[cell.output + c] = run.input<T>(0)[places[c]];
        }
      });
    });
  };
}

// Both gradient ops end with the gradient and the two lists of cuts.
int gradient_input(const OpContext& context) { return context.input_count() - 3; }

void infer_fractional_grad(InferContext& context) {
  const bool is_max = takes_largest(context.op().name);
  const int gradient = gradient_input(context);
  const Shape image = with_rank(is_max ? context.shape(0) : context.shape_from(0), 4, "the input");
  Shape pooled = merge_shapes(context.shape(gradient), {image[0], kAny, kAny, image[3]},
                              "the batch and channels of out_backprop and of the input");
  if (is_max) {
    pooled = merge_shapes(pooled, context.shape(1), "the shapes of out_backprop and orig_output");
  }
  for (const int axis : {1, 2}) {
    merge_shapes(context.shape(gradient + axis), {add_dims(pooled[axis], 1)},
                 "the shape of a pooling sequence, and that which out_backprop needs,");
  }
  context.add_output(context.dtype(gradient), image);
}

void check_cuts(const CellAxis& axis) {
  for (std::int64_t i = 0; i < axis.window.output; ++i) {
    const std::int64_t begin = axis.cuts[i];
    const std::int64_t end = axis.cuts[i + 1];
    require(begin >= 0 && begin < end && end <= axis.window.input, "a pooling sequence must rise ",
            "within [0, ", axis.window.input, "], but has ", begin, " and then ", end);
  }
}

template <class T>
void spread_over_cell(const Cell& cell, const T* gradient, T* sums) {
  cell.each_pixel([&](std::int64_t pixel) {
    for (std::int64_t c = 0; c < cell.pool->channels; ++c) {
      const auto share = static_cast<T>(gradient[cell.output + c] / cell.pixel_count());
      sums[pixel + c] = scalar::add(sums[pixel + c], share);
    }
  });
}

Kernel prepare_fractional_grad(PrepareContext& context) {
  const int gradient = gradient_input(context);
  const DType dtype = context.output_dtype(0);
  const std::size_t bytes = byte_size(dtype, context.output_shape(0));
  if (bytes == 0) return {};
  const PoolCells uncut =
      fractional_cells(context.attrs(), context.output_shape(0), context.shape(gradient));
  const ScratchBlock scratch = reserve_places(context, uncut.channels);
  return [=, is_max = takes_largest(context.op().name)](RunContext& run) {
    PoolCells pool = uncut;
    pool.rows.cuts = run.input<std::int64_t>(gradient + 1);
    pool.columns.cuts = run.input<std::int64_t>(gradient + 2);
    check_cuts(pool.rows);
    check_cuts(pool.columns);
    std::memset(run.output(0), 0, bytes);
    pool.each_by_image(run, [&](const Cell& cell, int worker) {
      auto* places = run.scratch<std::int64_t>(scratch, worker);
      if (is_max) find_largest(cell, dtype, run.input(0), places);
      dispatch<kSigned>(dtype, [&]<class T>() {
        T* sums = run.output<T>(0);
        if (!is_max) return spread_over_cell(cell, run.input<T>(gradient), sums);
        for (std::int64_t c = 0; c < pool.channels; ++c) {
          sums[places[c]] = scalar::add(sums[places[c]], run.input<T>(gradient)[cell.output + c]);
        }
      });
    });
  };
}

void fractional_pool_gradient(GradientContext& context) {
  const std::string type = context.op().type();
  OperandList inputs = takes_largest(type)
                           ? OperandList{context.input(0), context.output()}
                           : OperandList{ops::shape(context.input(0), {.out_type = DType::kInt64})};
  for (const Output& tensor : {context.grad(), context.output(1), context.output(2)}) {
    inputs.push_back(tensor);
  }
  context.set(0, add_tensor(type + "Grad", inputs,
                            {{"overlapping", context.attrs().get_bool("overlapping")}}));
}

ops::FractionalPoolResult add_fractional_pool(const char* type, const Operand& value,
                                              double row_ratio, double col_ratio,
                                              const ops::FractionalPoolOptions& options,
                                              Location where) {
  const Composite composite(type, {value}, where);
  Attrs attrs = options.seed ? seed_attrs(composite.graph(), options.seed) : unseeded();
  attrs
      .set("pooling_ratio",
           std::vector<float>{1, static_cast<float>(row_ratio), static_cast<float>(col_ratio), 1})
      .set("pseudo_random", options.pseudo_random)
      .set("overlapping", options.overlapping)
      .set("deterministic", options.seed.has_value());
  const Operation node = add_op(type, {value}, attrs, options.name, where);
  return {node.output(0), node.output(1), node.output(2)};
}

}  // namespace

void register_fractional_pool_ops(OpRegistry& registry) {
  const Param tensor = input("T", kSigned);
  const Param cuts = input(DType::kInt64);
  for (const std::string name : {"FractionalMaxPool", "FractionalAvgPool"}) {
    registry.add({.name = name,
                  .inputs = {tensor},
                  .attrs = {"pooling_ratio", "pseudo_random", "overlapping", "deterministic",
                            "seed", "seed2"},
                  .defaults = {{"pseudo_random", false},
                               {"overlapping", false},
                               {"deterministic", false},
                               {"seed", 0},
                               {"seed2", 0}},
                  .traits = {.stateful = true},
                  .infer = infer_fractional_pool,
                  .prepare = prepare_fractional_pool,
                  .gradient = fractional_pool_gradient});
    registry.add({.name = name + "Grad",
                  .inputs = takes_largest(name)
                                ? std::vector<Param>{tensor, tensor, tensor, cuts, cuts}
                                : std::vector<Param>{cuts.at_plan_time(), tensor, cuts, cuts},
                  .attrs = {"overlapping"},
                  .defaults = {{"overlapping", false}},
                  .infer = infer_fractional_grad,
                  .prepare = prepare_fractional_grad,
                  .gradient = refuse_gradient});
  }
}

namespace ops {

FractionalPoolResult fractional_max_pool(const Operand& value, double row_ratio, double col_ratio,
                                         const FractionalPoolOptions& options, Location where) {
  return add_fractional_pool("FractionalMaxPool", value, row_ratio, col_ratio, options, where);
}

FractionalPoolResult fractional_avg_pool(const Operand& value, double row_ratio, double col_ratio,
                                         const FractionalPoolOptions& options, Location where) {
  return add_fractional_pool("FractionalAvgPool", value, row_ratio, col_ratio, options, where);
}

}  // namespace ops
}  // namespace kiln
