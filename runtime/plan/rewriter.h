// How an op's rewrites (see Rewrites in runtime/op/op.h) and the passes change the program.
//
// A rewrite adds instructions, then replaces values. Whatever is left unused goes away, and control
// edges are carried over. This one turns -(-x) into x:
//
//   void simplify_neg(Rewriter& rewriter, Instr& instr) {
//     if (Instr* inner = instr.inputs[0]->made_by("Neg")) {
//       rewriter.replace(instr.outputs[0], inner->inputs[0]);
//     }
//   }
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kiln/session_options.h"
#include "runtime/plan/ir.h"

namespace kiln {

class Program;

class Rewriter {
 public:
  const Optimizations& optimizations() const;
  int threads() const;

  // Adds an op and returns its first output. The new op is checked, expanded, simplified, folded
  // and merged with an equal one, like any other, and later passes see it.
  Value* add(std::string_view type, const std::vector<Value*>& inputs, Attrs attrs = {});
  virtual std::vector<Value*> add_outputs(std::string_view type, const std::vector<Value*>& inputs,
                                          Attrs attrs = {}) = 0;
  Value* constant(const Tensor& value);
  // A constant int32 vector, or int64 if it must be.
  Value* ints(const std::vector<std::int64_t>& values);

  // Makes all that use `old` use `replacement`, which has its dtype and shape and does not depend
  // on `old`.
  void replace(Value* old, Value* replacement);

  // The instruction that is the value's only use, if it takes it as data, once, and
  // is_open_to_rewrites(). Else null.
  Instr* sole_consumer(const Value* value) const;
  // Every instruction that takes the value as data. Takes time in proportion to their number.
  std::vector<Instr*> consumers(const Value* value) const;

 protected:
  // Builder::rewrite() makes one for each call.
  explicit Rewriter(Program& program) : program_(program) {}
  ~Rewriter() = default;

 private:
  Program& program_;
};

}  // namespace kiln
