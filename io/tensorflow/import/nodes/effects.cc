#include "io/tensorflow/import/nodes/effects.h"

#include <algorithm>

#include "ops/autodiff/own_gradient.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/node.h"
#include "runtime/graph/on_demand.h"

namespace kiln::io {
namespace {

bool is_variable_handle(const Edge& edge) {
  return edge.info().is_variable() && edge.info().dtype != DType::kResource;
}

}  // namespace

bool only_reads(const NodeSpec& spec) {
  const std::string& op = spec.op->name;
  if (op == "ReadVariableOp" || op == "ResourceGather" || op == "ResourceGatherNd" ||
      op == "VariableShape" || op == "VarIsInitializedOp" || op.starts_with("LookupTableFind") ||
      op.starts_with("LookupTableSize") || op.starts_with("LookupTableExport")) {
    return true;
  }
  // A spec has outputs only if Kiln cannot run the node. Such a node without outputs can only be
  // there to write something.
  if (spec.outputs.empty() || std::ranges::any_of(spec.inputs, is_variable_handle)) return false;
  const auto is_resource = [](const TensorInfo& info) { return info.dtype == DType::kResource; };
  return std::ranges::any_of(spec.inputs, is_resource, &Edge::info) ||
         std::ranges::any_of(spec.outputs, is_resource);
}

bool has_effect(const Node& node) {
  if (is_on_demand(node)) return !node.controls.empty() || holds_effects(node);
  if (!node.runnable()) {
    return node.outputs.empty() || std::ranges::any_of(node.inputs, is_variable_handle);
  }
  // A Merge or an Exit has become an Identity of the branch or loop.
  if (node.op->name == "Identity") return holds_effects(*node.inputs[0].node);
  return node.op->name == "Assert" || node.op->name == "CheckNumerics" ||
         !written_inputs(node).empty();
}

bool any_writes(std::vector<const Node*> effects) {
  HashSet<const Node*> seen;
  while (!effects.empty()) {
    const Node& node = *effects.back();
    effects.pop_back();
    if (!node.runnable() || !seen.insert(&node).second) continue;
    if (node.attrs.has(kCallWrites) || !written_inputs(node).empty()) return true;
    // An inner call has answered for its own effects, which keeps a chain of calls linear.
    if (is_on_demand(node) && node.op->traits.forwards_inputs) continue;
    effects.insert(effects.end(), node.controls.begin(), node.controls.end());
  }
  return false;
}

std::vector<const Node*> real_effects(std::vector<const Node*> effects, const Region* region) {
  std::vector<const Node*> real;
  HashSet<const Node*> seen;
  for (std::size_t next = 0; next < effects.size(); ++next) {
    const Node& node = *effects[next];
    if (!seen.insert(&node).second) continue;
    if (node.region == region && is_on_demand(node) && !holds_effects(node)) {
      effects.insert(effects.end(), node.controls.begin(), node.controls.end());
    } else {
      real.push_back(&node);
    }
  }
  return real;
}

}  // namespace kiln::io
