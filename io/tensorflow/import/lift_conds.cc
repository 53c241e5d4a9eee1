// From Switch and Merge to If.
//
//   s = Switch(x, p)
//   a = Neg(s:1)        ->  y/If = If(p, then: {a = Neg(x)}, else: {x})
//   y = Merge(s:0, a)       y = Identity(y/If)
//
// A tf.cond with several results has a Merge for each, and the file does not say which belong
// together. The Grouper decides that, and each group of Merge nodes, a "cond", becomes one If.

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>

#include "io/tensorflow/import/lifter.h"
#include "ops/control/regions.h"
#include "runtime/base/flat_table.h"

namespace kiln::io {
namespace {

std::string_view scope_of(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// Whether an escaping tensor needs an output of the If. An alias of a variable does not, nor does a
// constant: both can be made again outside the branch.
bool needs_output(const Edge& edge) {
  return variable_behind(edge) == nullptr && !(edge.node->op->name == "Const" && edge.info().value);
}

}  // namespace

// Each Merge, in order, claims the nodes of its branches that no earlier one has. It joins an
// earlier cond only if it shares nodes with it, came from the same call of tf.cond, and needs
// nothing that comes after that cond's first Merge. So no cycle can form, and a forward pass never
// waits for what only its gradient needs.
class Lifter::Grouper {
 public:
  Grouper(const Lifter& lifter, int context, const std::vector<int>& places)
      : lifter_(lifter),
        context_(context),
        cond_of_(table_with_room_for<CondByPlace>(places.size())) {
    for (const int place : places) {
      if (lifter.structured(place).lifted) cond_of_[place] = kNoCond;
    }
  }

  void add(int merge) {
    Claim claim = claim_for(merge);
    int cond = claim.latest_shared;
    if (cond == kNoCond || !can_join(conds_[cond], merge, claim)) {
      cond = static_cast<int>(conds_.size());
      conds_.emplace_back();
    }
    conds_[cond].merges.push_back(merge);
    for (const int member : claim.members) {
      cond_of_[member] = cond;
      conds_[cond].members.push_back(member);
    }
  }

  std::vector<Cond> take() { return std::move(conds_); }

 private:
  using CondByPlace = absl::flat_hash_map<int, int>;

  static constexpr int kNoCond = -1;
  static constexpr int kClaimed = -2;  // By the Merge that is being added.

  struct Claim {
    std::vector<int> members;
    int latest_shared = kNoCond;  // The last cond that has a node which the Merge needs.
    int latest_input = -1;        // The position of the last node that it needs from outside.
  };

  void visit(int place, Claim& claim) {
    const auto cond = cond_of_.find(place);
    if (cond == cond_of_.end() || cond->second == kClaimed) return;
    const StructuredNode& node = lifter_.structured(place);
    if (node.context == context_) {
      claim.latest_input = std::max(claim.latest_input, node.position);
    } else if (cond->second != kNoCond) {
      claim.latest_shared = std::max(claim.latest_shared, cond->second);
    } else {
      cond->second = kClaimed;
      claim.members.push_back(place);
    }
  }

  Claim claim_for(int merge) {
    Claim claim;
    for (int branch = 0; branch < 2; ++branch) {
      visit(lifter_.structured(merge).inputs[branch].node, claim);
    }
    for (std::size_t next = 0; next < claim.members.size(); ++next) {
      const int place = claim.members[next];
      const StructuredNode& node = lifter_.structured(place);
      for (const InputRef& input : node.inputs) visit(input.node, claim);
      if (node.role != Role::kExit) continue;
      const std::vector<int>& exits = lifter_.structure_->loop_of(place).exits;
      if (exits[0] != place) continue;
      for (const int exit : exits) visit(exit, claim);
    }
    return claim;
  }

  bool can_join(const Cond& cond, int merge, const Claim& claim) const {
    const int first = cond.merges[0];
    return claim.latest_input < lifter_.structured(first).position &&
           lifter_.structured(first).branches == lifter_.structured(merge).branches &&
           scope_of(lifter_.list_.def(first).name()) == scope_of(lifter_.list_.def(merge).name());
  }

  const Lifter& lifter_;
  int context_;
  CondByPlace cond_of_;  // For the nodes that are still to be added.
  std::vector<Cond> conds_;
};

std::vector<Lifter::Cond> Lifter::group_conds(int context, const std::vector<int>& places) const {
  Grouper grouper(*this, context, places);
  for (const int place : places) {
    const StructuredNode& merge = structured(place);
    if (merge.lifted && merge.role == Role::kMerge && merge.context == context) grouper.add(place);
  }
  return grouper.take();
}

void Lifter::add_cond(const Cond& cond) {
  const int first = cond.merges[0];
  const int if_false = structured(first).branches;
  std::array<std::vector<int>, 2> members;
  for (const int place : cond.members) {
    int context = structured(place).context;
    while (structure_->contexts[context].depth > structure_->contexts[if_false].depth) {
      context = structure_->contexts[context].parent;
    }
    members[context == if_false ? 0 : 1].push_back(place);
  }
  const Site site = site_at(first).part("If");

  std::vector<EscapingTensor> escaping_tensors;
  std::array<std::shared_ptr<Region>, 2> branches;
  for (int branch = 0; branch < 2; ++branch) {
    RegionBuilder builder(adder_.change());
    sort_by_position(members[branch]);
    add_context_nodes(if_false + branch, members[branch]);
    std::vector<Edge> results;
    for (const int merge : cond.merges) {
      results.push_back(edge_of(structured(merge).inputs[branch], merge));
    }
    std::vector<const Node*> awaited =
        find_escaping(cond, branch, members[branch], escaping_tensors);
    branches[branch] = builder.finish(std::move(results), std::move(awaited));
  }
  for (int branch = 0; branch < 2; ++branch) {
    const ScopeGuard scope = adder_.reopen(*branches[branch]);
    std::vector<Edge>& results = branches[branch]->results;
    for (std::size_t i = 0; i < cond.merges.size(); ++i) {
      results[i] = adder_.conform(results[i], branches[1 - branch]->results[i].info());
    }
    for (const EscapingTensor& escaping : escaping_tensors) {
      if (!needs_output(escaping.edge)) continue;
      results.push_back(escaping.branch == branch
                            ? escaping.edge
                            : adder_.add_filler(site.part("unused"), escaping.edge.info()));
    }
  }

  const Edge predicate =
      adder_.conform(edge_of(structured(first).inputs[2], first), {.dtype = DType::kBool});
  const std::string name = adder_.free_name(site);
  const Node* owner = add_if(adder_.change(), adder_.owner_spec_at(site, name), predicate,
                             branches[1], branches[0]);
  int next_output = 0;
  for (const int merge : cond.merges) added_[merge] = {.outputs = {{owner, next_output++}}};
  for (const EscapingTensor& escaping : escaping_tensors) {
    replace_escaping(escaping, site, owner, next_output);
  }
  for (const int member : cond.members) added_[member].done = owner;
}

// Adds the tensors that escape from one branch to `escaping_tensors`, and returns the branch's
// effects. Those include each member that a later cond has a control edge from. That cond will wait
// for this If instead, so the member must run whichever results are needed.
std::vector<const Node*> Lifter::find_escaping(
    const Cond& cond, int branch, const std::vector<int>& members,
    std::vector<EscapingTensor>& escaping_tensors) const {
  HashSet<int> inside(members.begin(), members.end());
  inside.insert(cond.merges.begin(), cond.merges.end());
  std::vector<const Node*> awaited = effects_among(members);
  for (const int place : members) {
    HashSet<int> seen_outputs;
    for (const InputRef& use : structured(place).consumers) {
      if (inside.contains(use.node) || !seen_outputs.insert(use.index).second) continue;
      const InputRef tensor{.node = place, .index = use.index};
      if (use.is_control()) {
        if (added_[place].done != nullptr) awaited.push_back(added_[place].done);
      } else {
        escaping_tensors.push_back(
            {.tensor = tensor, .edge = edge_of(tensor, use.node), .branch = branch});
        // An alias of a variable may stand for "after that write".
        if (variable_behind(escaping_tensors.back().edge) != nullptr) {
          awaited.push_back(escaping_tensors.back().edge.node);
        }
      }
    }
  }
  return awaited;
}

void Lifter::replace_escaping(const EscapingTensor& escaping, const Site& site, const Node* owner,
                              int& next_output) {
  Added& added = added_[escaping.tensor.node];
  if (added.outputs.empty()) {
    for (int i = 0; i < std::ssize(added.named->outputs); ++i) {
      added.outputs.push_back({added.named, i});
    }
  }
  Edge& replacement = added.outputs[escaping.tensor.index];
  if (needs_output(escaping.edge)) {
    replacement = {owner, next_output++};
  } else if (const Node* variable = variable_behind(escaping.edge)) {
    Site alias = site.part("variable", {{variable, 0}});
    alias.controls = {owner};
    replacement = {adder_.add_identity(alias), 0};
  } else {
    replacement = adder_.add_constant(site.part("constant"), *escaping.edge.info().value);
  }
}

// The If is there already, and the Merge's value is among its outputs.
void Lifter::add_merge(int place) {
  const StructuredNode& merge = structured(place);
  Site site = site_of(place, InputRefs(merge.inputs.begin() + 2, merge.inputs.end()));
  const Edge predicate = site.inputs[0];
  site.inputs = added_[place].outputs;
  if (std::ranges::find(merge.consumers, 1, &InputRef::index) != merge.consumers.end()) {
    Edge second = predicate;  // The second output says which input was taken.
    if (merge.true_input == 0) {
      second = {adder_.add_op("LogicalNot", site.part("not", {second})), 0};
    }
    site.inputs.push_back(
        {adder_.add_op("Cast", site.part("value_index", {second}), {{"DstT", DType::kInt32}}), 0});
  }
  const Node* node = adder_.add_identity(site);
  added_[place] = {.named = node, .done = node};
}

}  // namespace kiln::io
