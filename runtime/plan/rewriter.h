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
//
// A plan is reused for other input shapes only if each rewrite that met an open value says that it
// would have done the same there; see follows_sizes().
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/session_options.h"
#include "runtime/plan/ir.h"

namespace kiln {

class Program;

// A function of shapes, and of numbers that are the same at any size.
using SizeRule = std::int64_t (*)(std::span<const Shape> shapes,
                                  std::span<const std::int64_t> parameters);
// A property of a constant's elements.
using ConstantTest = bool (*)(const Tensor& constant, double parameter);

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

  // Promises that, from here on, the rewrite uses sizes in the following ways alone. A size is a
  // dimension of a value, or its number of elements.
  //   - It tests sizes for being equal to one another, to 0 or to 1.
  //   - It puts them in constants with sizes(), and in an internal op's attributes as a Shape or in
  //     an object that has AttrObject::resized().
  //   - It takes any other decision on them with decide(), and computes only with product().
  //   - It reads a constant's elements with fixed_constant() or test_constant().
  void follows_sizes() { follows_sizes_ = true; }
  // Takes that back, on a path that does more.
  void depends_on_sizes() { follows_sizes_ = false; }
  // As ints(), for sizes.
  Value* sizes(std::span<const std::int64_t> values);
  Value* sizes(std::initializer_list<std::int64_t> values) {
    return sizes(std::span(values.begin(), values.size()));
  }
  // The product of some sizes, which then counts as a size too.
  std::int64_t product(const Shape& factors);
  // Returns `rule(shapes, parameters)`. The plan serves only shapes for which that is the same.
  std::int64_t decide(SizeRule rule, std::initializer_list<Shape> shapes,
                      std::initializer_list<std::int64_t> parameters = {});
  // Value::constant(). The plan serves only shapes for which the elements are the same.
  const Tensor* fixed_constant(const Value* value);
  // Whether the value is a constant that passes. The plan serves only shapes that agree.
  bool test_constant(const Value* value, ConstantTest test, double parameter);

  // Makes all that use `old` use `replacement`, which has its dtype and shape and does not depend
  // on `old`.
  void replace(Value* old, Value* replacement);
  // Gives the instruction a further attribute, which changes nothing of what it computes.
  void annotate(Instr& instr, std::string_view name, std::vector<std::int64_t> value);

  // The instruction that is the value's only use, if it takes it as data, once, and
  // is_open_to_rewrites(). Else null.
  Instr* sole_consumer(const Value* value) const;
  // Every instruction that takes the value as data. Takes time in proportion to their number.
  std::vector<Instr*> consumers(const Value* value) const;

 protected:
  // Builder::rewrite() makes one for each call.
  Rewriter(Program& program, const Instr& instr)
      : program_(program), met_open_(any_open(instr.inputs) || any_open(instr.outputs)) {}
  ~Rewriter() = default;
  // Whether what the rewrite has done may hold only for the present sizes.
  bool is_tied_to_sizes() const { return met_open_ && !follows_sizes_; }

 private:
  Program& program_;
  mutable bool met_open_;  // consumers() sets it too.
  bool follows_sizes_ = false;
};

}  // namespace kiln
