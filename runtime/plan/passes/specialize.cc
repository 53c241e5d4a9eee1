// Builds the program from the needed nodes, on the shapes that are really fed, so that shape
// arithmetic folds. Its inputs are the request's, then the variables. Its results are the fetches,
// then the variables that it writes.
//
// This is also where variables become values. The writes to a variable make a chain of versions, in
// the order they were built, and a reader gets the last version that it is ordered after:
//
//   a = v * 2                     %1 = Mul(%0, 2)            %0 is version 0 of v
//   u = assign_add(v, 1)     =>   %2 = AssignAdd(%0, 1)      %2 is version 1
//   b = v * 3, after u            %3 = Mul(%2, 3) after %2
//
// A branch whose selector is a constant is replaced with the nodes that it takes; see
// taken_branch.h.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/base/hash_table.h"
#include "runtime/base/stack.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/region.h"
#include "runtime/op/file_op.h"
#include "runtime/op/signature.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/provenance.h"
#include "runtime/plan/region_duties.h"
#include "runtime/plan/size_trace.h"
#include "runtime/plan/taken_branch.h"
#include "runtime/plan/writes_seen.h"

namespace kiln {
namespace {

// What a tensor of the graph stands for.
struct Binding {
  Value* value = nullptr;  // Null for an alias of a variable.
  // What its users must wait for. A node that leaves no instruction, such as an Identity or one
  // that was folded, passes its control edges on in this way.
  Value* guard = nullptr;
  int variable = -1;  // For an alias, the index of its variable.
};

// Checks, once the shape is known, what an assignment's shape rule could not.
const OpDef& check_shape_op() {
  static const OpDef* const op = new OpDef{
      .name = "_CheckShape",
      .inputs = {input("T", kStorable)},
      .traits = {.only_reshapes = true, .internal = true},
      .infer =
          [](InferContext& context) {
            context.add_output(context.dtype(0),
                               merge_shapes(context.attrs().get_shape("shape"), context.shape(0),
                                            "the shapes of the variable and of its new value"));
          },
      .prepare = prepare_view};
  return *op;
}

class Specializer {
 public:
  Specializer(Compilation& compilation, const PlanRequest& request, const PrunedGraph& graph)
      : compilation_(compilation),
        request_(request),
        program_(compilation.program),
        builder_(compilation.builder),
        graph_(graph),
        duties_(graph) {}

  std::vector<VariableUse> run() {
    for (const PlanRequest::Input& input : request_.inputs) bind_input(input);
    add_nodes();
    for (const Node* target : request_.targets) {
      if (!graph_.follows_control(target, request_.region)) continue;
      for (Value* value : completion_of(target)) program_.add_target(value);
    }
    for (const Edge& fetch : request_.fetches) add_result(read(binding_of(fetch), seen_by(fetch)));
    std::vector<VariableUse> uses;
    for (Variable& variable : variables_) {
      // A region hands its variables back, even if this run leaves out the write.
      if (variable.versions.size() > 1 || request_.region != nullptr) {
        variable.use.result = static_cast<int>(program_.end().inputs.size());
        add_result(variable.versions.back());
      }
      uses.push_back(variable.use);
    }
    return uses;
  }

 private:
  struct Variable {
    VariableUse use;
    const Node* initializer = nullptr;
    std::vector<Binding> versions;  // Before the run, then after each write.
    // In a run that initializes the variable, a reader that was built later sees the initial value
    // even without a control edge. That lets one variable's initializer read another.
    int oldest_readable = 0;
  };
  struct NodeState {
    std::uint32_t first = 0;  // In bindings_: its outputs, then what else completes it.
    std::uint32_t count = 0;
    WritesSeen seen;
  };

  const NodeState& state_of(const Node* node) const { return states_[graph_.places.find(node)]; }

  void add_nodes() {
    states_.reserve(graph_.nodes.size());
    bindings_.reserve(graph_.nodes.size());
    for (const Node* node : graph_.nodes) add_node(*node);
  }

  // Adds the nodes of a taken branch, after `guard`, and returns its results. Their users must wait
  // for the new `guard`.
  ValueList run_as_branch(const ValueList& inputs, Value*& guard) {
    for (Value* input : inputs) inputs_.push_back({input});
    entry_guard_ = guard;
    add_nodes();
    std::vector<Value*> after = {guard};
    for (const Node* target : request_.targets) {
      if (graph_.follows_control(target, request_.region)) after.push_back(barrier_after(target));
    }
    ValueList results;
    for (const Edge& fetch : request_.fetches) {
      results.push_back(binding_of(fetch).value);
      after.push_back(binding_of(fetch).guard);
    }
    guard = program_.barrier(std::move(after));
    return results;
  }

  // The results of a branch whose selector is a constant, if the region can take the op's place.
  std::optional<ValueList> inline_branch(const Node& node, const Attrs& attrs,
                                         const ValueList& inputs, Value*& guard) {
    const PlanEnvironment& environment = program_.environment();
    if (!node.op->traits.has_regions || !environment.optimizations.specialize_on_flags ||
        !node.runnable() || inputs.empty() || inputs[0]->constant() == nullptr) {
      return std::nullopt;
    }
    const std::optional<TakenBranch> branch =
        taken_branch(*node.op, attrs, *inputs[0]->constant(), environment.allows_file_ops);
    if (!branch) return std::nullopt;
    require_stack("plan branches that are nested this deep");
    if (inputs[0]->open && program_.trace() != nullptr) program_.trace()->fix(*inputs[0]);
    // What only the other region reads may still fail, and so may a result that nothing reads.
    for (Value* input : inputs) program_.keep_alive(input);
    ValueList results = std::make_unique<Specializer>(compilation_, branch->request, branch->graph)
                            ->run_as_branch(inputs, guard);
    for (Value* result : results) program_.keep_alive(result);
    program_.keep_alive(guard);
    return results;
  }

  void bind_tape(const Node& node) {
    const Node* owner = node.attrs.get_object<Tape>(Tape::kAttr)->owner;
    if (graph_.places.find(owner) == NodeIndex::kNone) {
      fail("the gradient needs ", owner->describe(), " to run, but it is fed");
    }
    bindings_.push_back(bindings_[state_of(owner).first + duties_.index_of(node)]);
  }

  Binding add_variable(const Node* node, const TensorInfo& info, std::uint64_t identity,
                       const Node* initializer) {
    const int input = static_cast<int>(program_.inputs().size());
    Value* value = program_.add_input(info, node, identity);
    variables_.push_back(
        {{.node = node, .shape = info.shape, .input = input}, initializer, {{value}}});
    return {.variable = static_cast<int>(variables_.size() - 1)};
  }

  void bind_input(const PlanRequest::Input& input) {
    const Node* origin = input.edges.empty() ? nullptr : input.edges.front().node;
    inputs_.push_back(input.is_variable ? add_variable(origin, input.info, 0, nullptr)
                                        : Binding{program_.add_input(input.info, origin,
                                                                     input.identity, input.open)});
  }

  Binding binding_of(Edge edge) const {
    if (const int* input = graph_.feed_of(edge)) return inputs_[*input];
    return bindings_[state_of(edge.node).first + edge.index];
  }

  WritesSeen seen_by(Edge edge) const {
    return duties_.written().empty() || graph_.feed_of(edge) != nullptr ? WritesSeen()
                                                                        : state_of(edge.node).seen;
  }

  // What a control edge from the node waits for.
  std::vector<Value*> completion_of(const Node* node) const {
    const NodeState& state = state_of(node);
    std::vector<Value*> values;
    for (const Binding& binding : std::span(bindings_).subspan(state.first, state.count)) {
      values.insert(values.end(), {binding.value, binding.guard});
    }
    return values;
  }

  // One for all who wait, since a node may have as many of those as it has outputs.
  Value* barrier_after(const Node* node) {
    const auto [entry, is_new] = barriers_.try_emplace(node);
    if (is_new) {
      entry->second = program_.barrier(completion_of(node));
      program_.keep_alive(entry->second);
    }
    return entry->second;
  }

  Binding read(Binding binding, const WritesSeen& seen, Param::Use use = Param::Use::kData) {
    if (binding.variable < 0) return binding;
    const Variable& variable = variables_[binding.variable];
    const int oldest = use == Param::Use::kProbed ? 0 : variable.oldest_readable;
    const Binding& state = variable.versions[std::max(seen.version_of(binding.variable), oldest)];
    return {state.value, program_.barrier({binding.guard, state.guard})};
  }

  void add_result(const Binding& binding) {
    program_.add_result(binding.value);
    program_.keep_alive(binding.guard);
  }

  // One node on its way into the program.
  struct Pending {
    const Node& node;
    absl::InlinedVector<Binding, 3> inputs{};
    std::vector<Value*> after{};
    WritesSeen seen{};
  };

  // A region that writes a variable takes the variable itself, even if its nodes name an alias.
  // Feeding that alias would then be ignored, so it is refused.
  void refuse_fed_alias(const Node& owner, const Node& control) const {
    if (request_.region != nullptr) return;  // A region's inputs are not a user's feeds.
    if (!owner.op->traits.has_regions || !graph_.fed.contains(Edge{&control, 0})) return;
    for (const int index : written_inputs(owner)) {
      if (variable_behind({&control, 0}) != owner.inputs[index].node) continue;
      fail("cannot feed ", control.describe(), ": ", owner.describe(),
           " writes the variable behind it");
    }
  }

  void add_node(const Node& node) {
    Pending pending{node};
    if (entry_guard_ != nullptr) pending.after.push_back(entry_guard_);
    std::vector<WritesSeen> seen;
    const bool is_partial = is_on_demand(node) || graph_.is_idle(node);
    for (const Edge& edge : node.inputs) {
      if (is_partial && !graph_.has(edge)) {
        pending.inputs.push_back({program_.constant(Tensor::scalar(false))});  // Nothing reads it.
        continue;
      }
      pending.inputs.push_back(binding_of(edge));
      if (!duties_.written().empty()) seen.push_back(seen_by(edge));
    }
    for (const Node* control : node.controls) {
      if (!graph_.follows_control(control, request_.region)) {
        refuse_fed_alias(node, *control);
        continue;
      }
      pending.after.push_back(barrier_after(control));
      seen.push_back(state_of(control).seen);
    }
    pending.seen = WritesSeen::merge(std::move(seen));

    const auto first = static_cast<std::uint32_t>(bindings_.size());
    try {
      bind_outputs(pending);
    } catch (Error& error) {
      name_node_in(error, &node);
      throw;
    }
    states_.push_back({first, static_cast<std::uint32_t>(bindings_.size() - first), pending.seen});
  }

  void bind_outputs(Pending& pending) {
    const Node& node = pending.node;
    const Traits& traits = node.op->traits;
    if (graph_.is_idle(node)) {
      bindings_.push_back({nullptr, program_.barrier(pending.after)});
    } else if (traits.is_variable) {
      const auto [shape, initializer] = request_.variable_state(&node);
      bindings_.push_back(add_variable(&node, {.dtype = node.outputs[0]->dtype, .shape = shape},
                                       duties_.written().contains(&node) ? 0 : node.serial,
                                       initializer));
      bindings_.back().guard = program_.barrier(pending.after);
    } else if (traits.is_tape) {
      bind_tape(node);
    } else if (traits.only_forwards()) {
      forward(pending);
    } else if (const int index = find_param(*node.op, Param::Use::kOverwritten); index >= 0) {
      overwrite(pending, index);
    } else {
      compute(pending);
    }
  }

  void forward(Pending& pending) {
    if (is_on_demand(pending.node)) {
      Value* guard = program_.barrier(pending.after);
      for (const Binding& input : pending.inputs) {
        bindings_.push_back({input.value, program_.barrier({guard, input.guard}), input.variable});
      }
      return;
    }
    for (const Binding& input : pending.inputs) {
      pending.after.push_back(input.guard);
      // Each output of IdentityN waits for all of its inputs.
      if (pending.inputs.size() > 1) pending.after.push_back(input.value);
    }
    Value* guard = program_.barrier(pending.after);
    for (const Binding& input : pending.inputs) {
      bindings_.push_back({input.value, guard, input.variable});
    }
  }

  // A write always starts from the latest version, so that no update is lost, even if the graph
  // does not order it after the earlier writes.
  Variable& written_variable(Pending& pending, int index) {
    const Binding& input = pending.inputs[index];
    if (input.variable < 0) {
      fail("input ", index, " is fed, so it is no variable that can be written");
    }
    pending.after.insert(pending.after.end(),
                         {input.guard, variables_[input.variable].versions.back().guard});
    return variables_[input.variable];
  }

  void write(Pending& pending, int index, Binding value) {
    const int variable = pending.inputs[index].variable;
    Variable& state = variables_[variable];
    const int version = static_cast<int>(state.versions.size());
    pending.seen = pending.seen.with(variable, version);
    if (&pending.node == state.initializer) state.oldest_readable = version;
    state.versions.push_back(value);
  }

  void overwrite(Pending& pending, int index) {
    const Node& node = pending.node;
    const Value* old = written_variable(pending, index).versions.back().value;
    const Binding source = read(pending.inputs[index + 1], pending.seen);
    pending.after.push_back(source.guard);
    Value* value = source.value;
    const std::array<const TensorInfo*, 2> infos = {&old->info(), &value->info()};
    const std::vector<TensorInfo> outputs = infer_outputs(*node.op, node.attrs, infos);
    if (!outputs.empty() && outputs.front().shape != value->shape()) {
      value = builder_
                  .add(check_shape_op(), program_.keep({{"shape", outputs.front().shape}}), {value},
                       {}, &node)
                  .front();
    }
    Value* guard = program_.barrier(pending.after);
    write(pending, index, {value, guard});
    if (node.op->traits.returns_variable) {
      bindings_.push_back({nullptr, guard, pending.inputs[index].variable});
    }
    bindings_.push_back({value, guard});
  }

  void compute(Pending& pending) {
    const Node& node = pending.node;
    const int count = static_cast<int>(node.inputs.size());
    std::optional<Attrs> for_run = duties_.attrs_of(node);
    const Attrs* attrs = for_run ? program_.keep(*std::move(for_run)) : &node.attrs;
    // The only unrunnable nodes that prune lets pass are file ops that the session allows.
    const OpDef& op = node.runnable() ? *node.op : *file_op_in(node.attrs);
    std::vector<int> updated = updated_inputs(op, *attrs, count);
    ValueList inputs(count);
    HashSet<int> variables;
    for (const int index : updated) {
      Variable& variable = written_variable(pending, index);
      require(variables.insert(pending.inputs[index].variable).second,
              "one variable cannot be updated twice by the same op");
      inputs[index] = variable.versions.back().value;
    }
    for (int i = 0; i < count; ++i) {
      if (inputs[i] != nullptr) continue;
      const Binding input = read(pending.inputs[i], pending.seen, param_of(op, i, count).use);
      inputs[i] = input.value;
      if (input.guard != nullptr) pending.after.push_back(input.guard);
    }
    Value* guard = program_.barrier(std::move(pending.after));
    std::optional<ValueList> inlined = inline_branch(node, *attrs, inputs, guard);
    if (inlined) {
      // Only the other region writes, but a reader after the branch must still see earlier writes.
      for (const int index : std::exchange(updated, {})) {
        if (written_variable(pending, index).versions.size() == 1) continue;
        write(pending, index, {inputs[index], guard});
      }
    }
    const ValueList results =
        inlined
            ? *std::move(inlined)
            : builder_.add(op, attrs, std::move(inputs),
                           guard != nullptr ? std::vector{guard} : std::vector<Value*>(), &node);

    if (Provenance* provenance = program_.provenance()) provenance->note_results(node, results);

    if (node.op->traits.returns_variable) {
      bindings_.push_back({.variable = pending.inputs[0].variable});
    }
    int output = 0;
    const auto skip_outputs = [&] {
      for (; duties_.leaves_out(node, output); ++output) bindings_.emplace_back();
    };
    skip_outputs();
    for (Value* result : results) {
      const Instr* producer = result->producer;
      const bool waits =
          producer != nullptr && std::ranges::equal(producer->after, std::array{guard});
      bindings_.push_back({result, waits ? nullptr : guard});
      ++output;
      skip_outputs();
    }
    if (results.empty()) bindings_.push_back({nullptr, guard});
    for (std::size_t k = 0; k < updated.size(); ++k) {
      variables_[pending.inputs[updated[k]].variable].use.updated_in_place = true;
      write(pending, updated[k], {results[results.size() - updated.size() + k]});
    }
  }

  Compilation& compilation_;
  const PlanRequest& request_;
  Program& program_;
  Builder& builder_;
  const PrunedGraph& graph_;
  const RegionDuties duties_;
  Value* entry_guard_ = nullptr;  // What every node of an inlined branch waits for.
  HashMap<const Node*, Value*> barriers_;
  std::vector<Binding> inputs_;
  std::vector<Binding> bindings_;
  std::vector<NodeState> states_;  // In the order of the pruned graph.
  std::vector<Variable> variables_;
};

}  // namespace

void passes::specialize(Compilation& compilation) {
  compilation.plan.variables =
      Specializer(compilation, *compilation.request, compilation.needed).run();
  if (compilation.program.provenance() == nullptr) compilation.needed = {};
  compilation.program.sort();
}

}  // namespace kiln
