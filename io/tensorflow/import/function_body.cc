#include "io/tensorflow/import/function_body.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <optional>

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/format/tensorflow_ops.h"
#include "io/tensorflow/import/nodes/named_outputs.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

void fill_placeholders(tf::NodeDef& node, const tf::NodeDef& values) {
  std::vector<tf::AttrValue*> pending;
  for (tf::AttrEntry& attr : *node.mutable_attr()) pending.push_back(attr.mutable_value());
  while (!pending.empty()) {
    tf::AttrValue& value = *pending.back();
    pending.pop_back();
    const auto enter = [&](tf::NameAttrList& function) {
      for (tf::AttrEntry& attr : *function.mutable_attr()) pending.push_back(attr.mutable_value());
    };
    if (value.value_case() == tf::AttrValue::kPlaceholder) {
      const tf::AttrValue* given = find_attr(values, value.placeholder());
      require(given != nullptr, describe(node), " needs the attribute ", quote(value.placeholder()),
              ", which the call lacks");
      value = *given;
    } else if (value.has_func()) {
      enter(*value.mutable_func());
    } else if (value.has_list()) {
      std::ranges::for_each(*value.mutable_list()->mutable_func(), enter);
    }
  }
}

class FunctionReader {
 public:
  FunctionReader(const tf::FunctionDef& definition, const tf::NodeDef& attrs,
                 const OpDefinitions* op_definitions, Function& function)
      : definition_(definition),
        attrs_(attrs),
        named_outputs_(op_definitions),
        function_(function) {}

  void run() {
    for (const auto& arg : definition_.signature().input_arg()) add_arg(arg);
    function_.arg_count = function_.defs.size();
    for (const tf::NodeDef& node : definition_.node_def()) {
      places_[node.name()] = function_.defs.size();
      fill_placeholders(*function_.defs.Add() = node, attrs_);
    }
    for (tf::NodeDef& node : function_.defs) respell_inputs(node);
    add_results();
  }

 private:
  struct Range {
    int first = 0;
    int count = 0;
  };

  void add_arg(const tf::OpDef::ArgDef& arg) {
    constexpr int kMostArgs = 1 << 16;
    const std::int64_t length = arg_length(attrs_, definition_.signature(), arg);
    require(function_.defs.size() + length <= kMostArgs, "it is past the limit of ", kMostArgs,
            " arguments");
    const auto count = static_cast<int>(length);
    args_[arg.name()] = {function_.defs.size(), count};
    for (int i = 0; i < count; ++i) {
      tf::NodeDef& node = *function_.defs.Add();
      node.set_name(cat(arg.name(), "#", i));  // A node may have the name of an argument.
      node.set_op("_Arg");
    }
  }

  // `text` is "argument", "argument:index", "node:output:index" or "^node".
  std::vector<InputRef> resolve(const std::string& text) {
    const bool is_control = text.starts_with('^');
    const std::vector<std::string> parts = absl::StrSplit(text.substr(is_control ? 1 : 0), ':');
    const auto node = places_.find(parts[0]);
    const auto arg = args_.find(parts[0]);
    if (is_control && node != places_.end()) {
      return {{.node = node->second, .index = Edge::kWholeNode}};
    }
    int index = 0;
    const bool has_index = parts.size() > 1 && absl::SimpleAtoi(parts.back(), &index) && index >= 0;
    if (arg != args_.end() && (parts.size() == 1 || (parts.size() == 2 && has_index))) {
      std::vector<InputRef> inputs;
      for (int i = 0; i < arg->second.count; ++i) {
        if (has_index && i != index) continue;
        inputs.push_back(
            {.node = arg->second.first + i, .index = is_control ? Edge::kWholeNode : 0});
      }
      return inputs;
    }
    require(node != places_.end() && parts.size() > 1, "it uses ", quote(text),
            ", but has no such tensor");
    std::vector<InputRef> inputs;
    for (const int output : named_outputs_.find(function_.defs[node->second], parts[1],
                                                has_index ? std::optional(index) : std::nullopt)) {
      inputs.push_back({.node = node->second, .index = output});
    }
    return inputs;
  }

  void respell_inputs(tf::NodeDef& node) {
    google::protobuf::RepeatedPtrField<std::string> inputs;
    for (const std::string& text : node.input()) {
      for (const InputRef& input : resolve(text)) {
        inputs.Add(TensorName{function_.defs[input.node].name(), input.index}.to_string());
      }
    }
    inputs.Swap(node.mutable_input());
  }

  void add_results() {
    HashMap<std::string_view, const std::string*> returned;
    for (const tf::StringEntry& entry : definition_.ret()) returned[entry.key()] = &entry.value();
    for (const auto& arg : definition_.signature().output_arg()) {
      const auto found = returned.find(arg.name());
      require(found != returned.end() && !found->second->starts_with('^'),
              "it does not return its output ", quote(arg.name()));
      const int type =
          arg.type_attr().empty() ? arg.type() : attr_or_empty(attrs_, arg.type_attr()).type();
      for (const InputRef& result : resolve(*found->second)) {
        function_.results.push_back(result);
        function_.result_dtypes.push_back(dtype_from_proto(type));
      }
    }
    for (const tf::StringEntry& entry : definition_.control_ret()) {
      for (const InputRef& node : resolve("^" + entry.value())) {
        function_.control_results.push_back(node.node);
      }
    }
  }

  const tf::FunctionDef& definition_;
  const tf::NodeDef& attrs_;
  NamedOutputs named_outputs_;
  Function& function_;
  HashMap<std::string_view, Range> args_;
  HashMap<std::string_view, int> places_;
};

}  // namespace

void read_function(const tf::FunctionDef& definition, const tf::NodeDef& attrs,
                   const OpDefinitions* op_definitions, Function& function) {
  FunctionReader(definition, attrs, op_definitions, function).run();
}

}  // namespace kiln::io
