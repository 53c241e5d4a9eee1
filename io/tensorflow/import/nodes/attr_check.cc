#include "io/tensorflow/import/nodes/attr_check.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/format/tensorflow_ops.h"
#include "io/tensorflow/import/nodes/declared_attrs.h"
#include "io/tensorflow/import/nodes/named_outputs.h"
#include "ops/registry.h"

namespace kiln::io {
namespace {

// The label of another kernel for the op, which may compute anything.
constexpr std::string_view kKernelLabel = "_kernel";
// TensorFlow's kernels with these labels compute the op itself, by other means.
constexpr auto kEquivalentKernels = std::to_array<std::string_view>(
    {"", "cublas", "cudnn_grouped_convolution", "custom", "eigen", "eigen_tensor", "host"});

constexpr int kMostAttrsNamed = 8;
constexpr int kMostIntsShown = 16;

bool is_empty_list(const tf::AttrValue& value) {
  // The oldest files set nothing for one.
  return value.value_case() == tf::AttrValue::VALUE_NOT_SET ||
         (value.has_list() && value.list().ByteSizeLong() == 0);
}

bool has_default_value(const tf::AttrEntry& attr, const tf::OpDef& definition) {
  const tf::OpDef::AttrDef* declared = find_attr_def(definition, attr.key());
  if (declared == nullptr || !declared->has_default_value()) return false;
  if (is_empty_list(declared->default_value())) return is_empty_list(attr.value());
  return attr.value().SerializeAsString() == declared->default_value().SerializeAsString();
}

std::string show_value(const tf::AttrValue& value) {
  if (is_empty_list(value)) return "[]";
  const auto& ints = value.list().i();
  if (!ints.empty() && ints.size() <= kMostIntsShown) {
    return cat(std::vector<std::int64_t>(ints.begin(), ints.end()));
  }
  switch (value.value_case()) {
    case tf::AttrValue::kS:
      return quote(value.s());
    case tf::AttrValue::kI:
      return cat(value.i());
    case tf::AttrValue::kF:
      return cat(value.f());
    case tf::AttrValue::kB:
      return value.b() ? "true" : "false";
    case tf::AttrValue::kType:
      return cat(dtype_from_proto(value.type()));
    case tf::AttrValue::kFunc:
      return "the function " + quote(value.func().name());
    case tf::AttrValue::kShape:
      return "a shape";
    case tf::AttrValue::kTensor:
      return "a tensor";
    default:
      return "a list";
  }
}

// Checks the attributes of one node. TensorFlow's definition of the op is parsed only if it is
// needed.
class AttrChecker {
 public:
  explicit AttrChecker(std::string_view op) : name_(op), op_(builtin_ops().find(op)) {}

  bool kiln_has_op() const { return op_ != nullptr ? !op_->traits.internal : is_lifted_op(name_); }

  // Whether Kiln takes account of the attribute, whatever its value.
  bool accounts_for(std::string_view attr) {
    return attr.starts_with('_') || is_in_signature(attr) ||
           use_of_attr(name_, attr) != AttrUse::kUndeclared || describes_inputs(definition(), attr);
  }

  bool accepts(const tf::AttrEntry& attr) {
    if (attr.key() == kKernelLabel) {
      return std::ranges::find(kEquivalentKernels, attr.value().s()) != kEquivalentKernels.end();
    }
    return accounts_for(attr.key()) || has_default_value(attr, definition());
  }

  const tf::OpDef& definition() {
    if (!definition_) definition_ = tensorflow_op(name_).value_or(tf::OpDef());
    return *definition_;
  }

 private:
  bool is_in_signature(std::string_view attr) const {
    const auto names_it = [&](const Param& param) {
      return (param.type_attr != nullptr && attr == param.type_attr) ||
             (param.count_attr != nullptr && attr == param.count_attr);
    };
    return op_ != nullptr && std::ranges::any_of(op_->inputs, names_it);
  }

  std::string_view name_;
  const OpDef* op_;
  std::optional<tf::OpDef> definition_;
};

}  // namespace

std::string refused_output_order(const tf::NodeDef& def) {
  if (find_attr(def, kGuessedOutputOrder) == nullptr) return {};
  return "whose outputs a function takes by name, though the file does not give their order";
}

std::string refused_attrs(const tf::NodeDef& def) {
  if (std::string reason = refused_output_order(def); !reason.empty()) return reason;
  AttrChecker checker(def.op());
  if (!checker.kiln_has_op()) return {};
  std::string named;
  int count = 0;
  for (const tf::AttrEntry& attr : def.attr()) {
    if (checker.accepts(attr) || ++count > kMostAttrsNamed) continue;
    named += cat(count > 1 ? ", " : "", quote(attr.key()), " = ", show_value(attr.value()));
  }
  if (count == 0) return {};
  if (count > kMostAttrsNamed) named += cat(" and ", count - kMostAttrsNamed, " more");
  return cat(count == 1 ? "with the attribute " : "with the attributes ", named);
}

void erase_newer_defaults(tf::NodeDef& def, const OpDefinitions* in_file) {
  AttrChecker checker(def.op());
  if (!checker.kiln_has_op()) return;
  const std::vector<std::string_view> newer = newer_attrs(def.op());
  const tf::OpDef* own = definition_in_file(in_file, def.op());
  const auto is_needless = [&](const tf::AttrEntry& attr) {
    if (std::ranges::find(newer, attr.key()) != newer.end()) {
      return has_default_value(attr, checker.definition());
    }
    return own != nullptr && !checker.accounts_for(attr.key()) &&
           find_attr_def(checker.definition(), attr.key()) == nullptr &&
           has_default_value(attr, *own);
  };
  auto& attrs = *def.mutable_attr();
  attrs.erase(std::remove_if(attrs.begin(), attrs.end(), is_needless), attrs.end());
}

bool describes_inputs(const tf::OpDef& definition, std::string_view attr) {
  return !attr.empty() && std::ranges::any_of(definition.input_arg(), [&](const auto& arg) {
    return arg.type_attr() == attr || arg.number_attr() == attr || arg.type_list_attr() == attr;
  });
}

}  // namespace kiln::io
