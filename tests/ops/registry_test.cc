// Holds the table of cases, and the list in docs/ops.md, to the registry of ops.
#include "ops/registry.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "ops/autodiff/refuse_gradient.h"
#include "runtime/op/signature.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/checks.h"

namespace kiln::test {
namespace {

using testing::IsEmpty;

std::vector<const OpDef*> public_ops() {
  std::vector<const OpDef*> ops = builtin_ops().all();
  std::erase_if(ops, [](const OpDef* op) { return op->traits.internal; });
  return ops;
}

// PreventGradient's function is there to throw.
bool has_gradient(const OpDef& op) {
  return op.gradient.kind != GradientRule::Kind::kNotWritten &&
         op.gradient.kind != GradientRule::Kind::kNone && op.gradient.function != refuse_gradient &&
         op.name != "PreventGradient";
}

bool any_op(const OpDef& /*op*/) { return true; }

// The ops that are `wanted`, and that `cover` names for no case.
std::string uncovered(bool (*wanted)(const OpDef&), OpNames (*cover)(const OpCase&)) {
  OpNames covered;
  for (const OpCase& op_case : all_cases()) {
    try {
      if (op_case.error.empty()) covered.merge(cover(op_case));
    } catch (const std::exception&) {
      continue;  // It covers nothing, and its own test says why.
    }
  }
  std::string names;
  for (const OpDef* op : public_ops()) {
    if (wanted(*op) && !covered.contains(op->name)) names += op->name + " ";
  }
  return names;
}

OpNames ops_built(const OpCase& op_case) {
  BuiltCase built(op_case, Form::kFed);
  built.build(op_case.build);
  OpNames names;
  for (const Operation& node : built.added()) names.insert(node.type());
  return names;
}

OpNames gradients_checked(const OpCase& op_case) {
  return has_gradients_to_check(op_case) ? check_gradients(op_case) : OpNames();
}

TEST(Registry, EveryOpHasACase) { EXPECT_THAT(uncovered(any_op, ops_built), IsEmpty()); }

TEST(Registry, EveryOpIsRefusedAfterFinalize) {
  EXPECT_THAT(uncovered(any_op, check_builder), IsEmpty())
      << "Each needs a case whose first builder, or the first after end_setup(), adds it.";
}

TEST(Registry, EveryOpHasAGradientOrSaysThatItHasNone) {
  std::string silent;
  for (const OpDef* op : public_ops()) {
    // A gradient through an encoded ragged tensor is an error.
    if (op->name.ends_with("Variant")) continue;
    if (op->gradient.kind == GradientRule::Kind::kNotWritten) silent += op->name + " ";
  }
  EXPECT_THAT(silent, IsEmpty());
}

TEST(Registry, EveryGradientIsChecked) {
  EXPECT_THAT(uncovered(has_gradient, gradients_checked), IsEmpty());
}

std::string describe_dtypes(DTypeSet dtypes) {
  constexpr std::pair<const char*, DTypeSet> kGroups[] = {
      {"any", kStorable},         {"floats", kFloats | kNarrowFloats},
      {"integers", kAllIntegers}, {"indices", with_narrow_dtypes(kIndices)},
      {"complex", kComplexes},    {"quantized", kQuantized}};
  std::string text;
  DTypeSet rest = dtypes & kStorable;
  const auto add = [&](const std::string& name, DTypeSet members) {
    text += (text.empty() ? "" : ", ") + name;
    rest.bits &= ~members.bits;
  };
  for (const auto& [name, members] : kGroups) {
    if ((rest & members) == members) add(name, members);
  }
  while (rest.size() > 0) add(to_string(rest.first()), DTypeSet::of({rest.first()}));
  return text;
}

std::string dtypes_of(const OpDef& op) {
  std::vector<std::string> parts;
  for (const Param& param : op.inputs) {
    const std::string dtypes = describe_dtypes(accepted_dtypes(op, param));
    const std::string part =
        param.type_attr == nullptr ? dtypes : cat("`", param.type_attr, "`: ", dtypes);
    if (std::ranges::find(parts, part) == parts.end()) parts.push_back(part);
  }
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : "; ") + part;
  return text.empty() ? "no inputs" : text;
}

constexpr const char* kAttributesSection = R"(## Attributes

Kiln honours each attribute that TensorFlow 1.14 and 2.19 give these ops, and the
[ops of control flow](model-files.md#control-flow-and-functions), with the exceptions below. A node that is refused still
loads and exports, and its outputs can be fed. A run that needs it fails, and names the attribute and its value.

| attribute | what Kiln does |
| --- | --- |
| `use_locking`, `use_cudnn_on_gpu`, `parallel_iterations`, `grad_a`, `grad_b`, `grad_x`, `grad_y`, `allowed_devices`, `debug_name`; a call's `config`, `config_proto` and `executor_type` | accepts any value: they do not change a result |
| `validate_indices`; `sorted` | always checks the indices, as TensorFlow does; always sorts |
| `data_format` | refuses `NCHW_VECT_C` |
| `strides`, `dilations`, `ksize` | refuses a window over the batch, or over the channels except as `MaxPool` has it |
| one with named values, such as `padding` or `bad_indices_policy` | refuses a value that TensorFlow 2.19 does not have |
| one that TensorFlow 2.19's op does not have | refuses it, unless it has the default value that the file's own op list gives |
| `_kernel` | refuses a label other than those of TensorFlow's own equivalent kernels, such as `host` and `eigen` |
| others that begin with `_` | refuses none: they are annotations |

An attribute that TensorFlow 1.14 lacks is dropped on import if it has its default value, so that 1.14 can load the export.
A [custom op](training.md#your-own-op) takes any attribute.

)";

std::string ops_page() {
  std::string page =
      cat("# Supported ops\n\n"
          "Kiln runs these ",
          public_ops().size(),
          " ops, with TensorFlow's names, attributes and meaning. Their C++ builders are in\n"
          "`include/kiln/ops/`. [Dtypes](dtypes.md) explains the groups of dtypes, such as "
          "\"floats\".\n\n"
          "This page is generated from the registry: `KILN_UPDATE_DOCS=1 ctest --preset dev -R "
          "op_registry`.\n\n",
          kAttributesSection,
          "## Ops\n\n| op | dtypes of the inputs | gradient |\n| --- | --- | --- |\n");
  for (const OpDef* op : public_ops()) {
    page += cat("| ", op->name, " | ", dtypes_of(*op), " | ", has_gradient(*op) ? "yes" : "none",
                " |\n");
  }
  return page;
}

TEST(Registry, TheDocsListEveryOp) {
  const std::string path = std::ifstream("docs/ops.md") ? "docs/ops.md" : "../docs/ops.md";
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment.
  if (std::getenv("KILN_UPDATE_DOCS") != nullptr) std::ofstream(path) << ops_page();
  std::ostringstream committed;
  committed << std::ifstream(path).rdbuf();
  EXPECT_TRUE(committed.str() == ops_page())
      << "docs/ops.md is stale. Run this test with KILN_UPDATE_DOCS=1 to write it.";
}

}  // namespace
}  // namespace kiln::test
