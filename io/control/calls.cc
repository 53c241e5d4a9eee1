#include "io/control/calls.h"

#include <algorithm>

#include "io/control/lifter.h"
#include "io/control/loop_builder.h"
#include "io/graph/attr_proto.h"
#include "io/graph/tensor_proto.h"
#include "ops/control/regions.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/plan/program.h"
#include "runtime/tensor/stack.h"

namespace kiln::io {
namespace {

bool has_effect(const Node& node) {
  return node.runnable() && (node.op->name == "Assert" || !written_inputs(node).empty());
}

class CallAdder {
 public:
  CallAdder(NodeAdder& adder, Functions& functions, const tf::NodeDef& def, const Site& site,
            AddAsItIs add_as_it_is)
      : adder_(adder), functions_(functions), def_(def), site_(site), add_as_it_is_(add_as_it_is) {}

  CallResult add_plain_call(Function& function) {
    const Node* after = nullptr;
    if (site_.controls.size() == 1) after = site_.controls[0];
    if (site_.controls.size() > 1) {
      after = adder_.add_op("NoOp", {.name = site_.name + "/start", .controls = site_.controls});
    }
    RegionResults made = add_body(function, "", site_.inputs, after);
    if (after != nullptr) made.effects.push_back(after);
    return finish(std::move(made.results), made.effects);
  }

  CallResult add_branches(const Callees& callees) {
    require(!site_.inputs.empty(), describe(def_), " has no inputs");
    std::vector<std::shared_ptr<Region>> branches;
    for (Function* function : callees.functions) {
      const std::string scope = callees.kind == CallKind::kIf
                                    ? (branches.empty() ? "then/" : "else/")
                                    : cat("branch_", branches.size(), "/");
      RegionBuilder builder(adder_.change());
      RegionResults made = add_body(*function, scope, std::span(site_.inputs).subspan(1));
      branches.push_back(builder.finish(std::move(made.results), std::move(made.effects)));
      require(branches.back()->results.size() == branches[0]->results.size(), "the branches of ",
              describe(def_), " differ in their number of results");
    }
    std::vector<Edge> outputs = keep_computable(branches);
    const bool keeps_all = outputs.size() == branches[0]->results.size();
    const Node* holder = add_holder(callees.kind, keeps_all ? site_ : holder_site(), branches);
    if (keeps_all) return {.node = holder};
    for (Edge& output : outputs) {
      if (output.node == nullptr) output.node = holder;
    }
    return finish(std::move(outputs), {holder});
  }

  CallResult add_loop(Function& cond, Function& body) {
    require(body.results.size() == site_.inputs.size(), describe(def_), " has ",
            site_.inputs.size(), " inputs, but its body has ", body.results.size(), " results");
    const auto& shapes = attr_or_empty(def_, "output_shapes").list().shape();
    std::vector<LoopValue> values;
    for (int i = 0; i < std::ssize(site_.inputs); ++i) {
      Edge initial = site_.inputs[i];
      // TensorFlow also requires a loop to keep each of its handles.
      const bool is_invariant =
          body.result_dtypes[i] == DType::kResource || body.returns_unchanged(i);
      // The loop runs without a value that Kiln cannot carry: strings, or what TensorFlow's
      // gradient keeps of the branches and loops inside this one.
      const bool is_left_out = !is_invariant && !is_supported(initial.info().dtype);
      if (is_left_out) initial = unsupported_output(i);
      values.push_back({.initial = initial,
                        .shape = i < shapes.size() ? shape_from_proto(shapes[i]) : Shape::unknown(),
                        .is_invariant = is_invariant || is_left_out});
    }
    AddedLoop loop = add_loop_node(
        adder_, holder_site(), values,
        [&](std::span<const Edge> params) { return add_body(cond, "cond/", params); },
        [&](std::span<const Edge> params) { return add_body(body, "body/", params); });
    return finish(std::move(loop.last_values), {loop.node});
  }

 private:
  Site holder_site() const {
    return {.name = cat(site_.name, "/", def_.op()), .controls = site_.controls};
  }

  RegionResults add_body(Function& function, std::string_view scope, std::span<const Edge> args,
                         const Node* after = nullptr) {
    require(std::ssize(args) == function.arg_count, describe(def_), " passes ", args.size(),
            " arguments to a function that takes ", function.arg_count);
    const Call call{.prefix = cat(site_.name, "/", scope), .args = args, .after = after};
    // Each level of calls lengthens every name, so long names count as nodes too.
    constexpr std::int64_t kBytesPerNode = 256;
    functions_.count_copies(std::ssize(call.prefix) / kBytesPerNode * function.defs.size());
    Lifter lifter(*function.nodes, adder_, functions_, &call);
    lifter.add_all();
    RegionResults made;
    for (const InputRef& result : function.results) {
      made.results.push_back(lifter.edge_of(result, result.node));
    }
    for (const int place : function.control_results) {
      made.effects.push_back(
          lifter.edge_of({.node = place, .index = Edge::kWholeNode}, place).node);
    }
    if (!made.effects.empty()) return made;
    // Older functions do not list their effects.
    const Region* region = adder_.change().store().scopes().current().region;
    for (int place = function.arg_count; place < function.defs.size(); ++place) {
      const Node* node = lifter.named_node(place);
      if (node != nullptr && node->region == region && has_effect(*node))
        made.effects.push_back(node);
    }
    return made;
  }

  // Takes the results that Kiln cannot compute, such as strings, out of the branches. Returns the
  // caller's outputs; those that the branches still give have their index, but no node.
  std::vector<Edge> keep_computable(const std::vector<std::shared_ptr<Region>>& branches) {
    std::vector<Edge> outputs;
    std::vector<std::vector<Edge>> kept(branches.size());
    for (int i = 0; i < std::ssize(branches[0]->results); ++i) {
      const auto known = std::ranges::find_if(
          branches, [&](const auto& branch) { return branch->results[i].node->runnable(); });
      const Edge model = (known != branches.end() ? *known : branches[0])->results[i];
      if (!can_be_computed(model)) {
        outputs.push_back(unsupported_output(i));
        continue;
      }
      outputs.push_back({nullptr, static_cast<int>(kept[0].size())});
      for (std::size_t branch = 0; branch < branches.size(); ++branch) {
        const ScopeGuard scope = adder_.reopen(*branches[branch]);
        const Edge result = branches[branch]->results[i];
        kept[branch].push_back(result.node->op->name == "OptionalNone"
                                   ? adder_.add_filler(site_.part("none"), model.info())
                                   : adder_.conform(result, model.info()));
      }
    }
    for (std::size_t i = 0; i < branches.size(); ++i) branches[i]->results = std::move(kept[i]);
    return outputs;
  }

  Edge unsupported_output(int index) {
    if (unsupported_ == nullptr)
      unsupported_ = add_as_it_is_(site_.part("unsupported", site_.inputs));
    require(index < std::ssize(unsupported_->outputs), describe(def_),
            " has fewer outputs than its functions have results");
    return {unsupported_, index};
  }

  const Node* add_holder(CallKind kind, const Site& site,
                         const std::vector<std::shared_ptr<Region>>& branches) {
    const Edge selector = kind == CallKind::kIf
                              ? as_predicate(adder_, site, site_.inputs[0])
                              : adder_.conform(site_.inputs[0], {.dtype = DType::kInt32});
    const std::string name = adder_.free_name(site);
    if (kind == CallKind::kCase) {
      return add_case(adder_.change(), adder_.spec_at(site, name), selector, branches);
    }
    return add_if(adder_.change(), adder_.spec_at(site, name), selector, branches[0], branches[1]);
  }

  // An output that Kiln cannot compute must not fail the runs that need only the others. Its
  // consumers go round the caller's node, which has an empty list in its place.
  CallResult finish(std::vector<Edge> outputs, const std::vector<const Node*>& effects) {
    Site site = site_;
    site.inputs = outputs;
    site.controls = effects;
    if (std::ranges::any_of(outputs, can_be_computed)) {
      for (Edge& input : site.inputs) {
        if (can_be_computed(input)) continue;
        input = adder_.add_filler(site_.part("left_out"),
                                  {.dtype = DType::kFloat32, .kind = TensorInfo::Kind::kList});
      }
    }
    const Node* node = adder_.add_identity(site);
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (site.inputs[i] == outputs[i]) outputs[i] = {node, i};
    }
    return {.node = node, .outputs = std::move(outputs)};
  }

  NodeAdder& adder_;
  Functions& functions_;
  const tf::NodeDef& def_;
  const Site& site_;
  AddAsItIs add_as_it_is_;
  const Node* unsupported_ = nullptr;
};

}  // namespace

std::optional<CallResult> add_call(NodeAdder& adder, Functions& functions, const tf::NodeDef& def,
                                   const Site& site, AddAsItIs add_as_it_is) {
  const std::optional<Callees> callees = functions.callees(def);
  if (!callees) return std::nullopt;
  require_stack("import functions that are nested this deep");
  CallAdder call(adder, functions, def, site, add_as_it_is);
  const std::vector<Function*>& called = callees->functions;
  if (callees->kind == CallKind::kCall) return call.add_plain_call(*called[0]);
  if (callees->kind == CallKind::kWhile) return call.add_loop(*called[0], *called[1]);
  return call.add_branches(*callees);
}

}  // namespace kiln::io
