// The planner's intermediate representation (IR): instructions that compute values.
//
// It is in static single assignment form. Each Value is computed once, by one Instr, and has the
// shape that it will have in the run. There are no variables: a write makes a new value. A token is
// a value without a dtype, which only a control edge can refer to. printer.h shows an example.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/op/op.h"

namespace kiln {

struct Instr;
struct Node;
struct Value;

// An instruction's inputs or outputs. Most have few, which then lie in the instruction itself. It
// converts to and from a vector, which is what rewrites work with.
class ValueList : public absl::InlinedVector<Value*, 3> {
 public:
  using InlinedVector::InlinedVector;
  ValueList(const std::vector<Value*>& values) : InlinedVector(values.begin(), values.end()) {}
  operator std::vector<Value*>() const { return {begin(), end()}; }
};

struct Value {
  const TensorInfo* shared_info = nullptr;  // Equal ones are stored once; see Program::set_info().
  Instr* producer = nullptr;  // Null for a constant, a feed or a variable's value before the run.
  int index = 0;              // Among the producer's outputs.
  int uses = 0;               // How often it is an input or a result. Control edges do not count.
  // Whether it depends only on constants and on variables that the run does not write. Such a value
  // can be computed once and kept; see invariance.h.
  bool invariant = false;
  bool from_constants = false;  // Invariant, and no variable has a part in it.
  // Whether it depends on the shape of an input that may have another in the next run. Its own
  // shape, or a constant's elements, may then differ too; see size_trace.h.
  bool open = false;
  bool is_graph_constant = false;    // Whether its info and its Tensor are a node's.
  std::uint8_t expression_size = 0;  // For an invariant, how many instructions compute it.
  std::uint32_t id = 0;
  Value* replacement = nullptr;  // Set once a rewrite has replaced it.
  // May list some that are gone; use Rewriter::consumers().
  absl::InlinedVector<Instr*, 2> consumers;

  const TensorInfo& info() const { return *shared_info; }
  DType dtype() const { return info().dtype; }
  const Shape& shape() const { return info().shape; }
  // The value, if it is known now. Large results of constants are folded later, and are invariant.
  const Tensor* constant() const { return info().value.get(); }
  // The producer if it is a `type` and is_open_to_rewrites(), else null.
  Instr* made_by(std::string_view type) const;
};

struct Instr {
  const OpDef* op = nullptr;
  const Attrs* attrs = nullptr;
  ValueList inputs;
  ValueList outputs;
  std::vector<Value*> after;     // Control edges: these are computed first.
  const Node* origin = nullptr;  // For errors and profiles.
  std::uint32_t id = 0;
  bool deferred = false;   // Its input shapes are known only during the run, so it is planned then.
  bool awaited = false;    // Whether a control edge starts here.
  bool is_repeat = false;  // Whether it computes again what an earlier one has; see repeater.h.
  bool dead = false;       // No longer part of the program.

  bool is(std::string_view type) const { return op->name == type; }
  // All that must be computed before it: its inputs, and what its control edges wait for.
  std::array<std::span<Value* const>, 2> prerequisites() const { return {inputs, after}; }
};

// The planner's own ops, neither of which computes anything.
const OpDef& barrier_op();  // Waits for its control edges.
const OpDef& alias_op();    // Its output is its input.

// Leaves the instruction without inputs. Their uses are the caller's to count.
ValueList take_inputs(Instr& instr);

// Whether a rewrite may look at the instruction's op and inputs: it is not dead, deferred or a
// barrier.
bool is_open_to_rewrites(const Instr& instr);

bool any_open(std::span<Value* const> values);

// Whether the op only computes with this input's floats, so that their values can matter neither to
// its shape rule nor to the choice of its kernel.
bool is_float_data(const OpDef& op, std::span<Value* const> inputs, int index);

// What a constant that the planner has made takes of the heap.
std::size_t own_constant_bytes(const Tensor& constant);

// What an instruction of the op gives: its outputs, without an alias of a variable, and then the
// new value of each input that it updates. With an `environment`, a branch or a loop looks inside.
std::vector<TensorInfo> infer_results(const OpDef& op, const Attrs& attrs,
                                      std::span<const TensorInfo* const> inputs,
                                      const PlanEnvironment* environment = nullptr);

// The inputs that the instruction changes in place. Their new values are its last outputs.
std::vector<int> updated_inputs(const Instr& instr);

}  // namespace kiln
