// FFT, IFFT, RFFT and IRFFT, each over one, two or three axes. They have no kernels: the planner
// expands each into one transform for each axis.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/signal.h"
#include "kiln/ops/state.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/own_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/signal/axis_transform.h"
#include "ops/extended/signal/fourier.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr TransformKind kForward = {};
constexpr TransformKind kInverse = {.inverse = true};
constexpr TransformKind kRealForward = {.real = true};
constexpr TransformKind kRealInverse = {.real = true, .inverse = true};

struct FftForm {
  TransformKind kind;
  int rank;  // How many of the last axes are transformed.

  std::string type() const {
    return cat(kind.inverse ? "I" : "", kind.real ? "R" : "", "FFT",
               rank > 1 ? cat(rank, "D") : "");
  }
  FftForm reversed() const { return {{.real = kind.real, .inverse = !kind.inverse}, rank}; }
  // Only the last axis, -1, holds real samples or half of the frequencies.
  TransformKind along(int axis) const {
    return {.real = kind.real && axis == -1, .inverse = kind.inverse};
  }
};

const FftForm& fft_form_of(const OpDef& op) { return std::any_cast<const FftForm&>(op.data); }

Shape real_transform_shape(const InferContext& context, const FftForm& form) {
  require(context.shape(1).is_compatible_with({form.rank}), "fft_length must have shape [",
          form.rank, "], but has shape ", context.shape(1));
  Shape shape = context.shape(0);
  const PartialInts lengths = context.partial_ints(1).value_or(PartialInts(form.rank));
  for (int axis = -form.rank; axis < 0; ++axis) {
    const std::optional<std::int64_t> length = lengths[form.rank + axis];
    require(length.value_or(0) >= 0, "fft_length must not be negative, but holds ",
            length.value_or(0));
    if (!shape.has_rank()) continue;
    const std::int64_t least = form.along(axis).input_size(length.value_or(0));
    require(shape[axis] == kAny || shape[axis] == 0 || shape[axis] >= least, "Input dimension ",
            shape.rank() + axis, " must have length of at least ", least,
            " but got: ", shape[axis]);
    shape.set(axis, length ? form.along(axis).output_size(*length) : kAny);
  }
  return shape;
}

void infer_fft(InferContext& context) {
  const FftForm& form = fft_form_of(context.op());
  require_min_rank(context.shape(0), form.rank, "the input");
  if (!form.kind.real) return infer_like_first_input(context);

  const DType dtype = form.kind.output_dtype(context.dtype(0));
  const char* attr = form.kind.inverse ? "Treal" : "Tcomplex";
  if (context.attrs().has(attr)) {
    const DType asked = context.attrs().get_dtype(attr);
    require(asked == dtype, "the transform of ", context.dtype(0), " is ", dtype, ", not ", asked);
  }
  context.add_output(dtype, real_transform_shape(context, form));
}

double fft_cost(const SizedContext& context) {
  const FftForm& form = fft_form_of(context.op());
  const Shape& samples = form.kind.inverse ? context.output_shape(0) : context.shape(0);
  if (known_elements(samples) == 0) return 0;
  const std::int64_t each = product_of_dims(samples, samples.rank() - form.rank, samples.rank());
  return known_elements(samples) / static_cast<double>(each) * fourier_cost(each);
}

// The axis of real samples is the first to go forward, and the last to come back.
void expand_fft(Rewriter& rewriter, Instr& instr) {
  const FftForm& form = fft_form_of(*instr.op);
  Value* value = instr.inputs[0];
  for (int i = 0; i < form.rank; ++i) {
    const int axis = form.kind.inverse ? i - form.rank : -1 - i;
    const std::int64_t length =
        form.kind.real ? instr.inputs[1]->constant()->values<std::int32_t>()[form.rank + axis]
                       : value->shape()[axis];
    value = add_axis_transform(rewriter, value, form.along(axis), axis, length);
  }
  rewriter.replace(instr.outputs[0], value);
}

Output add_real_transform(const FftForm& form, const Output& x, const Output& fft_length,
                          std::string_view name = {}) {
  Attrs attrs;
  // Single precision is the default, and all that TensorFlow 1.14 has.
  if (real_dtype(x.dtype()) == DType::kFloat64) {
    attrs = {{"Treal", DType::kFloat64}, {"Tcomplex", DType::kComplex128}};
  }
  return add_tensor(form.type(), {x, fft_length}, attrs, name);
}

// The sizes of the last `count` axes.
Output last_sizes(const Output& x, int count) { return ops::shape(x)[Slice(-count, kOpen)]; }

// Adds zeros at the end of each of the last `count` axes that is shorter than its entry in `sizes`.
// `known` has as much of those as is known now.
Output pad_last_axes(const Output& x, const Output& sizes, const Shape& known) {
  const int count = known.rank();
  const Shape shape = x.shape();
  Shape padded = shape;
  bool is_long_enough = shape.has_rank();
  for (int axis = -count; axis < 0 && shape.has_rank(); ++axis) {
    const bool is_known = shape[axis] != kAny && known[axis] != kAny;
    is_long_enough &= is_known && shape[axis] >= known[axis];
    padded.set(axis, is_known ? std::max(shape[axis], known[axis]) : kAny);
  }
  if (is_long_enough) return x;
  const Output batch = ops::zeros_like(ops::shape(x)[Slice(kOpen, -count)]);
  const Output after = ops::concat({batch, ops::maximum(sizes - last_sizes(x, count), 0)}, 0);
  const Output result = ops::pad(x, ops::stack({ops::zeros_like(after), after}, {.axis = 1}));
  return padded.has_rank() ? ops::ensure_shape(result, padded) : result;
}

// How many of all `length` frequencies each one that a real transform keeps stands for: itself, and
// its conjugate if that is another.
Output frequency_counts(const Output& length, DType dtype) {
  const Output index = ops::range(ops::floordiv(length, 2) + 1);
  return ops::cast(ops::where(ops::equal(index, 0) | ops::equal(2 * index, length), 1, 2), dtype);
}

// A transform is linear, so its gradient is its adjoint: the reverse transform, scaled.
void differentiate_fft(GradientContext& context) {
  const FftForm& form = fft_form_of(op_differentiated_as(context));
  const Output& x = context.input(0);
  const Output grad = context.grad();
  const DType real = real_dtype(x.dtype());
  const Output lengths = form.kind.real ? context.input(1) : last_sizes(grad, form.rank);
  Output scale = ops::reduce_prod(ops::cast(lengths, real));
  if (form.kind.real) scale = scale / frequency_counts(lengths[-1], real);
  scale = ops::cast(form.kind.inverse ? ops::reciprocal(scale) : scale, complex_dtype(real));
  if (!form.kind.real) return context.set(0, add_tensor(form.reversed().type(), {grad}) * scale);
  const Output cropped = form.kind.inverse
                             ? add_real_transform(form.reversed(), grad, lengths) * scale
                             : add_real_transform(form.reversed(), grad * scale, lengths);
  const Shape shape = x.shape();
  const Shape known = shape.has_rank() ? sub_shape(shape, shape.rank() - form.rank, shape.rank())
                                       : Shape::of_rank(form.rank);
  context.set(0, pad_last_axes(cropped, last_sizes(x, form.rank), known));
}

// The lengths that leave the input as it is.
Operand natural_lengths(const FftForm& form, const Output& x) {
  const Shape shape = x.shape();
  std::vector<Output> lengths;
  for (int axis = -form.rank; axis < 0; ++axis) {
    const bool is_halved = form.kind.inverse && axis == -1;
    if (shape.has_rank() && shape[axis] != kAny) {
      const std::int64_t length = is_halved ? 2 * (shape[axis] - 1) : shape[axis];
      const Tensor value = Tensor::scalar(std::max<std::int64_t>(length, 0));
      lengths.push_back(ops::constant(x.graph(), value.converted(DType::kInt32)));
    } else {
      const Output size = ops::shape(x)[axis];
      lengths.push_back(is_halved ? ops::maximum(2 * (size - 1), 0) : size);
    }
  }
  return ops::stack(lengths);
}

// The op refuses an input that is too short for `lengths`, so the builder pads it.
Output pad_for_lengths(const FftForm& form, const Output& x, const Output& lengths) {
  Shape known = Shape::of_rank(form.rank);
  const auto values = constant_ints(lengths);
  for (int axis = -form.rank; axis < 0 && values; ++axis) {
    const std::int64_t length = std::max<std::int64_t>((*values)[form.rank + axis], 0);
    known.set(axis, form.along(axis).input_size(length));
  }
  if (!form.kind.inverse) return pad_last_axes(x, lengths, known);
  const Output last = ops::floordiv(lengths[Slice(-1, kOpen)], 2) + 1;
  return pad_last_axes(x, ops::concat({lengths[Slice(kOpen, -1)], last}, 0), known);
}

Output build_real_transform(const FftForm& form, const Operand& input, const Operand& fft_length,
                            const ops::OpOptions& options, Location where) {
  const std::string type = form.type();
  const Composite composite(type, {input, fft_length}, where);
  const Output x = composite.tensor(input);
  check_call(type, where, [&] {
    require_min_rank(x.shape(), form.rank, "the input");
    require(!fft_length.has_value() || shape_of(fft_length).is_compatible_with({form.rank}),
            "fft_length must have shape [", form.rank, "]");
  });
  if (!fft_length.has_value()) {
    return add_real_transform(form, x, composite.tensor(natural_lengths(form, x)), options.name);
  }
  const Output lengths = composite.tensor(fft_length, DType::kInt32);
  return add_real_transform(form, pad_for_lengths(form, x, lengths), lengths, options.name);
}

}  // namespace

void register_fft_ops(OpRegistry& registry) {
  for (const TransformKind kind : {kForward, kInverse, kRealForward, kRealInverse}) {
    for (const int rank : {1, 2, 3}) {
      const FftForm form = {kind, rank};
      OpDef op = {.name = form.type(),
                  .inputs = {input("Tcomplex", kComplexes)},
                  .infer = infer_fft,
                  .cost = fft_cost,
                  .gradient = differentiate_fft,
                  .rewrites = {.expand = expand_fft},
                  .data = form};
      if (kind.real) {
        // TensorFlow 1.14 lacks these attributes, so the signature must not add them to every node.
        op.inputs = {input(nullptr, kind.inverse ? kComplexes : kFloats),
                     input(DType::kInt32).at_plan_time()};
        op.attrs = {"Treal", "Tcomplex"};
      }
      registry.add(std::move(op));
    }
  }
}

namespace ops {

Output fft(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("FFT", {input}, {}, options.name, where);
}

Output fft2d(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("FFT2D", {input}, {}, options.name, where);
}

Output fft3d(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("FFT3D", {input}, {}, options.name, where);
}

Output ifft(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("IFFT", {input}, {}, options.name, where);
}

Output ifft2d(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("IFFT2D", {input}, {}, options.name, where);
}

Output ifft3d(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("IFFT3D", {input}, {}, options.name, where);
}

Output rfft(const Operand& input, const Operand& fft_length, const OpOptions& options,
            Location where) {
  return build_real_transform({kRealForward, 1}, input, fft_length, options, where);
}

Output rfft2d(const Operand& input, const Operand& fft_length, const OpOptions& options,
              Location where) {
  return build_real_transform({kRealForward, 2}, input, fft_length, options, where);
}

Output rfft3d(const Operand& input, const Operand& fft_length, const OpOptions& options,
              Location where) {
  return build_real_transform({kRealForward, 3}, input, fft_length, options, where);
}

Output irfft(const Operand& input, const Operand& fft_length, const OpOptions& options,
             Location where) {
  return build_real_transform({kRealInverse, 1}, input, fft_length, options, where);
}

Output irfft2d(const Operand& input, const Operand& fft_length, const OpOptions& options,
               Location where) {
  return build_real_transform({kRealInverse, 2}, input, fft_length, options, where);
}

Output irfft3d(const Operand& input, const Operand& fft_length, const OpOptions& options,
               Location where) {
  return build_real_transform({kRealInverse, 3}, input, fft_length, options, where);
}

}  // namespace ops
}  // namespace kiln
