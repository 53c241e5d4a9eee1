// Guesses a model's inputs and outputs. A file has no mark for them, so this goes by the edges, and
// by the op and scope names that TensorFlow's Python library gives.
//
//     queue -> QueueDequeueV2 -> number -> MatMul -> scores -> PyFunc -> label
//                                                       `----> ScalarSummary
//
// Summaries, savers, initializers and the like are set aside as housekeeping. What nothing else
// consumes is a result: `label`. If Kiln cannot compute that, the search steps back to `scores`.
// The inputs are what a run of the outputs needs: `number`, if Kiln lacks the op that makes it.
#include "kiln/io/endpoints.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "runtime/graph/blocked_tensors.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/node_index.h"
#include "runtime/graph/on_demand.h"
#include "runtime/session/resolved_spec.h"

namespace kiln {
namespace {

// A set that stays quick for a million nodes.
class MarkedNodes {
 public:
  void insert(const Node* node) { index_[node] = 0; }
  bool contains(const Node* node) const { return index_.find(node) != NodeIndex::kNone; }

 private:
  NodeIndex index_;
};

// `word` is in lower case, and `text` may be in any.
bool starts_with_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(text.substr(0, word.size()), word, {},
                            [](char letter) { return absl::ascii_tolower(letter); });
}

// Whether `part` is `word`, with or without a suffix such as "_2".
bool is_numbered_word(std::string_view part, std::string_view word) {
  if (!starts_with_word(part, word)) return false;
  const std::string_view rest = part.substr(word.size());
  return rest.empty() || (rest.size() > 1 && rest[0] == '_' &&
                          rest.find_first_not_of("0123456789", 1) == std::string_view::npos);
}

bool has_housekeeping_name(std::string_view name) {
  while (true) {
    if (starts_with_word(name, "assert") || starts_with_word(name, "report_uninitialized")) {
      return true;
    }
    const std::size_t slash = name.find('/');
    if (slash == std::string_view::npos) return false;
    const std::string_view scope = name.substr(0, slash);
    if (is_numbered_word(scope, "gradients") || is_numbered_word(scope, "initializer")) return true;
    name.remove_prefix(slash + 1);
  }
}

// A placeholder for the name of a saver's file, or of an asset.
bool is_file_name(const Node& node) {
  if (!node.op->traits.feedable || node.outputs[0]->dtype != DType::kString) return false;
  const std::string_view name = std::string_view(node.name).substr(node.name.rfind('/') + 1);
  if (node.inputs.empty()) {
    return name == "saver_filename" || is_numbered_word(name, "asset_path_initializer");
  }
  return is_numbered_word(name, "const") || is_numbered_word(name, "filename");
}

// What trains, saves, checks or logs a model, and so is not part of what it computes.
bool is_housekeeping(const Node& node) {
  const std::string_view op = node.op->name;
  return node.op->traits.returns_variable || op.starts_with("Restore") || op.ends_with("Summary") ||
         op.ends_with("SummaryV2") || op.starts_with("QueueSize") ||
         op == "IsVariableInitialized" || op == "VarIsInitializedOp" ||
         has_housekeeping_name(node.name) || is_file_name(node);
}

// Such a node is an output even if another consumes it, as a loss consumes the logits.
bool is_named_as_result(const Node& node) {
  static constexpr std::array<std::string_view, 4> kWords = {"output", "predict", "logits",
                                                             "softmax"};
  if (node.name.find('/', 1) != std::string::npos) return false;
  const std::string name = absl::AsciiStrToLower(node.name);
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

bool has_output_like_op(const Node& node) {
  const std::string_view op = node.op->name;
  return !node.inputs.empty() && op != "Shape" && op != "Switch" && op != "Merge" &&
         op != "NextIteration";
}

// The nodes that compute from more than constants and variables, other than housekeeping.
MarkedNodes find_input_dependent(const std::vector<const Node*>& nodes) {
  MarkedNodes dependent;
  const auto is_dependent = [&](const Edge& input) { return dependent.contains(input.node); };
  for (const Node* node : nodes) {
    const bool depends = node->op->traits.feedable || !node->runnable() ||
                         std::ranges::any_of(node->inputs, is_dependent);
    if (depends && !is_housekeeping(*node)) dependent.insert(node);
  }
  return dependent;
}

// An imported function's nodes are in a scope with the name of its call.
bool is_inside_call(std::string_view name, const HashSet<std::string_view>& calls) {
  if (calls.empty()) return false;
  for (std::size_t slash = name.find('/', 1); slash != std::string_view::npos;
       slash = name.find('/', slash + 1)) {
    if (calls.contains(name.substr(0, slash))) return true;
  }
  return false;
}

// The tensors that the model computes and does not consume, or names as its results.
std::vector<Edge> guess_results(const std::vector<const Node*>& nodes,
                                const MarkedNodes& dependent) {
  MarkedNodes consumed;
  HashSet<std::string_view> calls;
  for (const Node* node : nodes) {
    if (is_on_demand(*node)) calls.insert(node->name);
    // A tensor that is only logged or checked is still a result; one that updates a variable is
    // not.
    if (!node->op->traits.returns_variable && is_housekeeping(*node)) continue;
    for (const Edge& input : node->inputs) consumed.insert(input.node);
    for (const Node* control : node->controls) consumed.insert(control);
  }
  std::vector<Edge> results;
  for (const Node* node : nodes) {
    if (node->region != nullptr || !dependent.contains(node) || !has_output_like_op(*node))
      continue;
    if (consumed.contains(node) && !is_named_as_result(*node)) continue;
    if (is_inside_call(node->name, calls)) continue;
    for (int i = 0; i < std::ssize(node->outputs); ++i) results.push_back({node, i});
  }
  return results;
}

// Each of `pending` that can be fetched. For one that cannot, such as a label, the last tensors
// before it that can. A tensor may come twice.
std::vector<Edge> last_fetchable(std::vector<Edge> pending, const MarkedNodes& dependent,
                                 const BlockedTensors& blocked) {
  std::vector<Edge> outputs;
  HashSet<Edge> passed;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Edge edge = pending[next];
    const Node& node = *edge.node;
    if (!dependent.contains(&node)) continue;
    if (can_feed_or_fetch(edge) && !blocked.contains(edge)) {
      if (has_output_like_op(node)) outputs.push_back(edge);
      continue;
    }
    if (!passed.insert(edge).second) continue;
    if (node.op->traits.forwards_inputs) {
      pending.push_back(node.inputs[edge.index]);
    } else if (blocked.contains(edge)) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  return outputs;
}

bool is_model_input(const Node& node) {
  return node.op->name.starts_with("Placeholder") && !node.outputs.empty() &&
         node.region == nullptr && !is_file_name(node);
}

// The inputs that `query` needs. The other placeholders among `candidates` are the unused ones.
Endpoints find_inputs(const std::shared_ptr<GraphStore>& store, const RunQuery& query,
                      const BlockedTensors& blocked, const std::vector<const Node*>& candidates) {
  const PrunedGraph needs = blocked.needs_when_fed_past(query);
  HashSet<Edge> inputs(needs.used_feeds.begin(), needs.used_feeds.end());
  for (const auto& [edge, number] : query.fed) inputs.insert(edge);
  for (const Node* node : needs.nodes) {
    if (is_model_input(*node)) inputs.insert({node, 0});
  }
  Endpoints found;
  found.inputs = outputs_as_built(store, {inputs.begin(), inputs.end()});
  for (const Node* node : candidates) {
    if (is_model_input(*node) && !inputs.contains(Edge{node, 0})) {
      found.unused_inputs.push_back(HandleAccess::output(store, {node, 0}));
    }
  }
  return found;
}

}  // namespace

Endpoints suggest_endpoints(const Graph& graph, const std::vector<Output>& results) {
  std::shared_ptr<GraphStore> store = HandleAccess::store(graph);
  std::vector<Edge> given;
  for (const Output& result : results) {
    const Resolved resolved = HandleAccess::resolve(result);
    store = join_stores(std::move(store), resolved);
    given.push_back(resolved.edge);
  }
  const std::vector<const Node*> nodes = nodes_with_graph(*store);
  const BlockedTensors blocked(*store);

  RunQuery query;
  std::vector<Output> outputs;
  HashSet<Edge> listed;
  for (const Edge& edge : given) {
    if (can_feed_or_fetch(edge) && !blocked.contains(edge) && listed.insert(edge).second) {
      query.fetches.push_back(edge);
      outputs.push_back(HandleAccess::output(store, edge));
    }
  }
  if (outputs.empty()) {
    const MarkedNodes dependent = find_input_dependent(nodes);
    query.fetches =
        last_fetchable(given.empty() ? guess_results(nodes, dependent) : given, dependent, blocked);
    outputs = outputs_as_built(store, query.fetches);
  }
  for (const Node* node : nodes) {
    const bool trains =
        node->region == nullptr && node->op->name.find("Apply") != std::string::npos;
    if (trains) query.targets.push_back(node);
  }
  Endpoints found = find_inputs(store, query, blocked, nodes);
  found.outputs = std::move(outputs);
  return found;
}

Endpoints endpoints_of(const StepSpec& run) {
  const ResolvedSpec spec(run);
  if (!spec.store) return {};
  Endpoints found = find_inputs(spec.store, spec.query, BlockedTensors(*spec.store),
                                find_needs(spec.query).nodes);
  found.outputs = run.fetches;
  return found;
}

}  // namespace kiln
