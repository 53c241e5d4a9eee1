// Holds the registry, the declarations of attributes and the table of cases to TensorFlow's op
// list.
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "io/tensorflow/export/graph_writer.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensorflow_ops.h"
#include "io/tensorflow/import/nodes/attr_check.h"
#include "io/tensorflow/import/nodes/declared_attrs.h"
#include "io/tensorflow/import/nodes/unsupported_outputs.h"
#include "kiln/gradients.h"
#include "ops/registry.h"
#include "runtime/graph/handle_access.h"
#include "runtime/op/signature.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/checks.h"
#include "tests/ops/table/numbers.h"

namespace kiln::test {
namespace {

using io::AttrUse;
using testing::IsEmpty;
using Names = std::set<std::string>;

std::string joined(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += name + " ";
  return text;
}

std::vector<std::string> words_of(std::string_view text) {
  return absl::StrSplit(std::string(text), ' ', absl::SkipEmpty());
}

// Calls `visit` with each op of the registry that a file has in the same form.
void for_each_op(FunctionRef<void(const OpDef&, const tf::OpDef&)> visit) {
  for (const OpDef* op : builtin_ops().all()) {
    if (op->traits.internal || io::is_lifted_op(op->name)) continue;
    const std::optional<tf::OpDef> definition = io::tensorflow_op(op->name);
    ASSERT_TRUE(definition) << op->name << " is not in TensorFlow's list";
    visit(*op, *definition);
  }
}

bool is_default(const tf::AttrValue& value, const tf::OpDef::AttrDef& attr) {
  return attr.has_default_value() &&
         value.SerializeAsString() == attr.default_value().SerializeAsString();
}

void add_checked_gradients(const OpCase& op_case, const BuiltCase& built) {
  std::vector<Output> xs;
  for (int i = 0; i < std::ssize(op_case.inputs); ++i) {
    if (op_case.inputs[i].is_differentiated) xs.push_back(built.carrier(i));
  }
  std::vector<Output> ys = built.results().tensors;
  for (int order = 0; order < op_case.gradient_order; ++order) {
    std::erase_if(ys, [](const Output& y) { return y == Output() || !is_inexact(y.dtype()); });
    // Weights that vary make the next order pass through the ops of this one.
    if (!ys.empty()) ys = gradients(ys, xs, {.grad_ys = ys, .unconnected = Unconnected::kNone});
  }
}

// The graph of each case that succeeds, with the gradients that the table checks.
const std::vector<Graph>& case_graphs() {
  static const std::vector<Graph> graphs = [] {
    std::vector<Graph> built_graphs;
    for (const OpCase& op_case : all_cases()) {
      if (!op_case.error.empty()) continue;
      BuiltCase built(op_case, Form::kFed);
      built.build(op_case.build);
      if (has_gradients_to_check(op_case) && !refuses_gradients(built.graph())) {
        add_checked_gradients(op_case, built);
      }
      built_graphs.push_back(built.graph());
    }
    return built_graphs;
  }();
  return graphs;
}

void for_each_case_node(FunctionRef<void(const Node&)> visit) {
  for (const Graph& graph : case_graphs()) {
    for (const Node* node : HandleAccess::store(graph)->nodes()) visit(*node);
  }
}

TEST(Registry, EveryAttributeOfTensorFlowsIsDeclared) {
  Names undeclared;
  const auto check_op = [&](const tf::OpDef& definition) {
    for (const auto& attr : definition.attr()) {
      if (io::use_of_attr(definition.name(), attr.name()) == AttrUse::kUndeclared &&
          !io::describes_inputs(definition, attr.name())) {
        undeclared.insert(definition.name() + "." + attr.name());
      }
    }
  };
  for_each_op([&](const OpDef& op, tf::OpDef definition) {
    // A variable's handle has no dtype in TensorFlow's signature, but has one in Kiln's.
    for (const Param& param : op.inputs) {
      if (param.type_attr != nullptr) definition.add_input_arg()->set_type_attr(param.type_attr);
    }
    check_op(definition);
  });
  for (const std::string& op : words_of(io::lifted_ops())) check_op(io::tensorflow_op(op).value());
  EXPECT_THAT(joined(undeclared), IsEmpty())
      << "Only their defaults are accepted. Declare each in its OpDef (for a lifted op, in "
         "declared_attrs.cc), or else expect it here and name it in docs/ops.md.";
}

TEST(Registry, EveryDeclaredAttributeExists) {
  Names unknown;
  for_each_op([&](const OpDef& op, const tf::OpDef& definition) {
    for (const std::vector<const char*>* attrs : {&op.attrs, &op.ignored_attrs}) {
      for (const char* attr : *attrs) {
        if (io::find_attr_def(definition, attr) == nullptr) unknown.insert(op.name + "." + attr);
      }
    }
  });
  for (const io::AttrDeclaration& declared : io::attr_declarations()) {
    for (const std::string& op : words_of(declared.ops)) {
      EXPECT_TRUE(io::is_lifted_op(op)) << op << " must declare its attributes in its OpDef";
      const tf::OpDef definition = io::tensorflow_op(op).value();
      for (const std::string& attr : words_of(declared.attrs)) {
        if (io::find_attr_def(definition, attr) == nullptr) unknown.insert(cat(op, ".", attr));
      }
    }
  }
  EXPECT_EQ(unknown, Names{"MaxPoolGradGrad.explicit_paddings"});
}

TEST(Registry, SignaturesAndDefaultsAreThoseOfTensorFlow1) {
  for_each_op([](const OpDef& op, const tf::OpDef& definition) {
    const std::vector<std::string_view> newer = io::newer_attrs(op.name);
    const auto old_attr = [&](std::string_view name) {
      return std::ranges::count(newer, name) == 0 ? io::find_attr_def(definition, name) : nullptr;
    };
    const bool counted_by_attrs =
        op.inputs.size() == 1 && op.inputs[0].is_list && op.inputs[0].type_attr == nullptr;
    EXPECT_TRUE(counted_by_attrs || std::ssize(op.inputs) == definition.input_arg_size())
        << op.name;
    for (const Param& param : op.inputs) {
      for (const char* name : {param.type_attr, param.count_attr}) {
        // An export leaves Tsegmentids out if it can; NoExportedAttributeIsRefusedOnImport checks.
        if (name == nullptr || name == std::string_view("Tsegmentids")) continue;
        EXPECT_NE(old_attr(name), nullptr) << op.name << "." << name;
      }
    }
    for (const Attr& attr : op.defaults) {
      const tf::OpDef::AttrDef* theirs = old_attr(attr.name);
      ASSERT_NE(theirs, nullptr) << op.name << "." << attr.name;
      tf::AttrValue ours;
      io::attr_to_proto(attr.value, ours);
      EXPECT_TRUE(!theirs->has_default_value() || is_default(ours, *theirs))
          << op.name << "." << attr.name;
    }
  });
}

// The cases are compared with TensorFlow, so this shows that the ops do read what they declare.
TEST(Registry, EveryAttributeThatIsReadHasACaseWithoutItsDefault) {
  Names unvaried;
  for_each_op([&](const OpDef& op, const tf::OpDef& definition) {
    for (const auto& attr : definition.attr()) {
      if (io::use_of_attr(op.name, attr.name()) == AttrUse::kRead) {
        unvaried.insert(op.name + "." + attr.name());
      }
    }
  });
  for_each_case_node([&](const Node& node) {
    for (const Attr& attr : node.attrs) {
      const std::string name = node.op->name + "." + attr.name;
      if (!unvaried.contains(name)) continue;
      tf::AttrValue value;
      io::attr_to_proto(attr.value, value);
      const tf::OpDef definition = io::tensorflow_op(node.op->name).value();
      if (!is_default(value, *io::find_attr_def(definition, attr.name))) unvaried.erase(name);
    }
  });
  // The result of these can only be qint32.
  for (const char* name : {"Add.Toutput", "Conv2D.out_type", "MatMul.Toutput", "Mul.Toutput"}) {
    unvaried.erase(cat("Quantized", name));
  }
  // An import reads these, not the op.
  std::erase_if(unvaried, [](const std::string& name) {
    return name.ends_with(".container") || name.ends_with(".shared_name") ||
           name.ends_with(".use_node_name_sharing");
  });
  unvaried.erase("CropAndResizeGradBoxes.method");  // It has no other value.
  EXPECT_THAT(joined(unvaried), IsEmpty());
}

TEST(Registry, ShapeRulesCallANewChoiceUnimplemented) {
  const Names free_text = {"container",   "delimiter",   "end",       "equation",  "field_delim",
                           "input_order", "left_pad",    "message",   "na_value",  "pattern",
                           "placeholder", "rewrite",     "right_pad", "separator", "shared_name",
                           "template",    "xmp_metadata"};
  Names wrong;
  for_each_case_node([&](const Node& node) {
    std::vector<const TensorInfo*> inputs;
    for (const Edge& input : node.inputs) inputs.push_back(&input.info());
    for (const Attr& attr : node.attrs) {
      if (attr.value.kind() != AttrValue::Kind::kString || free_text.contains(attr.name) ||
          io::use_of_attr(node.op->name, attr.name) != AttrUse::kRead) {
        continue;
      }
      std::string message;
      try {
        infer_outputs(*node.op, Attrs(node.attrs).set(attr.name, "NOVEL"), inputs);
      } catch (const UnimplementedError& error) {
        message = error.what();
      }
      if (!message.starts_with(attr.name) || message.find("'NOVEL'") == std::string::npos) {
        wrong.insert(node.op->name + "." + attr.name);
      }
    }
  });
  EXPECT_THAT(joined(wrong), IsEmpty()) << "See ops/common/attr_choice.h.";
}

TEST(Registry, NoExportedAttributeIsRefusedOnImport) {
  Names refused;
  for (const Graph& graph : case_graphs()) {
    tf::GraphDef file;
    io::GraphWriter(*HandleAccess::store(graph), file).write_all();
    for (const tf::NodeDef& def : file.node()) {
      const std::string reason = io::refused_attrs(def);
      if (!reason.empty()) refused.insert(def.op() + " " + reason + ";");
      EXPECT_NE(io::attr_or_empty(def, "Tsegmentids").type(), tf::DT_INT32) << def.op();
    }
  }
  EXPECT_THAT(joined(refused), IsEmpty());
}

TEST(Registry, OutputsAreThoseOfTensorFlowsList) {
  Names different;
  for (const Graph& graph : case_graphs()) {
    const auto store = HandleAccess::store(graph);
    tf::GraphDef file;
    io::GraphWriter writer(*store, file);
    writer.write_all();
    for (const tf::NodeDef& def : file.node()) {
      const Node* node = store->find(def.name());
      if (node == nullptr || node->op->name != def.op()) continue;
      const std::vector<TensorInfo> listed = io::unsupported_outputs(def, nullptr, {});
      bool same = listed.size() == node->outputs.size();
      for (int i = 0; same && i < std::ssize(listed); ++i) {
        same = listed[i].dtype == writer.dtype_in_file({node, i});
      }
      if (!same) different.insert(def.op());
    }
  }
  EXPECT_THAT(joined(different), IsEmpty());
}

}  // namespace
}  // namespace kiln::test
