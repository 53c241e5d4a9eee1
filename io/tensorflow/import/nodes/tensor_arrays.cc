#include "io/tensorflow/import/nodes/tensor_arrays.h"

#include <array>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/special_forms.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {
namespace {

struct ArrayOp {
  std::string_view name;
  int inputs = 0;
  bool writes = false;
};

constexpr std::array<ArrayOp, 7> kArrayOps = {{
    {.name = "TensorArrayConcatV3", .inputs = 2},
    {.name = "TensorArrayGatherV3", .inputs = 3},
    {.name = "TensorArrayReadV3", .inputs = 3},
    {.name = "TensorArrayScatterV3", .inputs = 4, .writes = true},
    {.name = "TensorArraySizeV3", .inputs = 2},
    {.name = "TensorArraySplitV3", .inputs = 4, .writes = true},
    {.name = "TensorArrayWriteV3", .inputs = 4, .writes = true},
}};

ArrayOp find_array_op(std::string_view name) {
  for (const ArrayOp& op : kArrayOps) {
    if (op.name == name) return op;
  }
  return {};
}

Shape shape_attr(const tf::NodeDef& def, std::string_view name) {
  const tf::AttrValue& value = attr_or_empty(def, name);
  return value.has_shape() ? shape_from_proto(value.shape()) : Shape::unknown();
}

Shape with_any_rows(const Shape& rest) {
  if (!rest.has_rank()) return rest;
  Shape shape{kAny};
  for (const std::int64_t size : rest) shape.push_back(size);
  return shape;
}

Attrs element_dtype(const tf::NodeDef& array) {
  return {{"element_dtype", dtype_from_proto(attr_or_empty(array, "dtype").type())}};
}

std::vector<TensorInfo> array_op_outputs(std::string_view op, const TensorInfo& list) {
  if (writes_array(op)) return {list};
  if (op == "TensorArraySizeV3") return {{.dtype = DType::kInt32}};
  const TensorInfo items{.dtype = list.dtype, .shape = Shape::unknown()};
  if (op != "TensorArrayConcatV3") return {items};
  return {items, {.dtype = DType::kInt64, .shape = {kAny}}};
}

}  // namespace

int array_op_inputs(std::string_view op) { return find_array_op(op).inputs; }

bool writes_array(std::string_view op) { return find_array_op(op).writes; }

const Node* add_array(NodeAdder& adder, const tf::NodeDef& def, Site site) {
  site.inputs = {adder.add_element_shape(site, shape_attr(def, "element_shape")),
                 adder.conform(site.inputs[0], {.dtype = DType::kInt32})};
  const Attrs attrs = element_dtype(def);
  const TensorInfo list{.dtype = attrs.get_dtype("element_dtype"),
                        .kind = TensorInfo::Kind::kList,
                        .shape = Shape::unknown()};
  return adder.add_checked_op("TensorListReserve", site, attrs, {list});
}

const Node* add_array_op(NodeAdder& adder, const tf::NodeDef& def, const tf::NodeDef& array,
                         Site site) {
  const std::string& op = def.op();
  const std::vector<Edge> in = std::move(site.inputs);
  const Edge list = in.back();
  Attrs attrs = element_dtype(array);
  const auto add = [&](std::string_view type, std::vector<Edge> inputs) {
    site.inputs = std::move(inputs);
    return adder.add_checked_op(type, site, attrs, array_op_outputs(op, list.info()));
  };
  const auto shape = [&](const Shape& known) { return adder.add_element_shape(site, known); };
  const auto index = [&] {
    return adder.conform(in[0], {.dtype = DType::kInt32, .shape = Shape::unknown()});
  };
  const auto items = [&](int input) {
    return adder.conform(in[input], {.dtype = list.info().dtype, .shape = Shape::unknown()});
  };
  if (op == "TensorArrayReadV3") {
    return add("TensorListGetItem", {list, index(), shape(Shape::unknown())});
  }
  if (op == "TensorArrayGatherV3") {
    return add("TensorListGather", {list, index(), shape(shape_attr(def, "element_shape"))});
  }
  if (op == "TensorArrayScatterV3") {
    return add("TensorListScatterIntoExistingList", {list, items(1), index()});
  }
  if (op == "TensorArrayWriteV3") {
    if (attr_or_empty(array, "dynamic_size").b()) attrs.set(kGrowsList, true);
    return add("TensorListSetItem", {list, index(), items(1)});
  }
  if (op == "TensorArrayConcatV3") {
    return add("TensorListConcatV2",
               {list, shape(with_any_rows(shape_attr(def, "element_shape_except0"))),
                adder.add_constant(site.part("leading_dims"), Tensor(DType::kInt64, {0}))});
  }
  if (op == "TensorArraySplitV3") {
    return add("TensorListSplit", {items(0), shape(Shape::unknown()), in[1]});
  }
  attrs = {};
  return add("TensorListLength", {list});
}

}  // namespace kiln::io
