#include "tools/kiln/endpoints.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "runtime/graph/on_demand.h"
#include "tools/kiln/reach.h"

namespace kiln::cli {
namespace {

using NodeSet = HashSet<const Node*>;

bool name_has(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = absl::AsciiStrToLower(cat("/", without_suffixes(name)));
  return std::ranges::any_of(
      words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

// What trains, saves, checks or logs a model, and so is not part of what it computes.
bool is_upkeep(const Node& node) {
  const std::string& op = node.op->name;
  return node.op->traits.returns_variable || op.starts_with("Restore") || op.ends_with("Summary") ||
         op.starts_with("QueueSize") || op == "IsVariableInitialized" ||
         op == "VarIsInitializedOp" ||
         name_has(node.name, {"/gradients/", "/initializer/", "/report_uninitialized", "/assert"});
}

bool could_be_output(const Node& node) {
  const std::string& op = node.op->name;
  return !node.inputs.empty() && !is_upkeep(node) && op != "Shape" && op != "Switch" &&
         op != "Merge" && op != "NextIteration";
}

// The nodes that compute from more than constants and variables.
NodeSet find_computed(const Nodes& nodes) {
  NodeSet computed;
  const auto is_computed = [&](const Edge& input) { return computed.contains(input.node); };
  for (const Node* node : nodes) {
    if (is_upkeep(*node)) continue;
    if (node->op->traits.feedable || !node->runnable() ||
        std::ranges::any_of(node->inputs, is_computed)) {
      computed.insert(node);
    }
  }
  return computed;
}

// Whether one of the scopes of `name` is among `callers`.
bool is_in_call(std::string_view name, const HashSet<std::string_view>& callers) {
  for (name = scope_of(name); !name.empty(); name = scope_of(name)) {
    if (callers.contains(name)) return true;
  }
  return false;
}

// The tensors that the model computes and does not consume, or names as its results.
std::vector<Edge> find_results(const Nodes& nodes, const NodeSet& computed) {
  NodeSet consumed;
  HashSet<std::string_view> callers;  // A function's unused nodes are no results.
  for (const Node* node : nodes) {
    if (is_on_demand(*node)) callers.insert(node->name);
    if (is_upkeep(*node) && !node->op->traits.returns_variable) continue;
    for (const Edge& input : node->inputs) consumed.insert(input.node);
    consumed.insert(node->controls.begin(), node->controls.end());
  }
  std::vector<Edge> results;
  for (const Node* node : nodes) {
    if (node->region != nullptr || !computed.contains(node) || !could_be_output(*node)) continue;
    const bool named_as_result = scope_of(node->name).empty() &&
                                 name_has(node->name, {"output", "predict", "logits", "softmax"});
    if ((consumed.contains(node) && !named_as_result) || is_in_call(node->name, callers)) continue;
    for (int i = 0; i < std::ssize(node->outputs); ++i) results.push_back({node, i});
  }
  return results;
}

void sort_as_built(std::vector<Edge>& edges) {
  std::ranges::sort(edges, {},
                    [](const Edge& edge) { return std::pair(edge.node->serial, edge.index); });
}

// The results. For one that cannot be fetched, such as a label, the last tensors before it that
// can.
std::vector<Edge> last_fetchable(std::vector<Edge> pending, const NodeSet& computed,
                                 const Reach& reach) {
  std::vector<Edge> outputs;
  HashSet<Edge> seen;
  while (!pending.empty()) {
    const Edge edge = pending.back();
    pending.pop_back();
    const Node& node = *edge.node;
    if (!computed.contains(&node) || !seen.insert(edge).second) continue;
    if (can_feed_or_fetch(edge) && !reach.is_blocked(edge)) {
      if (could_be_output(node)) outputs.push_back(edge);
    } else if (node.op->traits.forwards_inputs) {
      pending.push_back(node.inputs[edge.index]);
    } else if (reach.is_blocked(edge)) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  sort_as_built(outputs);
  return outputs;
}

bool is_placeholder(const Node& node) {
  const std::string& op = node.op->name;
  if (!op.starts_with("Placeholder") || node.outputs.empty() || node.region != nullptr)
    return false;
  const bool is_filename = node.outputs[0]->dtype == DType::kString &&
                           (op != "Placeholder" || node.name.ends_with("saver_filename"));
  return !is_filename;
}

// Fills in the inputs that `roots` need. The other placeholders of `nodes` are unused.
void find_inputs(const Nodes& nodes, const Reach& reach, std::vector<Edge> roots,
                 std::vector<Edge> fed, Endpoints& found) {
  std::erase_if(roots, [&](const Edge& root) { return reach.is_blocked(root); });
  HashSet<Edge> inputs(fed.begin(), fed.end());
  fed.insert(fed.end(), reach.ways_past().begin(), reach.ways_past().end());
  const PrunedGraph needs = needs_of_run(roots, fed);
  inputs.insert(needs.used_feeds.begin(), needs.used_feeds.end());
  for (const Node* node : needs.nodes) {
    if (is_placeholder(*node)) inputs.insert({node, 0});
  }
  found.inputs.assign(inputs.begin(), inputs.end());
  sort_as_built(found.inputs);
  for (const Node* node : nodes) {
    if (is_placeholder(*node) && !inputs.contains(Edge{node, 0})) {
      found.unused_inputs.push_back({node, 0});
    }
  }
}

}  // namespace

Endpoints suggest_endpoints(const Nodes& nodes, const std::vector<Edge>& declared) {
  const Reach reach(nodes);
  Endpoints found;
  HashSet<Edge> listed;
  for (const Edge& edge : declared) {
    if (can_feed_or_fetch(edge) && !reach.is_blocked(edge) && listed.insert(edge).second) {
      found.outputs.push_back(edge);
    }
  }
  if (found.outputs.empty()) {
    const NodeSet computed = find_computed(nodes);
    found.outputs = last_fetchable(declared.empty() ? find_results(nodes, computed) : declared,
                                   computed, reach);
  }
  std::vector<Edge> roots = found.outputs;
  for (const Node* node : nodes) {
    const bool trains =
        node->region == nullptr && node->op->name.find("Apply") != std::string::npos;
    if (trains) roots.push_back({node, Edge::kWholeNode});
  }
  find_inputs(nodes, reach, std::move(roots), {}, found);
  return found;
}

Endpoints endpoints_of_run(const Nodes& nodes, const std::vector<Edge>& fetched,
                           const std::vector<Edge>& fed) {
  Endpoints found;
  found.outputs = fetched;
  find_inputs(needs_of_run(fetched, fed).nodes, Reach(nodes), fetched, fed, found);
  return found;
}

}  // namespace kiln::cli
