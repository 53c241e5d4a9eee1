#include "ops/control/region_gradient.h"

#include <algorithm>

#include "kiln/ops/array.h"
#include "kiln/ops/state.h"
#include "ops/autodiff/backprop.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/control/control_ops.h"
#include "ops/control/lists.h"
#include "ops/control/region_call.h"
#include "runtime/base/stack.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

[[noreturn]] void refuse_second_order() {
  throw UnimplementedError("the gradient of a branch or a loop cannot be differentiated again");
}

void infer_tape(InferContext& context) {
  context.add_output(tape_info(context.attrs().get_object<Tape>(Tape::kAttr)->edge));
}

}  // namespace

ScopeGuard reopen(const Graph& graph, const Region* region) {
  return open_scope(graph, {.clears_controls = true, .region = const_cast<Region*>(region)});
}

Output shape_of_rows(const Output& tensor, int count) {
  return ops::concat({Operand({count}), ops::slice(shape_tensor(tensor), {1}, {-1})}, 0);
}

void register_tape_op(OpRegistry& registry) {
  registry.add({.name = "_Tape",
                .inputs = {kWholeTensors},
                .traits = {.is_tape = true, .internal = true},
                .infer = infer_tape,
                .gradient = [](GradientContext&) { refuse_second_order(); }});
}

Output add_tape(Change& change, const Node& owner, Edge edge) {
  const Graph graph = HandleAccess::graph(change.store().shared_from_this());
  const ScopeGuard beside_owner = reopen(graph, owner.region);
  auto tape = std::make_shared<Tape>();
  tape->owner = &owner;
  tape->edge = edge;
  NodeSpec spec{.op = &change.store().ops().get("_Tape"),
                .name = "tape",
                .controls = {&owner},
                .attrs = {{Tape::kAttr, std::move(tape)}}};
  // Nothing reads this input. It makes a second-order gradient meet the node and be refused, where
  // it would otherwise be silently wrong.
  for (int i = 0; i < std::ssize(owner.outputs) && spec.inputs.empty(); ++i) {
    const TensorInfo& info = *owner.outputs[i];
    if (is_differentiable(info.dtype)) spec.inputs = {{&owner, i}};
  }
  return outputs_of(graph, change.add_node(std::move(spec))).front();
}

std::vector<bool> inputs_behind_gradients(const GradientContext& context, const Node& owner) {
  std::vector<bool> behind(owner.inputs.size(), true);
  if (!is_on_demand(owner)) return behind;
  std::vector<Edge> outputs;
  for (int i = 0; i < context.output_count(); ++i) {
    if (context.has_grad(i)) outputs.push_back({&owner, i});
  }
  const PrunedGraph needs = find_needs_within(owner, outputs);
  const std::size_t loop_values = regions_of(*owner.op, owner.attrs)[0]->params.size();
  for (std::size_t i = 0; i < behind.size(); ++i) {
    behind[i] = i < loop_values ? needs.has({&owner, static_cast<int>(i)})
                                : needs.used_feeds.contains(owner.inputs[i]);
  }
  // All aliases of a variable that the op writes come through one input.
  for (const int input : written_inputs(owner)) behind[input] = true;
  return behind;
}

const Node& differentiable_owner(const GradientContext& context) {
  if (context.attrs().has(kIsGradient)) refuse_second_order();
  return *HandleAccess::resolve(context.op()).edge.node;
}

GradientRegion::GradientRegion(Change& change, const Node& owner, const Region& forward)
    : change_(change),
      graph_(HandleAccess::graph(change.store().shared_from_this())),
      owner_(owner),
      forward_(forward),
      builder_(change) {
  builder_.region().forward = &forward;
  builder_.region().forward_value = [this](Edge edge) { return forward_value(edge); };
}

// An Identity or a read of a tensor from outside needs no tape: the gradient can use the outer
// tensor, and weights then stay packed. If the owner writes any variable, that tensor may have
// changed since.
Edge GradientRegion::skip_aliases(Edge edge) const {
  if (!owner_.attrs.get_ints(kUpdatedInputs).empty()) return edge;
  while (edge.node->region == &forward_) {
    const OpDef& op = *edge.node->op;
    if (!op.traits.only_forwards() && op.name != "ReadVariableOp") break;
    edge = edge.node->inputs[edge.index];
  }
  return edge;
}

// TensorFlow 1.14's optimizer takes an element of unknown rank for a vector, so say what is known.
Output GradientRegion::element_shape(const Shape& shape) {
  Output& constant = element_shapes_[cat(shape)];
  if (!constant)
    constant = ops::constant(graph_, element_shape_operand(shape), {.dtype = DType::kInt32});
  return constant;
}

Edge GradientRegion::forward_value(Edge edge) {
  require_stack("differentiate branches and loops that are nested this deep");
  const Region& here = builder_.region();
  edge = skip_aliases(edge);
  if (edge.node->region != &forward_) return as_seen_from(here.parent, edge);
  if (const auto found = forward_values_.find(edge); found != forward_values_.end())
    return found->second;

  const ScopeGuard in_this_region = reopen(graph_, &here);
  const TensorInfo& info = edge.info();
  Output value;
  if (info.value) {
    value = add_tensor(graph_, "Const", {}, {{"dtype", info.dtype}, {"value", *info.value}});
  } else {
    const Output tape = add_tape(change_, owner_, edge);
    Attrs attrs = {{"element_dtype", tape_info(edge).dtype}};
    if (info.is_list()) {
      attrs.set("_element_dtype", info.dtype).set("_element_shape", info.shape);
    }
    const Output shape = element_shape(info.is_list() ? Shape::unknown() : info.shape);
    value =
        add_tensor("TensorListGetItem", {tape, iteration_ ? Operand(iteration_) : 0, shape}, attrs);
  }
  return forward_values_[edge] = edge_in(graph_, value);
}

// A gradient may be a forward tensor itself, as the indices of rows usually are.
Output GradientRegion::seen_here(const Output& tensor) {
  if (!tensor) return tensor;
  return outputs_in(graph_, {as_seen_from(&builder_.region(), edge_in(graph_, tensor))}).front();
}

GradientRegion::Gradients GradientRegion::differentiate(const GradientContext& context,
                                                        const std::vector<Output>& result_gradients,
                                                        FunctionRef<Output(int input)> running_sum,
                                                        const std::vector<Output>& params,
                                                        const std::vector<int>& unchanged) {
  BackpropSpec spec{.xs = params, .running_sums = std::vector<Output>(params.size())};
  const std::vector<Output> results = outputs_in(graph_, forward_.results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!result_gradients[i]) continue;
    spec.ys.push_back(results[i]);
    spec.grad_ys.push_back(result_gradients[i]);
  }
  std::vector<Region::Capture> sources = forward_.captures;
  for (const int index : unchanged) sources.push_back({forward_.params[index], index});
  // The aliases of a written variable share an input, and the first of them has its running sum.
  std::map<int, std::vector<std::size_t>> xs_by_input;
  for (const auto& [edge, input, written] : sources) {
    spec.stops.push_back(outputs_in(graph_, {edge}).front());
    if (!context.needs(input)) continue;
    std::vector<std::size_t>& xs = xs_by_input[input];
    spec.running_sums.push_back(xs.empty() ? running_sum(input) : Output());
    xs.push_back(spec.xs.size());
    spec.xs.push_back(spec.stops.back());
  }
  const std::vector<Gradient> found = backpropagate(graph_, spec);

  Gradients gradients;
  for (std::size_t i = 0; i < params.size(); ++i) {
    const Gradient total = sum_gradients({found[i]}, params[i]);
    gradients.params.push_back(exists(total) ? densify(total, params[i]) : Output());
  }
  for (const auto& [input, xs] : xs_by_input) {
    std::vector<Gradient> parts;
    for (const std::size_t x : xs) parts.push_back(found[x]);
    const auto is_dense = [](const Gradient& part) { return static_cast<bool>(part.dense); };
    if (!parts[0].dense && std::ranges::any_of(parts, is_dense)) {
      parts[0].dense = spec.running_sums[xs[0]];
    }
    const auto [dense, rows] = sum_by_kind(parts, spec.xs[xs[0]]);
    if (!dense && !rows.values) continue;
    gradients.inputs[input] = {seen_here(dense),
                               {seen_here(rows.values), seen_here(rows.indices), {}}};
  }
  return gradients;
}

}  // namespace kiln
