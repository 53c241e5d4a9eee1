// What `kiln inspect` finds, as JSON.
#include "tools/kiln/inspect.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "io/graph/needed_nodes.h"
#include "kiln/io.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/hash_table.h"
#include "tools/kiln/commands.h"

namespace kiln::cli {
namespace {

using NodeSet = HashSet<const Node*>;
using Sizes = std::map<std::string, Size, std::less<>>;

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
    nodes = fetched.empty() ? HandleAccess::store(graph)->nodes() : io::needed_nodes(fetched, fed);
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

// Placeholders, and what an input pipeline or a decoder hands to nodes that Kiln can run.
std::vector<Edge> find_inputs(const Subject& subject) {
  std::vector<Edge> inputs = subject.fed;
  HashSet<Edge> listed(inputs.begin(), inputs.end());
  for (const Node* node : subject.nodes) {
    const std::string& op = node->op->name;
    const bool is_filename = !node->outputs.empty() && node->outputs[0]->dtype == DType::kString &&
                             (op != "Placeholder" || node->name.ends_with("saver_filename"));
    if (op.starts_with("Placeholder") && !node->outputs.empty() && !is_filename)
      inputs.push_back({node, 0});
    if (!node->runnable()) continue;
    for (const Edge& input : node->inputs) {
      const std::string& source = input.node->op->name;
      const bool supplies = source.starts_with("IteratorGetNext") ||
                            source.starts_with("QueueDequeue") || source.starts_with("Decode") ||
                            source.starts_with("Parse") || source == "Mfcc";
      if (supplies && listed.insert(input).second) inputs.push_back(input);
    }
  }
  return inputs;
}

bool name_has(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = absl::AsciiStrToLower(cat("/", without_suffixes(name)));
  return std::ranges::any_of(
      words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

// What trains, saves, checks or logs a model, and so is not part of what it computes.
bool is_upkeep(const Node& node) {
  const std::string& op = node.op->name;
  return node.op->traits.returns_variable || op.starts_with("Restore") || op.ends_with("Summary") ||
         op == "IsVariableInitialized" || op == "VarIsInitializedOp" ||
         name_has(node.name, {"/gradients/", "/initializer/", "/report_uninitialized", "/assert"});
}

bool could_be_output(const Node& node) {
  const std::string& op = node.op->name;
  return !node.inputs.empty() && !is_upkeep(node) && op != "Shape" && op != "Switch" &&
         op != "Merge" && op != "NextIteration";
}

// The numeric tensors that the model computes and does not consume, or names as its results.
std::vector<Edge> find_likely_outputs(const Nodes& nodes) {
  NodeSet consumed;
  for (const Node* node : nodes) {
    if (is_upkeep(*node) && !node->op->traits.returns_variable) continue;
    for (const Edge& input : node->inputs) consumed.insert(input.node);
    consumed.insert(node->controls.begin(), node->controls.end());
  }
  std::vector<Edge> outputs;
  NodeSet computed;  // From more than constants and variables.
  const auto is_computed = [&](const Edge& input) { return computed.contains(input.node); };
  for (const Node* node : nodes) {
    if (is_upkeep(*node)) continue;
    if (!node->op->traits.feedable && node->runnable() &&
        std::ranges::none_of(node->inputs, is_computed))
      continue;
    computed.insert(node);
    const bool named_as_result = scope_of(node->name).empty() &&
                                 name_has(node->name, {"output", "predict", "logits", "softmax"});
    if (!could_be_output(*node) || (consumed.contains(node) && !named_as_result)) continue;
    for (int i = 0; i < std::ssize(node->outputs); ++i) {
      if (is_supported(node->outputs[i]->dtype)) outputs.push_back({node, i});
    }
  }
  return outputs;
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
  summary["inputs"] = tensors_json(find_inputs(subject));
  summary["outputs"] =
      tensors_json(subject.fetched.empty() ? find_likely_outputs(nodes) : subject.fetched);
  summary["signatures"] = signatures_json(subject.model);
  summary["variables"] = values_json(
      nodes, [](const Node& node) { return node.op->traits.is_variable; }, nodes.size());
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
