#include "summary.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <future>
#include <utility>

#include "kiln/error.h"
#include "kiln/text.h"

namespace kiln::cli {
namespace {

std::string kind_name(ModelKind kind) {
  if (kind == ModelKind::kGraphDef) return "GraphDef";
  return kind == ModelKind::kMetaGraph ? "MetaGraph" : "SavedModel";
}

Heading heading_of(const InspectedModel& inspected) {
  Size size;
  for (const Node* node : inspected.nodes) size.add(*node);
  return {inspected.path, kind_name(inspected.model.kind()), size};
}

std::vector<NamedSignature> signatures_of(const Model& model) {
  std::vector<NamedSignature> signatures;
  for (const std::string& name : model.signature_names()) {
    try {
      signatures.push_back({.name = name, .signature = model.signature(name)});
    } catch (const Error& error) {
      signatures.push_back({.name = name, .error = error.what()});
    }
  }
  return signatures;
}

StoredTensor stored_tensor(const Node& node) {
  const Output tensor = node.operation.output(0);
  const Shape shape = tensor.element_shape();
  const auto elements =
      static_cast<std::size_t>(shape.is_fully_defined() ? shape.num_elements() : 0);
  StoredTensor stored = {.node = &node};
  if (__builtin_mul_overflow(elements, size_of(tensor.element_dtype()), &stored.bytes)) {
    throw ResourceExhaustedError("'" + printable(node.name) + "' has too large a shape, " +
                                 shape.to_string());
  }
  return stored;
}

// Equal sizes stay in the order they were built.
std::vector<StoredTensor> largest_first(std::vector<StoredTensor> tensors, std::size_t most) {
  const auto end = tensors.begin() + static_cast<std::ptrdiff_t>(std::min(tensors.size(), most));
  std::partial_sort(
      tensors.begin(), end, tensors.end(), [](const StoredTensor& a, const StoredTensor& b) {
        return std::pair(b.bytes, a.node->position) < std::pair(a.bytes, b.node->position);
      });
  tensors.erase(end, tensors.end());
  return tensors;
}

// A Keras 3 SavedModel has a second variable for each weight, which only TensorFlow's saver uses
// and which holds nothing in Kiln. So of a SavedModel, only the variables that a session holds
// count.
std::vector<StoredTensor> find_variables(const InspectedModel& inspected) {
  const bool is_saved_model = inspected.model.kind() == ModelKind::kSavedModel;
  absl::flat_hash_set<std::size_t> held;
  if (is_saved_model) {
    for (const std::vector<Variable>& variables :
         {inspected.model.saver().variables(), inspected.graph.global_variables(),
          inspected.graph.local_variables()}) {
      for (const Variable& variable : variables) held.insert(variable.op().position());
    }
  }
  std::vector<StoredTensor> variables;
  for (const Node* node : inspected.nodes) {
    if (node->is_variable && (!is_saved_model || held.contains(node->position))) {
      variables.push_back(stored_tensor(*node));
    }
  }
  return largest_first(std::move(variables), inspected.nodes.size());
}

std::vector<StoredTensor> find_largest_constants(const Nodes& nodes) {
  constexpr std::size_t kMostConstants = 10;
  std::vector<StoredTensor> constants;
  for (const Node* node : nodes) {
    if (node->runnable && node->op == "Const") constants.push_back(stored_tensor(*node));
  }
  return largest_first(std::move(constants), kMostConstants);
}

std::vector<MissingOp> find_missing_ops(const Nodes& nodes) {
  std::vector<Operation> unrunnable;
  for (const Node* node : nodes) {
    if (!node->runnable) unrunnable.push_back(node->operation);
  }
  return missing_ops(unrunnable);
}

std::int64_t leaked_copies(const std::vector<Leak>& leaks) {
  std::int64_t copies = 1;
  for (const Leak& leak : leaks) {
    if (leak.pattern == Pattern::kImport || leak.pattern == Pattern::kModel) {
      copies = std::max(copies, leak.repeats);
    }
  }
  return copies;
}

std::string_view op_of(const Node& node) { return node.op; }
std::string stem_of(const Node& node) { return without_suffixes(node.name); }

// Groups nodes by `key_of`, and gives the groups that have more nodes in `after` than in `before`.
template <class Key>
std::vector<NamedSize> gains(const Nodes& before, const Nodes& after, Key (*key_of)(const Node&)) {
  absl::flat_hash_map<Key, Size> sizes;
  for (const Node* node : after) sizes[key_of(*node)].add(*node);
  for (const Node* node : before) {
    Size& size = sizes[key_of(*node)];
    --size.nodes;
    size.bytes -= node->bytes;
  }
  std::vector<NamedSize> gained;
  for (const auto& [key, size] : sizes) {
    if (size.nodes > 0) gained.push_back({std::string(key), size});
  }
  sort_by_nodes(gained);
  return gained;
}

}  // namespace

Endpoints likely_endpoints(const Graph& graph, const Model& model) {
  std::vector<Output> declared;
  for (const NamedSignature& named : signatures_of(model)) {
    for (const auto& [key, tensor] : named.signature.outputs) declared.push_back(tensor);
  }
  return suggest_endpoints(graph, declared);
}

Summary summarize(const InspectedModel& inspected) {
  const Nodes& nodes = inspected.nodes;
  const Model& model = inspected.model;
  const auto checkpoint = model.checkpoint();
  // For a huge graph this takes as long as all the rest, so it gets a thread if there is one.
  std::future<Endpoints> endpoints = std::async([&] {
    return inspected.run ? endpoints_of(*inspected.run) : likely_endpoints(inspected.graph, model);
  });
  const Leaks leaks = find_leaks(nodes, model.kind());
  Summary summary = {.heading = heading_of(inspected),
                     .checkpoint = checkpoint ? std::optional(checkpoint->string()) : std::nullopt,
                     .endpoints = {},
                     .signatures = signatures_of(model),
                     .variables = find_variables(inspected),
                     .largest_constants = find_largest_constants(nodes),
                     .ops = gains({}, nodes, op_of),
                     .missing_ops = find_missing_ops(nodes),
                     .leaks = leaks.list,
                     .families = find_families(nodes, leaks.is_leaked),
                     .copies = std::max(count_copies(nodes), leaked_copies(leaks.list)),
                     .savers = find_savers(nodes)};
  summary.endpoints = endpoints.get();
  return summary;
}

Comparison compare(const InspectedModel& before, const InspectedModel& after) {
  return {.before = heading_of(before),
          .after = heading_of(after),
          .names = gains(before.nodes, after.nodes, stem_of),
          .ops = gains(before.nodes, after.nodes, op_of)};
}

}  // namespace kiln::cli
