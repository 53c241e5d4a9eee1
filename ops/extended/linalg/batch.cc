#include "ops/extended/linalg/batch.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"

namespace kiln::inline linalg {

struct BatchLayout {
  struct Output {
    DType dtype;
    std::int64_t size;  // The elements at one position.
  };

  DType dtype;
  Attrs attrs;
  Shape batch;
  std::vector<MatrixShape> inputs{};
  std::vector<Output> outputs{};

  // Which of an input's matrices is at `position`.
  std::int64_t matrix_at(const Shape& own_batch, std::int64_t position) const {
    std::int64_t matrix = 0;
    std::int64_t stride = 1;
    for (int back = 1; back <= own_batch.rank(); ++back) {
      if (own_batch[-back] != 1) matrix += position % batch[-back] * stride;
      stride *= own_batch[-back];
      position /= batch[-back];
    }
    return matrix;
  }
};

namespace {

// What a task costs even for the smallest matrix, most of it in allocations.
constexpr double kCyclesPerTask = 1000;

template <class Element, class T>
void store_rows(const Matrix<T>& value, Element* out) {
  for (std::int64_t row = 0; row < value.rows; ++row) {
    for (std::int64_t col = 0; col < value.cols; ++col) {
      if constexpr (std::is_arithmetic_v<Element>) {
        *out++ = static_cast<Element>(std::real(value(row, col)));
      } else {
        *out++ = static_cast<Element>(Complex(value(row, col)));
      }
    }
  }
}

// An estimate. A task holds its inputs and outputs in double precision, and Eigen a copy or two.
std::size_t bytes_of_task(const BatchLayout& layout) {
  constexpr std::size_t kCopies = 3;
  std::size_t elements = 0;
  for (const MatrixShape& input : layout.inputs) elements += input.rows * input.cols;
  for (const BatchLayout::Output& output : layout.outputs) elements += output.size;
  return kCopies * elements * (is_complex(layout.dtype) ? sizeof(Complex) : sizeof(double));
}

}  // namespace

Precision Task::precision() const {
  return {.is_single = real_dtype(layout_.dtype) == DType::kFloat32};
}

bool Task::flag(std::string_view name) const {
  const AttrValue* value = layout_.attrs.find(name);
  return value != nullptr && value->as_bool();
}

template <class T>
Matrix<T> Task::input(int index) const {
  const MatrixShape& shape = layout_.inputs[index];
  const std::int64_t first = layout_.matrix_at(shape.batch, position_) * (shape.rows * shape.cols);
  constexpr DTypeSet kSources = std::is_same_v<T, double> ? kFloats : kComplexes;
  return dispatch<kSources>(layout_.dtype, [&]<class Element>() {
    const Element* in = run_.input<Element>(index) + first;
    return tabulate<T>(shape.rows, shape.cols,
                       [&](auto row, auto col) { return T(in[(row * shape.cols) + col]); });
  });
}

template <class T>
void Task::set_output(int index, const Matrix<T>& value) const {
  const BatchLayout::Output& output = layout_.outputs[index];
  if (output.size == 0) return;
  dispatch<kFloats | kComplexes | kIndices>(output.dtype, [&]<class Element>() {
    store_rows(value, run_.output<Element>(index) + (position_ * output.size));
  });
}

void Task::fill_output(int index, double value) const {
  set_output(index, Matrix<double>(layout_.outputs[index].size, 1, value));
}

template Matrix<double> Task::input(int) const;
template Matrix<Complex> Task::input(int) const;
template void Task::set_output(int, const Matrix<double>&) const;
template void Task::set_output(int, const Matrix<Complex>&) const;

Kernel make_batch_kernel(PrepareContext& context, TaskFn compute) {
  BatchLayout layout = {.dtype = context.dtype(0), .attrs = context.attrs(), .batch = {}};
  // Scalars may follow the matrices.
  for (int i = 0; i < context.input_count() && context.shape(i).rank() >= 2; ++i) {
    layout.inputs.emplace_back(context.shape(i), "the input");
    layout.batch = broadcast_shapes(layout.batch, layout.inputs.back().batch);
  }
  const std::int64_t count = layout.batch.num_elements();
  if (count == 0) return {};
  for (int i = 0; i < context.output_count(); ++i) {
    layout.outputs.push_back(
        {context.output_dtype(i), context.output_shape(i).num_elements() / count});
  }
  if (std::ranges::all_of(layout.outputs, [](const auto& output) { return output.size == 0; })) {
    return {};
  }
  context.allocates_in_run(bytes_of_task(layout) *
                           std::min<std::int64_t>(count, context.threads()));
  const double cycles = kCyclesPerTask + (cost_of(context) / static_cast<double>(count));
  return [layout = std::move(layout), count, cycles, compute](RunContext& run) {
    run.parallel_ranges(count, cycles, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = begin; i < end; ++i) compute(Task(layout, run, i));
    });
  };
}

MatrixShape::MatrixShape(const Shape& shape, std::string_view what)
    : batch(Shape::unknown()), rows(kAny), cols(kAny) {
  require_min_rank(shape, 2, what);
  if (!shape.has_rank()) return;
  batch = sub_shape(shape, 0, shape.rank() - 2);
  rows = shape[-2];
  cols = shape[-1];
}

MatrixShape MatrixShape::square(const Shape& shape) {
  MatrixShape matrix(shape, "the matrix");
  require(matrix.rows == matrix.cols || matrix.rows == kAny || matrix.cols == kAny,
          "the matrix must be square, but has the shape ", shape);
  matrix.rows = matrix.cols = std::max(matrix.rows, matrix.cols);
  return matrix;
}

Shape MatrixShape::with(std::initializer_list<std::int64_t> dims) const {
  return concat_shapes(batch, dims);
}

std::int64_t MatrixShape::shorter_side() const {
  return rows == kAny || cols == kAny ? kAny : std::min(rows, cols);
}

void infer_square(InferContext& context) {
  context.add_output(context.dtype(0), MatrixShape::square(context.shape(0)).whole());
}

MatrixShape right_hand_sides(const OpContext& context, int index, const Shape& batch,
                             std::int64_t equations, bool broadcasts) {
  MatrixShape rhs(context.shape(index), "the right-hand side");
  rhs.rows = merge_dims(equations, rhs.rows, "the rows of the matrix and of the right-hand side");
  rhs.batch = broadcasts ? broadcast_shapes(batch, rhs.batch)
                         : merge_shapes(batch, rhs.batch, "the batch dimensions");
  return rhs;
}

double cubic_operations(const SizedContext& context) {
  const std::int64_t side = MatrixShape(context.shape(0), "the matrix").shorter_side();
  return std::max(known_elements(context.shape(0)), known_elements(context.output_shape(0))) *
         static_cast<double>(std::max<std::int64_t>(side, 1));
}

void add_with_batch_alias(OpRegistry& registry, OpDef op) {
  registry.add(op);
  op.name = "Batch" + op.name;
  registry.add(std::move(op));
}

}  // namespace kiln::inline linalg
