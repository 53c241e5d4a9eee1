// x[...], which becomes one StridedSlice. x[{2, Slice(1, kOpen)}] has the begin [2, 1], with bit 0
// of shrink_axis_mask set for the index, and bit 1 of end_mask for the open end.
#include <utility>

#include "kiln/ops/array.h"
#include "kiln/ops/state.h"
#include "ops/array/operands.h"
#include "ops/array/selection.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// int32 or int64: the narrower if the scalar is a constant that fits it.
DType dtype_for_index(const Operand& index) {
  const DType dtype = dtype_of(index);
  require(kIndices.contains(dtype) && shape_of(index).rank() <= 0,
          "an index must be an int32 or int64 scalar, but is ", dtype, " of shape ",
          shape_of(index), "; for a list of indices use gather, and for a mask, boolean_mask");
  const auto known = constant_ints(index);
  return known && std::in_range<std::int32_t>(known->at(0)) ? DType::kInt32 : dtype;
}

// The scalars as a vector: one constant if all are known.
Output stack_indices(const Graph& graph, const std::vector<Operand>& scalars, DType dtype) {
  std::vector<std::int64_t> numbers;
  OperandList items = {};
  for (const Operand& scalar : scalars) {
    const auto known = constant_ints(scalar);
    if (known) numbers.push_back(known->at(0));
    items.push_back(known ? Operand(numbers.back()) : as_dtype(scalar, dtype));
  }
  return numbers.size() == scalars.size() ? ops::constant(graph, numbers, {.dtype = dtype})
                                          : ops::stack(items);
}

}  // namespace

Slice::Slice(Operand begin, Operand end, Operand step)
    : begin(std::move(begin)), end(std::move(end)), step(std::move(step)) {}

Subscript::Part::Part(const Output& index) : range_(index, kOpen) {}
Subscript::Part::Part(Slice range) : kind_(Kind::kRange), range_(std::move(range)) {}
Subscript::Part::Part(SubscriptMark mark) : Part(Slice(kOpen, kOpen)) {
  if (mark == kNewAxis) kind_ = Kind::kNewAxis;
  if (mark == kEllipsis) kind_ = Kind::kEllipsis;
}

Subscript::Subscript(std::initializer_list<Part> parts, Location where)
    : parts_(parts), location_(where) {}
Subscript::Subscript(std::vector<Part> parts, Location where)
    : parts_(std::move(parts)), location_(where) {}
Subscript::Subscript(const Subscript& other) = default;
Subscript& Subscript::operator=(const Subscript& other) = default;
Subscript::~Subscript() = default;

Output Output::operator[](const Subscript& subscript) const {
  using Kind = Subscript::Part::Kind;
  std::vector<Operand> begins;
  std::vector<Operand> ends;
  std::vector<Operand> steps;
  OperandList inputs = {*this};
  for (const Subscript::Part& part : subscript.parts_) {
    const auto& [begin, end, step] = part.range_;
    begins.push_back(begin.has_value() ? begin : Operand(0));
    ends.push_back(end.has_value() ? end : Operand(0));
    steps.push_back(step.has_value() ? step : Operand(1));
    for (const auto* list : {&begins, &ends, &steps}) inputs.push_back(list->back());
  }

  const Composite composite("strided_slice", inputs, subscript.location_);
  DType dtype = DType::kInt32;
  check_call("operator[]", subscript.location_, [&] {
    require(subscript.parts_.size() <= IndexList::kCapacity, "a subscript can have at most ",
            IndexList::kCapacity, " parts");
    for (std::size_t i = 1; i < inputs.size(); ++i)
      dtype = promote(dtype, dtype_for_index(inputs[i]));
  });
  ops::StridedSliceOptions options{.name = "strided_slice"};
  std::int64_t bit = 1;
  for (const Subscript::Part& part : subscript.parts_) {
    if (part.kind_ == Kind::kIndex) options.shrink_axis_mask |= bit;
    if (part.kind_ == Kind::kNewAxis) options.new_axis_mask |= bit;
    if (part.kind_ == Kind::kEllipsis) options.ellipsis_mask |= bit;
    if (part.kind_ == Kind::kRange && !part.range_.begin.has_value()) options.begin_mask |= bit;
    if (part.kind_ == Kind::kRange && !part.range_.end.has_value()) options.end_mask |= bit;
    bit *= 2;
  }
  const Output begin = stack_indices(composite.graph(), begins, dtype);
  const Output end = stack_indices(composite.graph(), ends, dtype);
  const Output step = stack_indices(composite.graph(), steps, dtype);
  return ops::strided_slice(*this, begin, end, step, options);
}

}  // namespace kiln
