#include "io/tensorflow/import/function_gradient.h"

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/special_forms.h"
#include "io/tensorflow/import/import_nodes.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/own_gradient.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln::io {
namespace {

constexpr const char* kGradientArguments = "_kiln_gradient_arguments";
constexpr const char* kGradientResults = "_kiln_gradient_results";

int checked_input(const GradientContext& context, std::int64_t index) {
  require(index >= 0 && index < context.input_count(), "its gradient refers to input ", index,
          ", which it lacks");
  return static_cast<int>(index);
}

Edge gradient_argument(GradientContext& context, std::int64_t argument) {
  const bool is_value = argument >= 0;
  const int index =
      checked_input(context, is_value ? argument : GradientCall::gradient_of(argument));
  const Edge input = HandleAccess::resolve(context.input(index)).edge;
  if (is_value || !can_be_computed(input)) return input;
  return HandleAccess::resolve(context.grad(index)).edge;
}

class InlinedGradient : public OwnGradient {
 public:
  InlinedGradient(std::string_view source, std::string library)
      : source_(source), library_(std::move(library)) {}

  // Imports a graph of one node, which calls the function.
  void build(GradientContext& context) const override {
    tf::FunctionDefLibrary library;
    parse_binary(library_, library);
    NodeDefs defs;
    tf::NodeDef& call = *defs.Add();
    call.set_name("call");
    call.set_op("PartitionedCall");
    set_attr(call, "f", *context.attrs().find(kGradientFunction));
    Bindings bindings;
    for (const std::int64_t argument : context.attrs().get_ints(kGradientArguments)) {
      call.add_input(cat("argument:", call.input_size()));
      bindings[*call.input().rbegin()] = gradient_argument(context, argument);
    }

    Change change(context.graph(), Location::here(), "add a gradient");
    const std::string prefix = change.store().scopes().current().name_prefix;
    const NodeImport import{
        .source = source_, .prefix = prefix, .bindings = std::move(bindings), .library = &library};
    const Node* node = import_nodes(change, defs, import).find("call");

    const std::vector<std::int64_t>& results = context.attrs().get_ints(kGradientResults);
    require(node->outputs.size() == results.size(), "its gradient function gives ",
            node->outputs.size(), " results for ", results.size(), " inputs");
    for (int i = 0; i < std::ssize(results); ++i) {
      context.set(checked_input(context, results[i]),
                  HandleAccess::output(change.store().shared_from_this(), {node, i}));
    }
  }

  std::size_t bytes() const override { return sizeof(*this) + source_.size() + library_.size(); }

 private:
  std::string source_;
  std::string library_;  // Serialized, which is far smaller.
};

}  // namespace

FunctionGradients::FunctionGradients(const NodeImport& import) : source_(import.source) {
  if (import.library == nullptr) return;
  for (const auto& function : import.library->function()) {
    functions_[function.signature().name()] = &function;
  }
  for (const auto& gradient : import.library->gradient()) {
    gradients_[gradient.function_name()] = &gradient;
  }
}

const std::string* FunctionGradients::gradient_of(std::string_view function) const {
  const auto found = gradients_.find(function);
  return found != gradients_.end() ? &found->second->gradient_func() : nullptr;
}

std::vector<Edge> FunctionGradients::add(NodeAdder& adder, const Site& site,
                                         const GradientCall& call, const std::vector<Edge>& outputs,
                                         const std::vector<Edge>& others) {
  tf::AttrValue function;
  *function.mutable_func() = call.function;
  // TensorFlow knows no gradient of this name, so it refuses to differentiate an export wrongly.
  Attrs attrs = {{kGradientOpType, call.function.name()},
                 {kGradientFunction, attr_from_proto(function)},
                 {kGradientArguments, call.arguments},
                 {kGradientResults, call.results},
                 {kOnDemand, true}};
  attach(attrs);
  Site own = site.part("own_gradient", outputs);
  own.inputs.insert(own.inputs.end(), others.begin(), others.end());
  const Node* node = adder.add_op("IdentityN", own, std::move(attrs));
  std::vector<Edge> passed;
  for (int i = 0; i < std::ssize(outputs); ++i) passed.push_back({node, i});
  return passed;
}

void FunctionGradients::attach(Attrs& attrs) {
  const AttrValue* function = attrs.find(kGradientFunction);
  if (function == nullptr) return;
  tf::AttrValue value;
  attr_to_proto(*function, value);
  const std::string& name = value.func().name();
  if (!functions_.contains(name)) return;
  std::shared_ptr<const AttrObject>& gradient = made_[name];
  if (!gradient) gradient = std::make_shared<InlinedGradient>(source_, needed_functions(name));
  attrs.set(OwnGradient::kAttr, gradient);
}

// A library with the function, and all that it calls.
std::string FunctionGradients::needed_functions(const std::string& name) const {
  tf::FunctionDefLibrary library;
  HashSet<std::string_view> seen;
  for (std::vector<std::string_view> pending = {name}; !pending.empty();) {
    const auto function = functions_.find(pending.back());
    pending.pop_back();
    if (function == functions_.end() || !seen.insert(function->first).second) continue;
    *library.add_function() = *function->second;
    if (const auto gradient = gradients_.find(function->first); gradient != gradients_.end()) {
      *library.add_gradient() = *gradient->second;
      pending.emplace_back(gradient->second->gradient_func());
    }
    for (const tf::NodeDef& node : function->second->node_def()) {
      pending.emplace_back(node.op());
      for (const tf::AttrEntry& attr : node.attr()) {
        if (attr.value().has_func()) pending.emplace_back(attr.value().func().name());
        for (const auto& listed : attr.value().list().func()) pending.emplace_back(listed.name());
      }
    }
  }
  return library.SerializeAsString();
}

}  // namespace kiln::io
