// From Switch and Merge to If.

#include <algorithm>
#include <array>

#include "io/tensorflow/import/lifter.h"
#include "ops/control/regions.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

std::string_view scope_of(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// An alias of a variable and a constant can be made again outside their branch.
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
      : lifter_(lifter), context_(context) {
    for (const int place : places) {
      if (lifter.step(place).lifted) owners_[place] = kNobody;
    }
  }

  void add(int merge) {
    Claim claim = claim_for(merge);
    int owner = claim.latest_shared;
    if (owner == kNobody || !can_join(conds_[owner], merge, claim)) {
      owner = static_cast<int>(conds_.size());
      conds_.emplace_back();
    }
    conds_[owner].merges.push_back(merge);
    for (const int member : claim.members) {
      owners_[member] = owner;
      conds_[owner].members.push_back(member);
    }
  }

  std::vector<Cond> take() { return std::move(conds_); }

 private:
  static constexpr int kNobody = -1;
  static constexpr int kClaimed = -2;

  struct Claim {
    std::vector<int> members;
    int latest_shared = kNobody;  // The last cond that has a node which the Merge needs.
    int latest_input = -1;        // The position of the last node that it needs from outside.
  };

  void visit(int place, Claim& claim) {
    const auto owner = owners_.find(place);
    if (owner == owners_.end() || owner->second == kClaimed) return;
    const Step& step = lifter_.step(place);
    if (step.context == context_) {
      claim.latest_input = std::max(claim.latest_input, step.position);
    } else if (owner->second != kNobody) {
      claim.latest_shared = std::max(claim.latest_shared, owner->second);
    } else {
      owner->second = kClaimed;
      claim.members.push_back(place);
    }
  }

  Claim claim_for(int merge) {
    Claim claim;
    for (int branch = 0; branch < 2; ++branch)
      visit(lifter_.step(merge).inputs[branch].node, claim);
    for (std::size_t next = 0; next < claim.members.size(); ++next) {
      const int place = claim.members[next];
      const Step& step = lifter_.step(place);
      for (const InputRef& input : step.inputs) visit(input.node, claim);
      if (step.role != Role::kExit) continue;
      const std::vector<int>& exits = lifter_.flow_->loop_of(place).exits;
      if (exits[0] != place) continue;
      for (const int exit : exits) visit(exit, claim);
    }
    return claim;
  }

  bool can_join(const Cond& cond, int merge, const Claim& claim) const {
    const int first = cond.merges[0];
    return claim.latest_input < lifter_.step(first).position &&
           lifter_.step(first).branches == lifter_.step(merge).branches &&
           scope_of(lifter_.list_.def(first).name()) == scope_of(lifter_.list_.def(merge).name());
  }

  const Lifter& lifter_;
  int context_;
  HashMap<int, int> owners_;  // Of the nodes that are still to be added.
  std::vector<Cond> conds_;
};

std::vector<Lifter::Cond> Lifter::group_conds(int context, const std::vector<int>& places) const {
  Grouper grouper(*this, context, places);
  for (const int place : places) {
    const Step& merge = step(place);
    if (merge.lifted && merge.role == Role::kMerge && merge.context == context) grouper.add(place);
  }
  return grouper.take();
}

void Lifter::add_cond(const Cond& cond) {
  const int first = cond.merges[0];
  const int if_false = step(first).branches;
  std::array<std::vector<int>, 2> members;
  for (const int place : cond.members) {
    int context = step(place).context;
    while (flow_->contexts[context].depth > flow_->contexts[if_false].depth) {
      context = flow_->contexts[context].parent;
    }
    members[context == if_false ? 0 : 1].push_back(place);
  }
  const Site site = site_at(first).part("If");

  std::vector<Leak> leaks;
  std::array<std::shared_ptr<Region>, 2> branches;
  for (int branch = 0; branch < 2; ++branch) {
    RegionBuilder builder(adder_.change());
    sort_by_position(members[branch]);
    add_steps(if_false + branch, members[branch]);
    std::vector<Edge> results;
    for (const int merge : cond.merges)
      results.push_back(edge_of(step(merge).inputs[branch], merge));
    std::vector<const Node*> awaited = find_leaks(cond, branch, members[branch], leaks);
    branches[branch] = builder.finish(std::move(results), std::move(awaited));
  }
  for (int branch = 0; branch < 2; ++branch) {
    const ScopeGuard scope = adder_.reopen(*branches[branch]);
    std::vector<Edge>& results = branches[branch]->results;
    for (std::size_t i = 0; i < cond.merges.size(); ++i) {
      results[i] = adder_.conform(results[i], branches[1 - branch]->results[i].info());
    }
    for (const Leak& leak : leaks) {
      if (!needs_output(leak.edge)) continue;
      results.push_back(leak.branch == branch
                            ? leak.edge
                            : adder_.add_filler(site.part("unused"), leak.edge.info()));
    }
  }

  const Edge predicate =
      adder_.conform(edge_of(step(first).inputs[2], first), {.dtype = DType::kBool});
  const std::string name = adder_.free_name(site);
  const Node* holder =
      add_if(adder_.change(), adder_.holder_at(site, name), predicate, branches[1], branches[0]);
  int next_output = 0;
  for (const int merge : cond.merges) added_[merge] = {.outputs = {{holder, next_output++}}};
  for (const Leak& leak : leaks) replace_leak(leak, site, holder, next_output);
  for (const int member : cond.members) added_[member].done = holder;
}

// Also returns the members that a later cond waits for. That one waits for this If instead, so they
// must run whichever results are needed.
std::vector<const Node*> Lifter::find_leaks(const Cond& cond, int branch,
                                            const std::vector<int>& members,
                                            std::vector<Leak>& leaks) const {
  HashSet<int> inside(members.begin(), members.end());
  inside.insert(cond.merges.begin(), cond.merges.end());
  std::vector<const Node*> awaited = effects_among(members);
  for (const int place : members) {
    HashSet<int> leaked;
    for (const InputRef& use : step(place).consumers) {
      if (inside.contains(use.node) || !leaked.insert(use.index).second) continue;
      const InputRef tensor{.node = place, .index = use.index};
      if (use.is_control()) {
        if (added_[place].done != nullptr) awaited.push_back(added_[place].done);
      } else {
        leaks.push_back({.tensor = tensor, .edge = edge_of(tensor, use.node), .branch = branch});
        // An alias of a variable may stand for "after that write".
        if (variable_behind(leaks.back().edge) != nullptr)
          awaited.push_back(leaks.back().edge.node);
      }
    }
  }
  return awaited;
}

void Lifter::replace_leak(const Leak& leak, const Site& site, const Node* holder,
                          int& next_output) {
  Added& added = added_[leak.tensor.node];
  if (added.outputs.empty()) {
    for (int i = 0; i < std::ssize(added.named->outputs); ++i)
      added.outputs.push_back({added.named, i});
  }
  Edge& stand_in = added.outputs[leak.tensor.index];
  if (needs_output(leak.edge)) {
    stand_in = {holder, next_output++};
  } else if (const Node* variable = variable_behind(leak.edge)) {
    Site alias = site.part("variable", {{variable, 0}});
    alias.controls = {holder};
    stand_in = {adder_.add_identity(alias), 0};
  } else {
    stand_in = adder_.add_constant(site.part("constant"), *leak.edge.info().value);
  }
}

// The If is there already, and the Merge's value is among its outputs.
void Lifter::add_merge(int place) {
  const Step& merge = step(place);
  Site site = site_of(place, InputRefs(merge.inputs.begin() + 2, merge.inputs.end()));
  const Edge predicate = site.inputs[0];
  site.inputs = added_[place].outputs;
  if (std::ranges::find(merge.consumers, 1, &InputRef::index) != merge.consumers.end()) {
    Edge second = predicate;  // The second output says which input was taken.
    if (merge.true_input == 0)
      second = {adder_.add_op("LogicalNot", site.part("not", {second})), 0};
    site.inputs.push_back(
        {adder_.add_op("Cast", site.part("value_index", {second}), {{"DstT", DType::kInt32}}), 0});
  }
  const Node* node = adder_.add_identity(site);
  added_[place] = {.named = node, .done = node};
}

}  // namespace kiln::io
