// The planner's form of a graph, as an op's rewrites see it. Variables have become plain values
// here: a write makes a new one.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/session_options.h"
#include "runtime/op/op.h"

namespace kiln {

class Program;
struct Instr;

struct Value {
  TensorInfo info;
  Instr* producer = nullptr;  // Null for a constant, a feed or a variable's value before the run.
  int index = 0;              // Among the producer's outputs.
  int uses =
      0;  // The inputs and results that it is. Control edges do not stand in a rewrite's way.
  // Whether it depends only on constants and on variables that the run does not write, so that
  // packing it, and arithmetic on the way there, costs nothing in a warm run.
  bool invariant = false;
  bool from_constants = false;  // Invariant, and no variable has a part in it.
  std::uint8_t cone_size = 0;   // For an invariant, the instructions behind it.
  std::uint32_t id = 0;
  Value* replacement = nullptr;
  std::vector<Instr*> consumers;  // May list some that are gone; use Rewriter::consumers().

  DType dtype() const { return info.dtype; }
  const Shape& shape() const { return info.shape; }
  // The value, if it is known now. Large results of constants are folded later, and are invariant.
  const Tensor* constant() const { return info.value.get(); }
  // The producer if it is a `type` that rewrites may look into, else null.
  Instr* made_by(std::string_view type) const;
};

struct Instr {
  const OpDef* op = nullptr;
  const Attrs* attrs = nullptr;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Value*> after;     // Control edges: these are computed first.
  const Node* origin = nullptr;  // For errors and profiles.
  std::uint32_t id = 0;
  bool deferred = false;  // Its input shapes are known only during the run, so it is planned then.
  bool awaited = false;   // Whether a control edge starts here.
  bool dead = false;

  bool is(std::string_view type) const { return op->name == type; }
};

// Changes the program around one instruction. A rewrite adds instructions, then replaces values;
// whatever is left unused goes away. Control edges are carried over.
class Rewriter {
 public:
  Rewriter(Program& program, Instr& current) : program_(program), current_(current) {}

  const Optimizations& optimizations() const;
  int threads() const;

  // Adds an op and returns its first output. The new op is checked, expanded, simplified, folded
  // and merged with an equal one, like any other, and later phases see it.
  Value* add(std::string_view type, const std::vector<Value*>& inputs, Attrs attrs = {});
  std::vector<Value*> add_outputs(std::string_view type, const std::vector<Value*>& inputs,
                                  Attrs attrs = {});
  Value* constant(const Tensor& value);
  // A constant int32 vector, or int64 if it must be.
  Value* ints(const std::vector<std::int64_t>& values);

  // Makes all that use `old` use `replacement`, which has its dtype and shape and does not depend
  // on `old`.
  void replace(Value* old, Value* replacement);

  // The instruction that is the value's only use, if it takes it as data, once, and rewrites may
  // look into it. Else null.
  Instr* sole_consumer(const Value* value) const;
  // Every instruction that takes the value as data. Takes time in proportion to their number.
  std::vector<Instr*> consumers(const Value* value) const;

 private:
  Program& program_;
  Instr& current_;
};

}  // namespace kiln
