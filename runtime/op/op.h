// The definition of an op: all that the graph, the planner and autodiff know about it.
// ops/math/check_numerics.cc is a short example.
#pragma once

#include <any>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/op/attrs.h"
#include "runtime/op/infer.h"
#include "runtime/op/kernel.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

// An op's functions are handed these by the layers above, which the definition only names.
class GradientContext;   // ops/autodiff/gradient_context.h
class Rewriter;          // runtime/plan/rewriter.h
struct Instr;            // runtime/plan/ir.h
struct PlanEnvironment;  // runtime/exec/environment.h

// One input in an op's signature, or a list of them. From the signature the runtime checks the
// number and dtypes of a node's inputs, gives numbers their dtype, and derives the attributes (T,
// Tidx, N) that TensorFlow expects in an exported graph.
struct Param {
  enum class Use : std::uint8_t {
    kData,         // The kernel reads the elements.
    kPlanTime,     // infer and prepare read the value; see at_plan_time().
    kTensor,       // The kernel takes it whole, with RunContext::take_input(), perhaps to keep it.
    kUpdated,      // A variable that the kernel changes in place.
    kOverwritten,  // A variable that becomes the next input. The op needs no kernel.
    kProbed,       // A variable whose address is null in the kernel if it has no value yet.
  };

  const char* type_attr = nullptr;   // Inputs that share one must have the same dtype.
  DTypeSet dtypes{};                 // Those that the kernel handles; see accepted_dtypes().
  bool is_list = false;              // Several lists in one signature have the same length.
  const char* count_attr = nullptr;  // Set for a list of one dtype; without it, dtypes may differ.
  Use use = Use::kData;
  bool accepts_lists = false;  // Whether a tensor list may stand here.

  // Whether all its inputs have the dtype that `type_attr` names.
  constexpr bool has_one_dtype() const {
    return type_attr != nullptr && (!is_list || count_attr != nullptr);
  }

  constexpr Param used_as(Use new_use) const {
    Param param = *this;
    param.use = new_use;
    return param;
  }
  // For an input that decides shapes or how the kernel is prepared, such as an axis. In prepare,
  // its value is always known: if it is computed during the run, the node is planned then.
  constexpr Param at_plan_time() const { return used_as(Use::kPlanTime); }
  constexpr Param updated() const { return used_as(Use::kUpdated); }
  constexpr Param or_tensor_list() const {
    Param param = *this;
    param.accepts_lists = true;
    return param;
  }
};

constexpr Param input(const char* type_attr, DTypeSet dtypes) {
  return {.type_attr = type_attr, .dtypes = dtypes};
}
constexpr Param input(DType dtype) { return {.dtypes = DTypeSet::of({dtype})}; }
// One or more inputs of one dtype.
constexpr Param input_list(const char* type_attr, const char* count_attr, DTypeSet dtypes) {
  return {.type_attr = type_attr, .dtypes = dtypes, .is_list = true, .count_attr = count_attr};
}
// Any number of inputs whose dtypes may differ. `type_attr` lists them.
constexpr Param mixed_list(const char* type_attr, DTypeSet dtypes) {
  return {.type_attr = type_attr, .dtypes = dtypes, .is_list = true};
}

// All the inputs of an op that has several lists of different lengths. The op declares the
// attributes that count them and give their dtypes, and its shape rule checks them.
constexpr Param inputs_counted_by_attrs(DTypeSet dtypes) { return mixed_list(nullptr, dtypes); }

struct Traits {
  // Has an effect, or gives another result each time: never folded, merged or dropped. An op that
  // writes a variable need not say so.
  bool stateful = false;
  // Its effect lies outside the session, as printing does, so a run of it cannot start again.
  bool acts_outside = false;
  // The node is there to be fed; without inputs, a run that needs it must feed it.
  bool feedable = false;
  // Output i is input i, and an alias if that is a variable. The op needs no kernel.
  bool forwards_inputs = false;
  // Output 0 is a variable that each session holds. The op needs no kernel.
  bool is_variable = false;
  // Output 0 is an alias of the variable in input 0, as for TensorFlow 1's Assign. The kernel does
  // not see that output.
  bool returns_variable = false;
  // Each output element depends only on the input elements that broadcast to its position.
  bool elementwise = false;
  // Combines any number of inputs of one shape, in any order, so that the scheduler may apply it to
  // two at a time as they appear.
  bool accumulates = false;
  // Gives its dtype's lowest or highest number where it has no element to choose from. When the op
  // is widened, the planner turns that into the narrow dtype's.
  bool gives_limits = false;
  // Lays weights out for another kernel. If its inputs come only from constants and variables that
  // the run does not write, the result is kept, and shared by all plans, until one is written.
  bool packs_weights = false;
  // Output 0 is input 0 under another shape. Its prepare function is prepare_view.
  bool only_reshapes = false;
  // A branch or a loop: its attributes hold regions. See runtime/graph/region.h.
  bool has_regions = false;
  // Its output lists the values that a tensor inside a region took. See Tape in region.h.
  bool is_tape = false;
  // Added by register_op(), so its kernel may throw on any value and read any attribute.
  bool is_custom = false;
  // Made only by rewrites, so it is never in a graph or a file. Its name begins with "_".
  bool internal = false;

  // Whether the outputs are always the inputs, as those of Identity are.
  bool only_forwards() const { return forwards_inputs && !feedable; }
};

// Checks the inputs and attributes, and adds the outputs. It runs as the graph is built, on shapes
// that may be partly unknown, and again before prepare, on the actual ones.
using InferFn = void (*)(InferContext&);
// Makes the kernel. Every input's shape is fully known, and infer has accepted it.
using PrepareFn = Kernel (*)(PrepareContext&);
// The arithmetic operations of one run of the kernel; a multiply-add is two. See cost_of().
using CostFn = double (*)(const SizedContext&);
// For an op that runs subgraphs: like InferFn, but more exact, because it may plan them.
using RefineFn = void (*)(InferContext&, const PlanEnvironment&);
using GradientFn = void (*)(GradientContext&);
// May replace the instruction, and its neighbours, with others. Sees only known shapes.
using RewriteFn = void (*)(Rewriter&, Instr&);

// How the gradient flows back through an op.
struct GradientRule {
  enum class Kind : std::uint8_t {
    kNotWritten,   // Differentiating through the op is an error.
    kNone,         // No gradient flows, as for a comparison.
    kPassThrough,  // Input 0 gets the output's gradient as it is, so sparse rows stay sparse.
    kFunction,
  };

  constexpr GradientRule() = default;
  constexpr explicit GradientRule(Kind kind) : kind(kind) {}
  // Implicit, so that an OpDef names a function or writes a lambda. Null means kNotWritten.
  template <std::convertible_to<GradientFn> Function>
  GradientRule(Function build) : function(build) {
    if (function != nullptr) kind = Kind::kFunction;
  }

  Kind kind = Kind::kNotWritten;
  GradientFn function = nullptr;
};

inline constexpr GradientRule kNoGradient(GradientRule::Kind::kNone);
inline constexpr GradientRule kPassGradientThrough(GradientRule::Kind::kPassThrough);

// The planner applies `expand` always, as the instruction is added. It applies each of the others
// in a pass of its own, if Optimizations::fuse is on. See runtime/plan/rewriter.h.
struct Rewrites {
  RewriteFn expand = nullptr;       // For an op, or attributes, that prepare does not take.
  DTypeSet expand_for = kAnyDType;  // `expand` applies only if some input has one of these dtypes.
  RewriteFn simplify = nullptr;     // Replaces the op with something cheaper.
  RewriteFn recognize = nullptr;    // Finds a larger computation that the op is the core of.
  RewriteFn fuse = nullptr;         // Products take in their neighbours.
  RewriteFn fuse_chains = nullptr;  // Joins what is left of the elementwise ops.
  RewriteFn fuse_blocks = nullptr;  // Joins fused products with one another.
};

struct OpDef {
  std::string name;
  std::vector<Param> inputs{};
  // The attributes that the op reads, beyond those that its signature names. An import refuses a
  // node with any other attribute, unless that has its default value.
  std::vector<const char*> attrs{};
  // Attributes that an import accepts, because the result is right whatever their value.
  std::vector<const char*> ignored_attrs{};
  // Filled into every node, and so exported: list only attributes that TensorFlow 1.14 has too.
  Attrs defaults{};
  Traits traits{};
  InferFn infer = nullptr;
  PrepareFn prepare = nullptr;
  CostFn cost = nullptr;  // Null means one operation for each element of the largest tensor.
  GradientRule gradient{};
  Rewrites rewrites{};
  RefineFn refine = nullptr;
  // For ops that share their functions: what tells them apart.
  std::any data{};
};

// An estimate of the arithmetic in one run of the op, for comparing ops before they have run.
double cost_of(const SizedContext& context);

// Whether the planner applies Rewrites::expand.
bool is_expanded(const OpContext& context);

// The op with which the planner widens narrow inputs, and narrows the results again.
struct Conversion {
  const OpDef* op = nullptr;
  Attrs (*attrs)(DType to, bool saturates) = nullptr;
};

// Ops by name. A definition keeps its address for as long as the registry lives.
class OpRegistry {
 public:
  // A graph's registry has the user's ops, and Kiln's as its `fallback`.
  explicit OpRegistry(const OpRegistry* fallback = nullptr);
  OpRegistry(const OpRegistry&) = delete;
  OpRegistry& operator=(const OpRegistry&) = delete;
  ~OpRegistry();

  // Throws AlreadyExistsError if the name is taken here, or reserved in the fallback. Safe beside
  // look-ups on other threads.
  const OpDef& add(OpDef op);
  // Prefers the fallback's op, so that Kiln's builders, gradients and rewrites get their own.
  const OpDef* find(std::string_view name) const;
  // Prefers the user's op: for a name that the user or a model file gives.
  const OpDef* find_for_user(std::string_view name) const;
  // Throws NotFoundError.
  const OpDef& get(std::string_view name) const;
  // Sorted by name, without the fallback's.
  std::vector<const OpDef*> all() const;

  // These two only while the registry is being filled.
  void reserve(const OpDef& op);
  void set_conversion(Conversion conversion);
  const Conversion& conversion() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kiln
