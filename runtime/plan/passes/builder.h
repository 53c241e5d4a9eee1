// Adds instructions to a program, and keeps it small on the way. This is not a pass: specialize and
// every rewrite add through it, so what they add gets the same treatment at once.
//
// For each new op it tries these in turn:
//   widen.h       An op on float16 or int8 becomes the op on float32 or int32, between two casts.
//   fold.h        Add(1, 2) becomes the constant 3, and no instruction is added.
//   duplicates.h  A second Relu(%4) gives the first one's result.
//   defer.h       An op whose input shapes depend on data is wrapped, to be planned during the run.
//   Rewrites::expand   An op that has no kernel of its own is replaced with ops that have.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/function_ref.h"
#include "runtime/plan/duplicates.h"
#include "runtime/plan/program.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

class Builder {
 public:
  // The order in which rewrite_all() visits instructions. Inputs first suits most rules, which then
  // see inputs that are already rewritten.
  enum class Direction : std::uint8_t { kInputsFirst, kResultsFirst };

  explicit Builder(Program& program) : program_(program) {}

  // Returns the values that stand for the op's results; see infer_results(). An op without any has
  // a token. `after` are its control edges. An error names `origin`.
  ValueList add(const OpDef& op, const Attrs* attrs, ValueList inputs, std::vector<Value*> after,
                const Node* origin);

  // Calls `function` for one instruction, and names its node in any error.
  void rewrite(RewriteFn function, Instr& instr);
  // The body of a pass that rewrites: for each instruction, calls the rewrite that `choose` gives
  // for it, if any. Then it sorts the program. What the rewrites add is not visited.
  void rewrite_all(Program::Phase phase, Direction direction,
                   FunctionRef<RewriteFn(const Instr&)> choose);

  // For a program that is only asked for its shapes.
  void skip_expansion() { expands_ = false; }

 private:
  ValueList add_checked(const OpDef& op, const Attrs* attrs, ValueList inputs,
                        std::vector<Value*> after, const Node* origin);
  ValueList expand(Instr& instr, bool has_expansion);

  Program& program_;
  Duplicates duplicates_;
  bool expands_ = true;
};

}  // namespace kiln
