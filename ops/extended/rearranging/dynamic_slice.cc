// XlaDynamicSlice and XlaDynamicUpdateSlice, which Keras 3 writes for a decoder's cache of keys and
// values. A slice that would stick out of the tensor is moved back inside it.
#include <algorithm>
#include <cstring>

#include "ops/array/shape_rules.h"
#include "ops/array/strided_copy.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/index_view.h"

namespace kiln {
namespace {

void check_window(const Shape& whole, const Shape& window, const Shape& starts) {
  const std::int64_t rank = with_rank(starts, 1, "the start indices")[0];
  for (const Shape* shape : {&whole, &window}) {
    require(rank == kAny || !shape->has_rank() || shape->rank() == rank, "there are ", rank,
            " start indices for the shape ", *shape);
  }
  if (!whole.has_rank() || !window.has_rank()) return;
  bool fits = whole.rank() == window.rank();
  for (int axis = 0; fits && axis < whole.rank(); ++axis) {
    fits = whole[axis] == kAny || window[axis] <= whole[axis];
  }
  require(fits, "a slice of shape ", window, " does not fit into the shape ", whole);
}

Grid window_in(const Shape& whole, const Shape& window, const IndexView& starts) {
  Grid grid(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const auto start = std::clamp<std::int64_t>(starts[axis], 0, whole[axis] - window[axis]);
    grid.narrow(axis, start, window[axis], 1);
  }
  return grid;
}

void infer_dynamic_slice(InferContext& context) {
  with_rank(context.shape(2), 1, "the sizes");
  for (const std::int64_t size : context.ints(2).value_or(std::vector<std::int64_t>())) {
    require(size >= 0, "a size of the slice is ", size);
  }
  const Shape window = context.shape_from(2);
  check_window(context.shape(0), window, context.shape(1));
  context.add_output(context.dtype(0), window);
}

Kernel prepare_dynamic_slice(PrepareContext& context) {
  return [whole = context.shape(0), window = context.output_shape(0), dtype = context.dtype(0),
          index = context.dtype(1)](RunContext& run) {
    if (window.num_elements() == 0) return;
    const Grid source = window_in(whole, window, IndexView(index, run.input(1)));
    StridedCopy(dtype, source, Grid(window))(run, run.input(0), run.output(0));
  };
}

void infer_dynamic_update(InferContext& context) {
  check_window(context.shape(0), context.shape(1), context.shape(2));
  context.add_output(context.dtype(0), context.shape(0));
}

Kernel prepare_dynamic_update(PrepareContext& context) {
  context.allow_in_place(0, 0);
  return [whole = context.shape(0), window = context.shape(1), dtype = context.dtype(0),
          index = context.dtype(2)](RunContext& run) {
    if (whole.num_elements() > 0 && run.output(0) != run.input(0)) {
      std::memcpy(run.output(0), run.input(0), byte_size(dtype, whole));
    }
    if (window.num_elements() == 0) return;
    const Grid target = window_in(whole, window, IndexView(index, run.input(2)));
    StridedCopy(dtype, Grid(window), target)(run, run.input(1), run.output(0));
  };
}

}  // namespace

void register_dynamic_slice_ops(OpRegistry& registry) {
  const Param tensor = input("T", kByteCopyable);
  const Param indices = input("Tindices", kIndices);
  registry.add({.name = "XlaDynamicSlice",
                .inputs = {tensor, indices, indices.at_plan_time()},
                .infer = infer_dynamic_slice,
                .prepare = prepare_dynamic_slice,
                .gradient = refuse_gradient});
  registry.add({.name = "XlaDynamicUpdateSlice",
                .inputs = {tensor, tensor, indices},
                .infer = infer_dynamic_update,
                .prepare = prepare_dynamic_update,
                .gradient = refuse_gradient});
}

}  // namespace kiln
