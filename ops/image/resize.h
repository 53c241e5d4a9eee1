// What the ops that resize NHWC images share.
#pragma once

#include <string_view>

#include "kiln/ops/image.h"
#include "ops/image/sampling.h"
#include "runtime/op/op.h"

namespace kiln {

// The signature of a resize: images of any numbers, and their new size.
std::vector<Param> resize_inputs();

// The two attributes that say how output pixels line up with input pixels: names, and values.
std::vector<const char*> resize_attr_names();
Attrs resize_attrs(const ops::ResizeOptions& options);

// The height and width that input `index` gives, as far as they are known. Both are positive.
Shape size_from(const OpContext& context, int index, std::string_view what);

// The shape of input 0 at the size that input 1 gives.
Shape resized_shape(const OpContext& context);
// Checks that images of shape `from` can be resized to `to`.
void check_image_sides(const Shape& from, const Shape& to);
// Checks the attributes, and that images of shape `from` can be resized to `to`.
void check_resize(const Attrs& attrs, const Shape& from, const Shape& to);
// The shape rule of a resize whose result is float32.
void infer_float_resize(InferContext& context);

// The kernel that makes output 0, which is not empty, from the floats of input 0 by weighted sums:
// first down, then across.
Kernel resample_kernel(PrepareContext& context, Weights rows, Weights columns);
// A multiply-add for each tap, given the taps of all output rows and of all output columns.
double resample_cost(const SizedContext& context, std::int64_t row_taps, std::int64_t column_taps);

// `{height, width}` of images in the graph.
Output size_tensor(const Output& images);

// For `expand`, on an op whose kernel takes only float32: casts that input to float32, and the
// result to the dtype that the node's output has.
void expand_in_float32(Rewriter& rewriter, Instr& instr, int input);
void expand_images_in_float32(Rewriter& rewriter, Instr& instr);

// The gradient of a resize `Name`, through the op `NameGrad`.
void float_resize_gradient(GradientContext& context);

}  // namespace kiln
