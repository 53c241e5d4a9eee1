// The public scopes, and the stacks that they are entries of.
#include "kiln/scopes.h"

#include <algorithm>

#include "runtime/graph/change.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/name_table.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

ScopeStacks& stacks_of(const Graph& graph) { return HandleAccess::store(graph)->scopes(); }

std::string prefix_for(const Graph& graph, std::string_view name) {
  if (name.empty()) return "";  // TensorFlow's way back to the root.
  const ScopeState scope = stacks_of(graph).current();
  const bool absolute = name.ends_with('/');
  std::string whole = absolute ? std::string(name) : scope.name_prefix + std::string(name);
  check_name(whole);
  if (absolute) return whole;
  // A finalized graph does not record the name, so opening scopes in a run loop cannot grow it.
  const auto& store = scope.changing ? scope.changing : HandleAccess::store(graph);
  const auto root_guard = store->root().lock();
  const auto guard = store->lock();
  if (store->finalized()) return whole + "/";
  return Change(graph, {}, "open a name scope", Intent::kSetting).claim_scope_name(whole) + "/";
}

std::vector<Operation> checked(const Graph& graph, const std::vector<Operation>& operations) {
  for (const Operation& operation : operations) {
    join_stores(HandleAccess::store(graph), HandleAccess::resolve(operation));
  }
  return operations;
}

std::shared_ptr<VariableScopeState> nest(const Graph& graph, std::string_view name, Reuse reuse) {
  auto state = std::make_shared<VariableScopeState>();
  if (const auto outer = stacks_of(graph).current().variables) {
    state->prefix = outer->prefix;
    state->reuse = outer->reuse;
  }
  if (!name.empty()) state->prefix += cat(name, name.ends_with('/') ? "" : "/");
  if (reuse != Reuse::kNone) state->reuse = reuse;
  return state;
}

// A variable scope without a name changes only the reuse, so it enters the present name scope
// again.
std::string name_scope_for(const Graph& graph, std::string_view name) {
  return name.empty() ? stacks_of(graph).current().name_prefix : std::string(name);
}

}  // namespace

std::uint64_t ScopeStacks::push(Entry entry) {
  const MutexLock lock(mutex_);
  open_.push_back({++last_id_, std::this_thread::get_id(), std::move(entry)});
  return last_id_;
}

void ScopeStacks::pop(std::uint64_t id) noexcept {
  const MutexLock lock(mutex_);
  const auto found =
      std::find_if(open_.rbegin(), open_.rend(), [id](const Open& open) { return open.id == id; });
  if (found != open_.rend()) open_.erase(std::next(found).base());
}

ScopeState ScopeStacks::current() const {
  const MutexLock lock(mutex_);
  ScopeState state;
  for (const Open& open : open_) {
    if (open.thread != std::this_thread::get_id()) continue;
    const Entry& entry = open.entry;
    if (entry.name_prefix) state.name_prefix = *entry.name_prefix;
    if (entry.clears_controls) state.controls.clear();
    state.controls.insert(state.controls.end(), entry.controls.begin(), entry.controls.end());
    if (entry.variables) state.variables = entry.variables;
    if (entry.changing) state.changing = entry.changing;
    if (entry.origin != nullptr || entry.clears_origin) state.origin = entry.origin;
    if (entry.region) state.region = *entry.region;
  }
  return state;
}

ScopeGuard open_scope(const Graph& graph, ScopeStacks::Entry entry) {
  return {graph, stacks_of(graph).push(std::move(entry))};
}

ScopeGuard open_init_scope(const Graph& graph) {
  return open_scope(graph, {.clears_controls = true, .region = nullptr});
}

ScopeGuard::~ScopeGuard() { stacks_of(graph_).pop(id_); }

NameScope::NameScope(const Graph& graph, std::string_view name)
    : prefix_(prefix_for(graph, name)), guard_(open_scope(graph, {.name_prefix = prefix_})) {}

ControlDependencies::ControlDependencies(const Graph& graph,
                                         const std::vector<Operation>& operations)
    : guard_(open_scope(graph, {.controls = checked(graph, operations)})) {}

VariableScope::VariableScope(const Graph& graph, std::string_view name, Reuse reuse)
    : names_(graph, name_scope_for(graph, name)),
      guard_(open_scope(graph, {.variables = nest(graph, name, reuse)})) {}

}  // namespace kiln
