#include "runtime/op/signature.h"

#include <algorithm>
#include <cstring>

namespace kiln {
namespace {

// The length of the signature's lists, given the number of inputs.
int list_length(const OpDef& op, int count) {
  const auto lists = static_cast<int>(
      std::count_if(op.inputs.begin(), op.inputs.end(), [](const Param& p) { return p.is_list; }));
  const int singles = static_cast<int>(op.inputs.size()) - lists;
  if (lists == 0) {
    require(count == singles, "the op takes ", singles, " inputs, but has ", count);
    return 0;
  }
  const bool may_be_empty = std::none_of(op.inputs.begin(), op.inputs.end(),
                                         [](const Param& p) { return p.count_attr != nullptr; });
  require(count >= singles + (may_be_empty ? 0 : lists) && (count - singles) % lists == 0,
          "the op cannot take ", count, " inputs");
  return (count - singles) / lists;
}

void check_input(const OpDef& op, const Param& param, const TensorInfo& input, int index) {
  require(input.kind != TensorInfo::Kind::kList || param.accepts_lists, "input ", index,
          " cannot be a tensor list");
  if (param.dtypes.contains(input.dtype) || input.is_list()) return;
  const DTypeSet accepted = accepted_dtypes(op, param);
  if (!accepted.contains(input.dtype)) {
    fail("input ", index, " must be ", accepted.to_string(), ", but is ", input.dtype);
  }
}

void check_inputs(const OpDef& op, std::span<const TensorInfo* const> inputs) {
  const int count = static_cast<int>(inputs.size());
  list_length(op, count);
  absl::InlinedVector<std::pair<const char*, int>, 4> first_with_type;
  for (int i = 0; i < count; ++i) {
    const Param& param = param_of(op, i, count);
    check_input(op, param, *inputs[i], i);
    if (!param.has_one_dtype()) continue;
    const auto* first =
        std::find_if(first_with_type.begin(), first_with_type.end(),
                     [&](auto& entry) { return std::strcmp(entry.first, param.type_attr) == 0; });
    if (first == first_with_type.end()) {
      first_with_type.emplace_back(param.type_attr, i);
    } else {
      require(inputs[first->second]->dtype == inputs[i]->dtype, "inputs ", first->second, " and ",
              i, " must have the same dtype, but are ", inputs[first->second]->dtype, " and ",
              inputs[i]->dtype);
    }
  }
}

// The dtype that TensorFlow sees. An op that passes its input on passes a handle as a handle.
DType declared_dtype(const OpDef& op, const TensorInfo& input) {
  if (input.is_list()) return DType::kVariant;
  const bool passes_handle =
      input.kind == TensorInfo::Kind::kResourceVariable && op.traits.forwards_inputs;
  return passes_handle ? DType::kResource : input.dtype;
}

}  // namespace

const Param& param_of(const OpDef& op, int index, int count) {
  const int length = list_length(op, count);
  int rest = index;
  for (const Param& param : op.inputs) {
    rest -= param.is_list ? length : 1;
    if (rest < 0) return param;
  }
  fail("the op has no input ", index);
}

DTypeSet accepted_dtypes(const OpDef& op, const Param& param) {
  const bool widens = param.has_one_dtype() && !op.traits.is_custom;
  return widens ? with_narrow_dtypes(param.dtypes) : param.dtypes;
}

int find_param(const OpDef& op, Param::Use use) {
  const auto found = std::ranges::find(op.inputs, use, &Param::use);
  return found != op.inputs.end() ? static_cast<int>(found - op.inputs.begin()) : -1;
}

std::vector<TensorInfo> infer_outputs(const OpDef& op, const Attrs& attrs,
                                      std::span<const TensorInfo* const> inputs) {
  check_inputs(op, inputs);
  std::vector<TensorInfo> outputs;
  InferContext context({op, attrs, inputs}, outputs);
  op.infer(context);
  return outputs;
}

Attrs derived_attrs(const OpDef& op, std::span<const TensorInfo* const> inputs) {
  Attrs attrs;
  const int length = list_length(op, static_cast<int>(inputs.size()));
  auto input = inputs.begin();
  for (const Param& param : op.inputs) {
    std::vector<DType> dtypes;
    for (int i = 0; i < (param.is_list ? length : 1); ++i) {
      dtypes.push_back(declared_dtype(op, **input++));
    }
    if (param.count_attr != nullptr) attrs.set(param.count_attr, length);
    if (param.has_one_dtype()) {
      attrs.set(param.type_attr, dtypes.front());
    } else if (param.type_attr != nullptr) {
      attrs.set(param.type_attr, std::move(dtypes));
    }
  }
  return attrs;
}

std::vector<int> updated_inputs(const OpDef& op, const Attrs& attrs, int input_count) {
  std::vector<int> updated;
  if (op.traits.has_regions && attrs.has(kUpdatedInputs)) {
    for (const std::int64_t index : attrs.get_ints(kUpdatedInputs)) {
      updated.push_back(static_cast<int>(index));
    }
  }
  if (find_param(op, Param::Use::kUpdated) < 0) return updated;
  for (int i = 0; i < input_count; ++i) {
    if (param_of(op, i, input_count).use == Param::Use::kUpdated) updated.push_back(i);
  }
  return updated;
}

}  // namespace kiln
