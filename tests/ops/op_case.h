// The one table of op cases. Each tests/ops/FAMILY/NAME_cases.cc adds its own:
//
//   KILN_OP_CASES(cases) {
//     cases.add("relu", {f32({2, 3})}, [](In x) { return ops::relu(x[0]); }).second_order();
//     cases.add("bad_add", {f32({2}), f32({3})}, [](In x) { return x[0] + x[1]; }).fails("shapes");
//   }
//
// tests/ops/README.md says what is checked, and how to run a file and write its fixture.
#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/graph.h"
#include "kiln/tensor.h"

namespace kiln::test {

// One input of a case: a literal Tensor, or numbers drawn from a seed that the case's name decides.
struct Input {
  enum class Source : std::uint8_t { kLiteral, kUniform, kDistinct };

  Input() = default;
  Input(Tensor value);

  // Always a constant of the graph, never fed, and not differentiated.
  Input constant() const;
  // Whether gradients with respect to it are checked. By default, those of drawn floats are.
  Input differentiated(bool value = true) const;
  // Shuffles evenly spaced values over the range, so that none repeats (unless integers run out).
  Input distinct() const;

  Source source = Source::kLiteral;
  Tensor literal;
  DType dtype = DType::kInvalid;
  Shape shape;
  double low = 0;
  double high = 0;
  bool is_constant = false;
  bool is_differentiated = false;
};

// Uniform in [low, high).
Input uniform(DType dtype, const Shape& shape, double low, double high);
Input f32(const Shape& shape, double low = -2, double high = 2);
Input f64(const Shape& shape, double low = -2, double high = 2);
Input i32(const Shape& shape, double low = -9, double high = 10);
Input i64(const Shape& shape, double low = -9, double high = 10);
Input u8(const Shape& shape, double low = 0, double high = 256);
Input bools(const Shape& shape);

// Literal vectors. For other ranks, pass a Tensor.
Input floats(std::initializer_list<float> values);
Input ints(std::initializer_list<std::int32_t> values);
Input strings(std::initializer_list<std::string_view> values);

// A case's inputs, as tensors of the graph under test.
class CaseInputs {
 public:
  virtual ~CaseInputs() = default;

  virtual const Graph& graph() const = 0;
  virtual Output operator[](int index) const = 0;
  virtual std::vector<Output> all() const = 0;
  // An initialized variable that holds the input: a VariableV2, or a VarHandleOp. Its value after
  // the run is checked like a result.
  virtual Variable variable(int index) const = 0;
  virtual Variable resource_variable(int index) const = 0;
  // Feeds the input's value to a tensor that the case made.
  virtual void feed(const Output& tensor, int index) const = 0;
  // Says that the nodes so far only set the case up. The builder that is called next is the one
  // whose refusal after finalize() is checked; by default, that is the case's first.
  virtual void end_setup() const = 0;
};
using In = const CaseInputs&;

// What a case's lambda returns: an Output, an Operation (whose outputs are the results, and which
// is run if it has none), a vector of Outputs, or Results{a, b}.
struct Results {
  Results() = default;
  Results(const Output& tensor);
  Results(const Operation& operation);
  Results(std::vector<Output> list);
  Results(std::initializer_list<Output> list);

  std::vector<Output> tensors;
  std::vector<Operation> targets;
};

// A case's lambda, which may capture by value. It compiles sooner than a std::function.
class Builder {
 public:
  Builder() = default;
  template <class Build>
    requires std::is_invocable_v<const Build&, In>
  Builder(Build build)
      : Builder(
            new Build(std::move(build)),
            [](const void* lambda) { delete static_cast<const Build*>(lambda); },
            [](const void* lambda, In x) {
              return Results((*static_cast<const Build*>(lambda))(x));
            }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Results operator()(In inputs) const { return call_(lambda_.get(), inputs); }

 private:
  Builder(const void* lambda, void (*destroy)(const void*), Results (*call)(const void*, In));

  std::shared_ptr<const void> lambda_;
  Results (*call_)(const void*, In) = nullptr;
};

struct OpCase {
  // Building or running it must throw a kiln::Error whose message contains `text`.
  OpCase& fails(std::string text);
  // Takes these results in place of TensorFlow's, where it has no kernel or no defined answer.
  OpCase& expect(std::vector<Tensor> results);
  // Has TensorFlow run this in place of the case: the same sum in a layout or dtype that it has.
  OpCase& same_as(Builder equivalent);
  // Floats must agree to `new_bound` * (1 + |expected|). By default 1e-5, and 1e-11 for float64.
  OpCase& tolerance(double new_bound);
  // Also checks the gradients of the gradients.
  OpCase& second_order();
  // For a case whose gradient is not its derivative, such as that of stop_gradient.
  OpCase& skip_gradient();
  // For an op that must use the heap in each run, as a codec or a decomposition does.
  OpCase& allocates();
  // For a builder, or only its gradient, that refuses inputs of unknown rank.
  OpCase& needs_rank();
  OpCase& gradient_needs_rank();
  // For a builder that refuses inputs of unknown sizes.
  OpCase& needs_shapes();

  enum class Knowledge : std::uint8_t { kNothing, kRank, kShape };

  std::string file;  // "unary", for unary_cases.cc.
  std::string name;
  Location where;
  std::vector<Input> inputs;
  Builder build;
  Builder reference;
  std::string error;
  std::vector<Tensor> expected;
  double bound = 0;
  int gradient_order = 1;
  bool may_allocate = false;
  Knowledge builder_needs = Knowledge::kNothing;
  Knowledge gradient_needs = Knowledge::kNothing;
};

class Cases {
 public:
  // `name` is made of letters, digits and underscores, and is unique in its file.
  OpCase& add(const std::string& name, std::initializer_list<Input> inputs, Builder build,
              Location where = Location::here());

  const std::deque<OpCase>& all() const { return cases_; }

 private:
  std::deque<OpCase> cases_;
};

bool register_cases(void (*add_cases)(Cases&)) noexcept;
// The cases of every file that is linked into the program.
const std::deque<OpCase>& all_cases();

}  // namespace kiln::test

// Opens a function that adds cases. Use it inside namespace kiln::test, as often as is handy.
#define KILN_OP_CASES(cases) KILN_OP_CASES_AT(cases, __LINE__)
#define KILN_OP_CASES_AT(cases, line) KILN_OP_CASES_NUMBERED(cases, line)
#define KILN_OP_CASES_NUMBERED(cases, line)                                                \
  static void add_cases_##line(Cases&);                                                    \
  [[maybe_unused]] static const bool kRegistered##line = register_cases(add_cases_##line); \
  static void add_cases_##line(Cases&(cases))
