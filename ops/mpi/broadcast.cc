#include "ops/mpi/broadcast.h"

#include <algorithm>

#include "ops/mpi/collective_ops.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/session_access.h"

namespace kiln::mpi {
namespace {

constexpr std::int64_t kFieldsOfStream = 3;

// The node's stream, or the one that it would begin with. `saved` is sorted by node.
SavedStream stream_of(const Node& node, const std::vector<SavedStream>& saved) {
  const auto found = std::ranges::lower_bound(saved, node.name, {}, &SavedStream::node);
  if (found != saved.end() && found->node == node.name) return *found;
  RandomStreams fresh;
  const auto stream = fresh.of(&node, node.attrs.get_int("seed"), node.attrs.get_int("seed2"));
  return {node.name, stream->seed, stream->seed2, 0};
}

// Rank 0 keeps its streams, and each other rank's follow from them. So ranks draw different dropout
// masks under one seed, and rank 0's checkpoint is enough for all to resume.
std::vector<SavedStream> streams_for_rank(const HostExchanges& exchanges, const Graph& graph,
                                          const std::vector<SavedStream>& saved) {
  std::vector<const Node*> nodes = HandleAccess::store(graph)->nodes();
  std::erase_if(nodes, [](const Node* node) { return !has_random_stream(*node); });
  std::vector<std::uint64_t> own;
  for (const Node* node : nodes) {
    const SavedStream stream = stream_of(*node, saved);
    own.insert(own.end(), {stream.seed, stream.seed2, stream.position});
  }
  const auto fields = exchanges
                          .broadcast(Tensor::of<std::uint64_t>({std::ssize(own)}, own),
                                     DType::kUInt64, 0, "the broadcast of random streams")
                          .values<std::uint64_t>();
  // The seeds that Kiln gives nodes are below 2^31, so no two nodes or ranks get the same pair.
  const std::uint64_t offset = static_cast<std::uint64_t>(exchanges.rank()) << 32;
  std::vector<SavedStream> streams;
  for (const Node* node : nodes) {
    const std::uint64_t* field = &fields[streams.size() * kFieldsOfStream];
    streams.push_back({node->name, field[0], field[1] + offset, field[2]});
  }
  return streams;
}

}  // namespace

bool has_random_stream(const Node& node) {
  const auto is_int = [&](std::string_view name) {
    const AttrValue* value = node.attrs.find(name);
    return value != nullptr && value->kind() == AttrValue::Kind::kInt;
  };
  return node.runnable() && node.op->traits.stateful && is_int("seed") && is_int("seed2");
}

void broadcast_state(const HostExchanges& exchanges, Session& session) {
  const Graph graph = session.graph();
  std::vector<Variable> variables = graph.global_variables();
  std::erase_if(variables, [](const Variable& item) { return !kStorable.contains(item.dtype()); });
  std::string names;
  for (const Variable& variable : variables) names += variable.name();
  // Graphs with the same nodes may still list other variables.
  const auto lists = exchanges
                         .gather(static_cast<std::int64_t>(std::hash<std::string>()(names)),
                                 "the list of variables to broadcast")
                         .values<std::int64_t>();
  require(std::ranges::count(lists, lists[0]) == std::ssize(lists),
          "The ranks have different graphs: their collections of global variables differ.");

  SavedState state;
  if (exchanges.rank() == 0) state = SessionAccess::snapshot(session, variables);
  state.values.resize(variables.size());
  for (std::size_t i = 0; i < variables.size(); ++i) {
    state.values[i] = exchanges.broadcast(state.values[i], variables[i].dtype(), 0,
                                          cat("the broadcast of ", variables[i].name()));
  }
  state.streams = streams_for_rank(exchanges, graph, state.streams);
  for (const Output& order : graph.get_collection(kOrderCollection)) {
    variables.emplace_back(order);
    state.values.push_back(Tensor::scalar(true));
  }
  SessionAccess::restore(session, variables, state);
}

}  // namespace kiln::mpi
