#include "runtime/session/explain_plan.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "runtime/base/stack.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/graph/region.h"
#include "runtime/op/signature.h"
#include "runtime/plan/invariance.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/printer.h"
#include "runtime/plan/provenance.h"
#include "runtime/session/peak_report.h"

namespace kiln {
namespace {

ExplainedNode explained(const Node& node) {
  return {node.name, node.op->name, node.location(),
          node.source() != nullptr ? *node.source() : ""};
}

std::vector<ExplainedNode> explained(const std::vector<const Node*>& nodes) {
  std::vector<ExplainedNode> list;
  list.reserve(nodes.size());
  for (const Node* node : nodes) list.push_back(explained(*node));
  return list;
}

std::string print_needed_nodes(const PrunedGraph& needed) {
  std::string text;
  for (const Node* node : needed.nodes) {
    std::vector<std::string> inputs;
    for (const Edge& input : node->inputs) {
      inputs.push_back(input.index == 0 ? input.node->name : input.name());
    }
    for (const Node* control : node->controls) inputs.push_back("^" + control->name);
    text +=
        printable(cat(node->name, " = ", node->op->name, "(", absl::StrJoin(inputs, ", "), ")"));
    text += '\n';
  }
  return text;
}

std::string print_storage(const Compilation& compilation, const Value& value) {
  if (value.producer == nullptr || value.dtype() == DType::kInvalid) return "";
  const StorageMap& map = *compilation.storage;
  const Storage& own = map.first_storage_of(&value);
  if (own.value != &value) return cat("a view of %", own.value->id);
  if (own.overwrites != nullptr) return cat("in place of %", own.overwrites->id);
  if (own.kind == Storage::Kind::kUpdated) return "in the variable";
  if (own.kind != Storage::Kind::kArena) return "its own buffer";
  if (compilation.offsets.empty()) return "arena";
  return cat("arena + ", compilation.offsets[map.storage_of(&value)]);
}

// The program as far as the passes have got. Before there is one, the nodes that it will come from.
std::string print_progress(const Compilation& compilation) {
  const Program& program = compilation.program;
  if (program.end().inputs.empty() && program.end().after.empty()) {
    return print_needed_nodes(compilation.needed);
  }
  if (!compilation.storage) return print_program(program);
  return print_program(program,
                       [&](const Value& value) { return print_storage(compilation, value); });
}

class Explainer {
 public:
  Explainer(const PlanRequest& request, const PlanEnvironment& environment,
            const ExplainOptions& options)
      : options_(options), compilation_(environment, &provenance_) {
    compilation_.request = &request;
    if (!options.passes) return;
    compilation_.after_each_pass = [this](std::string_view pass) {
      result_.passes.push_back({std::string(pass), print_progress(compilation_)});
    };
  }

  Explanation run() {
    run_passes(compilation_, Stage::kBuild);
    const Program& program = compilation_.program;
    result_.nodes_needed = compilation_.needed.nodes.size();
    result_.arena_bytes = compilation_.plan.arena_bytes;
    result_.peak_bytes = compilation_.plan.peak_bytes;
    result_.peak_is_exact = compilation_.plan.peak_is_exact;
    result_.recomputed = recomputation_of(compilation_.plan);
    for (const ProgramInput& input : program.inputs()) given_by_[input.value] = input.origin;
    for (const Hoisted& item : compilation_.hoisted) hoisted_[item.value] = &item;
    for (const VariableUse& variable : compilation_.plan.variables) {
      variables_.insert(program.inputs()[variable.input].value);
    }

    for (const std::uint32_t at : compilation_.kernel_positions) add_kernel(at);
    add_lanes();
    for (std::size_t i = 0; i < program.end().inputs.size(); ++i) {
      const int tensor = use(program.end().inputs[i]);
      if (i < compilation_.request->fetches.size()) result_.results.push_back(tensor);
    }
    for (const Hoisted& item : compilation_.hoisted) add_hoisted(item);
    for (const Node* node : compilation_.needed.nodes) add_if_left_over(*node);
    return std::move(result_);
  }

 private:
  void add_kernel(std::size_t at) {
    const Instr& instr = *compilation_.program.order()[at];
    const std::vector<const Node*> nodes = provenance_.nodes_of(instr);
    accounted_for_.insert(nodes.begin(), nodes.end());
    ExplainedKernel kernel;
    kernel.op = op_behind(instr).name;
    kernel.nodes = explained(nodes);
    for (const Value* input : instr.inputs) kernel.inputs.push_back(use(input));
    for (const Value* output : instr.outputs) {
      if (output->dtype() != DType::kInvalid) kernel.outputs.push_back(use(output));
    }
    if (!instr.deferred && !instr.op->traits.has_regions) kernel.cost = cost_of(instr);
    kernel.scratch_bytes = compilation_.preparations[instr.id].scratch_bytes;
    kernel.scratch_offset = compilation_.scratch_offsets[at];
    kernel.planned_in_run = instr.deferred;
    kernel.recomputes = instr.is_repeat;
    if (instr.op->traits.has_regions) kernel.regions = explain_regions(instr);
    result_.kernels.push_back(std::move(kernel));
  }

  void add_lanes() {
    const Plan& plan = compilation_.plan;
    std::vector<int> lanes(plan.calls.size(), -1);
    for (const CallGroup& group : plan.groups) {
      for (int lane = 0; lane < std::ssize(group.lanes); ++lane) {
        for (const std::uint32_t call : group.lanes[lane]) lanes[call] = lane;
      }
    }
    auto kernel = result_.kernels.begin();
    for (std::size_t call = 0; call < plan.calls.size(); ++call) {
      if (plan.calls[call].kernel) kernel++->lane = lanes[call];
    }
  }

  std::vector<ExplainedRegion> explain_regions(const Instr& instr) const {
    require_stack("explain branches and loops that are nested this deep");
    const PlanEnvironment& environment = compilation_.program.environment();
    std::vector<RegionRequest> requests;
    prepare(instr, environment, &requests);
    std::vector<ExplainedRegion> regions;
    for (const auto& [name, request] : requests) {
      ExplainedRegion& region = regions.emplace_back();
      region.name = name;
      try {
        region.plan = explain_plan(request, environment, options_);
        region.plan.nodes_in_graph = request.region->nodes.size();
      } catch (const Error& error) {
        check_planning_stop();
        region.error = error.what();
      }
    }
    return regions;
  }

  // The value's index among the tensors. It is live at the kernel that is being added, and so is
  // the tensor that it is a view of.
  int use(const Value* value) {
    const int index = index_of(value);
    ExplainedTensor& tensor = result_.tensors[index];
    tensor.last = static_cast<int>(result_.kernels.size());
    if (tensor.sharing == ExplainedTensor::Sharing::kView) {
      result_.tensors[tensor.shares_with].last = tensor.last;
    }
    return index;
  }

  int index_of(const Value* value) {
    if (const auto found = indices_.find(value); found != indices_.end()) return found->second;
    const StorageMap& map = *compilation_.storage;
    const Storage& own = map.first_storage_of(value);
    ExplainedTensor tensor;
    const Node* node = node_of(value);
    tensor.name = node != nullptr ? node->name : "";
    tensor.dtype = value->info().is_list() ? DType::kVariant : value->dtype();
    tensor.shape = value->shape();
    tensor.bytes = static_bytes(value->info());
    tensor.place = place_of(map.storages()[map.storage_of(value)]);
    if (tensor.place == ExplainedTensor::Place::kArena) {
      tensor.offset = compilation_.offsets[map.storage_of(value)] + map.offset_of(value);
    }
    if (value->producer != nullptr) tensor.first = static_cast<int>(result_.kernels.size());
    tensor.last = tensor.first;
    if (own.value != value) {
      tensor.sharing = ExplainedTensor::Sharing::kView;
      tensor.shares_with = index_of(own.value);
    } else if (own.overwrites != nullptr) {
      tensor.sharing = ExplainedTensor::Sharing::kInPlace;
      tensor.shares_with = index_of(own.overwrites);
    }
    result_.tensors.push_back(std::move(tensor));
    return indices_[value] = static_cast<int>(result_.tensors.size() - 1);
  }

  const Node* node_of(const Value* value) const {
    if (const auto item = hoisted_.find(value); item != hoisted_.end()) {
      const std::vector<const Node*> nodes = nodes_behind(*item->second);
      if (nodes.empty()) return item->second->producer->origin;
      return item->second->producer->op->traits.packs_weights ? nodes.front() : nodes.back();
    }
    if (value->producer != nullptr) {
      const std::vector<const Node*> nodes = provenance_.nodes_of(*value->producer);
      return nodes.empty() ? nullptr : nodes.back();
    }
    const auto& givers = value->constant() != nullptr ? provenance_.constants : given_by_;
    const auto giver = givers.find(value);
    return giver != givers.end() ? giver->second : nullptr;
  }

  ExplainedTensor::Place place_of(const Storage& storage) const {
    using enum ExplainedTensor::Place;
    if (const auto item = hoisted_.find(storage.value); item != hoisted_.end()) {
      return item->second->producer->op->traits.packs_weights ? kPacked : kConstant;
    }
    switch (storage.kind) {
      case Storage::Kind::kArena:
        return kArena;
      case Storage::Kind::kUpdated:
        return kVariable;
      case Storage::Kind::kConstant:
        return kConstant;
      case Storage::Kind::kGiven:
        return variables_.contains(storage.value) ? kVariable : kFeed;
      case Storage::Kind::kPooled:
      case Storage::Kind::kMade:
      case Storage::Kind::kMerged:
        break;
    }
    return kOwnBuffer;
  }

  // The constants and variables that a hoisted value is made from, and the nodes that work on them.
  // A pack itself is no node: it only has its product's as its origin.
  std::vector<const Node*> nodes_behind(const Hoisted& item) const {
    std::vector<const Node*> nodes;
    for (const Instr* instr : expression_of(*item.producer)) {
      for (const Value* input : instr->inputs) {
        const Node* source = input->producer == nullptr ? node_of(input) : nullptr;
        if (source != nullptr) nodes.push_back(source);
      }
      if (instr->op->traits.packs_weights) continue;
      const std::vector<const Node*> own = provenance_.nodes_of(*instr);
      nodes.insert(nodes.end(), own.begin(), own.end());
    }
    sort_by_serial(nodes);
    return nodes;
  }

  void add_hoisted(const Hoisted& item) {
    const std::vector<const Node*> nodes = nodes_behind(item);
    if (item.producer->op->traits.packs_weights && indices_.contains(item.value)) {
      accounted_for_.insert(nodes.begin(), nodes.end());
      result_.packed.push_back({explained(nodes), indices_.at(item.value)});
    } else {
      provenance_.folded.insert(nodes.begin(), nodes.end());
    }
  }

  void add_if_left_over(const Node& node) {
    const bool is_source =
        node.inputs.empty() && !node.outputs.empty() && !node.op->traits.stateful;
    if (is_source || accounted_for_.contains(&node)) return;
    if (provenance_.folded.contains(&node)) {
      result_.folded.push_back(explained(node));
    } else if (provenance_.merged.contains(&node)) {
      result_.merged.push_back(explained(node));
    } else if (find_param(*node.op, Param::Use::kOverwritten) >= 0) {
      result_.assigned.push_back(explained(node));
    } else {
      result_.removed.push_back(explained(node));
    }
  }

  const ExplainOptions& options_;
  Provenance provenance_;
  Compilation compilation_;
  Explanation result_;
  HashMap<const Value*, const Node*> given_by_;  // The program's inputs.
  HashSet<const Value*> variables_;              // Those that are variables.
  HashMap<const Value*, const Hoisted*> hoisted_;
  HashMap<const Value*, int> indices_;  // In Explanation::tensors.
  HashSet<const Node*> accounted_for_;  // By a kernel or a packing.
};

}  // namespace

Explanation explain_plan(const PlanRequest& request, const PlanEnvironment& environment,
                         const ExplainOptions& options) {
  return Explainer(request, environment, options).run();
}

}  // namespace kiln
