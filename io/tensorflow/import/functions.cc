#include "io/tensorflow/import/functions.h"

#include <algorithm>

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/import/function_body.h"
#include "runtime/base/stack.h"
#include "runtime/graph/region.h"

namespace kiln::io {
namespace {

constexpr std::int64_t kMostCopiedNodes = 1'000'000;

void check_node_count(std::int64_t nodes) {
  if (nodes <= kMostCopiedNodes) return;
  throw ResourceExhaustedError(
      "inlining the functions and loop conditions would pass the limit of 1 million added nodes");
}

void check_depth(int depth) {
  require_stack("import functions that are nested this deep");
  if (depth <= Region::kMaxDepth) return;
  throw ResourceExhaustedError(
      cat("its calls are past the limit of functions nested ", Region::kMaxDepth, " deep"));
}

// A SavedModel's functions for saving and restoring give only a file's name. They are large, and
// Model::saver() does their work, so they are inlined only for a program that calls them itself.
bool is_saver_function(const tf::FunctionDef& function) {
  const auto& outputs = function.signature().output_arg();
  const auto uses_checkpoint = [](const tf::NodeDef& node) {
    return node.op() == "SaveV2" || node.op() == "RestoreV2";
  };
  return outputs.size() == 1 && outputs[0].type() == tf::DT_STRING &&
         std::ranges::any_of(function.node_def(), uses_checkpoint);
}

}  // namespace

bool Function::returns_unchanged(int index) const {
  int source = results[index].node;
  while (defs[source].op() == "Identity") {
    const InputRefs& inputs = nodes->sorted().inputs[source];
    if (inputs.empty() || inputs[0].is_control()) return false;
    source = inputs[0].node;
  }
  return source == index && index < arg_count;
}

int Function::place_of(std::string_view name) {
  if (places_.empty()) {
    for (int place = 0; place < defs.size(); ++place) places_[defs[place].name()] = place;
  }
  auto found = places_.find(name);
  if (found == places_.end()) found = places_.find(cat(name, "#0"));
  return found != places_.end() ? found->second : kNoNode;
}

Functions::Functions(const NodeAdder& adder) : adder_(adder), gradients_(adder.import()) {
  if (adder.import().library == nullptr) return;
  for (const tf::FunctionDef& function : adder.import().library->function()) {
    library_[function.signature().name()] = &function;
  }
  for (const auto& gradient : adder.import().library->registered_gradients()) {
    registered_gradients_[gradient.registered_op_type()] = gradient.gradient_func();
  }
}

std::string Functions::registered_gradient(std::string_view gradient) const {
  const auto found = registered_gradients_.find(gradient);
  return found != registered_gradients_.end() ? std::string(found->second) : std::string();
}

const SavedFunction* Functions::saved(const std::string& function) const {
  const SavedFunctions& all = adder_.import().saved_functions;
  const auto found = all.find(function);
  return found != all.end() ? &found->second : nullptr;
}

std::optional<Callees> Functions::find_callees(const tf::NodeDef& def, int depth) {
  if (library_.empty()) return std::nullopt;
  std::string_view op = def.op();
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  Callees callees;
  const auto add = [&](const std::string& name, const AttrEntries& attrs) {
    const auto found = library_.find(name);
    const bool inlined =
        found != library_.end() && (callees.kind != CallKind::kCall || adder_.import().is_piece() ||
                                    !is_saver_function(*found->second));
    callees.functions.push_back(inlined ? instantiate(name, attrs, depth + 1) : nullptr);
  };
  const auto add_attrs = [&](CallKind kind, std::initializer_list<std::string_view> names) {
    callees.kind = kind;
    for (const std::string_view name : names) {
      const tf::NameAttrList& function = attr_or_empty(def, name).func();
      add(function.name(), function.attr());
    }
  };
  // BatchFunction gathers the calls of concurrent runs into one, which changes no result.
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall" || op == "BatchFunction") {
    add_attrs(CallKind::kCall, {"f"});
  } else if (op == "If") {
    add_attrs(CallKind::kIf, {"then_branch", "else_branch"});
  } else if (op == "While") {
    add_attrs(CallKind::kWhile, {"cond", "body"});
  } else if (op == "Case") {
    callees.kind = CallKind::kCase;
    for (const auto& branch : attr_or_empty(def, "branches").list().func()) {
      add(branch.name(), branch.attr());
    }
  } else if (library_.contains(def.op()) && adder_.find_op(def.op()) == nullptr) {
    add(def.op(), def.attr());
  }
  if (callees.functions.empty() || std::ranges::count(callees.functions, nullptr) > 0) {
    return std::nullopt;
  }
  return callees;
}

Function* Functions::instantiate(const std::string& name, const AttrEntries& attrs, int depth) {
  const tf::FunctionDef& definition = *library_.at(name);
  tf::NodeDef values;
  values.set_op(name);
  for (const auto& declared : definition.signature().attr()) {
    const auto given = std::ranges::find(attrs, declared.name(), &tf::AttrEntry::key);
    if (given == attrs.end() && !declared.has_default_value()) continue;
    reset_attr(values, declared.name()) =
        given != attrs.end() ? given->value() : declared.default_value();
  }
  const auto [entry, is_new] = instances_.try_emplace(values.SerializeAsString());
  if (!is_new && entry->second->height == 0) {
    throw ResourceExhaustedError(cat("function ", quote(name),
                                     " calls itself, so it is past the limit of functions nested ",
                                     Region::kMaxDepth, " deep"));
  }
  if (!is_new) return entry->second.get();
  entry->second = std::make_unique<Function>();
  Function& function = *entry->second;
  function.instance.set_name(name);
  *function.instance.mutable_attr() = values.attr();
  try {
    check_depth(depth);
    read_function(definition, values, adder_.import().definitions, function);
    check_node_count(instantiated_nodes_ += function.defs.size() + 1);
    function.nodes.emplace(function.defs, adder_, Bindings(), implied_bytes_);
  } catch (Error& error) {
    error.add_context("function " + quote(name));
    throw;
  }
  for (std::size_t i = 0; i < function.results.size(); ++i) {
    const InputRef& result = function.results[i];
    function.nodes->note_result(result.node, {result.index, function.result_dtypes[i]});
  }
  measure(function, depth);
  return &function;
}

void Functions::measure(Function& function, int depth) {
  int height = 0;
  function.inlined_size = function.defs.size() + 1;
  for (const tf::NodeDef& def : function.defs) {
    check_node_count(function.inlined_size += inlined_size(def, depth, height));
  }
  check_depth(function.height = height + 1);
}

std::int64_t Functions::inlined_size(const tf::NodeDef& def, int depth, int& height) {
  std::int64_t size = 0;
  const Callees callees = find_callees(def, depth).value_or(Callees());
  for (const Function* callee : callees.functions) {
    size += callee->inlined_size;
    height = std::max(height, callee->height);
  }
  return size;
}

void Functions::check_calls(const NodeDefs& defs) {
  for (const tf::NodeDef& def : defs) {
    try {
      int height = 0;
      count_copies(inlined_size(def, 0, height));
    } catch (Error& error) {
      error.add_context(describe(def));
      throw;
    }
  }
}

void Functions::count_copies(std::int64_t nodes) { check_node_count(copied_nodes_ += nodes); }

}  // namespace kiln::io
