// A record of all that planning did with sizes, from which passes/reshape.h makes the plan for
// other input shapes without planning again.
//
// A size is a dimension of a value, or its number of elements. The sizes of values that are not
// open (see Value::open) are fixed, and so are 0 and 1. Values with one dtype and shape are of one
// form, and each constant is a form of its own. The trace has the distinct steps that lead from the
// forms of the inputs to all the others. For relu(x * w) + relu(x * v), with x fed as [6, 8]:
//
//   form 0 = [6, 8]    the input           fixed sizes: 0, 1, 8, 32, 256
//   form 1 = [8, 32]   w and v; fixed
//   form 2 = [6, 32]   MatMul(0, 1), Relu(2), AddV2(2, 2)
//
// That is three steps for five nodes; the layers of a deep model add none. For x as [7, 8], the
// steps give form 2 = [7, 32], which maps the sizes 6, 48 and 192 to 7, 56 and 224. No two sizes
// have become equal and none has parted from another, so every test for equality has the same
// answer as before. Guards repeat the planner's other decisions. With 8 rows, 6 would meet the
// fixed size 8, so that shape is planned in full.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/plan/ir.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

// How an op's results can be had without an instruction; see passes/fold.h.
enum class Folding : std::uint8_t { kNone, kPassedOn, kByShapeRule, kByKernel };

// What a SizeTrace leaves.
struct SizeSteps {
  struct Form {
    TensorInfo info;
    bool fixed = false;
  };
  struct Step {
    enum class Kind : std::uint8_t {
      kOp,       // The op's shape rule, and its kernel if it was folded by that.
      kSizes,    // Rewriter::sizes(), which made outputs[0] from `sizes`.
      kProduct,  // Rewriter::product() of `sizes`.
    };

    Kind kind = Kind::kOp;
    const OpDef* op = nullptr;
    Attrs attrs{};
    const Node* origin = nullptr;
    std::vector<int> inputs{};
    std::vector<int> outputs{};
    Folding folding = Folding::kNone;
    std::optional<bool> outgrows{};  // If all its inputs are invariant; see invariance.h.
    std::vector<std::int64_t> sizes{};
  };
  struct SizeGuard {
    SizeRule rule;
    std::vector<Shape> shapes;
    std::vector<std::int64_t> parameters;
    std::int64_t answer;
  };
  struct ConstantGuard {
    int form;
    ConstantTest test;
    double parameter;
    bool answer;
  };

  std::vector<Form> forms;
  std::vector<int> input_forms;
  std::vector<Step> steps;
  std::vector<SizeGuard> size_guards;
  std::vector<ConstantGuard> constant_guards;
  std::vector<std::int64_t> fixed_sizes;  // Sorted.

  std::size_t bytes() const;
};

class SizeTrace {
 public:
  // Planning did something with sizes that cannot be repeated from the trace.
  void give_up() { is_whole_ = false; }
  bool is_whole() const { return is_whole_; }

  // Each of these is called as planning does what it names.
  void note_value(const Value& value);
  void note_input(const Value& value);
  // For an op with an open input. `results` are its values if they are constants, else empty.
  void note_op(const OpContext& context, const Node* origin, std::span<Value* const> inputs,
               std::span<const TensorInfo> outputs, Folding folding,
               std::span<Value* const> results);
  void note_sizes(std::span<const std::int64_t> sizes, const Value& constant);
  void note_product(const Shape& factors);
  void note_guard(SizeSteps::SizeGuard guard);
  void note_guard(const Value& constant, ConstantTest test, double parameter, bool answer);
  // The value must have the same shape, and a constant the same elements, in every plan.
  void fix(const Value& value);

  int form_of(const Value& value);
  // The same for an input of an op. Only a plan-time input's floats can matter to a shape rule or
  // to the choice of a kernel, so all weights of one shape count as one form.
  int form_of_input(const OpDef& op, std::span<Value* const> inputs, int index);

  SizeSteps take();

 private:
  int form_of_shape(const TensorInfo& info, bool fixed);
  int add_form(const TensorInfo& info, bool fixed);
  bool is_new(std::string key) { return seen_.insert(std::move(key)).second; }

  SizeSteps steps_;
  HashMap<std::string, int> forms_by_shape_;
  HashMap<const Value*, int> forms_of_constants_;
  HashSet<std::string> seen_;  // A key for each step and guard.
  HashSet<std::int64_t> fixed_sizes_ = {kAny, 0, 1};
  bool is_whole_ = true;
};

// Appends bytes that are equal only for the same op with the same attributes, annotations included.
void append_op_key(std::string& key, const OpDef& op, const Attrs& attrs);

}  // namespace kiln
