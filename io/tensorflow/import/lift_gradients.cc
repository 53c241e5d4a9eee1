// Nodes whose gradients a SavedModel holds as functions, as it does for tf.custom_gradient.
//
// Such a node names its gradient in the attribute "_gradient_op_type". It is added as
// "NAME/forward", and its outputs go through an IdentityN that carries the function; see
// function_gradient.h. The function may capture tensors of the functions around the node, which are
// found here.

#include <algorithm>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/import/functions.h"
#include "io/tensorflow/import/lifter.h"
#include "ops/autodiff/own_gradient.h"

namespace kiln::io {

// A tensor of the function that this call inlines. No node if it is not there, or not yet.
Edge Lifter::tensor_named(std::string_view name) const {
  const TensorName tensor = TensorName::parse(name);
  const int place = call_->function->place_of(tensor.node);
  if (place == kNoNode || tensor.index < 0) return {};
  const Added& added = added_[place];
  if (tensor.index < std::ssize(added.outputs)) return added.outputs[tensor.index];
  const bool exists = added.named != nullptr && tensor.index < std::ssize(added.named->outputs);
  return exists ? Edge{added.named, tensor.index} : Edge{};
}

// What a gradient function captured is in the function around it, or in one of that one's callers.
Edge Lifter::find_capture(const SavedFunction::Capture& capture) const {
  for (const Lifter* lifter = this; lifter->call_ != nullptr; lifter = lifter->call_->caller) {
    const Call& call = *lifter->call_;
    const std::string& name = call.function->instance.name();
    if (!capture.tensor.empty() && name == capture.function) {
      return lifter->tensor_named(capture.tensor);
    }
    const SavedFunction* saved = functions_.saved(name);
    if (saved == nullptr || saved->captures.size() > call.args.size()) continue;
    const auto same =
        std::ranges::find(saved->captures, capture.object, &SavedFunction::Capture::object);
    if (same != saved->captures.end()) {
      return call.args.last(saved->captures.size())[same - saved->captures.begin()];
    }
  }
  return {};
}

// Null if the file has no such function, or does not say how to call it. The node is then added as
// it is, and refuses to be differentiated.
const Node* Lifter::add_with_saved_gradient(int place, const Site& site) {
  const std::string& gradient = attr_or_empty(list_.def(place), kGradientOpType).s();
  if (gradient.empty() || adder_.find_op(gradient) != nullptr) return nullptr;
  GradientCall call;
  call.function.set_name(functions_.registered_gradient(gradient));
  const SavedFunction* saved = functions_.saved(call.function.name());
  if (saved == nullptr || saved->gives_tensor.size() != site.inputs.size()) return nullptr;
  std::vector<Edge> captures;
  for (const SavedFunction::Capture& capture : saved->captures) {
    captures.push_back(find_capture(capture));
    if (captures.back().node == nullptr) return nullptr;
  }

  Site forward_site = site.part("forward", site.inputs);
  forward_site.controls = site.controls;
  const Node* forward = add_as_it_is(place, forward_site);
  const auto count = static_cast<int>(forward->outputs.size());
  std::vector<Edge> outputs;
  for (int i = 0; i < count; ++i) {
    outputs.push_back({forward, i});
    call.arguments.push_back(GradientCall::gradient_of(i));
  }
  std::vector<Edge> others = site.inputs;
  for (int i = 0; i < std::ssize(others); ++i) {
    if (saved->gives_tensor[i]) call.results.push_back(count + i);
  }
  for (const Edge& capture : captures) {
    call.arguments.push_back(count + std::ssize(others));
    others.push_back(capture);
  }
  Site named = site;
  named.inputs = functions_.gradients().add(adder_, site, call, outputs, others);
  named.controls = {forward};
  return adder_.add_identity(named);
}

}  // namespace kiln::io
