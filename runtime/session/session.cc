// Session's public methods. SessionCore holds the state, and step.cc has Session::prepare().
#include "kiln/session.h"

#include "runtime/graph/handle_access.h"
#include "runtime/graph/tables.h"
#include "runtime/session/session_access.h"
#include "runtime/session/session_run.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

using Planning = SessionRun::Planning;

// Finds or makes a plan and runs it. It plans again if a variable has changed its shape meanwhile.
std::vector<Tensor> run_on(SessionCore& core, std::span<const Output> fetches, const Feeds& feeds,
                           std::span<const Operation> targets, const RunOptions& options,
                           Planning first_try) {
  std::vector<Output> fed;
  fed.reserve(feeds.size());
  for (const Feed& feed : feeds) fed.push_back(feed.tensor);
  std::shared_ptr<GraphStore> scratch;
  const RunSignature signature(core.graph(), core.allows_file_ops(), fed, fetches, targets,
                               scratch);
  // Before the call begins, so that a warning handler may use the session, or close it.
  core.watch_growth(scratch.get());
  std::vector<Tensor> results;
  core.run(options, scratch.get(), [&](SessionRun& run) {
    std::vector<Shape> shapes(feeds.size());
    FedFlags flags;
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      signature.check_feed(i, feeds[i].value);
      shapes[signature.input_of(i)] = feeds[i].value.shape();
      run.note_flag(flags, signature.input_of(i), feeds[i].value);
    }
    std::string key;
    for (Planning planning = first_try;;) {
      const PlanInUse plan = run.plan_for(signature, {shapes, flags}, planning, key);
      std::vector<Tensor> inputs(plan.plan().inputs.size());
      for (std::size_t i = 0; i < feeds.size(); ++i) inputs[signature.input_of(i)] = feeds[i].value;
      results.resize(plan.plan().result_count());
      if (run.execute(plan, inputs, results)) return;
      if (planning == Planning::kCached) planning = Planning::kAfresh;
    }
  });
  results.resize(fetches.size());
  return results;
}

const Node* node_of(const SessionCore& core, const Variable& variable) {
  const Resolved resolved = HandleAccess::resolve(variable);
  join_stores(core.graph(), resolved);
  const Node* node = variable_behind(resolved.edge);
  if (node == nullptr) fail(resolved.edge.node->describe(), " is not a variable");
  return node;
}

const Node* tensor_node_of(const SessionCore& core, const Variable& variable) {
  const Node* node = node_of(core, variable);
  if (is_table(*node)) fail(node->describe(), " is a look-up table, not a variable");
  return node;
}

// A value fits if it has the variable's declared shape or its `present` one. The two differ after
// an assignment without validate_shape.
void check_fits(const Node& variable, const std::optional<Shape>& present, const Tensor& value) {
  const TensorInfo& info = *variable.outputs.front();
  if (value.dtype() == info.dtype &&
      (info.shape.is_compatible_with(value.shape()) || present == value.shape())) {
    return;
  }
  fail(variable.describe(), " is ", info.dtype, " ", info.shape, ", so it cannot be set to ",
       value.has_value() ? cat(value.dtype(), " ", value.shape()) : "an empty Tensor");
}

}  // namespace

Session::Session(const Graph& graph, const SessionOptions& options, Location where)
    : core_(std::make_shared<SessionCore>(HandleAccess::store(graph)->root().shared_from_this(),
                                          options)) {
  if (options.on_growth == OnGrowth::kForbid) core_->graph()->finalize(where);
}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  if (this != &other) {
    close();
    core_ = std::move(other.core_);
  }
  return *this;
}

Session::~Session() { close(); }

SessionCore& Session::core() const {
  if (!core_) throw FailedPreconditionError("Attempted to use a Session that was moved from.");
  return *core_;
}

Tensor Session::run(const Output& fetch, const Feeds& feeds, const Targets& targets,
                    const RunOptions& options) {
  return std::move(run_on(core(), {&fetch, 1}, feeds, targets, options, Planning::kCached).front());
}

std::vector<Tensor> Session::run(const std::vector<Output>& fetches, const Feeds& feeds,
                                 const Targets& targets, const RunOptions& options) {
  return run_on(core(), fetches, feeds, targets, options, Planning::kCached);
}

std::vector<Tensor> Session::run(std::initializer_list<Output> fetches, const Feeds& feeds,
                                 const Targets& targets, const RunOptions& options) {
  return run_on(core(), {fetches.begin(), fetches.size()}, feeds, targets, options,
                Planning::kCached);
}

void Session::run(const Operation& target, const Feeds& feeds, const RunOptions& options) {
  run_on(core(), {}, feeds, {&target, 1}, options, Planning::kCached);
}

void Session::run(const Targets& targets, const Feeds& feeds, const RunOptions& options) {
  run_on(core(), {}, feeds, targets, options, Planning::kCached);
}

void Session::initialize(const Feeds& feeds, const RunOptions& options) {
  std::vector<Variable> variables = graph().global_variables();
  const std::vector<Variable> locals = graph().local_variables();
  variables.insert(variables.end(), locals.begin(), locals.end());
  initialize_only(variables, feeds, options);
  // An imported table may need its model's assets, so Model::restore() fills it.
  Targets tables = graph().get_collection_ops(kTableInitializerCollection);
  std::erase_if(tables, [](const Operation& initializer) { return !initializer.file().empty(); });
  if (!tables.empty()) run_on(core(), {}, feeds, tables, options, Planning::kOnce);
}

void Session::initialize_only(const std::vector<Variable>& variables, const Feeds& feeds,
                              const RunOptions& options) {
  Targets initializers;
  for (const Variable& variable : variables) {
    const Node* node = node_of(core(), variable);
    if (!initializers.emplace_back(variable.initializer())) {
      throw FailedPreconditionError(cat("the graph has no initializer for ", node->describe(),
                                        "; restore a checkpoint, or use Session::write()"));
    }
  }
  run_on(core(), {}, feeds, initializers, options, Planning::kOnce);
}

bool Session::is_initialized(const Variable& variable) const {
  const SessionCore::Call call(core());
  return core().variables().shape_of(tensor_node_of(core(), variable)).has_value();
}

Tensor Session::read(const Variable& variable) const {
  const SessionCore::Call call(core());
  const Node* node = tensor_node_of(core(), variable);
  Tensor value = core().variables().read(node, call.state());
  if (!value.has_value()) throw_uninitialized(node);
  return value;
}

void Session::write(const Variable& variable, const Tensor& value) {
  SessionAccess::restore(*this, {variable}, {{without_borrowing(value)}, {}});
}

void Session::write(const std::vector<std::pair<Variable, Tensor>>& values) {
  std::vector<Variable> variables;
  SavedState state;
  HashSet<const Node*> written;
  for (const auto& [variable, value] : values) {
    const Node* node = node_of(core(), variable);
    if (!written.insert(node).second) fail(node->describe(), " is given two values");
    variables.push_back(variable);
    state.values.push_back(without_borrowing(value));
  }
  SessionAccess::restore(*this, variables, state);
}

void Session::trim() {
  const SessionCore::Call call(core());
  core().trim();
}

SessionMemory Session::memory() const { return core().memory(); }

Graph Session::graph() const { return HandleAccess::graph(core().graph()); }

void Session::close() noexcept {
  if (core_) core_->close();
}

void SessionAccess::run_once(Session& session, const Targets& targets, const Feeds& feeds) {
  run_on(session.core(), {}, feeds, targets, {}, Planning::kOnce);
}

SavedState SessionAccess::snapshot(const Session& session, const std::vector<Variable>& variables) {
  std::vector<const Node*> nodes;
  nodes.reserve(variables.size());
  for (const Variable& variable : variables) nodes.push_back(node_of(session.core(), variable));
  SavedState state = read_nodes(session, nodes);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!state.values[i].has_value()) throw_uninitialized(nodes[i]);
  }
  return state;
}

void SessionAccess::restore(Session& session, const std::vector<Variable>& variables,
                            const SavedState& state) {
  SessionCore& core = session.core();
  const SessionCore::Call call(core);
  require(variables.size() == state.values.size(), "there must be one value for each variable");
  std::vector<const Node*> nodes;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Node* node = nodes.emplace_back(node_of(core, variables[i]));
    check_fits(*node, core.variables().shape_of(node), state.values[i]);
  }
  write_nodes(session, nodes, state);
}

SavedState SessionAccess::read_nodes(const Session& session,
                                     const std::vector<const Node*>& variables) {
  SessionCore& core = session.core();
  const SessionCore::Call call(core);
  SavedState state;
  state.values = core.variables().read_all(variables, call.state(),
                                           [&] { state.streams = core.streams().save(); });
  return state;
}

void SessionAccess::write_nodes(Session& session, const std::vector<const Node*>& variables,
                                const SavedState& state) {
  SessionCore& core = session.core();
  const SessionCore::Call call(core);
  std::vector<VariableStore::Cell*> cells;
  cells.reserve(variables.size());
  for (const Node* node : variables) cells.push_back(core.variables().cell_of(node));
  std::vector<std::pair<std::shared_ptr<RandomStream>, const SavedStream*>> streams;
  for (const SavedStream& saved : state.streams) {
    const Node* node = core.graph()->find(saved.node);
    if (node == nullptr || !node->op->traits.stateful) continue;
    streams.emplace_back(core.streams().of(node, static_cast<std::int64_t>(saved.seed),
                                           static_cast<std::int64_t>(saved.seed2)),
                         &saved);
  }
  core.variables().write_all(cells, state.values, call.state(), [&] {
    for (const auto& [stream, saved] : streams) {
      stream->seed = saved->seed;
      stream->seed2 = saved->seed2;
      stream->position = saved->position;
    }
  });
  core.budget().restore_limit();
}

}  // namespace kiln
