// The attribute "conv", which tells the internal convolution ops what to compute. They cannot read
// that from their inputs, since a packed filter is a flat vector.
#pragma once

#include <string_view>

#include "ops/kernels/convolution.h"
#include "runtime/op/attrs.h"

namespace kiln {

inline constexpr const char* kConvAttr = "conv";

struct ConvSpec {
  kernels::ConvShape shape{};
  kernels::ConvMethod method{};
  bool pads_same = false;  // Whether the padding follows the image's size, as for "SAME".
};

// Equal specs give equal attributes, so the planner merges equal ops, and plans share a packed
// filter.
Attrs conv_spec_attrs(const ConvSpec& spec);
ConvSpec conv_spec_of(const Attrs& attrs, std::string_view name = kConvAttr);

// What the direct method costs. A convolution and its two gradients have the same terms.
double direct_cost(const kernels::ConvShape& shape);

}  // namespace kiln
