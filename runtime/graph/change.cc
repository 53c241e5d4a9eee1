#include "runtime/graph/change.h"

#include <algorithm>
#include <exception>

#include "runtime/base/call_stack.h"
#include "runtime/base/flat_table.h"
#include "runtime/graph/advice.h"
#include "runtime/graph/callers.h"
#include "runtime/graph/growth.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/info_table.h"
#include "runtime/graph/name_table.h"
#include "runtime/graph/region.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/graph/tables.h"
#include "runtime/op/signature.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// The average overhead in bytes of one entry of a std::deque, the NameTable, and a hash table.
constexpr std::size_t kDequeOverhead = 16;
constexpr std::size_t kNameOverhead = 16;
constexpr std::size_t kTableOverhead = 40;

void check_visible(const Node& user, const Node& used) {
  if (can_see(user.region, used.region)) return;
  fail(used.describe(),
       " was built in a branch or a loop's body, and cannot be used outside it; return it instead");
}

void check_edge(const Node& node, int index) {
  const Edge input = node.inputs[index];
  check_visible(node, *input.node);
  if (input.index < 0 || input.index >= std::ssize(input.node->outputs)) {
    fail(input.node->describe(), " has no output ", input.index);
  }
  if (!node.runnable()) return;
  const Param::Use use = param_of(*node.op, index, static_cast<int>(node.inputs.size())).use;
  const bool needs_variable = use == Param::Use::kUpdated || use == Param::Use::kOverwritten;
  if (needs_variable && input.node->runnable() && variable_behind(input) == nullptr) {
    fail("input ", index, " must be a variable, but is '", printable(input.name()), "'");
  }
}

// Checks the node, and returns what is known of its outputs.
std::vector<TensorInfo> check_node(const Node& node, std::vector<TensorInfo> given_outputs) {
  try {
    for (const Node* control : node.controls) check_visible(node, *control);
    absl::InlinedVector<const TensorInfo*, 4> inputs;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      check_edge(node, i);
      inputs.push_back(&node.inputs[i].info());
    }
    if (!node.runnable()) return given_outputs;
    return infer_outputs(*node.op, node.attrs, {inputs.data(), inputs.size()});
  } catch (Error& error) {
    error.add_context(node.describe());
    throw;
  }
}

void add_scope_controls(Node& node, const ScopeState& scope,
                        const std::shared_ptr<GraphStore>& store) {
  for (const Operation& operation : scope.controls) {
    const Resolved control = HandleAccess::resolve(operation);
    require(!control.edge.node->in_scratch || control.store == store, "a control dependency on ",
            control.edge.node->describe(), " cannot apply outside its Scratch");
    node.controls.push_back(control.edge.node);
  }
  const auto earlier = [](const Node* a, const Node* b) { return a->serial < b->serial; };
  std::sort(node.controls.begin(), node.controls.end(), earlier);
  node.controls.erase(std::unique(node.controls.begin(), node.controls.end()), node.controls.end());
}

}  // namespace

Change::Change(const Graph& graph, Location where, std::string_view what, Intent intent)
    : Change(HandleAccess::store(graph), where, [what] { return std::string(what); }, intent) {}

Change::Change(std::shared_ptr<GraphStore> store, Location where, FunctionRef<std::string()> what,
               Intent intent)
    : store_(std::move(store)), exceptions_(std::uncaught_exceptions()) {
  const ScopeState scope = store_->scopes().current();
  if (scope.origin != nullptr) {
    origin_ = scope.origin;
  } else {
    own_origin_ = {.location = where.file != nullptr ? where : Location(), .intent = intent};
    if (is_native(own_origin_.location)) own_origin_.stack = capture_call_stack();
  }
  // Inside a change to a scratch, nodes that are built from the graph's go into that scratch too.
  if (scope.changing && scope.changing != store_) {
    if (!store_->is_scratch()) {
      store_ = scope.changing;
    } else {
      require(!scope.changing->is_scratch(), location().to_string(), " mixes two Scratch graphs");
      require(scope.region == nullptr, location().to_string(),
              " uses a Scratch in a branch or loop that is not in that Scratch");
    }
  }
  if (store_->is_scratch()) root_lock_ = store_->root().lock();
  lock_ = store_->lock();
  if (store_->finalized()) {
    throw GraphFinalizedError(finalized_message(*origin_, what(), contents().finalized_at));
  }
  if (store_->ended()) {
    throw FailedPreconditionError(cat(location().to_string(), " uses a Scratch that has ended"));
  }
  first_node_ = contents().nodes.size();
  first_undo_ = contents().undo.size();
  first_info_ = contents().infos->size();
  bytes_before_ = contents().bytes;
  scope_id_ = store_->scopes().push({.changing = store_, .origin = origin_});
  outermost_ = !store_->changing_on_this_thread();
  store_->changing_thread_ = std::this_thread::get_id();
}

Change::~Change() {
  if (std::uncaught_exceptions() > exceptions_) roll_back();
  store_->scopes().pop(scope_id_);
  if (outermost_) {
    contents().undo.clear();
    contents().undo.shrink_to_fit();
    store_->changing_thread_ = std::thread::id();
  }
}

void Change::roll_back() noexcept {
  for (; contents().undo.size() > first_undo_; contents().undo.pop_back()) {
    contents().undo.back()();
  }
  for (; contents().nodes.size() > first_node_; contents().nodes.pop_back()) {
    contents().names->erase(&contents().nodes.back());
  }
  contents().infos->truncate(first_info_);
  contents().bytes = bytes_before_;
}

// Call this before the write that `undo` reverses. `undo` must also be right if that write fails.
void Change::on_rollback(std::function<void()> undo) { contents().undo.push_back(std::move(undo)); }

std::string Change::free_name(std::string name, bool for_scope) {
  NameTable& names = *contents().names;
  const auto taken = [&](const std::string& candidate) {
    return store_->find(candidate) != nullptr || (for_scope && names.scopes.contains(candidate));
  };
  if (!taken(name)) return name;
  const auto [entry, is_new] = names.last_suffix.try_emplace(name, 0);
  if (is_new) contents().bytes += sizeof(*entry) + kTableOverhead + heap_bytes(entry->first);
  on_rollback(
      [&names, name, last = entry->second] { names.last_suffix.find(name)->second = last; });
  while (true) {
    std::string candidate = cat(name, "_", ++entry->second);
    if (!taken(candidate)) return candidate;
  }
}

std::string Change::claim_scope_name(std::string_view name) {
  std::string scope = free_name(std::string(name), true);
  on_rollback([&names = *contents().names, scope] { names.scopes.erase(scope); });
  contents().bytes += sizeof(std::string) + kTableOverhead + heap_bytes(scope);
  contents().names->scopes.insert(scope);
  return scope;
}

const std::string& Change::keep_path(std::string_view path) {
  auto& kept = contents().paths[std::string(path)];
  if (!kept) kept = std::make_unique<const std::string>(path);
  return *kept;
}

const Origin* Change::keep_origin(const NodeSpec& spec) {
  const auto keep = [this](const Origin& origin) {
    HashSet<Origin>& origins = contents().origins;
    if (const auto found = origins.find(origin); found != origins.end()) return &*found;
    on_rollback([&origins, origin] { origins.erase(origin); });
    contents().bytes +=
        sizeof(Origin) + kTableOverhead + heap_bytes(origin.stack.size() * sizeof(origin.stack[0]));
    return &*origins.insert(origin).first;
  };
  if (spec.location && spec.location->file != nullptr) {
    const Location line{keep_path(spec.location->file).c_str(), spec.location->line};
    // A message names an imported node's source, and the line says more than the file would.
    return keep({line, spec.source.empty() ? nullptr : &keep_path(line.to_string())});
  }
  if (spec.source.empty()) return keep(*origin_);
  Origin imported = *origin_;
  imported.source = &keep_path(spec.source);
  return keep(imported);
}

const Node* Change::add_node(NodeSpec spec) {
  const ScopeState scope = store_->scopes().current();
  for (Edge& input : spec.inputs) input = as_seen_from(scope.region, input);
  Node node{.op = spec.op,
            .name = std::string(spec.name.empty() ? spec.op->name : spec.name),
            .inputs = {spec.inputs.begin(), spec.inputs.end()},
            .controls = std::move(spec.controls),
            .outputs = {},
            .attrs = std::move(spec.attrs),
            .region = scope.region,
            .in_scratch = store_->is_scratch()};
  if (spec.naming == NodeSpec::Naming::kInScope) {
    node.name = scope.name_prefix + node.name;
    check_name(node.name);
  }
  node.name = free_name(std::move(node.name), false);
  node.attrs.add_missing(spec.op->defaults);
  if (const Node* table =
          takes_table(*spec.op) && !node.inputs.empty() ? table_behind(node.inputs[0]) : nullptr) {
    node.attrs.set(TakenTable::kAttr, std::make_shared<TakenTable>(*table));
  }
  node.origin = keep_origin(spec);
  add_scope_controls(node, scope, store_);
  const std::vector<TensorInfo> outputs = check_node(node, std::move(spec.outputs));
  store_node(std::move(node), outputs);
  check_limits();
  const Node* added = &contents().nodes.back();
  // A gradient that is built in a scratch may add nodes to a region of the graph. The region
  // outlives the scratch, so it must not list them.
  if (Region* region = scope.region; region != nullptr && region->in_scratch == added->in_scratch) {
    on_rollback([region, keep = region->shared_from_this(), count = region->nodes.size()] {
      region->nodes.resize(count);
    });
    region->nodes.push_back(added);
  }
  return added;
}

void Change::store_node(Node node, const std::vector<TensorInfo>& outputs) {
  // A node holds up to two inputs and two outputs in itself, and more on the heap.
  const auto spilled = [](const auto& inlined) {
    return inlined.size() > 2 ? heap_bytes(inlined.capacity() * sizeof(inlined[0])) : 0;
  };
  node.bytes = sizeof(Node) + kDequeOverhead + kNameOverhead + heap_bytes(node.name) +
               node.attrs.bytes() + heap_bytes(node.controls.capacity() * sizeof(void*));
  for (const TensorInfo& info : outputs) {
    node.outputs.push_back(contents().infos->intern(info, node.bytes));
    if (info.value) node.bytes += count_constant(*info.value);
  }
  node.bytes += spilled(node.inputs) + spilled(node.outputs);
  for (const Attr& attr : node.attrs) {
    if (attr.value.fits(AttrValue::Kind::kTensor)) {
      node.bytes += count_constant(attr.value.as_tensor());
    }
  }
  node.id = static_cast<std::uint32_t>(contents().nodes.size());
  node.serial = store_->next_serial();
  contents().bytes += node.bytes;
  contents().names->insert(&contents().nodes.emplace_back(std::move(node)));
}

std::size_t Change::count_constant(const Tensor& tensor) {
  const Buffer* buffer = TensorAccess::buffer(tensor);
  auto& counted = contents().infos->constant_buffers;
  if (buffer == nullptr || counted.contains(buffer)) return 0;
  on_rollback([&counted, buffer] { counted.erase(buffer); });
  make_room_for_one(counted);
  counted.insert(buffer);
  return buffer->footprint() + kTableOverhead;
}

void Change::check_limits() const {
  const std::size_t nodes = contents().nodes.size();
  const GraphBudget& budget = contents().budget;
  std::string limit;
  if (nodes > kMostNodes) {
    limit = "the limit of 10 million nodes";
  } else if (budget.nodes != 0 && nodes > budget.nodes) {
    limit = cat("its budget of ", budget.nodes, " nodes");
  } else if (budget.bytes != 0 && contents().bytes > budget.bytes) {
    limit = cat("its budget of ", format_bytes(budget.bytes));
  } else {
    return;
  }
  throw ResourceExhaustedError(cat(location().to_string(), " would take the graph past ", limit,
                                   ".\n", to_string(report_on(store_->nodes()))));
}

bool Change::added(const Node* node) const {
  return node->id >= first_node_ && node->id < contents().nodes.size() &&
         &contents().nodes[node->id] == node;
}

void Change::rename(const Node* node, std::string_view name) {
  if (!added(node) || store_->find(name) != nullptr) {
    throw InternalError(cat("cannot rename ", node->describe(), " to '", name, "'"));
  }
  std::string new_name(name);
  contents().names->erase(node);
  contents().nodes[node->id].name = std::move(new_name);
  contents().names->insert(node);
}

const OpDef* Change::unsupported_op(std::string_view type, const Unrunnable& why) {
  auto& op = contents().unsupported_ops[cat(type, "\n", why.reason, "\n", why.fault)];
  if (!op) {
    op = std::make_unique<const OpDef>(OpDef{.name = std::string(type), .data = why});
  }
  return op.get();
}

void Change::refuse_in_scratch(std::string_view what) const {
  if (!store_->is_scratch()) return;
  throw FailedPreconditionError(cat(location().to_string(), " cannot ", what,
                                    " in a Scratch; do that in the graph, before finalize()"));
}

void Change::add_to_collection(std::string_view name, Edge item) {
  refuse_in_scratch("change a collection");
  auto& collections = contents().collections;
  std::vector<Edge>& items = collections[std::string(name)];
  on_rollback([&collections, key = std::string(name), count = items.size()] {
    collections.find(key)->second.resize(count);
  });
  items.push_back(item);
  contents().bytes += 3 * sizeof(Edge) / 2;  // With the vector's spare capacity, on average.
}

void Change::record_variable(const VariableRecord& record) {
  refuse_in_scratch("make a variable");
  auto& variables = contents().variables;
  const auto found = variables.find(record.node);
  if (found == variables.end()) {
    on_rollback([&variables, node = record.node] { variables.erase(node); });
    contents().bytes += sizeof(record) + kTableOverhead;
  } else {
    on_rollback([&variables, old = found->second] { variables.find(old.node)->second = old; });
  }
  variables[record.node] = record;
}

void Change::set_random_seed(std::int64_t seed) {
  refuse_in_scratch("set the random seed");
  on_rollback([&kept = contents().random_seed, old = contents().random_seed] { kept = old; });
  contents().random_seed = seed;
}

const OpDef& Change::register_op(OpDef op) {
  refuse_in_scratch("register an op");
  return store_->own_ops().add(std::move(op));
}

void Change::set_attachment(std::string_view key, std::shared_ptr<const AttrObject> value) {
  auto& attachments = contents().attachments;
  auto& slot = attachments[std::string(key)];
  on_rollback(
      [&attachments, key = std::string(key), old = slot] { attachments.find(key)->second = old; });
  contents().bytes += value ? value->bytes() : 0;
  contents().bytes -= slot ? slot->bytes() : 0;
  slot = std::move(value);
}

}  // namespace kiln
