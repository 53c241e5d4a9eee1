#include "ops/extended/signal/axis_transform.h"

#include <complex>
#include <cstring>
#include <memory>

#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/signal/fourier.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

TransformKind axis_kind(const Attrs& attrs) {
  return {.real = attrs.get_bool("real"), .inverse = attrs.get_bool("inverse")};
}

int transformed_axis(const OpContext& context) {
  return normalize_axis(context.attrs().get_int("axis"), context.shape(0).rank());
}

void infer_axis_transform(InferContext& context) {
  const TransformKind kind = axis_kind(context.attrs());
  Shape shape = context.shape(0);
  shape.set(transformed_axis(context), kind.output_size(context.attrs().get_int("length")));
  context.add_output(kind.output_dtype(context.dtype(0)), shape);
}

double axis_transform_cost(const SizedContext& context) {
  Shape lines = context.shape(0);
  lines.set(transformed_axis(context), 1);
  return known_elements(lines) * fourier_cost(context.attrs().get_int("length"));
}

// Sees the input as [outer, size, inner], and transforms each of its outer * inner lines. A real
// transform is always along the last axis, so its lines are contiguous.
template <class T>
class AxisTransform {
 public:
  using Complex = std::complex<T>;

  explicit AxisTransform(PrepareContext& context)
      : kind_(axis_kind(context.attrs())), length_(context.attrs().get_int("length")) {
    const int axis = transformed_axis(context);
    const Shape& shape = context.shape(0);
    input_size_ = shape[axis];
    inner_ = product_of_dims(shape, axis + 1, shape.rank());
    lines_ = shape.num_elements() / input_size_;
    // This comes first, since it checks the memory limit, and the tables are no larger.
    scratch_ = context.reserve_worker_scratch(((2 * length_) + fourier_work_size(length_)) *
                                              sizeof(Complex));
    if (kind_.real) {
      real_ = std::make_unique<RealFourier<T>>(length_);
    } else {
      complex_ = std::make_unique<ComplexFourier<T>>(length_);
      if (input_size_ == length_) context.allow_in_place(0, 0);
    }
  }

  void operator()(RunContext& run) const {
    run.parallel_ranges(lines_, fourier_cost(length_),
                        [&](std::int64_t begin, std::int64_t end, int worker) {
                          auto* work = run.scratch<Complex>(scratch_, worker);
                          for (std::int64_t line = begin; line < end; ++line) {
                            if (kind_.real) {
                              transform_real(run, line, work);
                            } else {
                              transform_complex(run, line, work);
                            }
                          }
                        });
  }

 private:
  void transform_real(const RunContext& run, std::int64_t line, Complex* work) const {
    const std::int64_t from = line * input_size_;
    const std::int64_t to = line * kind_.output_size(length_);
    if (!kind_.inverse) {
      return real_->forward(run.input<T>(0) + from, run.output<Complex>(0) + to, work);
    }
    T* samples = run.output<T>(0) + to;
    real_->inverse(run.input<Complex>(0) + from, samples, work);
    for (std::int64_t i = 0; i < length_; ++i) samples[i] /= static_cast<T>(length_);
  }

  void transform_complex(const RunContext& run, std::int64_t line, Complex* work) const {
    const std::int64_t slab = line / inner_;
    const std::int64_t column = line % inner_;
    const Complex* in = run.input<Complex>(0) + (slab * input_size_ * inner_) + column;
    Complex* out = run.output<Complex>(0) + (slab * length_ * inner_) + column;
    Complex* result = work + length_;
    for (std::int64_t i = 0; i < length_; ++i) {
      work[i] = kind_.inverse ? std::conj(in[i * inner_]) : in[i * inner_];
    }
    complex_->forward(work, result, result + length_);
    for (std::int64_t i = 0; i < length_; ++i) {
      out[i * inner_] = kind_.inverse ? std::conj(result[i]) / static_cast<T>(length_) : result[i];
    }
  }

  TransformKind kind_;
  std::int64_t length_;
  std::int64_t input_size_ = 0;
  std::int64_t inner_ = 0;
  std::int64_t lines_ = 0;
  ScratchBlock scratch_;
  std::unique_ptr<RealFourier<T>> real_;
  std::unique_ptr<ComplexFourier<T>> complex_;
};

Kernel prepare_axis_transform(PrepareContext& context) {
  const std::size_t bytes = byte_size(context.output_dtype(0), context.output_shape(0));
  if (bytes == 0) return {};
  if (context.shape(0).num_elements() == 0) {
    return [bytes](RunContext& run) { std::memset(run.output(0), 0, bytes); };
  }
  const std::int64_t length = context.attrs().get_int("length");
  require(length <= kMaxFourierLength, "a Fourier transform's length may be at most ",
          kMaxFourierLength, ", but is ", length);
  return dispatch<kFloats>(real_dtype(context.dtype(0)),
                           [&]<class T>() -> Kernel { return AxisTransform<T>(context); });
}

}  // namespace

DType TransformKind::output_dtype(DType input) const {
  return real && inverse ? real_dtype(input) : complex_dtype(input);
}

Value* add_axis_transform(Rewriter& rewriter, Value* input, TransformKind kind, int axis,
                          std::int64_t length) {
  return rewriter.add(
      "_AxisTransform", {input},
      {{"real", kind.real}, {"inverse", kind.inverse}, {"axis", axis}, {"length", length}});
}

void register_axis_transform_op(OpRegistry& registry) {
  registry.add({.name = "_AxisTransform",
                .inputs = {input("T", kFloats | kComplexes)},
                .traits = {.internal = true},
                .infer = infer_axis_transform,
                .prepare = prepare_axis_transform,
                .cost = axis_transform_cost,
                .gradient = kNoGradient});
}

}  // namespace kiln
