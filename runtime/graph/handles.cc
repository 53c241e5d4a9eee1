#include "kiln/handles.h"

#include <ostream>

#include "runtime/graph/handle_access.h"
#include "runtime/graph/region.h"
#include "runtime/graph/tables.h"

namespace kiln {

Resolved HandleAccess::resolve(const Operation& operation) {
  if (!operation) throw FailedPreconditionError("the handle is empty: it refers to no node");
  std::shared_ptr<GraphStore> store = operation.store_.lock();
  if (!store || store->ended()) {
    throw FailedPreconditionError(
        "the handle's graph is gone, or its Scratch has ended. A handle keeps neither alive: hold "
        "the Graph, or a Session on it, for as long as you use its handles");
  }
  const Node* node = store->node(operation.id_, operation.serial_);
  if (node == nullptr) {
    throw FailedPreconditionError("the handle's node was part of a change that failed");
  }
  return {std::move(store), {node, Edge::kWholeNode}};
}

Resolved HandleAccess::resolve(const Output& output) {
  Resolved resolved = resolve(output.op_);
  resolved.edge.index = output.index_;
  return resolved;
}

Operation HandleAccess::operation(const std::shared_ptr<GraphStore>& store, const Node* node) {
  Operation operation;
  operation.store_ = store;
  operation.serial_ = node->serial;
  operation.id_ = node->id;
  return operation;
}

Output HandleAccess::output(const std::shared_ptr<GraphStore>& store, Edge edge) {
  Output output;
  output.op_ = operation(store, edge.node);
  output.index_ = edge.index;
  return output;
}

std::shared_ptr<GraphStore> join_stores(std::shared_ptr<GraphStore> current, const Resolved& next) {
  if (!current) return next.store;
  if (&current->root() != &next.store->root()) {
    fail(next.edge.node->describe(), " belongs to another graph");
  }
  if (current == next.store || !next.store->is_scratch()) return current;
  if (current->is_scratch()) fail(next.edge.node->describe(), " belongs to another Scratch");
  return next.store;
}

Operation::Operation(const Output& output) : Operation(output.op()) {}

std::string Operation::name() const { return HandleAccess::resolve(*this).edge.node->name; }
std::string Operation::type() const { return HandleAccess::resolve(*this).edge.node->op->name; }
Location Operation::location() const { return HandleAccess::resolve(*this).edge.node->location(); }
Graph Operation::graph() const { return HandleAccess::graph(HandleAccess::resolve(*this).store); }
std::size_t Operation::position() const { return HandleAccess::resolve(*this).edge.node->id; }
std::size_t Operation::bytes() const { return HandleAccess::resolve(*this).edge.node->bytes; }
bool Operation::runnable() const { return HandleAccess::resolve(*this).edge.node->runnable(); }

bool Operation::is_variable() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  return edge.node->op->traits.is_variable && !is_table(*edge.node);
}

std::string Operation::file() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  return edge.node->source() != nullptr ? *edge.node->source() : std::string();
}

std::string Operation::why_not_runnable() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  if (edge.node->runnable()) return {};
  const std::string& reason = unsupported_reason(*edge.node);
  return printable(cat("Kiln cannot run ", edge.node->op->name, reason.empty() ? "" : " ", reason));
}

int Operation::depth() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  return edge.node->region != nullptr ? edge.node->region->depth : 0;
}

Operation Operation::owner() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  const Region* region = edge.node->region;
  if (region == nullptr) return {};
  for (const Node* node : (region->in_scratch ? *store : store->root()).nodes()) {
    if (!node->op->traits.has_regions) continue;
    for (const auto& owned : regions_of(*node->op, node->attrs)) {
      if (owned.get() == region) return HandleAccess::operation(store, node);
    }
  }
  return {};
}

std::vector<Output> Operation::inputs() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  std::vector<Output> inputs;
  inputs.reserve(edge.node->inputs.size());
  for (const Edge& input : edge.node->inputs) inputs.push_back(HandleAccess::output(store, input));
  return inputs;
}

std::vector<Operation> Operation::control_inputs() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  std::vector<Operation> controls;
  controls.reserve(edge.node->controls.size());
  for (const Node* node : edge.node->controls) {
    controls.push_back(HandleAccess::operation(store, node));
  }
  return controls;
}

std::vector<Output> Operation::outputs() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  std::vector<Output> outputs;
  outputs.reserve(edge.node->outputs.size());
  for (int i = 0; i < std::ssize(edge.node->outputs); ++i) {
    outputs.push_back(HandleAccess::output(store, {edge.node, i}));
  }
  return outputs;
}

Output Operation::output(int index) const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  if (index < 0 || index >= std::ssize(edge.node->outputs)) {
    throw OutOfRangeError(cat(edge.node->describe(), " has ", edge.node->outputs.size(),
                              " outputs, so none at index ", index));
  }
  return HandleAccess::output(store, {edge.node, index});
}

bool Operation::operator==(const Operation& other) const {
  if (serial_ != other.serial_) return false;
  if (!store_.owner_before(other.store_) && !other.store_.owner_before(store_)) return true;
  const auto mine = store_.lock();
  const auto theirs = other.store_.lock();
  return mine && theirs && &mine->root() == &theirs->root();
}

std::string Output::name() const { return HandleAccess::resolve(*this).edge.name(); }
Graph Output::graph() const { return op_.graph(); }

DType Output::dtype() const {
  const Resolved resolved = HandleAccess::resolve(*this);
  const TensorInfo& info = resolved.edge.info();
  return info.is_list() ? DType::kVariant : info.dtype;
}

Shape Output::shape() const {
  const Resolved resolved = HandleAccess::resolve(*this);
  const TensorInfo& info = resolved.edge.info();
  return info.is_list() ? Shape() : info.shape;
}

std::int64_t Output::known_size(int axis) const {
  const Shape known = shape();
  try {
    return known.known_size(axis);
  } catch (Error& error) {
    error.add_context(cat("tensor '", printable(name()), "' from ", op().location().to_string()));
    throw;
  }
}

DType Output::element_dtype() const { return HandleAccess::resolve(*this).edge.info().dtype; }
Shape Output::element_shape() const { return HandleAccess::resolve(*this).edge.info().shape; }

Variable::Variable(const Output& output) {
  const auto [store, edge] = HandleAccess::resolve(output);
  const Node* variable = variable_behind(edge);
  if (variable == nullptr) fail(edge.node->describe(), " is not a variable");
  Output::operator=(HandleAccess::output(store, {variable, 0}));
}

Operation Variable::initializer() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  const Node* node = store->variable_record(edge.node).initializer;
  return node != nullptr ? HandleAccess::operation(store, node) : Operation();
}

Output Variable::initial_value() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  const Edge value = store->variable_record(edge.node).initial_value;
  return value.node != nullptr ? HandleAccess::output(store, value) : Output();
}

bool Variable::trainable() const {
  const auto [store, edge] = HandleAccess::resolve(*this);
  return store->variable_record(edge.node).trainable;
}

std::ostream& operator<<(std::ostream& out, const Operation& operation) {
  if (!operation) return out << "<empty Operation>";
  return out << printable(operation.name()) << " (" << printable(operation.type()) << ")";
}

std::ostream& operator<<(std::ostream& out, const Output& output) {
  if (!output) return out << "<empty Output>";
  return out << printable(output.name()) << " (" << output.dtype() << ' ' << output.shape() << ")";
}

}  // namespace kiln
