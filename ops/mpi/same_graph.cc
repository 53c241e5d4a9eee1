// The ranks compare one hash of the whole graph. Only if those differ do two of them send a hash
// for each node, to find the first that differs.
#include "ops/mpi/same_graph.h"

#include <algorithm>
#include <functional>

#include "ops/mpi/broadcast.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/region.h"
#include "runtime/op/key.h"

namespace kiln::mpi {
namespace {

constexpr std::string_view kComparison = "the comparison of graphs in broadcast_variables()";

// Abseil's hash differs from process to process, and the standard library's does not.
std::int64_t stable_hash(std::string_view bytes) {
  return static_cast<std::int64_t>(std::hash<std::string_view>()(bytes));
}

void append_edges(std::string& key, std::span<const Edge> edges) {
  append_key(key, std::ssize(edges));
  for (const Edge& edge : edges) append_key(key, edge.name());
}

// AttrValue::append_key() tells large tensors and objects apart by identity, not by content.
void append_contents(std::string& key, const AttrValue& value) {
  if (value.kind() == AttrValue::Kind::kTensor) return append_contents_key(key, value.as_tensor());
  if (value.kind() != AttrValue::Kind::kObject) return value.append_key(key);
  if (const auto region = std::dynamic_pointer_cast<const Region>(value.as_object())) {
    append_edges(key, region->results);
  }
}

std::int64_t hash_of_node(const Node& node) {
  std::string key;
  append_key(key, node.name);
  append_key(key, node.op->name);
  append_edges(key, {node.inputs.data(), node.inputs.size()});
  for (const Node* control : node.controls) append_key(key, control->name);
  for (const Attr& attr : node.attrs) {
    const bool is_seed = has_random_stream(node) && (attr.name == "seed" || attr.name == "seed2");
    if (is_seed || attr.name.starts_with('_')) continue;
    append_key(key, attr.name);
    append_contents(key, attr.value);
  }
  return stable_hash(key);
}

std::string account_of(const std::vector<const Node*>& nodes, std::size_t index) {
  if (index >= nodes.size()) return "no further node";
  const Node& node = *nodes[index];
  std::string text = node.describe();
  if (!node.outputs.empty())
    text += cat(" of ", node.outputs[0]->dtype, " ", node.outputs[0]->shape);
  return text;
}

}  // namespace

std::string compare_graphs(const HostExchanges& exchanges, const Graph& graph) {
  const std::vector<const Node*> nodes = HandleAccess::store(graph)->nodes();
  std::vector<std::int64_t> own;
  for (const Node* node : nodes) own.push_back(hash_of_node(*node));
  const Tensor hashes = Tensor::of<std::int64_t>({std::ssize(own)}, own);
  const std::int64_t whole =
      stable_hash({static_cast<const char*>(hashes.data()), hashes.byte_size()});

  const auto wholes = exchanges.gather(whole, kComparison).values<std::int64_t>();
  const auto* odd = std::ranges::find_if(wholes, [&](auto hash) { return hash != wholes[0]; });
  if (odd == wholes.end()) return {};

  const auto other = static_cast<int>(odd - wholes.begin());
  const auto hashes_of = [&](int rank) {
    return exchanges.broadcast(hashes, DType::kInt64, rank, kComparison).values<std::int64_t>();
  };
  const auto first = hashes_of(0);
  const auto second = hashes_of(other);
  const std::size_t index = std::ranges::mismatch(first, second).in1 - first.begin();
  const Tensor account = Tensor::scalar<std::string_view>(account_of(nodes, index));
  const auto account_from = [&](int rank) {
    return exchanges.broadcast(account, DType::kString, rank, kComparison).item<std::string>();
  };
  const std::string of_first = account_from(0);
  const std::string of_second = account_from(other);
  const std::string difference =
      of_first == of_second
          ? cat(of_first, " has another value, attribute or input on rank ", other,
                " than on rank 0")
          : cat("where rank 0 has ", of_first, ", rank ", other, " has ", of_second);
  return cat("The ranks have different graphs: ", difference,
             ". Build one graph on all ranks. Feed what differs, and give a batch the size kAny.");
}

}  // namespace kiln::mpi
