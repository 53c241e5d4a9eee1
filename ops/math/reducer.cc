// A reduction is a series of stages, each over the middle axis of [outer, length, inner]. A long
// axis is cut into chunks, whose totals a later stage reduces. That keeps rounding errors small,
// and gives the workers something to share. Summing [1000, 20, 30] over axes 0 and 2 takes three:
//
//   [1, 1000, 600] -> [1, 8, 600]     the longest axis first, in chunks of 128 rows
//   [160, 30, 1]   -> [160, 1, 1]
//   [1, 8, 20]     -> [1, 1, 20]      the totals of the first stage's chunks
#include "ops/math/reducer.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "ops/common/complex.h"
#include "ops/common/scalar_math.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/reduce.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

using kernels::ReduceLoops;

// The length of a chunk along a row, and down a column. Either way a float32 total takes about 128
// numbers in turn, since the vector loop spreads a row over some 32 totals.
constexpr std::int64_t kRowChunk = 4096;
constexpr std::int64_t kColumnChunk = 128;
// The columns that a worker takes at a time.
constexpr std::int64_t kColumnBlock = 128;
// The fixed cost of starting and finishing a row.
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
      return is_fast ? fast.product : portable_loops < scalar::Product,
             kNumbers | kComplexes > (dtype);
    case Reduction::kMax:
      return is_fast ? fast.max : portable_loops<scalar::Max, kNumbersAndBool>(dtype);
    case Reduction::kMin:
      return is_fast ? fast.min : portable_loops<scalar::Min, kNumbersAndBool>(dtype);
    case Reduction::kSum:
    case Reduction::kMean:
      break;
  }
  return is_fast ? fast.sum : portable_loops < scalar::Sum, kNumbers | kComplexes > (dtype);
}

// Turns [outer, length, inner] into [outer, chunks(), inner].
struct ReduceStage {
  std::int64_t chunk() const { return inner == 1 ? kRowChunk : kColumnChunk; }
  std::int64_t chunks() const { return divide_up(length, chunk()); }
  std::int64_t results() const { return outer * chunks() * inner; }

  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  ReduceLoops loops{};
  ScratchBlock scratch{};  // For the results, unless this is the last stage.
};

// Neighbouring axes that are all reduced, or all kept.
struct AxisGroup {
  std::int64_t size;
  bool reduced;
};

std::vector<AxisGroup> merge_axes(const Shape& shape, std::uint32_t axes) {
  std::vector<AxisGroup> groups;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool reduced = (axes >> axis & 1U) != 0;
    if (groups.empty() || groups.back().reduced != reduced) groups.push_back({1, reduced});
    groups.back().size *= shape[axis];
  }
  return groups;
}

// The longest group goes first, which leaves the least for the later stages.
std::vector<ReduceStage> choose_stages(std::vector<AxisGroup> groups) {
  const auto left = [](const AxisGroup& group) { return group.reduced ? group.size : 1; };
  std::vector<ReduceStage> stages;
  while (true) {
    const auto longest = std::ranges::max_element(groups, {}, left);
    if (longest == groups.end() || left(*longest) == 1) return stages;
    ReduceStage stage = {.length = longest->size};
    for (auto other = groups.begin(); other != groups.end(); ++other) {
      if (other != longest) (other < longest ? stage.outer : stage.inner) *= other->size;
    }
    longest->size = stage.chunks();
    stages.push_back(stage);
  }
}

class Reducer {
 public:
  Reducer(PrepareContext& context, Reduction reduction, std::vector<ReduceStage> stages)
      : stages_(std::move(stages)),
        dtype_(context.dtype(0)),
        size_(static_cast<std::int64_t>(size_of(dtype_))),
        cycles_(dtype_ == DType::kFloat32 ? 0.2 : 2.0) {
    const bool squares = reduction == Reduction::kHalfSumOfSquares;
    for (ReduceStage& stage : stages_) {
      stage.loops =
          loops_for(squares && &stage != &stages_[0] ? Reduction::kSum : reduction, dtype_);
      if (&stage != &stages_.back()) {
        stage.scratch = context.reserve_scratch(stage.results() * size_);
      }
    }
    if (squares) divisor_ = 2;
    if (reduction == Reduction::kMean) {
      divisor_ = context.shape(0).num_elements() / stages_.back().results();
    }
  }

  void operator()(RunContext& run) const {
    const std::byte* in = run.input(0);
    for (const ReduceStage& stage : stages_) {
      std::byte* out = &stage == &stages_.back() ? run.output(0) : run.scratch(stage.scratch);
      if (stage.inner == 1 && stage.chunks() == 1) {
        reduce_whole_rows(run, stage, in, out);
      } else {
        reduce_chunks(run, stage, in, out);
      }
      in = out;
    }
    if (divisor_ != 1) divide(run);
  }

 private:
  void reduce_whole_rows(RunContext& run, const ReduceStage& stage, const std::byte* in,
                         std::byte* out) const {
    run.parallel_ranges(stage.outer, kCyclesEachRow + (cycles_ * static_cast<double>(stage.length)),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          stage.loops.each_row(out + (begin * size_),
                                               in + (begin * stage.length * size_), end - begin,
                                               stage.length, stage.length);
                        });
  }

  void reduce_chunks(RunContext& run, const ReduceStage& stage, const std::byte* in,
                     std::byte* out) const {
    const std::int64_t chunks = stage.chunks();
    const std::int64_t blocks = divide_up(stage.inner, kColumnBlock);
    const std::int64_t tasks = stage.outer * chunks * blocks;
    const auto task = [&](std::int64_t index) {
      // Small tasks have one block and one chunk. For them an integer division would take a
      // noticeable share of the time, so it is skipped.
      const std::int64_t result_row = blocks == 1 ? index : index / blocks;
      const std::int64_t slab = chunks == 1 ? result_row : result_row / chunks;
      const std::int64_t column = (index - (result_row * blocks)) * kColumnBlock;
      const std::int64_t first = (result_row - (slab * chunks)) * stage.chunk();
      const std::int64_t count = std::min(stage.chunk(), stage.length - first);
      const std::int64_t row = (slab * stage.length) + first;
      const std::byte* from = in + (((row * stage.inner) + column) * size_);
      std::byte* to = out + (((result_row * stage.inner) + column) * size_);
      if (stage.inner == 1) return stage.loops.each_row(to, from, 1, count, count);
      stage.loops.each_column(to, from, count, std::min(kColumnBlock, stage.inner - column),
                              stage.inner);
    };
    const auto elements = static_cast<double>(stage.outer * stage.length * stage.inner);
    run.parallel_ranges(tasks, kCyclesEachRow + (cycles_ * elements / static_cast<double>(tasks)),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          for (std::int64_t index = begin; index < end; ++index) task(index);
                        });
  }

  void divide(RunContext& run) const {
    dispatch<kFloats>(real_dtype(dtype_), [&]<class T>() {
      T* results = run.output<T>(0);
      const std::int64_t count = stages_.back().results() * (is_complex(dtype_) ? 2 : 1);
      for (std::int64_t i = 0; i < count; ++i) results[i] /= static_cast<T>(divisor_);
    });
  }

  std::vector<ReduceStage> stages_;
  DType dtype_;
  std::int64_t size_;
  double cycles_;  // For each element.
  std::int64_t divisor_ = 1;
};

template <class T>
T result_of_nothing(Reduction reduction) {
  switch (reduction) {
    case Reduction::kMean:
      return std::numeric_limits<T>::quiet_NaN();  // 0 for complex numbers, as in TensorFlow.
    case Reduction::kProduct:
      return 1;
    case Reduction::kMax:
      return scalar::Max::identity<T>();
    case Reduction::kMin:
      return scalar::Min::identity<T>();
    case Reduction::kSum:
    case Reduction::kHalfSumOfSquares:
      break;
  }
  return 0;
}

Kernel prepare_empty(const PrepareContext& context, Reduction reduction) {
  const std::int64_t count = context.output_shape(0).num_elements();
  return dispatch < kNumbersAndBool |
         kComplexes > (context.dtype(0), [&]<class T>() -> Kernel {
           return [count, value = result_of_nothing<T>(reduction)](RunContext& run) {
             std::fill_n(run.output<T>(0), count, value);
           };
         });
}

}  // namespace

Kernel prepare_reducer(PrepareContext& context, Reduction reduction, std::uint32_t axes) {
  const std::int64_t count = context.shape(0).num_elements();
  if (count == 0) return prepare_empty(context, reduction);
  std::vector<ReduceStage> stages = choose_stages(merge_axes(context.shape(0), axes));
  if (stages.empty()) {
    if (reduction != Reduction::kHalfSumOfSquares) return prepare_view(context);
    stages.push_back({.inner = count});
  }
  return Reducer(context, reduction, std::move(stages));
}

}  // namespace kiln
