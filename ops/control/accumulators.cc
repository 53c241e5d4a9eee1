#include "ops/control/accumulators.h"

#include <algorithm>

#include "ops/control/region_call.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr const char* kAccumulators = "accumulators";

// For every shape of the run's inputs.
bool is_empty_list(const Value* value) {
  const Instr* reserve = value->made_by("TensorListReserve");
  if (reserve == nullptr) return value->made_by("EmptyTensorList") != nullptr;
  const Value& size = *reserve->inputs[1];
  return !size.open && size.constant() != nullptr && *size.constant() == Tensor::scalar(0);
}

bool only_renames(const Node& node) { return node.op->traits.only_forwards(); }

// The tensor of the region behind any Identity nodes.
Edge before_identities(Edge edge, const Region& region) {
  while (edge.node->region == &region && only_renames(*edge.node)) {
    edge = edge.node->inputs[edge.index];
  }
  return edge;
}

// How one run of a loop uses its values.
class LoopUses {
 public:
  explicit LoopUses(const Instr& loop) : loop_(loop) {
    const auto regions = regions_of(*loop.op, *loop.attrs);
    cond_ = regions[0].get();
    body_ = regions[1].get();
    const OpContext context(*loop.op, *loop.attrs, {});
    needed_ = needed_outputs(context, body_->params.size());
    std::vector<Edge> results = taped_edges_of(context);
    const bool has_tapes = !results.empty();
    for (const std::int64_t value : needed_) results.push_back(body_->results[value]);
    count_uses(*body_, results);
    count_uses(*cond_, cond_->results);
    // What its own lists start as is not asked, since a later rewrite may find one to be empty.
    records_ = has_tapes || std::ranges::any_of(needed_, [&](std::int64_t value) {
                 return only_applies("TensorListPushBack", value);
               });
    for (int i = 0; i < std::ssize(needed_); ++i) places_[loop.inputs[needed_[i]]] = i;
  }

  // The loop values, in the order of the instruction's outputs.
  const std::vector<std::int64_t>& needed() const { return needed_; }

  // Whether all that the loop does with the value is to put it through one such op each time.
  bool only_applies(std::string_view op, std::int64_t value) const {
    const Edge result = before_identities(body_->results[value], *body_);
    const Node& node = *result.node;
    return node.region == body_ && node.op->name == op && result.index == 0 &&
           before_identities(node.inputs[0], *body_) == body_->params[value] &&
           uses_.at(body_->params[value]) == 1 && uses_.at(result) == 1 &&
           !uses_.contains(cond_->params[value]);
  }

  // Whether the list is the start of a value that the loop pops, and nothing reads what is left.
  bool only_pops(const Value* list) const {
    const auto place = places_.find(list);
    return !records_ && place != places_.end() && loop_.outputs[place->second]->uses == 0 &&
           only_applies("TensorListPopBack", needed_[place->second]);
  }

 private:
  void count_uses(const Region& region, const std::vector<Edge>& results) {
    for (const Edge& result : results) ++uses_[before_identities(result, region)];
    for (const Node* node : nodes_run_for(region, results).nodes) {
      if (only_renames(*node)) continue;
      for (const Edge& input : node->inputs) ++uses_[before_identities(input, region)];
    }
  }

  const Instr& loop_;
  const Region* cond_;
  const Region* body_;
  std::vector<std::int64_t> needed_;
  bool records_ = false;  // For a gradient of its own, whose checkpoints would share its lists.
  HashMap<Edge, int> uses_;
  HashMap<const Value*, int> places_;  // Of the initial values, in `needed_`.
};

}  // namespace

void mark_accumulators(Rewriter& rewriter, Instr& loop) {
  rewriter.follows_sizes();
  if (std::ranges::none_of(loop.inputs, is_empty_list)) return;
  const LoopUses forward(loop);
  HashMap<const Instr*, LoopUses> readers;
  std::vector<std::int64_t> accumulators;
  for (std::size_t output = 0; output < forward.needed().size(); ++output) {
    const std::int64_t value = forward.needed()[output];
    if (!is_empty_list(loop.inputs[value]) || !forward.only_applies("TensorListPushBack", value)) {
      continue;
    }
    const Instr* reader = rewriter.sole_consumer(loop.outputs[output]);
    if (reader != nullptr && reader->op == loop.op &&
        readers.try_emplace(reader, *reader).first->second.only_pops(loop.outputs[output])) {
      accumulators.push_back(value);
    }
  }
  if (!accumulators.empty()) rewriter.annotate(loop, kAccumulators, std::move(accumulators));
}

std::vector<Accumulator> accumulators_of(const OpContext& loop, const Region& body) {
  std::vector<Accumulator> accumulators;
  if (!loop.attrs().has(kAccumulators)) return accumulators;
  for (const std::int64_t value : loop.attrs().get_ints(kAccumulators)) {
    accumulators.push_back({value, before_identities(body.results[value], body).node->inputs[1]});
  }
  return accumulators;
}

}  // namespace kiln
