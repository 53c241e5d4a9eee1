// The members of Operand and OperandList, and OperandAccess.
#include "kiln/operand.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/common/operand_access.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

constexpr std::size_t kMostItemsDescribed = 4;

// As in TensorFlow, floats become float32, and integers int32 if they fit.
DType natural_dtype(const Tensor& numbers) {
  if (is_floating(numbers.dtype())) return DType::kFloat32;
  if (numbers.dtype() != DType::kInt64) return numbers.dtype();
  const Values<std::int64_t> values = numbers.values<std::int64_t>();
  const bool small = std::all_of(values.begin(), values.end(),
                                 [](std::int64_t x) { return std::in_range<std::int32_t>(x); });
  return small ? DType::kInt32 : DType::kInt64;
}

Tensor stack(const std::vector<Tensor>& rows, DType dtype, const Shape& shape) {
  Tensor result(dtype, shape);
  auto* target = static_cast<std::byte*>(result.mutable_data());
  for (const Tensor& row : rows) {
    require(row.dtype() == dtype, "the items of a list must have the same dtype, but are ", dtype,
            " and ", row.dtype());
    std::memcpy(target, row.data(), row.byte_size());
    target += row.byte_size();
  }
  own_characters(result);
  return result;
}

}  // namespace

Operand::Operand(Output tensor, Location where)
    : kind_(Kind::kOutput), location_(where), output_(std::move(tensor)) {}

Operand::Operand(Tensor value, Location where)
    : kind_(Kind::kTensor), location_(where), value_(std::move(value)) {
  require(value_.has_value(), where.to_string(), " passes a Tensor that has no value");
  value_ = without_borrowing(value_);  // An optimizer, for one, keeps its operands.
}

Operand::Operand(Numbers numbers, Location where)
    : kind_(Kind::kNumbers), location_(where), value_(std::move(numbers.values)) {}

Operand::Operand(const Shape& shape, Location where)
    : Operand(std::vector<std::int64_t>(shape.begin(), shape.end()), where) {
  require(shape.has_rank(), where.to_string(), " passes a shape of unknown rank as a tensor");
}

Operand::Operand(std::initializer_list<Operand> items, Location where)
    : kind_(Kind::kStack), location_(where), items_(items) {}

Operand::Operand(std::nullopt_t /*none*/, Location where) : location_(where) {}

Operand::Operand(const Operand& other) = default;
Operand::Operand(Operand&& other) noexcept = default;
Operand& Operand::operator=(const Operand& other) = default;
Operand& Operand::operator=(Operand&& other) noexcept = default;
Operand::~Operand() = default;

OperandList::OperandList(std::initializer_list<Operand> items) : items_(items) {}
OperandList::OperandList(const std::vector<Output>& tensors)
    : items_(tensors.begin(), tensors.end()) {}
OperandList::OperandList(const std::vector<Variable>& variables)
    : items_(variables.begin(), variables.end()) {}
OperandList::OperandList(const OperandList& other) = default;
OperandList::OperandList(OperandList&& other) noexcept = default;
OperandList& OperandList::operator=(const OperandList& other) = default;
OperandList& OperandList::operator=(OperandList&& other) noexcept = default;
OperandList::~OperandList() = default;

void OperandList::push_back(const Operand& item) { items_.push_back(item); }

std::shared_ptr<GraphStore> OperandAccess::join(std::shared_ptr<GraphStore> store,
                                                const Operand& operand) {
  if (is_tensor_of_graph(operand)) {
    return join_stores(std::move(store), HandleAccess::resolve(operand.output_));
  }
  for (const Operand& item : operand.items_) store = join(std::move(store), item);
  return store;
}

std::optional<DType> OperandAccess::fixed_dtype(const Operand& operand) {
  if (is_tensor_of_graph(operand)) return operand.output_.dtype();
  if (operand.kind_ == Operand::Kind::kTensor) return operand.value_.dtype();
  for (const Operand& item : operand.items_) {
    if (const auto dtype = fixed_dtype(item)) return dtype;
  }
  return std::nullopt;
}

DType OperandAccess::default_dtype(const Operand& operand, DTypeSet allowed) {
  DType dtype = operand.value_.has_value() ? natural_dtype(operand.value_) : DType::kInvalid;
  for (const Operand& item : operand.items_) {
    dtype = promote(dtype, default_dtype(item, kNumbersAndBool));
  }
  if (dtype == DType::kInvalid) dtype = DType::kInt32;  // `{}` is an empty list of axes or sizes.
  if (allowed.contains(dtype)) return dtype;
  for (const DTypeSet preferred : {kIndices, kFloats, kNumbersAndBool, kComplexes}) {
    if (const DTypeSet choices = allowed & preferred; choices.size() > 0) return choices.first();
  }
  return dtype;
}

Shape OperandAccess::shape(const Operand& operand) {
  if (is_tensor_of_graph(operand)) return operand.output_.shape();
  if (operand.value_.has_value()) return operand.value_.shape();
  require(operand.has_value(), "a required input is std::nullopt");
  Shape row = operand.items_.empty() ? Shape() : Shape::unknown();
  for (const Operand& item : operand.items_) {
    row = merge_shapes(row, shape(item), "the shapes of a list's items");
  }
  return concat_shapes({std::ssize(operand.items_)}, row);
}

std::optional<Tensor> OperandAccess::value(const Operand& operand, DType dtype) {
  switch (operand.kind_) {
    case Operand::Kind::kNone:
      return std::nullopt;
    case Operand::Kind::kOutput: {
      const Resolved resolved = HandleAccess::resolve(operand.output_);
      const auto& constant = resolved.edge.info().value;
      return constant ? std::optional(*constant) : std::nullopt;
    }
    case Operand::Kind::kTensor:
      return operand.value_;
    case Operand::Kind::kNumbers:
      return operand.value_.converted(dtype);
    case Operand::Kind::kStack:
      break;
  }
  const DType common = fixed_dtype(operand).value_or(dtype);
  std::vector<Tensor> rows;
  for (const Operand& item : operand.items_) {
    const auto row = value(item, common);
    if (!row) return std::nullopt;
    rows.push_back(*row);
  }
  return stack(rows, common, shape(operand));
}

bool OperandAccess::is_data(const Operand& operand) {
  const Tensor& value = operand.value_;
  switch (operand.kind_) {
    case Operand::Kind::kTensor:
      return value.dtype() != DType::kString || value.num_elements() > 1;
    case Operand::Kind::kNumbers:
      return value.num_elements() > kMaxRank;  // Fewer may be a shape, or a list of axes.
    case Operand::Kind::kStack:
      return std::ranges::any_of(operand.items_, is_data);
    default:
      return false;
  }
}

std::string OperandAccess::describe(const Operand& operand) {
  if (is_tensor_of_graph(operand)) {
    return operand.output_.index() == 0 ? operand.output_.op().name() : operand.output_.name();
  }
  if (operand.kind_ == Operand::Kind::kStack) {
    if (operand.items_.size() > kMostItemsDescribed) return "{...}";
    std::string text;
    for (const Operand& item : operand.items_) text += (text.empty() ? "" : ", ") + describe(item);
    return "{" + text + "}";
  }
  if (!operand.has_value()) return "none";
  const Tensor& tensor = operand.value_;
  if (tensor.shape().rank() > 0 || tensor.dtype() == DType::kString || is_complex(tensor.dtype()))
    return cat("a constant ", tensor.shape());
  return cat(tensor.converted(DType::kFloat64).item<double>());
}

Edge OperandAccess::materialize(Change& change, const Operand& operand, DType dtype,
                                std::string_view name) {
  require(operand.has_value(), "a required input is std::nullopt");
  if (is_tensor_of_graph(operand)) return HandleAccess::resolve(operand.output_).edge;
  const OpRegistry& ops = change.store().ops();
  // A tensor of the graph may be fed, so it stays an input even if its value is known.
  if (!join(nullptr, operand)) {
    const Tensor tensor = value(operand, dtype).value_or(Tensor());
    return {change.add_node({.op = &ops.get("Const"),
                             .name = name,
                             .attrs = {{"dtype", tensor.dtype()}, {"value", tensor}}}),
            0};
  }
  std::vector<Edge> rows;
  rows.reserve(operand.items_.size());
  for (const Operand& item : operand.items_) {
    rows.push_back(materialize(change, item, fixed_dtype(operand).value_or(dtype), {}));
  }
  return {change.add_node({.op = &ops.get("Pack"), .name = name, .inputs = std::move(rows)}), 0};
}

}  // namespace kiln
