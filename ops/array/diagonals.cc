// MatrixBandPart, Diag and DiagPart, and the three versions each of MatrixDiag, MatrixDiagPart and
// MatrixSetDiag. V2 adds bands of diagonals, and V3 their alignment.
//
// Diagonal 0 is the main one, and those above it have positive numbers. A band is stored as one row
// for each diagonal, and the alignment says at which end the shorter ones are padded:
//
//   1 2 3                                  . 2 6
//   4 5 6   with k = [-1, 1], RIGHT_LEFT:  1 5 9
//   7 8 9                                  4 8 .
#include <algorithm>
#include <array>
#include <cstring>

#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/index_view.h"

namespace kiln {
namespace {

// In the order of ops::DiagonalAlignment.
constexpr std::array<const char*, 4> kAlignments = {"RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT",
                                                    "RIGHT_RIGHT"};

Shape batch_of(const Shape& shape, int inner_rank, std::string_view what) {
  require_min_rank(shape, inner_rank, what);
  return shape.has_rank() ? sub_shape(shape, 0, shape.rank() - inner_rank) : shape;
}

void infer_band_part(InferContext& context) {
  require_min_rank(context.shape(0), 2, "the input");
  with_rank(context.shape(1), 0, "num_lower");
  with_rank(context.shape(2), 0, "num_upper");
  infer_like_first_input(context);
}

Kernel prepare_band_part(PrepareContext& context) {
  const Shape& shape = context.shape(0);
  if (shape.num_elements() == 0) return {};
  context.allow_in_place(0, 0);
  return [rows = shape[-2], columns = shape[-1], lines = shape.num_elements() / shape[-1],
          size = size_of(context.dtype(0)), dtype = context.dtype(1)](RunContext& run) {
    const std::int64_t lower = IndexView(dtype, run.input(1))[0];
    const std::int64_t upper = IndexView(dtype, run.input(2))[0];
    require(lower <= rows && upper <= columns, "a band of ", lower, " diagonals below and ", upper,
            " above does not fit in ", rows, " rows and ", columns, " columns");
    const auto clear = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t line = begin; line < end; ++line) {
        const std::int64_t row = line % rows;
        const std::size_t first = size * (lower < 0 ? 0 : std::clamp(row - lower, {}, columns));
        const std::size_t last = size * (upper < 0 ? columns : std::min(row + upper + 1, columns));
        const std::byte* from = run.input(0) + (line * columns * size);
        std::byte* to = run.output(0) + (line * columns * size);
        std::memset(to, 0, first);
        if (to != from) std::memcpy(to + first, from + first, last - first);
        std::memset(to + last, 0, (columns * size) - last);
      }
    };
    run.parallel_ranges(lines, 20 + (static_cast<double>(columns * size) / 8), clear);
  };
}

void band_part_gradient(GradientContext& context) {
  context.set(0, ops::matrix_band_part(context.grad(), context.input(1), context.input(2)));
}

void infer_diag(InferContext& context) {
  require_min_rank(context.shape(0), 1, "the diagonal");
  context.add_output(context.dtype(0), concat_shapes(context.shape(0), context.shape(0)));
}

Grid square_of(const Shape& diagonal) {
  return Grid(Shape({diagonal.num_elements(), diagonal.num_elements()}));
}

Kernel prepare_diag(PrepareContext& context) {
  const Grid square = square_of(context.shape(0));
  const Grid diagonal = Grid(square).diagonal();
  return CopyList(context)
      .fill(CopyList::kZero, square)
      .copy(0, diagonal.dense(), diagonal)
      .kernel();
}

void infer_diag_part(InferContext& context) {
  Shape shape = context.shape(0);
  if (shape.has_rank()) {
    const int half = shape.rank() / 2;
    require(half > 0 && shape.rank() % 2 == 0,
            "the rank must be even and positive, but the shape is ", shape);
    shape = merge_shapes(sub_shape(shape, 0, half), trailing_dims(shape, half),
                         "the two halves of the shape");
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_diag_part(PrepareContext& context) {
  return CopyList(context).extract(0, square_of(context.output_shape(0)).diagonal()).kernel();
}

// The diagonals `lowest` to `highest` of a matrix, and how they are stored: as rows of one length,
// the highest first. A single diagonal is stored without that dimension.
struct Band {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  bool upper_at_left = true;
  bool lower_at_left = true;

  // The band that input `k` names, or the main diagonal if there is no such input. Nothing if it is
  // not known yet.
  static std::optional<Band> of(const OpContext& context, int k);

  std::int64_t count() const { return highest - lowest + 1; }
  int stored_rank() const { return count() > 1 ? 2 : 1; }
  Shape stored_shape(const Shape& matrices) const;
};

std::optional<Band> Band::of(const OpContext& context, int k) {
  Band band;
  if (context.attrs().has("align")) {
    const std::string& align = context.attrs().get_string("align");
    require_implemented(std::ranges::find(kAlignments, align) != kAlignments.end(), "align is '",
                        printable(align), "', which is an unknown alignment");
    band.upper_at_left = align.starts_with("LEFT");
    band.lower_at_left = align.ends_with("LEFT");
  }
  if (k >= context.input_count()) return band;
  const auto limits = context.ints(k);
  if (!limits) return std::nullopt;
  require(context.shape(k).rank() <= 1 && !limits->empty() && limits->size() <= 2 &&
              limits->front() <= limits->back(),
          "k must be one diagonal, or the lowest and the highest, but is ", *limits);
  band.lowest = limits->front();
  band.highest = limits->back();
  return band;
}

// The length of the longest diagonal from `lowest` to `highest`.
std::int64_t longest(std::int64_t lowest, std::int64_t highest, std::int64_t rows,
                     std::int64_t columns) {
  return std::min(rows + std::min<std::int64_t>(highest, 0),
                  columns - std::max<std::int64_t>(lowest, 0));
}

Shape Band::stored_shape(const Shape& matrices) const {
  Shape shape = batch_of(matrices, 2, "the input");
  const std::int64_t rows = matrices[-2];
  const std::int64_t columns = matrices[-1];
  if (count() > 1) shape.push_back(count());
  if (rows == kAny || columns == kAny) return concat_shapes(shape, {kAny});
  for (const std::int64_t k : {lowest, highest}) {
    require(k == 0 || (k > -rows && k < columns), "a matrix of ", rows, " rows and ", columns,
            " columns has no diagonal ", k);
  }
  return concat_shapes(shape, {longest(lowest, highest, rows, columns)});
}

// Calls `visit(in_matrices, in_storage)` for each diagonal that has elements.
void for_each_diagonal(const Band& band, const Shape& matrices, const Shape& stored,
                       FunctionRef<void(const Grid&, const Grid&)> visit) {
  if (matrices.num_elements() == 0 || stored.num_elements() == 0) return;
  const std::int64_t rows = matrices[-2];
  const std::int64_t columns = matrices[-1];
  const std::int64_t batch = matrices.num_elements() / (rows * columns);
  for (std::int64_t k = band.lowest; k <= band.highest; ++k) {
    const std::int64_t length = longest(k, k, rows, columns);
    if (length <= 0) continue;
    const bool at_left = (k >= 0 && band.upper_at_left) || (k <= 0 && band.lower_at_left);
    visit(Grid(Shape({batch, 1, rows, columns}))
              .narrow(2, std::max<std::int64_t>(-k, 0), length)
              .narrow(3, std::max<std::int64_t>(k, 0), length)
              .diagonal(),
          Grid(Shape({batch, band.count(), stored[-1]}))
              .narrow(1, band.highest - k, 1)
              .narrow(2, at_left ? 0 : stored[-1] - length, length));
  }
}

Band planned_band(const PrepareContext& context, int k) {
  return Band::of(context, k).value_or(Band());
}

// The padding value is the last input, in the versions that have one.
int padding_input(const OpContext& context) {
  return context.input_count() > 1 ? context.input_count() - 1 : CopyList::kZero;
}

void check_padding(const OpContext& context) {
  if (context.input_count() > 1) {
    with_rank(context.shape(padding_input(context)), 0, "the padding value");
  }
}

// The rows and columns of MatrixDiag's result, whose longest diagonal has `length` elements.
Shape matrix_size(const OpContext& context, const Band& band, std::int64_t length) {
  const bool sized = context.input_count() > 1;
  const std::optional<std::int64_t> given_rows = sized ? context.int_scalar(2) : -1;
  const std::optional<std::int64_t> given_columns = sized ? context.int_scalar(3) : -1;
  if (!given_rows || !given_columns) return {kAny, kAny};
  if (length == kAny) return {*given_rows, *given_columns};
  const std::int64_t fewest_rows = add_dims(length, std::max<std::int64_t>(-band.highest, 0));
  const std::int64_t fewest_columns = add_dims(length, std::max<std::int64_t>(band.lowest, 0));
  if (given_rows == -1 && given_columns == -1) {
    const std::int64_t side = std::max(fewest_rows, fewest_columns);
    return {side, side};
  }
  const std::int64_t rows = given_rows == -1 ? fewest_rows : *given_rows;
  const std::int64_t columns = given_columns == -1 ? fewest_columns : *given_columns;
  require(longest(band.lowest, band.highest, rows, columns) == length, "in a matrix of ", rows,
          " rows and ", columns, " columns, the longest of the diagonals does not have ", length,
          " elements");
  return {rows, columns};
}

void infer_matrix_diag(InferContext& context) {
  check_padding(context);
  const Shape& stored = context.shape(0);
  const std::optional<Band> band = Band::of(context, 1);
  if (!band) {
    context.add_output(context.dtype(0), Shape::unknown());
    return;
  }
  const Shape batch = batch_of(stored, band->stored_rank(), "the diagonals");
  if (band->count() > 1) merge_dims(stored[-2], band->count(), "the numbers of diagonals");
  context.add_output(context.dtype(0),
                     concat_shapes(batch, matrix_size(context, *band, stored[-1])));
}

Kernel prepare_matrix_diag(PrepareContext& context) {
  const Shape& matrices = context.output_shape(0);
  CopyList copies(context);
  copies.fill(padding_input(context), Grid(matrices));
  for_each_diagonal(planned_band(context, 1), matrices, context.shape(0),
                    [&](const Grid& place, const Grid& stored) { copies.copy(0, stored, place); });
  return copies.kernel();
}

void infer_matrix_diag_part(InferContext& context) {
  check_padding(context);
  const std::optional<Band> band = Band::of(context, 1);
  context.add_output(context.dtype(0),
                     band ? band->stored_shape(context.shape(0)) : Shape::unknown());
}

Kernel prepare_matrix_diag_part(PrepareContext& context) {
  const Band band = planned_band(context, 1);
  CopyList copies(context);
  if (band.count() > 1) copies.fill(padding_input(context), Grid(context.output_shape(0)));
  for_each_diagonal(band, context.shape(0), context.output_shape(0),
                    [&](const Grid& place, const Grid& stored) { copies.copy(0, place, stored); });
  return copies.kernel();
}

void infer_matrix_set_diag(InferContext& context) {
  require_min_rank(context.shape(0), 2, "the input");
  if (const std::optional<Band> band = Band::of(context, 2)) {
    merge_shapes(context.shape(1), band->stored_shape(context.shape(0)),
                 "the shapes of the new and the old diagonals");
  }
  infer_like_first_input(context);
}

Kernel prepare_matrix_set_diag(PrepareContext& context) {
  const Shape& matrices = context.shape(0);
  CopyList copies(context);
  copies.extract(0, Grid(matrices));
  for_each_diagonal(planned_band(context, 2), matrices, context.shape(1),
                    [&](const Grid& place, const Grid& stored) { copies.copy(1, stored, place); });
  return copies.kernel();
}

// The band of the op that is being differentiated, as the builders take it.
struct BandOptions {
  Operand k = 0;
  ops::DiagonalAlignment align = ops::DiagonalAlignment::kLeftLeft;

  BandOptions(const GradientContext& context, int k_input) {
    if (k_input < context.input_count()) k = context.input(k_input);
    if (!context.attrs().has("align")) return;
    const auto* found = std::ranges::find(kAlignments, context.attrs().get_string("align"));
    align = static_cast<ops::DiagonalAlignment>(found - kAlignments.begin());
  }

  Output part_of(const Output& matrices) const {
    return ops::matrix_diag_part(matrices, {.k = k, .align = align});
  }
  Output set(const Output& matrices, const Output& diagonals) const {
    return ops::matrix_set_diag(matrices, diagonals, {.k = k, .align = align});
  }
};

// As in TensorFlow, the padding value gets no gradient.
void matrix_diag_gradient(GradientContext& context) {
  if (context.needs(0)) context.set(0, BandOptions(context, 1).part_of(context.grad()));
}

void matrix_diag_part_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  context.set(0, BandOptions(context, 1).set(ops::zeros_like(context.input(0)), context.grad()));
}

void matrix_set_diag_gradient(GradientContext& context) {
  const BandOptions band(context, 2);
  if (context.needs(0)) context.set(0, band.set(context.grad(), ops::zeros_like(context.input(1))));
  if (context.needs(1)) context.set(1, band.part_of(context.grad()));
}

// Whether the operand is a constant that holds just `value`. The builders use the first version of
// an op where it will do, since TensorFlow 1.14 has no other.
bool is_just(const Operand& operand, std::int64_t value) {
  return constant_ints(operand) == std::vector<std::int64_t>{value};
}

Attrs align_attr(ops::DiagonalAlignment align) {
  return {{"align", kAlignments.at(static_cast<std::size_t>(align))}};
}

Operand padding_or_zero(const Operand& padding, const Operand& tensor) {
  return padding.has_value() ? padding : Tensor(dtype_of(tensor), Shape());
}

void register_versions(OpRegistry& registry, OpDef op, const std::vector<Param>& later_inputs) {
  const std::string name = op.name;
  registry.add(op);
  op.name = name + "V2";
  op.inputs.insert(op.inputs.end(), later_inputs.begin(), later_inputs.end());
  registry.add(op);
  op.name = name + "V3";
  op.attrs = {"align"};
  op.defaults = align_attr(ops::DiagonalAlignment::kRightLeft);
  registry.add(op);
}

}  // namespace

void register_diagonal_ops(OpRegistry& registry) {
  const Param tensor = input("T", kByteCopyable);
  const Param count = input("Tindex", kIndices);
  registry.add({.name = "MatrixBandPart",
                .inputs = {tensor, count, count},
                .infer = infer_band_part,
                .prepare = prepare_band_part,
                .gradient = band_part_gradient});
  registry.add({.name = "Diag",
                .inputs = {tensor},
                .infer = infer_diag,
                .prepare = prepare_diag,
                .gradient = [](GradientContext& c) { c.set(0, ops::diag_part(c.grad())); }});
  registry.add({.name = "DiagPart",
                .inputs = {tensor},
                .infer = infer_diag_part,
                .prepare = prepare_diag_part,
                .cost = cost_per_output_element<1>,
                .gradient = [](GradientContext& c) { c.set(0, ops::diag(c.grad())); }});
  register_versions(registry,
                    {.name = "MatrixDiag",
                     .inputs = {tensor},
                     .infer = infer_matrix_diag,
                     .prepare = prepare_matrix_diag,
                     .gradient = matrix_diag_gradient},
                    {kPlanInt32, kPlanInt32, kPlanInt32, tensor});
  register_versions(registry,
                    {.name = "MatrixDiagPart",
                     .inputs = {tensor},
                     .infer = infer_matrix_diag_part,
                     .prepare = prepare_matrix_diag_part,
                     .cost = cost_per_output_element<1>,
                     .gradient = matrix_diag_part_gradient},
                    {kPlanInt32, tensor});
  register_versions(registry,
                    {.name = "MatrixSetDiag",
                     .inputs = {tensor, tensor},
                     .infer = infer_matrix_set_diag,
                     .prepare = prepare_matrix_set_diag,
                     .gradient = matrix_set_diag_gradient},
                    {kPlanInt32});
}

namespace ops {

Output matrix_band_part(const Operand& input, const Operand& num_lower, const Operand& num_upper,
                        const OpOptions& options, Location where) {
  return add_tensor("MatrixBandPart", {input, num_lower, num_upper}, {}, options.name, where);
}

Output diag(const Operand& diagonal, const OpOptions& options, Location where) {
  return add_tensor("Diag", {diagonal}, {}, options.name, where);
}

Output diag_part(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("DiagPart", {input}, {}, options.name, where);
}

Output matrix_diag(const Operand& diagonal, const MatrixDiagOptions& options, Location where) {
  if (is_just(options.k, 0) && is_just(options.num_rows, -1) && is_just(options.num_cols, -1) &&
      !options.padding_value.has_value()) {
    return add_tensor("MatrixDiag", {diagonal}, {}, options.name, where);
  }
  return add_tensor("MatrixDiagV3",
                    {diagonal, options.k, options.num_rows, options.num_cols,
                     padding_or_zero(options.padding_value, diagonal)},
                    align_attr(options.align), options.name, where);
}

Output matrix_diag_part(const Operand& input, const MatrixDiagPartOptions& options,
                        Location where) {
  if (is_just(options.k, 0)) return add_tensor("MatrixDiagPart", {input}, {}, options.name, where);
  return add_tensor("MatrixDiagPartV3",
                    {input, options.k, padding_or_zero(options.padding_value, input)},
                    align_attr(options.align), options.name, where);
}

Output matrix_set_diag(const Operand& input, const Operand& diagonal,
                       const MatrixSetDiagOptions& options, Location where) {
  if (is_just(options.k, 0)) {
    return add_tensor("MatrixSetDiag", {input, diagonal}, {}, options.name, where);
  }
  return add_tensor("MatrixSetDiagV3", {input, diagonal, options.k}, align_attr(options.align),
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
