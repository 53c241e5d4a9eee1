#include "ops/nn/conv_attr.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/cost_rules.h"
#include "ops/common/window.h"
#include "runtime/base/check.h"
#include "runtime/op/key.h"

namespace kiln {
namespace {

struct ConvAttr : AttrObject {
  explicit ConvAttr(const ConvSpec& spec) : spec(spec) {}

  // Naming every field in a structured binding makes a new field a compile error here.
  void append_key(std::string& key) const override {
    const auto& [batch, y, x, in_channels, out_channels, groups] = spec.shape;
    const auto& [backward, winograd, size] = spec.method;
    for (const std::int64_t field : {batch, in_channels, out_channels, groups,
                                     std::int64_t{size.y.outputs}, std::int64_t{size.x.outputs}}) {
      kiln::append_key(key, field);
    }
    for (const kernels::ConvAxis& axis : {y, x}) {
      const auto& [in, out, taps, stride, dilation, pad] = axis;
      for (const std::int64_t field : {in, out, taps, stride, dilation, pad}) {
        kiln::append_key(key, field);
      }
    }
    for (const bool flag : {backward, winograd, spec.pads_same}) key += flag ? '1' : '0';
  }

  // The channels and the method stay, since fuse_convolution() has decided on them.
  std::shared_ptr<const AttrObject> resized(
      FunctionRef<std::int64_t(std::int64_t)> new_size) const override {
    ConvSpec now = spec;
    now.shape.batch = new_size(spec.shape.batch);
    for (kernels::ConvAxis* axis : {&now.shape.y, &now.shape.x}) {
      axis->in = new_size(axis->in);
      axis->out = new_size(axis->out);
      if (!spec.pads_same) continue;
      const WindowAxis window{.input = axis->in,
                              .size = axis->taps,
                              .stride = axis->stride,
                              .dilation = axis->dilation};
      axis->pad = slide(window, Padding::kSame).pad_before;
    }
    return std::make_shared<ConvAttr>(now);
  }

  std::size_t bytes() const override { return sizeof(*this); }

  // For example "3x3,16->32,stride:2x2,pad:1x1". Settings at their defaults are left out.
  std::string describe() const override {
    const auto& [batch, y, x, in_channels, out_channels, groups] = spec.shape;
    std::string text = cat(y.taps, "x", x.taps, ",", in_channels, "->", out_channels);
    if (groups != 1) text += cat(",groups:", groups);
    if (y.stride != 1 || x.stride != 1) text += cat(",stride:", y.stride, "x", x.stride);
    if (y.dilation != 1 || x.dilation != 1) text += cat(",dilation:", y.dilation, "x", x.dilation);
    if (y.pad != 0 || x.pad != 0) text += cat(",pad:", y.pad, "x", x.pad);
    if (spec.method.backward) text += ",backward";
    if (spec.method.winograd) text += ",winograd";
    if (const kernels::WinogradSize size = spec.method.size; size != kernels::WinogradSize{}) {
      text += cat(":", size.y.outputs, "x", size.x.outputs);
    }
    return text;
  }

  ConvSpec spec;
};

}  // namespace

Attrs conv_spec_attrs(const ConvSpec& spec) {
  return {{kConvAttr, std::make_shared<ConvAttr>(spec)}};
}

ConvSpec conv_spec_of(const Attrs& attrs, std::string_view name) {
  return attrs.get_object<ConvAttr>(name)->spec;
}

double direct_cost(const kernels::ConvShape& shape) {
  return kMultiplyAddCost * known_elements({shape.batch, shape.y.out, shape.x.out}) *
         known_elements({shape.y.taps, shape.x.taps, shape.group_in(), shape.out_channels});
}

}  // namespace kiln
