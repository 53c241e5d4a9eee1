// A reduction is a series of passes, each over the middle axis of [outer, length, inner]. A long
// axis is cut into chunks, whose totals the next pass reduces. That keeps rounding errors small,
// and gives the workers something to share.
#include "ops/math/reducer.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "ops/common/scalar_math.h"
#include "ops/kernels/loops/reduce.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

using kernels::ReduceLoops;

// In both, about 128 numbers are added one after another: a row's go to many totals.
constexpr std::int64_t kRowChunk = 4096;
constexpr std::int64_t kColumnChunk = 128;
// The columns that a worker takes at a time.
constexpr std::int64_t kColumnBlock = 128;
// What a row costs, however short it is.
constexpr double kCyclesEachRow = 8;

template <class Op, bool kSquares, class T>
T take(T total, T x) {
  if constexpr (kSquares) x *= x;
  return Op::combine(total, x);
}

template <class Op, bool kSquares, class T>
void each_row(void* out, const void* in, std::int64_t rows, std::int64_t columns,
              std::int64_t stride) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(in) + (row * stride);
    T total = Op::template identity<T>();
    for (std::int64_t i = 0; i < columns; ++i) total = take<Op, kSquares>(total, from[i]);
    static_cast<T*>(out)[row] = total;
  }
}

template <class Op, bool kSquares, class T>
void each_column(void* out, const void* in, std::int64_t rows, std::int64_t columns,
                 std::int64_t stride) {
  T* totals = static_cast<T*>(out);
  std::fill_n(totals, columns, Op::template identity<T>());
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(in) + (row * stride);
    for (std::int64_t i = 0; i < columns; ++i) totals[i] = take<Op, kSquares>(totals[i], from[i]);
  }
}

template <class Op, DTypeSet kDTypes, bool kSquares = false>
ReduceLoops portable_loops(DType dtype) {
  return dispatch<kDTypes>(dtype, []<class T>() {
    return ReduceLoops{each_row<Op, kSquares, T>, each_column<Op, kSquares, T>};
  });
}

ReduceLoops loops_for(Reduction reduction, DType dtype) {
  const auto& fast = kernels::table<kernels::ReduceKernels>();
  const bool is_fast = dtype == DType::kFloat32;
  switch (reduction) {
    case Reduction::kHalfSumOfSquares:
      return is_fast ? fast.sum_of_squares : portable_loops<scalar::Sum, kFloats, true>(dtype);
    case Reduction::kProduct:
      return is_fast ? fast.product : portable_loops<scalar::Product, kNumbers>(dtype);
    case Reduction::kMax:
      return is_fast ? fast.max : portable_loops<scalar::Max, kAllDTypes>(dtype);
    case Reduction::kMin:
      return is_fast ? fast.min : portable_loops<scalar::Min, kAllDTypes>(dtype);
    default:
      return is_fast ? fast.sum : portable_loops<scalar::Sum, kNumbers>(dtype);
  }
}

// Turns [outer, length, inner] into [outer, chunks(), inner].
struct Pass {
  std::int64_t chunk() const { return inner == 1 ? kRowChunk : kColumnChunk; }
  std::int64_t chunks() const { return divide_up(length, chunk()); }
  std::int64_t results() const { return outer * chunks() * inner; }

  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  ReduceLoops loops{};
  ScratchBlock scratch{};  // For the results, unless this is the last pass.
};

// Neighbouring axes that are all reduced, or all kept.
struct Stretch {
  std::int64_t size;
  bool reduced;
};

std::vector<Stretch> merge_axes(const Shape& shape, std::uint32_t axes) {
  std::vector<Stretch> stretches;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool reduced = (axes >> axis & 1U) != 0;
    if (stretches.empty() || stretches.back().reduced != reduced) stretches.push_back({1, reduced});
    stretches.back().size *= shape[axis];
  }
  return stretches;
}

// The longest stretch goes first, which leaves the least for the later passes.
std::vector<Pass> plan_passes(std::vector<Stretch> stretches) {
  const auto left = [](const Stretch& stretch) { return stretch.reduced ? stretch.size : 1; };
  std::vector<Pass> passes;
  while (true) {
    const auto longest = std::ranges::max_element(stretches, {}, left);
    if (longest == stretches.end() || left(*longest) == 1) return passes;
    Pass pass = {.length = longest->size};
    for (auto other = stretches.begin(); other != stretches.end(); ++other) {
      if (other != longest) (other < longest ? pass.outer : pass.inner) *= other->size;
    }
    longest->size = pass.chunks();
    passes.push_back(pass);
  }
}

class Reducer {
 public:
  Reducer(PrepareContext& context, Reduction reduction, std::vector<Pass> passes)
      : passes_(std::move(passes)),
        dtype_(context.dtype(0)),
        size_(static_cast<std::int64_t>(size_of(dtype_))),
        cycles_(dtype_ == DType::kFloat32 ? 0.2 : 2.0) {
    const bool squares = reduction == Reduction::kHalfSumOfSquares;
    for (Pass& pass : passes_) {
      pass.loops = loops_for(squares && &pass != &passes_[0] ? Reduction::kSum : reduction, dtype_);
      if (&pass != &passes_.back()) pass.scratch = context.reserve_scratch(pass.results() * size_);
    }
    if (squares) divisor_ = 2;
    if (reduction == Reduction::kMean) {
      divisor_ = context.shape(0).num_elements() / passes_.back().results();
    }
  }

  void operator()(RunContext& run) const {
    const std::byte* in = run.input(0);
    for (const Pass& pass : passes_) {
      std::byte* out = &pass == &passes_.back() ? run.output(0) : run.scratch(pass.scratch);
      if (pass.inner == 1 && pass.chunks() == 1) {
        reduce_whole_rows(run, pass, in, out);
      } else {
        reduce_chunks(run, pass, in, out);
      }
      in = out;
    }
    if (divisor_ != 1) divide(run);
  }

 private:
  void reduce_whole_rows(RunContext& run, const Pass& pass, const std::byte* in,
                         std::byte* out) const {
    run.parallel_ranges(pass.outer, kCyclesEachRow + (cycles_ * static_cast<double>(pass.length)),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          pass.loops.each_row(out + (begin * size_),
                                              in + (begin * pass.length * size_), end - begin,
                                              pass.length, pass.length);
                        });
  }

  void reduce_chunks(RunContext& run, const Pass& pass, const std::byte* in, std::byte* out) const {
    const std::int64_t chunks = pass.chunks();
    const std::int64_t blocks = divide_up(pass.inner, kColumnBlock);
    const std::int64_t tasks = pass.outer * chunks * blocks;
    const auto task = [&](std::int64_t index) {
      // Where tasks are small there is one block and one chunk, and dividing would show.
      const std::int64_t result_row = blocks == 1 ? index : index / blocks;
      const std::int64_t slab = chunks == 1 ? result_row : result_row / chunks;
      const std::int64_t column = (index - (result_row * blocks)) * kColumnBlock;
      const std::int64_t first = (result_row - (slab * chunks)) * pass.chunk();
      const std::int64_t count = std::min(pass.chunk(), pass.length - first);
      const std::int64_t row = (slab * pass.length) + first;
      const std::byte* from = in + (((row * pass.inner) + column) * size_);
      std::byte* to = out + (((result_row * pass.inner) + column) * size_);
      if (pass.inner == 1) return pass.loops.each_row(to, from, 1, count, count);
      pass.loops.each_column(to, from, count, std::min(kColumnBlock, pass.inner - column),
                             pass.inner);
    };
    const auto elements = static_cast<double>(pass.outer * pass.length * pass.inner);
    run.parallel_ranges(tasks, kCyclesEachRow + (cycles_ * elements / static_cast<double>(tasks)),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          for (std::int64_t index = begin; index < end; ++index) task(index);
                        });
  }

  void divide(RunContext& run) const {
    dispatch<kFloats>(dtype_, [&]<class T>() {
      T* results = run.output<T>(0);
      const std::int64_t count = passes_.back().results();
      for (std::int64_t i = 0; i < count; ++i) results[i] /= static_cast<T>(divisor_);
    });
  }

  std::vector<Pass> passes_;
  DType dtype_;
  std::int64_t size_;
  double cycles_;  // For each element.
  std::int64_t divisor_ = 1;
};

template <class T>
T result_of_nothing(Reduction reduction) {
  switch (reduction) {
    case Reduction::kMean:
      return std::numeric_limits<T>::quiet_NaN();
    case Reduction::kProduct:
      return 1;
    case Reduction::kMax:
      return scalar::Max::identity<T>();
    case Reduction::kMin:
      return scalar::Min::identity<T>();
    default:
      return 0;
  }
}

Kernel prepare_empty(const PrepareContext& context, Reduction reduction) {
  const std::int64_t count = context.output_shape(0).num_elements();
  return dispatch<kAllDTypes>(context.dtype(0), [&]<class T>() -> Kernel {
    return [count, value = result_of_nothing<T>(reduction)](RunContext& run) {
      std::fill_n(run.output<T>(0), count, value);
    };
  });
}

}  // namespace

Kernel prepare_reducer(PrepareContext& context, Reduction reduction, std::uint32_t axes) {
  const std::int64_t count = context.shape(0).num_elements();
  if (count == 0) return prepare_empty(context, reduction);
  std::vector<Pass> passes = plan_passes(merge_axes(context.shape(0), axes));
  if (passes.empty()) {
    if (reduction != Reduction::kHalfSumOfSquares) return prepare_view(context);
    passes.push_back({.inner = count});
  }
  return Reducer(context, reduction, std::move(passes));
}

}  // namespace kiln
