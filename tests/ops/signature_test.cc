// Checks that each op handles every dtype that its signature accepts.
//
// It takes the nodes that the table's cases build, with the values of their inputs. For each type
// attribute, such as T, it runs a copy of the node once for each accepted dtype, on numbers that
// this dtype holds exactly. The results must be those of the same numbers in the widest dtype.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/registry.h"
#include "runtime/graph/tables.h"
#include "runtime/op/signature.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/numbers.h"
#include "tests/support/resource_variable.h"

namespace kiln::test {
namespace {

using testing::IsEmpty;

// For each op's name and type attribute (empty for inputs that have none): the dtypes not yet seen
// to work.
using Untested = std::map<std::pair<std::string, std::string>, DTypeSet>;

std::string type_attr_of(const Param& param) {
  const std::string name = param.type_attr != nullptr ? param.type_attr : "";
  // The shape rule of the fused batch norms requires U to be the same as T, so they vary together.
  return name == "U" ? "T" : name;
}

// A subgraph, a table or a tensor list cannot be given as a value in another dtype.
bool can_be_copied(const OpDef& op) {
  if (op.traits.internal || op.traits.has_regions) return false;
  if (op.traits.is_variable || takes_table(op)) return false;
  // The same number has other bits in another dtype.
  if (op.name == "Bitcast" || op.name == "Fingerprint") return false;
  return op.name.find("TensorList") == std::string::npos;
}

// Strings and quantized integers are no other dtype's numbers; each op's own cases cover them.
DTypeSet numbers_of(const Param& param) {
  return param.dtypes & (kAllNumbers | kBools | kComplexes);
}

Untested all_open_dtypes() {
  Untested untested;
  for (const OpDef* op : builtin_ops().all()) {
    if (!can_be_copied(*op)) continue;
    for (const Param& param : op->inputs) {
      // The shape rule of such a list checks each input's dtype against an attribute.
      if (param.is_list && param.type_attr == nullptr) continue;
      if (numbers_of(param).size() > 1)
        untested[{op->name, type_attr_of(param)}] = numbers_of(param);
    }
  }
  return untested;
}

std::vector<double> real_parts(const Tensor& tensor) {
  std::vector<double> numbers = to_doubles(tensor);
  if (!is_complex(tensor.dtype())) return numbers;
  for (std::int64_t i = 0; i < tensor.num_elements(); ++i) numbers[i] = numbers[2 * i];
  numbers.resize(tensor.num_elements());
  return numbers;
}

// The nearest numbers that `dtype` holds, except that a negative one is mirrored if it must be.
Tensor rounded_to(const Tensor& value, DType dtype) {
  std::vector<double> numbers = real_parts(value);
  const bool is_signed = traits_of(dtype).category == DTypeCategory::kSigned;
  const double most = dtype == DType::kBool ? 1
                      : !is_signed          ? 255
                      : size_of(dtype) <= 2 ? 127
                                            : 1e6;
  for (double& number : numbers) {
    if (is_inexact(dtype)) continue;
    number = std::isfinite(number) ? std::clamp(std::round(number), -most, most) : 1;
    if (!is_signed) number = std::abs(number);
  }
  return from_doubles(is_complex(dtype) ? DType::kFloat64 : dtype, value.shape(), numbers)
      .converted(dtype);
}

// Without the attributes that only repeat the input's precision, as those of Real and RFFT do.
Attrs attrs_for_any_precision(const Operation& node) {
  const auto is_complex_tensor = [](const Output& tensor) { return is_complex(tensor.dtype()); };
  Attrs attrs = attrs_of(node);
  if (node.inputs().empty() || node.outputs().size() != 1 || node.type() == "BatchMatMulV3" ||
      is_complex_tensor(node.inputs()[0]) == is_complex_tensor(node.output(0))) {
    return attrs;
  }
  for (const char* name : {"Tout", "Treal", "Tcomplex"}) attrs.erase(name);
  return attrs;
}

// The outputs of a copy of `node` on `values`, and then its variables. Nothing if it is refused.
std::optional<std::vector<Tensor>> run_node(const Operation& node,
                                            const std::vector<Tensor>& values) try {
  const OpDef& op = builtin_ops().get(node.type());
  const std::vector<Output> originals = node.inputs();
  const int count = static_cast<int>(values.size());
  const Graph graph;
  std::vector<Output> inputs;
  Feeds feeds;
  for (int i = 0; i < count; ++i) {
    const Param::Use use = param_of(op, i, count).use;
    if (is_resource_variable(originals[i])) {
      inputs.push_back(resource_variable(graph, values[i], cat("variable", i)));
    } else if (use == Param::Use::kUpdated || use == Param::Use::kOverwritten ||
               use == Param::Use::kProbed) {
      inputs.push_back(ops::variable(ops::constant(graph, values[i])));
    } else {
      inputs.push_back(ops::placeholder(graph, values[i].dtype(), values[i].shape()));
      feeds.push_back({inputs.back(), values[i]});
    }
  }
  const Operation copy =
      add_op(graph, op.name, inputs, attrs_for_any_precision(node), "copy", Location::here());
  Session session(graph, serial_options());
  session.initialize(feeds);
  std::vector<Tensor> results = session.run(copy.outputs(), feeds, {copy});
  for (const Variable& variable : graph.global_variables())
    results.push_back(session.read(variable));
  return results;
} catch (const Error&) {
  return std::nullopt;
}

// Leaves out the numbers that the actual dtype cannot hold, such as a quotient's fraction.
bool agrees(const Tensor& actual, const Tensor& wide) {
  if (actual.shape() != wide.shape()) return false;
  if (actual.dtype() == DType::kString) return true;  // Each dtype is spelled in its own way.
  const std::vector<double> numbers = real_parts(actual);
  const std::vector<double> expected = real_parts(wide);
  const std::vector<double> held = real_parts(rounded_to(wide, actual.dtype()));
  const double bound =
      is_inexact(actual.dtype()) ? std::max(1e-3, bound_for(actual.dtype(), 0)) : 0;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!std::isfinite(held[i]) || (bound == 0 && held[i] != expected[i])) continue;
    const bool close = std::abs(numbers[i] - expected[i]) <= bound * (1 + std::abs(expected[i]));
    if (!close) return false;
  }
  return true;
}

// Of the same kind: complex, or else real.
DType widest_of(DTypeSet dtypes, DType narrow) {
  dtypes = dtypes & (is_complex(narrow) ? kComplexes : kAllNumbers | kBools);
  DType widest = DType::kInvalid;
  for (; dtypes.size() > 0; dtypes = dtypes.without(dtypes.first()))
    widest = promote(widest, dtypes.first());
  return widest;
}

// False also if these values do not suit the dtype, as when a divisor rounds to zero. Another case
// may then do.
bool works_in(DType dtype, const std::string& type_attr, const Operation& node,
              const std::vector<Tensor>& values) {
  const OpDef& op = builtin_ops().get(node.type());
  const int count = static_cast<int>(values.size());
  std::vector<Tensor> narrow = values;
  std::vector<Tensor> wide = values;
  for (int i = 0; i < count; ++i) {
    const Param& param = param_of(op, i, count);
    if (type_attr_of(param) != type_attr || numbers_of(param).size() <= 1) continue;
    if (values[i].dtype() == DType::kString) return false;
    narrow[i] = rounded_to(values[i], dtype);
    wide[i] = narrow[i].converted(widest_of(param.dtypes, dtype));
  }
  const auto actual = run_node(node, narrow);
  // Random numbers differ from one dtype to another.
  if (!actual || op.traits.stateful) return actual.has_value();
  const auto expected = run_node(node, wide);
  return expected && std::ranges::equal(*actual, *expected, agrees);
}

void try_untested_dtypes(const BuiltCase& built, const Operation& node, Untested& untested) {
  const std::string type = node.type();
  std::vector<Tensor> values;
  for (auto entry = untested.lower_bound({type, ""});
       entry != untested.end() && entry->first.first == type; ++entry) {
    for (const DTypeTraits& row : kDTypeTable) {
      const auto dtype = static_cast<DType>(row.number);
      if (!entry->second.contains(dtype)) continue;
      if (values.empty()) {
        Session session(built.graph(), serial_options());
        session.initialize(built.feeds());
        values = session.run(node.inputs(), built.feeds());
      }
      if (works_in(dtype, entry->first.second, node, values))
        entry->second = entry->second.without(dtype);
    }
  }
}

TEST(Registry, EveryAcceptedDTypeIsHandled) {
  Untested untested = all_open_dtypes();
  ASSERT_THAT(untested, testing::Not(IsEmpty()));
  for (const OpCase& op_case : all_cases()) {
    if (!op_case.error.empty()) continue;
    BuiltCase built(op_case, Form::kFed);
    built.build(op_case.build);
    for (const Operation& node : built.added()) {
      try {
        try_untested_dtypes(built, node, untested);
      } catch (const Error&) {
        continue;  // Its inputs cannot be fetched, as in a loop's body, so it covers nothing.
      }
    }
  }
  std::string failures;
  for (const auto& [key, dtypes] : untested) {
    if (dtypes.size() > 0)
      failures += cat(key.first, " ", key.second, ": ", dtypes.to_string(), "\n");
  }
  EXPECT_THAT(failures, IsEmpty())
      << "No case of these ops gives the right result in these dtypes.";
}

}  // namespace
}  // namespace kiln::test
