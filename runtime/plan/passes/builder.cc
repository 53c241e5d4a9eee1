#include "runtime/plan/passes/builder.h"

#include <algorithm>

#include "runtime/exec/planning_stop.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/fold.h"
#include "runtime/plan/passes/widen.h"
#include "runtime/plan/provenance.h"

namespace kiln {
namespace {

class InstrRewriter final : public Rewriter {
 public:
  InstrRewriter(Builder& builder, Program& program, const Instr& current)
      : Rewriter(program, current), builder_(builder), program_(program), current_(current) {}

  using Rewriter::is_tied_to_sizes;

  std::vector<Value*> add_outputs(std::string_view type, const std::vector<Value*>& inputs,
                                  Attrs attrs) override {
    const OpDef& op = program_.environment().ops.get(type);
    attrs.add_missing(op.defaults);
    // In later phases, replace() moves the control edges to the users instead. An instruction with
    // control edges could be neither merged nor hoisted, so weights would be packed in every run.
    const bool building = program_.phase() == Program::Phase::kBuild;
    try {
      return builder_.add(op, program_.keep_shared(std::move(attrs)), inputs,
                          building ? current_.after : std::vector<Value*>(), current_.origin);
    } catch (InvalidArgumentError& error) {
      // The user's node has passed its checks by now, so the fault is most likely the rewrite's.
      if (!building) error.add_context(cat("a rewrite cannot add ", type));
      throw;
    }
  }

 private:
  Builder& builder_;
  Program& program_;
  const Instr& current_;
};

// Whether the op is the node itself, which takes nothing, and the graph holds its one result.
bool is_constant_node(const Node* node, const OpDef& op, const Attrs* attrs) {
  return node != nullptr && node->op == &op && &node->attrs == attrs && !op.traits.stateful &&
         node->inputs.empty() && node->outputs.size() == 1 &&
         node->outputs.front()->value != nullptr;
}

}  // namespace

ValueList Builder::add(const OpDef& op, const Attrs* attrs, ValueList inputs,
                       std::vector<Value*> after, const Node* origin) {
  check_planning_stop();
  try {
    normalize_waits(after);
    return add_checked(op, attrs, std::move(inputs), std::move(after), origin);
  } catch (Error& error) {
    name_node_in(error, origin);
    throw;
  }
}

ValueList Builder::add_checked(const OpDef& op, const Attrs* attrs, ValueList inputs,
                               std::vector<Value*> after, const Node* origin) {
  if (is_constant_node(origin, op, attrs)) return {program_.graph_constant(*origin->outputs[0])};
  const PlanEnvironment& environment = program_.environment();
  absl::InlinedVector<const TensorInfo*, 4> infos;
  for (const Value* input : inputs) infos.push_back(&input->info());
  const OpContext context(op, *attrs, {infos.data(), infos.size()});
  const std::vector<TensorInfo> outputs =
      infer_results(op, *attrs, {infos.data(), infos.size()}, &environment);
  if (auto results = widen(*this, program_, context, inputs, after, outputs, origin)) {
    return *std::move(results);
  }

  const Folding folding = folding_of(environment, context, outputs);
  const bool open = any_open(inputs);
  ValueList constants;
  if (folding == Folding::kByShapeRule) {
    for (const TensorInfo& info : outputs)
      constants.push_back(program_.constant(*info.value, open));
  } else if (folding == Folding::kByKernel) {
    for (const Tensor& result : evaluate(environment, context, outputs, origin)) {
      constants.push_back(program_.constant(result, open));
    }
  }
  // A fused op only gives what the ops that it replaces did, and those have been traced.
  const bool is_fused = op.traits.internal && program_.phase() == Program::Phase::kFuse &&
                        folding == Folding::kNone && !op.traits.packs_weights;
  if (open && !is_fused && program_.trace() != nullptr) {
    program_.trace()->note_op(context, origin, inputs, outputs, folding, constants);
  }
  if (folding == Folding::kPassedOn) {
    return op.traits.forwards_inputs ? inputs : ValueList{inputs.front()};
  }
  if (folding != Folding::kNone) return constants;

  const bool pure = is_pure(context);
  const bool deferred = must_defer(context);
  std::string key;
  if (pure && environment.optimizations.merge_duplicates) {
    if (const Instr* equal = duplicates_.find({op, *attrs, inputs, after}, deferred, key)) {
      if (program_.provenance() != nullptr && program_.phase() == Program::Phase::kBuild) {
        program_.provenance()->merged.insert(origin);
      }
      return equal->outputs;
    }
  }

  Instr& instr = program_.append(op, attrs, std::move(inputs), std::move(after), origin, outputs);
  if (program_.provenance() != nullptr && program_.phase() == Program::Phase::kFuse) {
    program_.provenance()->note_added_by_fusion(instr);
  }
  if (deferred) defer(program_, instr);
  if (!pure) program_.keep_alive(instr.outputs.front());
  if (!key.empty()) duplicates_.remember(std::move(key), instr);
  return deferred || !expands_ ? instr.outputs : expand(instr, is_expanded(context));
}

ValueList Builder::expand(Instr& instr, bool has_expansion) {
  const Rewrites& rewrites = instr.op->rewrites;
  if (has_expansion) rewrite(rewrites.expand, instr);
  // What is added while the program is built will meet the pass simplify; what comes later won't.
  if (rewrites.simplify != nullptr && program_.phase() != Program::Phase::kBuild && !instr.dead &&
      program_.environment().optimizations.fuse) {
    rewrite(rewrites.simplify, instr);
  }
  ValueList results = instr.outputs;
  for (Value*& value : results) {
    while (value->replacement != nullptr) value = value->replacement;
  }
  return results;
}

void Builder::rewrite(RewriteFn function, Instr& instr) {
  check_planning_stop();
  try {
    InstrRewriter rewriter(*this, program_, instr);
    function(rewriter, instr);
    if (rewriter.is_tied_to_sizes() && program_.trace() != nullptr) program_.trace()->give_up();
  } catch (Error& error) {
    name_node_in(error, instr.origin);
    throw;
  }
}

void Builder::rewrite_all(Program::Phase phase, Direction direction,
                          FunctionRef<RewriteFn(const Instr&)> choose) {
  program_.set_phase(phase);
  std::vector<Instr*> order = program_.order();
  if (direction == Direction::kResultsFirst) std::ranges::reverse(order);
  const std::size_t edits_before = program_.edit_count();
  for (Instr* instr : order) {
    if (instr->dead) continue;
    if (const RewriteFn function = choose(*instr)) rewrite(function, *instr);
  }
  if (program_.edit_count() != edits_before) program_.sort();
}

}  // namespace kiln
