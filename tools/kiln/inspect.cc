// What `kiln inspect` finds, as JSON.
#include "tools/kiln/inspect.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "kiln/io.h"
#include "runtime/graph/handle_access.h"
#include "tools/kiln/commands.h"
#include "tools/kiln/endpoints.h"
#include "tools/kiln/reach.h"

namespace kiln::cli {
namespace {

using Sizes = std::map<std::string, Size, std::less<>>;

// With those inside its branches and loops, in the order they were built.
Nodes nodes_of_run(const std::vector<Edge>& fetched, const std::vector<Edge>& fed) {
  const PrunedGraph needs = needs_of_run(fetched, fed);
  Nodes nodes = needs.nodes;
  nodes.insert(nodes.end(), needs.inner_nodes.begin(), needs.inner_nodes.end());
  std::erase_if(nodes, [&](const Node* node) { return needs.is_idle(*node); });
  std::ranges::sort(nodes, {}, &Node::serial);
  return nodes;
}

// A model, and those of its nodes that the arguments ask about.
struct Subject {
  Subject(const std::string& file, const InspectArguments& arguments)
      : path(file), model(import_model(graph, file, {.tags = arguments.tags}, Location())) {
    for (const std::string& name : arguments.feeds)
      fed.push_back(HandleAccess::resolve(model.tensor(name)).edge);
    for (const std::string& name : arguments.fetches) {
      const bool is_node =
          name.find(':') == std::string::npos && model.operation(name).outputs().empty();
      fetched.push_back((is_node ? HandleAccess::resolve(model.operation(name))
                                 : HandleAccess::resolve(model.tensor(name)))
                            .edge);
    }
    nodes = fetched.empty() ? HandleAccess::store(graph)->nodes() : nodes_of_run(fetched, fed);
  }

  std::string path;
  Graph graph;
  Model model;
  std::vector<Edge> fed;
  std::vector<Edge> fetched;
  Nodes nodes;
};

Size size_of_nodes(const Nodes& nodes) {
  Size size;
  for (const Node* node : nodes) size.add(*node);
  return size;
}

Json tensor_json(const Edge& edge) {
  const TensorInfo& info = edge.info();
  Json shape;  // Null for an unknown rank; -1 for an unknown size.
  if (info.shape.has_rank())
    shape = std::vector<std::int64_t>(info.shape.begin(), info.shape.end());
  return {{"name", edge.name()},
          {"op", edge.node->op->name},
          {"dtype", to_string(info.dtype)},
          {"shape", shape}};
}

Json tensors_json(const std::vector<Edge>& edges) {
  Json list = Json::array();
  for (const Edge& edge : edges) {
    if (edge.index != Edge::kWholeNode) list.push_back(tensor_json(edge));
  }
  return list;
}

Endpoints endpoints_of(const Subject& subject) {
  const Nodes all = HandleAccess::store(subject.graph)->nodes();
  if (!subject.fetched.empty()) return endpoints_of_run(all, subject.fetched, subject.fed);
  std::vector<Edge> declared;
  for (const std::string& name : subject.model.signature_names()) {
    try {
      for (const auto& [key, tensor] : subject.model.signature(name).outputs) {
        declared.push_back(HandleAccess::resolve(tensor).edge);
      }
    } catch (const Error&) {
      continue;  // The list of signatures says what is wrong with it.
    }
  }
  return suggest_endpoints(all, declared);
}

Json signatures_json(const Model& model) {
  const auto side = [](const std::map<std::string, Output>& tensors) {
    Json named = Json::object();
    for (const auto& [key, tensor] : tensors)
      named[key] = tensor_json(HandleAccess::resolve(tensor).edge);
    return named;
  };
  Json signatures = Json::object();
  for (const std::string& name : model.signature_names()) {
    try {
      const Signature signature = model.signature(name);
      signatures[name] = {{"inputs", side(signature.inputs)}, {"outputs", side(signature.outputs)}};
    } catch (const Error& error) {
      signatures[name] = {
          {"inputs", Json::object()}, {"outputs", Json::object()}, {"error", error.what()}};
    }
  }
  return signatures;
}

// Those of the nodes that `chosen` accepts, with the bytes of their values; the largest first.
Json values_json(const Nodes& nodes, bool (*chosen)(const Node&), std::size_t most) {
  std::vector<std::pair<std::size_t, const Node*>> sized;
  for (const Node* node : nodes) {
    if (!chosen(*node)) continue;
    const TensorInfo& info = *node->outputs[0];
    sized.emplace_back(info.shape.is_fully_defined() ? byte_size(info.dtype, info.shape) : 0, node);
  }
  std::ranges::stable_sort(sized, std::greater<>(), [](const auto& item) { return item.first; });
  sized.resize(std::min(sized.size(), most));
  Json list = Json::array();
  for (const auto& [bytes, node] : sized) {
    list.push_back(tensor_json({node, 0}));
    list.back()["bytes"] = bytes;
  }
  return list;
}

// A Keras 3 model has copies of its weights that only its saver uses, and that hold nothing in
// Kiln.
Nodes without_stand_ins(const Subject& subject) {
  Nodes nodes = subject.nodes;
  if (subject.model.kind() != ModelKind::kSavedModel) return nodes;
  HashSet<const Node*> held;
  for (const std::vector<Variable>& variables :
       {subject.model.saver().variables(), subject.graph.global_variables(),
        subject.graph.local_variables()}) {
    for (const Variable& variable : variables)
      held.insert(HandleAccess::resolve(variable).edge.node);
  }
  std::erase_if(nodes, [&](const Node* node) {
    return node->op->traits.is_variable && !held.contains(node);
  });
  return nodes;
}

template <class Key>
Sizes sizes_by(const Nodes& nodes, const Key& key) {
  Sizes sizes;
  for (const Node* node : nodes) sizes[key(*node)].add(*node);
  return sizes;
}

std::string op_of(const Node& node) { return node.op->name; }

// The most nodes first.
Json sizes_json(const Sizes& sizes) {
  std::vector<std::pair<std::string, Size>> sorted(sizes.begin(), sizes.end());
  std::ranges::stable_sort(sorted, std::greater<>(),
                           [](const auto& item) { return item.second.nodes; });
  Json list = Json::array();
  for (const auto& [name, size] : sorted)
    list.push_back({{"name", name}, {"nodes", size.nodes}, {"bytes", size.bytes}});
  return list;
}

Json unsupported_json(const Nodes& nodes) {
  std::map<std::pair<std::string, std::string>, Nodes> groups;
  for (const Node* node : nodes) {
    if (!node->runnable()) groups[{node->op->name, unsupported_reason(*node)}].push_back(node);
  }
  Json list = Json::array();
  for (const auto& [kind, group] : groups) {
    list.push_back({{"op", kind.first},
                    {"reason", kind.second},
                    {"nodes", group.size()},
                    {"example", group.front()->name}});
  }
  return list;
}

Json families_json(const Nodes& nodes) {
  Json list = Json::array();
  for (const Family& family : find_families(nodes)) {
    list.push_back({{"first", family.first},
                    {"last", family.last},
                    {"members", family.members},
                    {"unused", family.unused},
                    {"nodes", family.size.nodes},
                    {"bytes", family.size.bytes},
                    {"likely_leak", family.likely_leak}});
  }
  return list;
}

Json head_json(const Subject& subject) {
  const ModelKind kind = subject.model.kind();
  const char* other_kind = kind == ModelKind::kMetaGraph ? "MetaGraph" : "SavedModel";
  const Size size = size_of_nodes(subject.nodes);
  return {{"model", subject.path},
          {"kind", kind == ModelKind::kGraphDef ? "GraphDef" : other_kind},
          {"nodes", size.nodes},
          {"bytes", size.bytes}};
}

Json summary_json(const Subject& subject) {
  constexpr std::size_t kMostConstants = 10;
  const Nodes& nodes = subject.nodes;
  const auto checkpoint = subject.model.checkpoint();
  Json summary = head_json(subject);
  summary["checkpoint"] = checkpoint ? Json(checkpoint->string()) : Json();
  const Endpoints endpoints = endpoints_of(subject);
  summary["inputs"] = tensors_json(endpoints.inputs);
  summary["unused_inputs"] = tensors_json(endpoints.unused_inputs);
  summary["outputs"] = tensors_json(endpoints.outputs);
  summary["signatures"] = signatures_json(subject.model);
  summary["variables"] = values_json(
      without_stand_ins(subject), [](const Node& node) { return node.op->traits.is_variable; },
      nodes.size());
  summary["largest_constants"] = values_json(
      nodes, [](const Node& node) { return node.runnable() && node.op->name == "Const"; },
      kMostConstants);
  summary["ops"] = sizes_json(sizes_by(nodes, op_of));
  summary["unsupported"] = unsupported_json(nodes);
  summary["families"] = families_json(nodes);
  summary["copies"] = count_copies(nodes);
  summary["savers"] = sizes_json(find_savers(nodes));
  return summary;
}

template <class Key>
Json gains_json(const Subject& before, const Subject& after, const Key& key) {
  Sizes gains = sizes_by(after.nodes, key);
  for (const auto& [name, size] : sizes_by(before.nodes, key)) {
    gains[name].nodes -= size.nodes;
    gains[name].bytes -= size.bytes;
  }
  std::erase_if(gains, [](const auto& gain) { return gain.second.nodes <= 0; });
  return sizes_json(gains);
}

Json growth_json(const Subject& before, const Subject& after) {
  return {{"before", head_json(before)},
          {"after", head_json(after)},
          {"names",
           gains_json(before, after, [](const Node& node) { return without_suffixes(node.name); })},
          {"ops", gains_json(before, after, op_of)}};
}

}  // namespace

void inspect(const InspectArguments& arguments) {
  const Subject subject(arguments.model, arguments);
  if (arguments.dot) {
    print_dot(std::cout, subject.nodes, arguments.depth);
    return;
  }
  const bool compares = !arguments.later_model.empty();
  const Json report = compares ? growth_json(subject, Subject(arguments.later_model, arguments))
                               : summary_json(subject);
  if (arguments.json) {
    // A name in a file need not be UTF-8.
    std::cout << report.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)
              << '\n';
  } else {
    (compares ? print_growth : print_summary)(std::cout, report);
  }
}

}  // namespace kiln::cli
