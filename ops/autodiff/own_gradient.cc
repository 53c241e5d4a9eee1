#include "ops/autodiff/own_gradient.h"

#include "kiln/ops/state.h"
#include "kiln/scopes.h"
#include "ops/autodiff/gradient_context.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/unrunnable.h"

namespace kiln {
namespace {

const std::string& gradient_name(const Node& node) {
  const AttrValue* name = node.attrs.find(kGradientOpType);
  return name != nullptr && name->fits(AttrValue::Kind::kString) ? name->as_string()
                                                                 : node.op->name;
}

void build_own_gradient(GradientContext& context) {
  context.attrs().get_object<OwnGradient>(OwnGradient::kAttr)->build(context);
}

void pass_gradients_after_call(GradientContext& context) {
  const ControlDependencies after(context.graph(), {context.op()});
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i) && context.has_grad(i)) context.set(i, ops::identity(context.grad(i)));
  }
}

// Whether the gradient of `op` can be used for a node of another op, as gradient_override_map asks.
// Most gradient functions rely on their own op's shapes and attributes, and cannot.
bool gradient_applies_to(const OpDef& op, const Node& node) {
  if (op.gradient.kind == GradientRule::Kind::kNone) return true;
  if (op.inputs.size() != node.inputs.size() || node.outputs.size() != 1) return false;
  if (op.gradient.kind == GradientRule::Kind::kPassThrough || op.traits.is_custom) return true;
  // The gradients of ops such as ReluGrad are written in terms of the node's own op.
  return op.traits.elementwise && !op.traits.accumulates && !op.name.ends_with("Grad");
}

}  // namespace

GradientRule gradient_of(const Node& node, const OpRegistry& ops) {
  if (node.attrs.has(OwnGradient::kAttr)) return build_own_gradient;
  const std::string& name = gradient_name(node);
  if (name == node.op->name) {
    // The backward pass of a branch or a loop is another region, which cannot wait for the node.
    const bool waits =
        node.op->traits.forwards_inputs && node.region == nullptr && node.attrs.has(kCallWrites);
    return waits ? pass_gradients_after_call : node.op->gradient;
  }
  const OpDef* other = ops.find_for_user(name);
  return other != nullptr && gradient_applies_to(*other, node) ? other->gradient : GradientRule();
}

void throw_no_gradient(const Node& node) {
  const std::string start = cat("cannot differentiate ", node.describe(), ": ");
  if (const std::string& name = gradient_name(node); name != node.op->name) {
    throw UnimplementedError(cat(start, "its attribute ", kGradientOpType,
                                 " gives it the gradient '", printable(name),
                                 "', which the file does not define in a form that Kiln can use"));
  }
  if (node.runnable()) throw UnimplementedError(start + "the op's gradient is not written");
  if (const std::string& fault = why_unrunnable(node).fault; !fault.empty()) fail(fault);
  throw UnimplementedError(start + "Kiln does not support the op");
}

const OpDef& op_differentiated_as(const GradientContext& context) {
  const Resolved resolved = HandleAccess::resolve(context.op());
  const Node& node = *resolved.edge.node;
  const std::string& name = gradient_name(node);
  return name == node.op->name ? *node.op : *resolved.store->ops().find_for_user(name);
}

}  // namespace kiln
