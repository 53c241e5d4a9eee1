#include "io/tensorflow/import/calls.h"

#include <algorithm>
#include <numeric>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/import/lifter.h"
#include "io/tensorflow/import/nodes/attr_check.h"
#include "io/tensorflow/import/nodes/effects.h"
#include "io/tensorflow/import/nodes/loop_builder.h"
#include "ops/autodiff/own_gradient.h"
#include "ops/control/regions.h"
#include "runtime/base/stack.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln::io {
namespace {

using Branches = std::vector<std::shared_ptr<Region>>;

class CallAdder {
 public:
  CallAdder(NodeAdder& adder, Functions& functions, const Lifter& caller, const tf::NodeDef& def,
            const Site& site, AddAsItIs add_as_it_is)
      : adder_(adder),
        functions_(functions),
        caller_(caller),
        def_(def),
        site_(site),
        add_as_it_is_(add_as_it_is) {}

  CallResult add_plain_call(Function& function) {
    const Node* after = nullptr;
    if (site_.controls.size() == 1) after = site_.controls[0];
    if (site_.controls.size() > 1) {
      after = adder_.add_op("NoOp", {.name = site_.name + "/start", .controls = site_.controls});
    }
    RegionResults made = add_body(function, "", site_.inputs, after);
    if (after != nullptr) made.effects.push_back(after);
    if (const std::string* name = functions_.gradients().gradient_of(function.instance.name())) {
      made.results = with_gradient(function, *name, made.results);
    }
    return finish(std::move(made.results), made.effects);
  }

  CallResult add_branches(const Callees& callees) {
    require(!site_.inputs.empty(), describe(def_), " has no inputs");
    Branches branches;
    for (Function* function : callees.functions) {
      const std::string scope = callees.kind == CallKind::kIf
                                    ? (branches.empty() ? "then/" : "else/")
                                    : cat("branch_", branches.size(), "/");
      RegionBuilder builder(adder_.change());
      RegionResults made = add_region(*function, scope, std::span(site_.inputs).subspan(1));
      branches.push_back(builder.finish(std::move(made.results), std::move(made.effects)));
      require(branches.back()->results.size() == branches[0]->results.size(), "the branches of ",
              describe(def_), " differ in their number of results");
    }
    const std::vector<std::vector<int>> places = match_results(*callees.functions[0], branches);
    const bool keeps_all =
        std::ranges::all_of(places, [](const std::vector<int>& own) { return own.size() == 1; });
    const Node* owner = add_owner(callees.kind, keeps_all ? site_ : owner_site(), branches);
    if (keeps_all) return {.node = owner};
    std::vector<Edge> outputs;
    for (const std::vector<int>& own : places) {
      std::vector<Edge> alternatives;
      for (const int place : own) alternatives.push_back({owner, place});
      if (own.size() > 1) functions_.optionals().add(alternatives);
      outputs.push_back(own.empty() ? unsupported_output(static_cast<int>(outputs.size()))
                                    : alternatives[0]);
    }
    return finish(std::move(outputs), {owner});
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
      // The loop runs without a value that Kiln cannot carry, such as what TensorFlow's
      // gradient keeps of the branches and loops inside this one.
      const bool is_left_out = !is_invariant && !is_supported(initial.info().dtype);
      if (is_left_out) initial = unsupported_output(i);
      values.push_back({.initial = initial,
                        .shape = i < shapes.size() ? shape_from_proto(shapes[i]) : Shape::unknown(),
                        .is_invariant = is_invariant || is_left_out});
    }
    AddedLoop loop = add_loop_node(
        adder_, owner_site(), values,
        [&](std::span<const Edge> params) { return add_region(cond, "cond/", params); },
        [&](std::span<const Edge> params) { return add_region(body, "body/", params); });
    return finish(std::move(loop.last_values), {loop.node});
  }

 private:
  Site owner_site() const {
    return {.name = cat(site_.name, "/", def_.op()), .controls = site_.controls};
  }

  RegionResults add_body(Function& function, std::string_view scope, std::span<const Edge> args,
                         const Node* after = nullptr) {
    require(std::ssize(args) == function.arg_count, describe(def_), " passes ", args.size(),
            " arguments to a function that takes ", function.arg_count);
    const Call call{.prefix = cat(site_.name, "/", scope),
                    .args = args,
                    .after = after,
                    .function = &function,
                    .caller = &caller_};
    // Each level of calls lengthens every name, so long names count towards the limit on nodes.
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
    std::vector<int> places(function.defs.size());
    std::iota(places.begin(), places.end(), 0);
    made.effects = lifter.effects_among(places);
    return made;
  }

  RegionResults add_region(Function& function, std::string_view scope, std::span<const Edge> args) {
    RegionResults made = add_body(function, scope, args);
    made.effects =
        real_effects(std::move(made.effects), adder_.change().store().scopes().current().region);
    return made;
  }

  // The gradient function takes the call's inputs, then the gradients of its results, and gives a
  // gradient for each input.
  std::vector<Edge> with_gradient(const Function& function, const std::string& gradient,
                                  const std::vector<Edge>& results) {
    GradientCall call{.function = function.instance, .arguments = {}, .results = {}};
    call.function.set_name(gradient);
    for (int i = 0; i < function.arg_count; ++i) call.results.push_back(std::ssize(results) + i);
    call.arguments = call.results;
    for (int i = 0; i < std::ssize(results); ++i) {
      call.arguments.push_back(GradientCall::gradient_of(i));
    }
    return functions_.gradients().add(adder_, site_, call, results, site_.inputs);
  }

  // The types that one result needs, given the tensors that each branch may give for it. There are
  // none if Kiln cannot compute it, and several only for an optional. A list comes first; see
  // Optionals::choose().
  static std::vector<TensorInfo> types_of(const std::vector<std::vector<Edge>>& candidates,
                                          bool may_be_optional) {
    std::vector<TensorInfo> types;
    for (const std::vector<Edge>& from_branch : candidates) {
      for (const Edge& edge : from_branch) {
        const auto is_same = [&](const TensorInfo& type) { return has_type_of(edge, type); };
        if (!has_known_type(edge) || std::ranges::any_of(types, is_same)) continue;
        if (!types.empty() && !may_be_optional) break;
        types.insert(edge.info().is_list() ? types.begin() : types.end(), edge.info());
      }
    }
    if (types.empty() && !candidates[0].empty() && can_be_computed(candidates[0][0])) {
      types.push_back(candidates[0][0].info());
    }
    return types;
  }

  Edge result_of_type(const std::vector<Edge>& from_branch, const TensorInfo& type,
                      bool may_be_optional) {
    for (const Edge& edge : from_branch) {
      if (has_type_of(edge, type)) return edge;
    }
    if (!from_branch.empty() && (!may_be_optional || !has_known_type(from_branch[0]))) {
      return adder_.conform(from_branch[0], type);
    }
    return adder_.add_filler(site_.part("none"), type);
  }

  // Gives the branches results of the same types. Returns, for each output of the caller, where its
  // types are among them.
  std::vector<std::vector<int>> match_results(const Function& function, const Branches& branches) {
    std::vector<std::vector<int>> places(branches[0]->results.size());
    std::vector<std::vector<Edge>> matched(branches.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      const bool may_be_optional = function.result_dtypes[i] == DType::kVariant;
      std::vector<std::vector<Edge>> candidates;
      for (const auto& branch : branches) {
        const Edge result = branch->results[i];
        candidates.push_back(may_be_optional ? functions_.optionals().alternatives(result)
                                             : std::vector{result});
      }
      for (const TensorInfo& type : types_of(candidates, may_be_optional)) {
        places[i].push_back(static_cast<int>(matched[0].size()));
        for (std::size_t branch = 0; branch < branches.size(); ++branch) {
          const ScopeGuard scope = adder_.reopen(*branches[branch]);
          matched[branch].push_back(result_of_type(candidates[branch], type, may_be_optional));
        }
      }
    }
    for (std::size_t i = 0; i < branches.size(); ++i) branches[i]->results = std::move(matched[i]);
    return places;
  }

  // Output `index` of the call as the file has it, which is added once, as an unsupported node.
  Edge unsupported_output(int index) {
    if (unsupported_ == nullptr) {
      unsupported_ = add_as_it_is_(site_.part("unsupported", site_.inputs));
    }
    require(index < std::ssize(unsupported_->outputs), describe(def_),
            " has fewer outputs than its functions have results");
    return {unsupported_, index};
  }

  const Node* add_owner(CallKind kind, const Site& site, const Branches& branches) {
    const Edge selector = kind == CallKind::kIf
                              ? as_predicate(adder_, site, site_.inputs[0])
                              : adder_.conform(site_.inputs[0], {.dtype = DType::kInt32});
    const std::string name = adder_.free_name(site);
    NodeSpec spec = adder_.owner_spec_at(site, name);
    if (site.name == site_.name) spec.attrs.add_missing(own_gradient());
    return kind == CallKind::kCase
               ? add_case(adder_.change(), std::move(spec), selector, branches)
               : add_if(adder_.change(), std::move(spec), selector, branches[0], branches[1]);
  }

  // The call's attribute that overrides its gradient, if it has one. TensorFlow 2 also sets that
  // attribute to name the ordinary gradient of a call, which is no override.
  Attrs own_gradient() const {
    const std::string& name = attr_or_empty(def_, kGradientOpType).s();
    if (name.empty() || name == def_.op() || name.starts_with("PartitionedCall")) return {};
    return {{kGradientOpType, name}};
  }

  // Adds the node that has the call's name. An output that Kiln cannot compute bypasses that node,
  // so that its consumers can tell that it comes from an unsupported one.
  CallResult finish(std::vector<Edge> outputs, const std::vector<const Node*>& effects) {
    Site site = site_;
    site.inputs = outputs;
    site.controls = effects;
    Attrs attrs = own_gradient().set(kOnDemand, true);
    if (any_writes(effects)) attrs.set(kCallWrites, true);
    const Node* node = adder_.add_identity(site, std::move(attrs));
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (can_be_passed_on(outputs[i]) || !node->runnable()) outputs[i] = {node, i};
    }
    return {.node = node, .outputs = std::move(outputs)};
  }

  NodeAdder& adder_;
  Functions& functions_;
  const Lifter& caller_;
  const tf::NodeDef& def_;
  const Site& site_;
  AddAsItIs add_as_it_is_;
  const Node* unsupported_ = nullptr;
};

}  // namespace

std::optional<CallResult> add_call(NodeAdder& adder, Functions& functions, const Lifter& caller,
                                   const tf::NodeDef& def, const Site& site,
                                   AddAsItIs add_as_it_is) {
  const std::optional<Callees> callees = functions.callees(def);
  if (!callees || !refused_attrs(def).empty()) return std::nullopt;
  require_stack("import functions that are nested this deep");
  CallAdder call(adder, functions, caller, def, site, add_as_it_is);
  const std::vector<Function*>& called = callees->functions;
  if (callees->kind == CallKind::kCall) return call.add_plain_call(*called[0]);
  if (callees->kind == CallKind::kWhile) return call.add_loop(*called[0], *called[1]);
  return call.add_branches(*callees);
}

}  // namespace kiln::io
