#include "io/tensorflow/export/dilations.h"

#include <limits>

#include "io/tensorflow/format/attr_proto.h"

namespace kiln::io {
namespace {

constexpr int kFilterInput = 1;  // For a filter's gradient, it has the filter's sizes.

class FilterSpreader {
 public:
  FilterSpreader(FlatScope& scope, const Node& node, int height, int width)
      : scope_(scope), node_(node), height_(height), width_(width) {}

  // The filter is stacked on filters of zeros, and BatchToSpaceND interleaves their taps.
  std::string spread_filter(const std::string& filter) const {
    const Attrs type = {{"T", node_.outputs[0]->dtype}};
    std::vector<std::string> inputs = {filter, ints({}, {0})};
    for (const std::string& control : scope_.controls(node_.controls)) inputs.push_back(control);
    const std::string one = add("ExpandDims", inputs, type);
    const std::string stacked =
        add("Pad", {one, ints({5, 2}, {0, (height_ * width_) - 1, 0, 0, 0, 0, 0, 0, 0, 0})}, type);
    const std::string block = ints({2}, {height_, width_});
    const std::string crops = ints({2, 2}, {0, height_ - 1, 0, width_ - 1});
    return add("Squeeze", {add("BatchToSpaceND", {stacked, block, crops}, type)},
               Attrs(type).set("squeeze_dims", std::vector<std::int64_t>{0}));
  }

  // Makes `def` take the taps out of the gradient for the spread filter.
  void take_taps_of_gradient(tf::NodeDef& def) const {
    const Attrs type = {{"T", DType::kInt32}};
    const std::string steps = ints({4}, {height_, width_, 1, 1});
    const std::string scaled = add("Mul", {def.input(kFilterInput), steps}, type);
    const std::string sizes =
        add("Sub", {scaled, ints({4}, {height_ - 1, width_ - 1, 0, 0})}, type);
    tf::NodeDef& whole = scope_.add(node_.name + "/spread", def.op(), {}, {});
    whole.mutable_input()->Swap(def.mutable_input());
    whole.mutable_attr()->Swap(def.mutable_attr());
    whole.set_input(kFilterInput, sizes);

    def.set_op("StridedSlice");
    def.clear_input();
    for (const std::string& input : {whole.name(), ints({4}, {0, 0, 0, 0}), sizes, steps}) {
      def.add_input(input);
    }
    set_attr(def, "T", node_.outputs[0]->dtype);
    set_attr(def, "Index", DType::kInt32);
  }

 private:
  std::string add(const char* op, const std::vector<std::string>& inputs,
                  const Attrs& attrs) const {
    return scope_.add(cat(node_.name, "/", op), op, inputs, attrs).name();
  }

  std::string ints(const Shape& shape, std::initializer_list<std::int32_t> values) const {
    return scope_.add_constant(node_.name + "/Const", Tensor::of<std::int32_t>(shape, values));
  }

  FlatScope& scope_;
  const Node& node_;
  int height_;
  int width_;
};

}  // namespace

void spell_out_dilations(FlatScope& scope, const Node& node, tf::NodeDef& def,
                         bool is_for_serving) {
  const std::string& op = node.op->name;
  const bool lacks_kernel =
      op.starts_with("DepthwiseConv2dNative") || (is_for_serving && op == "Conv2DBackpropInput");
  if (!lacks_kernel || node.source() != nullptr || node.op->traits.is_custom) return;
  const std::vector<std::int64_t>& dilations = node.attrs.get_ints("dilations");
  const int first = node.attrs.get_string("data_format") == "NCHW" ? 2 : 1;
  const std::int64_t height = dilations[first];
  const std::int64_t width = dilations[first + 1];
  if (height == 1 && width == 1) return;
  require(height <= std::numeric_limits<std::int32_t>::max() / width, node.describe(),
          " has dilations that are too large to export");

  set_attr(def, "dilations", std::vector<std::int64_t>(dilations.size(), 1));
  const FilterSpreader spreader(scope, node, static_cast<int>(height), static_cast<int>(width));
  if (op.ends_with("BackpropFilter")) return spreader.take_taps_of_gradient(def);
  def.set_input(kFilterInput, spreader.spread_filter(def.input(kFilterInput)));
}

}  // namespace kiln::io
