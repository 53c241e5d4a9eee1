// ResizeBilinear, alone and fused with an ArgMax over the channels. Its gradient is in resample.cc.
//
// Each output row is a blend of two input rows that were first resized across. Enlarging 2 rows to
// 4 gives the rows a, (a + b) / 2, b and b, where a and b are the resized input rows.
#include <utility>

#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"
#include "ops/kernels/isa.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// For each element: an interpolation across and one down, of three operations each.
constexpr int kBilinearOperations = 6;
// The fused kernel keeps the index of the largest channel in a float32, which is exact up to here.
constexpr std::int64_t kMaxFusedChannels = std::int64_t{1} << 24;

// A resize goes across, then down. Each worker keeps the last two rows that it resized across, so
// that an enlargement does that once for each input row.
class Bilinear {
 public:
  // With `planar`, a row that was resized across is laid out as [channels][width].
  Bilinear(PrepareContext& context, bool planar)
      : kernels_(&kernels::table<kernels::ResizeKernels>()),
        rows_(linear_positions({context.attrs(), context.shape(0)[1], context.output_shape(0)[1]})),
        columns_(
            linear_positions({context.attrs(), context.shape(0)[2], context.output_shape(0)[2]})),
        images_(context.shape(0)[0]),
        input_height_(context.shape(0)[1]),
        input_width_(context.shape(0)[2]),
        channels_(context.shape(0)[3]),
        planar_(planar),
        scratch_(context.reserve_worker_scratch(
            byte_size(DType::kFloat32, {planar ? 3 : 2, width(), channels_}))) {}

  const kernels::ResizeKernels& kernels() const { return *kernels_; }
  std::int64_t width() const { return static_cast<std::int64_t>(columns_.size()); }
  std::int64_t channels() const { return channels_; }
  std::int64_t row_size() const { return width() * channels_; }
  // A row of working memory, which is there only if `planar`.
  float* spare_row(RunContext& run, int worker) const { return slot(run, worker, 2); }

  // Calls `finish(row, lower, upper, fraction, worker)` for each output row of the whole batch.
  template <class Finish>
  void for_each_row(RunContext& run, const Finish& finish) const {
    const auto height = static_cast<std::int64_t>(rows_.size());
    const auto do_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
      // The two rows are equal or neighbours, so their parity gives each a slot.
      std::int64_t row_in_slot[2] = {-1, -1};
      const auto across = [&](std::int64_t input_row) {
        float* result = slot(run, worker, input_row % 2);
        if (std::exchange(row_in_slot[input_row % 2], input_row) != input_row) {
          resize_across(run, worker, input_row, result);
        }
        return result;
      };
      for (std::int64_t row = begin; row < end; ++row) {
        const kernels::Between& at = rows_[row % height];
        const std::int64_t top = row / height * input_height_;
        finish(row, across(top + at.lower), across(top + at.upper), at.fraction, worker);
      }
    };
    run.parallel_ranges(images_ * height, 20 + (static_cast<double>(row_size()) / 2), do_rows);
  }

 private:
  float* slot(RunContext& run, int worker, std::int64_t index) const {
    return run.scratch<float>(scratch_, worker) + (index * row_size());
  }

  void resize_across(RunContext& run, int worker, std::int64_t input_row, float* result) const {
    float* pixels = planar_ ? spare_row(run, worker) : result;
    const std::int64_t count = width();
    kernels_->interpolate_pixels(run.input<float>(0) + (input_row * input_width_ * channels_),
                                 columns_.data(), count, channels_, pixels);
    if (!planar_) return;
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      for (std::int64_t x = 0; x < count; ++x) *result++ = pixels[(x * channels_) + channel];
    }
  }

  const kernels::ResizeKernels* kernels_;
  std::vector<kernels::Between> rows_;
  std::vector<kernels::Between> columns_;
  std::int64_t images_;
  std::int64_t input_height_;
  std::int64_t input_width_;
  std::int64_t channels_;
  bool planar_;
  ScratchBlock scratch_;
};

Kernel prepare_bilinear(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  if (context.output_shape(0) == context.shape(0)) return prepare_view(context);
  return [resize = Bilinear(context, /*planar=*/false)](RunContext& run) {
    resize.for_each_row(run, [&](std::int64_t row, const float* lower, const float* upper,
                                 float fraction, int /*worker*/) {
      resize.kernels().interpolate_rows(lower, upper, fraction, resize.row_size(),
                                        run.output<float>(0) + (row * resize.row_size()));
    });
  };
}

void infer_argmax(InferContext& context) {
  context.add_output(context.attrs().get_dtype("output_type"),
                     sub_shape(resized_shape(context), 0, 3));
}

double resize_argmax_cost(const SizedContext& context) {
  return (kBilinearOperations + 1) * known_elements(resized_shape(context));
}

Kernel prepare_argmax(PrepareContext& context) {
  return dispatch<kIndices>(context.output_dtype(0), [&]<class Index>() -> Kernel {
    return [resize = Bilinear(context, /*planar=*/true)](RunContext& run) {
      const std::int64_t width = resize.width();
      resize.for_each_row(run, [&](std::int64_t row, const float* lower, const float* upper,
                                   float fraction, int worker) {
        float* choices = resize.spare_row(run, worker);
        resize.kernels().largest_channels(lower, upper, fraction, width, resize.channels(),
                                          choices);
        Index* result = run.output<Index>(0) + (row * width);
        for (std::int64_t x = 0; x < width; ++x) result[x] = static_cast<Index>(choices[x]);
      });
    };
  });
}

// A segmentation net ends with a resize and an ArgMax. Fusing them avoids storing the enlarged
// scores, which would be the net's largest tensor.
void fuse_argmax(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Value* resized = instr.outputs[0];
  const Instr* argmax = rewriter.sole_consumer(resized);
  if (argmax == nullptr || !argmax->is("ArgMax")) return;
  rewriter.depends_on_sizes();
  const Tensor* axis = argmax->inputs[1]->constant();
  if (axis == nullptr || normalize_axis(to_ints(*axis).at(0), 4) != 3) {
    return;
  }
  const Shape& shape = resized->shape();
  if (shape == instr.inputs[0]->shape() || shape.num_elements() == 0) return;
  if (shape[3] > kMaxFusedChannels) return;
  Attrs attrs = *instr.attrs;
  attrs.set("output_type", argmax->outputs[0]->dtype());
  rewriter.replace(argmax->outputs[0], rewriter.add("_ResizeBilinearArgMax", instr.inputs, attrs));
}

}  // namespace

void register_bilinear_ops(OpRegistry& registry) {
  registry.add({.name = "ResizeBilinear",
                .inputs = resize_inputs(),
                .attrs = resize_attr_names(),
                .defaults = resize_attrs({}),
                .infer = infer_float_resize,
                .prepare = prepare_bilinear,
                .cost = cost_per_output_element<kBilinearOperations>,
                .gradient = float_resize_gradient,
                .rewrites = {.expand = expand_images_in_float32, .fuse = fuse_argmax}});
  registry.add({.name = "_ResizeBilinearArgMax",
                .inputs = resize_inputs(),
                .traits = {.internal = true},
                .infer = infer_argmax,
                .prepare = prepare_argmax,
                .cost = resize_argmax_cost,
                .gradient = kNoGradient});
}

namespace ops {

Output resize_bilinear(const Operand& images, const Operand& size, const ResizeOptions& options,
                       Location where) {
  return add_tensor("ResizeBilinear", {images, size}, resize_attrs(options), options.name, where);
}

}  // namespace ops
}  // namespace kiln
