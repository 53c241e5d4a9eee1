#include "ops/autodiff/backprop.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/autodiff/own_gradient.h"
#include "ops/common/builder.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

using EdgeSet = HashSet<Edge>;

Edge edge_of(const Output& tensor) { return HandleAccess::resolve(tensor).edge; }

EdgeSet edges_of(const std::vector<Output>& tensors) {
  EdgeSet edges;
  for (const Output& tensor : tensors) edges.insert(edge_of(tensor));
  return edges;
}

// A dtype that no Tensor holds, such as a variant or an unknown one, may have floats inside. The
// path is followed through it, so that an op that Kiln cannot differentiate is an error, and not a
// gradient that silently lacks a term.
bool carries_gradient(Edge edge) {
  return is_differentiable(edge.info().dtype) || !is_supported(edge.info().dtype);
}

// Whether it is one of Kiln's own ops, and takes or gives strings.
bool converts_strings(const Node& node) {
  if (!node.runnable() || node.op->traits.is_custom) return false;
  return (!node.inputs.empty() && node.inputs[0].info().dtype == DType::kString) ||
         (!node.outputs.empty() && node.outputs[0]->dtype == DType::kString);
}

// The nodes that the ys depend on through the edges to `follow`, in the order they were built.
// Those from before the oldest x cannot depend on any, and are left out.
std::vector<const Node*> ancestors(const BackpropSpec& spec, FunctionRef<bool(Edge)> follow) {
  std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
  for (const Output& x : spec.xs) oldest = std::min(oldest, edge_of(x).node->serial);

  std::vector<const Node*> nodes;
  HashSet<const Node*> seen;
  const auto visit = [&](Edge edge) {
    if (edge.node->serial > oldest && follow(edge) && seen.insert(edge.node).second) {
      nodes.push_back(edge.node);
    }
  };
  for (const Output& y : spec.ys) visit(edge_of(y));
  for (std::size_t next = 0; next < nodes.size();) {
    for (const Edge input : nodes[next++]->inputs) visit(input);
  }
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

void check_fits(const Output& gradient, const TensorInfo& tensor, const std::string& what) {
  const TensorInfo& given = edge_of(gradient).info();  // For a list, that of its elements.
  require(given.dtype == tensor.dtype && given.shape.is_compatible_with(tensor.shape), what, " is ",
          given.dtype, " ", given.shape, ", but must be ", tensor.dtype, " ", tensor.shape);
}

class Backprop {
 public:
  Backprop(const Graph& graph, const BackpropSpec& spec)
      : graph_(graph),
        store_(HandleAccess::store(graph)),
        prefix_(store_->scopes().current().name_prefix),
        spec_(spec),
        xs_(edges_of(spec.xs)),
        stops_(edges_of(spec.stops)) {
    for (std::size_t i = 0; i < spec.running_sums.size(); ++i) {
      if (spec.running_sums[i]) running_sums_[edge_of(spec.xs[i])] = spec.running_sums[i];
    }
  }

  std::vector<Gradient> run() {
    refuse_paths_through_strings();
    const std::vector<const Node*> path = find_path();
    add_initial_gradients();
    // Newest first, so that a node comes after all its consumers, and the gradient nodes for one
    // branch of the graph are added together.
    for (auto node = path.rbegin(); node != path.rend(); ++node) differentiate(**node);
    std::vector<Gradient> results;
    for (std::size_t i = 0; i < spec_.xs.size(); ++i) {
      results.push_back(spec_.running_sums.empty() ? total(edge_of(spec_.xs[i])) : region_total(i));
    }
    return results;
  }

 private:
  // An op that encodes floats as strings, or decodes them, has no gradient written. Strings carry
  // none, so without this check the result would silently lack a term.
  void refuse_paths_through_strings() const {
    bool found_strings = false;
    const auto open = [&](Edge edge) {
      const bool is_string = edge.info().dtype == DType::kString;
      found_strings |= is_string;
      return (is_string || carries_gradient(edge)) && !stops_.contains(edge);
    };
    const std::vector<const Node*> nodes = ancestors(spec_, open);
    if (!found_strings) return;
    HashSet<const Node*> reached;
    const auto is_reached = [&](Edge edge) {
      return (xs_.contains(edge) && carries_gradient(edge)) ||
             (open(edge) && reached.contains(edge.node));
    };
    for (const Node* node : nodes) {
      const GradientRule::Kind kind = gradient_of(*node, store_->ops()).kind;
      if (kind == GradientRule::Kind::kNone || std::ranges::none_of(node->inputs, is_reached)) {
        continue;
      }
      if (kind == GradientRule::Kind::kNotWritten && converts_strings(*node)) {
        throw_no_gradient(*node);
      }
      reached.insert(node);
    }
  }

  // The nodes through which a gradient can flow from a y to an x.
  std::vector<const Node*> find_path() {
    std::vector<const Node*> path;
    const auto open = [&](Edge edge) { return carries_gradient(edge) && !stops_.contains(edge); };
    for (const Node* node : ancestors(spec_, open)) {
      if (gradient_of(*node, store_->ops()).kind == GradientRule::Kind::kNone) continue;
      if (std::ranges::none_of(node->inputs, [&](Edge input) { return wanted(input); })) continue;
      on_path_.insert(node);
      path.push_back(node);
      note_aliases(*node);
    }
    return path;
  }

  void note_aliases(const Node& node) {
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const Edge output{&node, i};
      const Edge input = passes_gradient_to(output, store_->ops());
      if (input.node == nullptr) return;
      if (xs_.contains(output) || stops_.contains(output) || !carries_gradient(output)) continue;
      const Edge source = source_of(input);
      sources_[output] = source;
    }
  }

  // The edge that collects this one's parts. An alias has no sum of its own, so that slices and
  // rows reach the tensor behind it as they are.
  Edge source_of(Edge edge) const {
    const auto found = sources_.find(edge);
    return found != sources_.end() ? found->second : edge;
  }

  // Whether the edge is an x, or a gradient can flow from it to one.
  bool wanted(Edge edge) const {
    edge = source_of(edge);
    return carries_gradient(edge) &&
           (xs_.contains(edge) || (on_path_.contains(edge.node) && !stops_.contains(edge)));
  }

  void add_initial_gradients() {
    require(spec_.grad_ys.empty() || spec_.grad_ys.size() == spec_.ys.size(), "there are ",
            spec_.ys.size(), " ys but ", spec_.grad_ys.size(), " grad_ys");
    for (std::size_t i = 0; i < spec_.ys.size(); ++i) {
      const Edge y = edge_of(spec_.ys[i]);
      const Output given = spec_.grad_ys.empty() ? Output() : spec_.grad_ys[i];
      if (given) check_fits(given, y.info(), cat("grad_ys[", i, "], for '", y.name(), "',"));
      if (wanted(y)) add_part({given ? given : unit_gradient(spec_.ys[i]), {}}, y);
    }
  }

  // The sum of the edge's parts. Call it only once every consumer of the edge has given its part.
  Gradient total(Edge edge) {
    const auto found = parts_.find(edge);
    if (found == parts_.end()) return {};
    found->second = {sum_gradients(found->second, HandleAccess::output(store_, edge))};
    return found->second[0];
  }

  // See BackpropSpec::running_sums.
  Gradient region_total(std::size_t x) {
    const Edge edge = edge_of(spec_.xs[x]);
    std::vector<Gradient>& parts = parts_[edge];
    if (const auto sum = running_sums_.find(edge); sum != running_sums_.end()) {
      const auto is_dense = [](const Gradient& part) { return static_cast<bool>(part.dense); };
      if (sum->second != spec_.running_sums[x] || std::ranges::any_of(parts, is_dense)) {
        parts.insert(parts.begin(), {sum->second, {}});
      }
    }
    return sum_by_kind(parts, spec_.xs[x]);
  }

  void differentiate(const Node& node) {
    const ScopeGuard names = open_scope(graph_, {.name_prefix = prefix_ + node.name + "_grad/"});
    std::vector<Gradient> incoming;
    for (int i = 0; i < static_cast<int>(node.outputs.size()); ++i) {
      incoming.push_back(stops_.contains(Edge{&node, i}) ? Gradient() : total({&node, i}));
    }
    if (std::ranges::none_of(incoming, exists)) return;
    if (passes_gradient_to({&node, 0}, store_->ops()).node == nullptr) {
      return call_gradient_function(node, gradient_of(node, store_->ops()).function, incoming);
    }
    for (int i = 0; i < std::ssize(incoming); ++i) {
      const Edge input = passes_gradient_to({&node, i}, store_->ops());
      if (input.node != nullptr && wanted(input)) add_part(incoming[i], input);
    }
  }

  // Each sum goes to one input only, even if several are aliases of its x.
  std::map<int, Output> lend_running_sums(const Node& node) {
    std::map<int, Output> lent;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const auto sum = running_sums_.find(source_of(node.inputs[i]));
      if (sum != running_sums_.end() && sum->second) lent[i] = std::exchange(sum->second, {});
    }
    return lent;
  }

  void call_gradient_function(const Node& node, GradientFn function,
                              const std::vector<Gradient>& incoming) {
    if (function == nullptr) throw_no_gradient(node);

    std::vector<bool> needed;
    for (const Edge input : node.inputs) needed.push_back(wanted(input));
    const Operation operation = HandleAccess::operation(store_, &node);
    std::vector<Output> dense;
    for (const Gradient& gradient : incoming) {
      const Output output = operation.output(static_cast<int>(dense.size()));
      dense.push_back(exists(gradient) ? densify(gradient, output) : Output());
    }
    BackpropContext context(operation, std::move(dense), needed);
    if (node.op->traits.has_regions) context.running_sums = lend_running_sums(node);
    try {
      function(context);
      for (const auto& [input, sum] : context.running_sums) {
        running_sums_[source_of(node.inputs[input])] = sum;
      }
      for (std::size_t i = 0; i < needed.size(); ++i) {
        if (needed[i]) add_part(context.input_gradients()[i], node.inputs[i]);
      }
    } catch (Error& error) {
      error.add_context("the gradient of " + node.describe());
      throw;
    }
  }

  void add_part(Gradient gradient, Edge input) {
    input = source_of(input);
    if (gradient.dense) {
      const TensorInfo& info = input.info();
      check_fits(gradient.dense, info, cat("the gradient for '", input.name(), "'"));
      // The next gradient function may count on the rank that its op's output has.
      if (!info.is_list() && info.shape.has_rank() && !gradient.dense.shape().has_rank()) {
        gradient.dense = add_tensor("EnsureShape", {gradient.dense}, {{"shape", info.shape}});
      }
    }
    if (exists(gradient)) parts_[input].push_back(std::move(gradient));
  }

  const Graph& graph_;
  const std::shared_ptr<GraphStore>& store_;
  const std::string prefix_;
  const BackpropSpec& spec_;
  const EdgeSet xs_;
  const EdgeSet stops_;
  HashSet<const Node*> on_path_;
  HashMap<Edge, Edge> sources_;  // Of the aliases on the path.
  HashMap<Edge, std::vector<Gradient>> parts_;
  HashMap<Edge, Output> running_sums_;
};

// What keeps a gradient from flowing back through `edge` to its node's inputs; or nothing.
std::string obstacle(Edge edge, const EdgeSet& stops, const OpRegistry& ops) {
  if (stops.contains(edge)) return cat("'", edge.name(), "' is among the stop_gradients");
  if (gradient_of(*edge.node, ops).kind == GradientRule::Kind::kNone) {
    return edge.node->describe() + " has no gradient";
  }
  if (carries_gradient(edge)) return {};
  return cat(edge.node->describe(), " gives ", edge.info().dtype, ", which has no gradient");
}

}  // namespace

Edge passes_gradient_to(Edge edge, const OpRegistry& ops) {
  const Node& node = *edge.node;
  const GradientRule rule = gradient_of(node, ops);
  if (rule.kind == GradientRule::Kind::kPassThrough)
    return edge.index == 0 ? node.inputs[0] : Edge();
  const bool is_identity = node.op->traits.forwards_inputs && rule.function != nullptr &&
                           rule.function == node.op->gradient.function;
  return is_identity ? node.inputs[edge.index] : Edge();
}

std::vector<Gradient> backpropagate(const Graph& graph, const BackpropSpec& spec) {
  return Backprop(graph, spec).run();
}

std::string explain_unconnected(const BackpropSpec& spec, const Output& x) {
  if (!is_differentiable(x.dtype())) return cat("it is ", x.dtype(), ", which has no gradient");
  const Edge start = edge_of(x);
  const EdgeSet stops = edges_of(spec.stops);
  const OpRegistry& ops = HandleAccess::resolve(x).store->ops();
  // For each node that depends on x, the first obstacle on some path from there.
  HashMap<const Node*, Edge> blocked_at;
  const auto depends = [&](Edge edge) { return edge == start || blocked_at.contains(edge.node); };
  const auto first_obstacle = [&](Edge edge) {
    if (edge == start) return Edge();
    const Edge earlier = blocked_at.at(edge.node);
    return earlier.node != nullptr || obstacle(edge, stops, ops).empty() ? earlier : edge;
  };
  for (const Node* node : ancestors(spec, [](Edge /*edge*/) { return true; })) {
    const auto* const input = std::ranges::find_if(node->inputs, depends);
    if (input != node->inputs.end()) blocked_at.emplace(node, first_obstacle(*input));
  }
  for (const Output& y : spec.ys) {
    if (!depends(edge_of(y))) continue;
    const Edge found = first_obstacle(edge_of(y));
    return found.node != nullptr ? obstacle(found, stops, ops)
                                 : "it feeds only inputs that have no gradient";
  }
  return "the result does not depend on it";
}

}  // namespace kiln
