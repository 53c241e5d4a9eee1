#include "ops/control/regions.h"

#include <algorithm>
#include <map>

#include "ops/control/control_ops.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/stack.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/op/signature.h"
#include "runtime/plan/program.h"

namespace kiln {
namespace {

void infer_param(InferContext& context) {
  const Attrs& attrs = context.attrs();
  context.add_output(
      {.dtype = attrs.get_dtype("dtype"),
       .kind = attrs.get_bool("is_list") ? TensorInfo::Kind::kList : TensorInfo::Kind::kValue,
       .shape = attrs.get_shape("shape")});
}

// What the nodes that run in a region need from outside it.
struct Needs {
  std::vector<Edge> tensors;  // Each once.
  std::vector<const Node*> controls;
  HashSet<const Node*> written;  // Variables.
};

Needs needs_of(const Region& region) {
  Needs needs;
  std::vector<const Node*> inside;
  HashSet<Edge> seen;
  const auto need = [&](Edge edge) {
    if (edge.node->region == &region) edge.index = Edge::kWholeNode;
    if (!seen.insert(edge).second) return;
    if (edge.node->region == &region) {
      inside.push_back(edge.node);
    } else if (edge.index == Edge::kWholeNode) {
      needs.controls.push_back(edge.node);
    } else {
      needs.tensors.push_back(edge);
    }
  };
  for (const Edge& result : region.results) need(result);
  for (const Node* effect : region.effects) need({effect, Edge::kWholeNode});
  for (std::size_t next = 0; next < inside.size(); ++next) {
    const Node& node = *inside[next];
    for (const Edge& input : node.inputs) need(input);
    for (const Node* control : node.controls) need({control, Edge::kWholeNode});
    for (const int index : written_inputs(node))
      needs.written.insert(variable_behind(node.inputs[index]));
  }
  needs.written.erase(nullptr);
  return needs;
}

// Gives the node an input for each tensor that its regions capture, and the control edges that come
// from outside them.
class Captures {
 public:
  Captures(NodeSpec& spec, const std::vector<std::shared_ptr<Region>>& regions) : spec_(spec) {
    std::vector<Needs> needs;
    for (const auto& region : regions) {
      needs.push_back(needs_of(*region));
      written_.insert(needs.back().written.begin(), needs.back().written.end());
    }
    for (std::size_t i = 0; i < regions.size(); ++i) {
      spec.controls.insert(spec.controls.end(), needs[i].controls.begin(), needs[i].controls.end());
      regions[i]->position = static_cast<int>(i);
      regions[i]->captures.clear();
      for (const Edge& edge : needs[i].tensors) {
        regions[i]->captures.push_back(
            {edge, input_for(edge), needs[i].written.contains(variable_behind(edge))});
      }
    }
    spec.attrs.set(kUpdatedInputs, updated_);
  }

 private:
  int input_for(Edge edge) {
    const Node* variable = variable_behind(edge);
    const bool written = written_.contains(variable);
    if (written && edge.node != variable) {
      spec_.controls.push_back(edge.node);  // The alias may stand for "after that write".
      edge = {variable, 0};
    }
    const auto [entry, is_new] = inputs_.try_emplace(edge, spec_.inputs.size());
    if (is_new) spec_.inputs.push_back(edge);
    if (is_new && written) updated_.push_back(entry->second);
    return entry->second;
  }

  NodeSpec& spec_;
  HashSet<const Node*> written_;
  HashMap<Edge, int> inputs_;
  std::vector<std::int64_t> updated_;
};

const Node* add_owner(Change& change, NodeSpec spec, std::string_view op,
                      const std::vector<std::shared_ptr<Region>>& regions) {
  spec.op = &change.store().ops().get(op);
  const Captures captures(spec, regions);
  return change.add_node(std::move(spec));
}

}  // namespace

void register_region_ops(OpRegistry& registry) {
  registry.add({.name = "_Arg",
                .traits = {.internal = true},
                .infer = infer_param,
                .gradient = kNoGradient});
}

RegionBuilder::RegionBuilder(Change& change)
    : change_(change), region_(std::make_shared<Region>()) {
  GraphStore& store = change.store();
  region_->parent = store.scopes().current().region;
  region_->depth = region_->parent != nullptr ? region_->parent->depth + 1 : 1;
  region_->in_scratch = store.is_scratch();
  if (region_->depth > Region::kMaxDepth) {
    throw ResourceExhaustedError(
        cat("branches and loops are nested past the limit of ", Region::kMaxDepth));
  }
  require_stack("build branches and loops that are nested this deep");
  const Graph graph = HandleAccess::graph(store.shared_from_this());
  // NOLINTNEXTLINE(modernize-make-unique): the memory must be had before the scope opens.
  scope_.reset(
      new ScopeGuard(open_scope(graph, {.clears_controls = true, .region = region_.get()})));
}

Edge RegionBuilder::add_param(const TensorInfo& info, std::string_view name,
                              NodeSpec::Naming naming) {
  const Node* node = change_.add_node(
      {.op = &change_.store().ops().get("_Arg"),
       .name = name.empty() ? "value" : name,
       .naming = naming,
       .attrs = {{"dtype", info.dtype}, {"shape", info.shape}, {"is_list", info.is_list()}}});
  return region_->params.emplace_back(node, 0);
}

std::shared_ptr<Region> RegionBuilder::finish(std::vector<Edge> results,
                                              std::vector<const Node*> effects) {
  for (Edge& result : results) {
    result = as_seen_from(region_.get(), result);
    require(can_see(region_.get(), result.node->region), result.node->describe(),
            " was built in another branch or loop, so this one cannot return it");
  }
  region_->results = std::move(results);
  region_->effects = std::move(effects);
  region_->forward = nullptr;
  region_->forward_value = nullptr;
  scope_.reset();
  return region_;
}

const Node* add_if(Change& change, NodeSpec spec, Edge predicate,
                   const std::shared_ptr<Region>& then_branch,
                   const std::shared_ptr<Region>& else_branch) {
  spec.inputs = {predicate};
  spec.attrs.set("then_branch", then_branch).set("else_branch", else_branch);
  return add_owner(change, std::move(spec), "If", {then_branch, else_branch});
}

const Node* add_case(Change& change, NodeSpec spec, Edge index,
                     const std::vector<std::shared_ptr<Region>>& branches) {
  require(!branches.empty(), "a Case needs at least one branch");
  spec.inputs = {index};
  spec.attrs.set("branch_count", branches.size());
  // Attributes are kept sorted, so in any other order each would move those before it.
  std::map<std::string, std::size_t> by_name;
  for (std::size_t i = 0; i < branches.size(); ++i) by_name[cat("branch_", i)] = i;
  for (const auto& [name, i] : by_name) spec.attrs.set(name, branches[i]);
  return add_owner(change, std::move(spec), "Case", branches);
}

const Node* add_branches(Change& change, NodeSpec spec, bool is_case, Edge selector,
                         const std::vector<std::shared_ptr<Region>>& branches) {
  return is_case ? add_case(change, std::move(spec), selector, branches)
                 : add_if(change, std::move(spec), selector, branches[0], branches[1]);
}

const Node* add_while(Change& change, NodeSpec spec, const std::vector<Edge>& initial_values,
                      const std::shared_ptr<Region>& cond, const std::shared_ptr<Region>& body) {
  cond->is_condition = true;
  spec.inputs = initial_values;
  spec.attrs.set("cond", cond).set("body", body);
  return add_owner(change, std::move(spec), "While", {cond, body});
}

}  // namespace kiln
