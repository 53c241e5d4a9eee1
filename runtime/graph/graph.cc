// The public methods of Graph and Scratch, which are handles to a GraphStore.
#include "kiln/graph.h"

#include <algorithm>
#include <charconv>

#include "runtime/graph/change.h"
#include "runtime/graph/growth.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/name_table.h"

namespace kiln {
namespace {

// "name:1" as {"name", 1}; any other text is a name, with index 0.
std::pair<std::string_view, int> split_tensor_name(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  int index = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, index);
  if (error != std::errc() || stop != end || index < 0) return {name, 0};
  return {name.substr(0, colon), index};
}

std::vector<Variable> variables_in(const Graph& graph, std::string_view collection) {
  std::vector<Variable> variables;
  for (const Output& tensor : graph.get_collection(collection)) {
    if (variable_behind(HandleAccess::resolve(tensor).edge) != nullptr) {
      variables.emplace_back(tensor);
    }
  }
  return variables;
}

void add_item(const Graph& graph, std::string_view name, const Resolved& item, Location where) {
  const auto& store = HandleAccess::store(graph);
  Change change(
      item.edge.node->in_scratch ? item.store : store, where,
      [name] { return cat("change the collection '", name, "'"); }, Intent::kSetting);
  join_stores(store, item);
  change.add_to_collection(name, item.edge);
}

}  // namespace

Graph::Graph(std::shared_ptr<GraphStore> store) : store_(std::move(store)) {}

void Graph::finalize(Location where) const { store_->finalize(where); }
bool Graph::finalized() const { return store_->finalized(); }
std::size_t Graph::node_count() const { return store_->node_count(); }
std::size_t Graph::bytes() const { return store_->bytes(); }
void Graph::set_budget(GraphBudget budget) const { store_->set_budget(budget); }

Graph::Mark Graph::mark() const {
  Mark mark;
  mark.store_ = store_;
  mark.nodes_ = node_count();
  return mark;
}

GrowthReport Graph::growth_since(const Mark& mark) const {
  require(mark.nodes_ == 0 || mark.store_.lock() == store_, "the mark belongs to another graph");
  const auto guard = store_->lock();
  return report_on(store_->nodes(mark.nodes_));
}

Output Graph::get_tensor_by_name(std::string_view name) const {
  const auto [node_name, index] = split_tensor_name(name);
  const Node* node = store_->find(node_name);
  if (node == nullptr) {
    throw NotFoundError(cat("The name '", printable(name),
                            "' refers to a Tensor which does not exist.",
                            suggest_names(node_name, store_->root().nodes(), ":0")));
  }
  if (index >= std::ssize(node->outputs)) {
    throw NotFoundError(cat("The name '", printable(name),
                            "' refers to a Tensor which does not exist: ", node->describe(),
                            " has ", node->outputs.size(), " outputs."));
  }
  return HandleAccess::output(store_, {node, index});
}

Operation Graph::get_operation_by_name(std::string_view name) const {
  if (Operation operation = find_operation(name)) return operation;
  throw NotFoundError(
      cat("The name '", printable(name), "' refers to an Operation not in the graph.",
          suggest_names(split_tensor_name(name).first, store_->root().nodes(), "")));
}

Operation Graph::find_operation(std::string_view name) const {
  const Node* node = store_->find(name);
  return node != nullptr ? HandleAccess::operation(store_, node) : Operation();
}

std::vector<Operation> Graph::get_operations() const {
  std::vector<Operation> operations;
  for (const Node* node : store_->nodes()) {
    operations.push_back(HandleAccess::operation(store_, node));
  }
  return operations;
}

void Graph::add_to_collection(std::string_view name, const Output& tensor, Location where) const {
  add_item(*this, name, HandleAccess::resolve(tensor), where);
}

void Graph::add_to_collection(std::string_view name, const Operation& operation,
                              Location where) const {
  add_item(*this, name, HandleAccess::resolve(operation), where);
}

std::vector<Output> Graph::get_collection(std::string_view name) const {
  std::vector<Output> tensors;
  for (const Edge& item : store_->collection(name)) {
    if (item.index != Edge::kWholeNode) tensors.push_back(HandleAccess::output(store_, item));
  }
  return tensors;
}

std::vector<Operation> Graph::get_collection_ops(std::string_view name) const {
  std::vector<Operation> operations;
  for (const Edge& item : store_->collection(name)) {
    operations.push_back(HandleAccess::operation(store_, item.node));
  }
  return operations;
}

std::vector<std::string> Graph::collection_names() const { return store_->collection_names(); }

std::vector<Variable> Graph::global_variables() const {
  return variables_in(*this, collections::kGlobalVariables);
}

std::vector<Variable> Graph::local_variables() const {
  return variables_in(*this, collections::kLocalVariables);
}

std::vector<Variable> Graph::trainable_variables() const {
  return variables_in(*this, collections::kTrainableVariables);
}

void Graph::set_random_seed(std::int64_t seed, Location where) const {
  Change(*this, where, "set the random seed", Intent::kSetting).set_random_seed(seed);
}

std::optional<std::int64_t> Graph::random_seed() const { return store_->random_seed(); }

void Graph::set_warning_handler(WarningHandler handler) const {
  store_->set_warning_handler(std::move(handler));
}

Scratch::Scratch(const Graph& graph)
    : graph_(HandleAccess::graph(GraphStore::make_scratch(HandleAccess::store(graph)))) {}

Scratch::~Scratch() { HandleAccess::store(graph_)->end(); }

Output Scratch::operator()(const Output& tensor) const {
  const Resolved resolved = HandleAccess::resolve(tensor);
  return HandleAccess::output(join_stores(HandleAccess::store(graph_), resolved), resolved.edge);
}

}  // namespace kiln
