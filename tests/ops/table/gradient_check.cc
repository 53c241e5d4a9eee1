// Compares gradients with finite differences: in float64 wherever the ops allow it, and otherwise
// in float32 with a longer step and a wider bound. The other forms of the case, and its float32
// kernels, are then compared with that result. A complex number counts as its two parts.
#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_set>

#include "kiln/error.h"
#include "kiln/gradients.h"
#include "kiln/ops/state.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/registry.h"
#include "tests/ops/table/built_case.h"
#include "tests/ops/table/checks.h"
#include "tests/ops/table/numbers.h"

namespace kiln::test {
namespace {

constexpr std::size_t kSingleElementsTried = 12;
constexpr int kRandomDirectionsTried = 2;

using Numbers = std::vector<double>;
using Nodes = std::unordered_set<Operation>;

// Float tensors `ys` as a function of `xs`, which are fed or are variables, at one point.
struct Function {
  Graph graph;
  Feeds fixed;
  Feeds xs;
  std::vector<Output> ys;
};

// The gradients of sum(weights * ys), as a function of the xs and the weights.
struct Derivative {
  Function function;
  std::vector<Numbers> weights;
  std::vector<Output> gradients;  // One for each x; empty where none flows.
};

const OpDef& op_of(const Operation& node) { return builtin_ops().get(node.type()); }

bool is_random(const Graph& graph) {
  return std::ranges::any_of(graph.get_operations(),
                             [](const Operation& node) { return op_of(node).traits.stateful; });
}

class Evaluator {
 public:
  explicit Evaluator(const Function& function)
      : function_(function), random_(is_random(function.graph)) {}

  // The feeds among `xs` and the fixed ones.
  Feeds feeds(const Feeds& xs) const {
    Feeds all = function_.fixed;
    std::ranges::copy_if(xs, std::back_inserter(all), [](const Feed& x) { return !held(x); });
    return all;
  }

  std::vector<Tensor> operator()(const Feeds& xs) {
    // A new session draws the same random numbers again.
    if (!session_ || random_) session_.emplace(function_.graph, serial_options());
    session_->initialize(feeds(xs));
    for (const Feed& x : xs) {
      if (held(x)) session_->write(Variable(x.tensor), x.value);
    }
    return session_->run(function_.ys, feeds(xs));
  }

 private:
  static bool held(const Feed& x) { return op_of(x.tensor.op()).traits.is_variable; }

  const Function& function_;
  bool random_;
  std::optional<Session> session_;
};

std::vector<Tensor> evaluate(const Function& function) { return Evaluator(function)(function.xs); }

Function function_of(const OpCase& op_case, Form form, bool widened) {
  BuiltCase built(op_case, form, widened);
  built.build(op_case.build);
  Function function = {.graph = built.graph(), .fixed = built.feeds(), .xs = {}, .ys = {}};
  for (int i = 0; i < static_cast<int>(op_case.inputs.size()); ++i) {
    if (!op_case.inputs[i].is_differentiated) continue;
    const Output x = built.carrier(i);
    function.xs.push_back({x, built.value(i)});
    std::erase_if(function.fixed, [&](const Feed& feed) { return feed.tensor == x; });
  }
  std::ranges::copy_if(built.results().tensors, std::back_inserter(function.ys),
                       [](const Output& y) { return is_inexact(y.dtype()); });
  return function;
}

Derivative differentiate(const Function& function) {
  Derivative result = {.function = function, .weights = {}, .gradients = {}};
  GradientOptions options = {.unconnected = Unconnected::kNone};
  const std::vector<Tensor> values = evaluate(function);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const DType drawn = is_complex(values[i].dtype()) ? DType::kComplex64 : DType::kFloat32;
    const Tensor weights = draw(uniform(drawn, values[i].shape(), -1, 1), cat("weights", i));
    options.grad_ys.push_back(
        ops::placeholder(function.graph, values[i].dtype(), function.ys[i].shape()));
    result.function.xs.push_back({options.grad_ys.back(), weights.converted(values[i].dtype())});
    result.weights.push_back(to_doubles(weights));
  }
  std::vector<Output> xs;
  for (const Feed& x : function.xs) xs.push_back(x.tensor);
  result.gradients = gradients(function.ys, xs, options);
  result.function.ys = result.gradients;
  std::erase(result.function.ys, Output());
  return result;
}

// One value for each x, with zeros where no gradient flows.
std::vector<Tensor> gradient_values(const Derivative& derivative) {
  const std::vector<Tensor> flowing = evaluate(derivative.function);
  auto next = flowing.begin();
  std::vector<Tensor> values;
  for (const Output& gradient : derivative.gradients) {
    const Tensor& x = derivative.function.xs[values.size()].value;
    const Tensor value = gradient ? *next++ : Tensor(x.dtype(), x.shape());
    check(value.dtype() == x.dtype() && value.shape() == x.shape() &&
              (!gradient || gradient.shape().is_compatible_with(x.shape())),
          "the gradient of an input of ", x.dtype(), " ", x.shape(), " is ", value.dtype(), " ",
          value.shape(), ", or was inferred wrongly");
    values.push_back(value);
  }
  return values;
}

// A tensor list is a variant.
bool carries_floats(const Output& tensor) {
  return is_inexact(tensor.dtype()) || tensor.dtype() == DType::kVariant;
}

// The nodes on the paths of floats from `x` to the ys.
Nodes nodes_between(const Output& x, const Function& function) {
  const std::vector<Operation> nodes = function.graph.get_operations();
  Nodes after = {x.op()};
  for (const Operation& node : nodes) {
    for (const Output& input : node.inputs()) {
      if (carries_floats(input) && after.contains(input.op())) after.insert(node);
    }
  }
  Nodes before(function.ys.begin(), function.ys.end());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!before.contains(*node)) continue;
    for (const Output& input : node->inputs()) {
      if (carries_floats(input)) before.insert(input.op());
    }
  }
  std::erase_if(after, [&](const Operation& n) { return n == x.op() || !before.contains(n); });
  return after;
}

bool computes_in_float32(const Output& x, const Nodes& path) {
  const auto is_float32 = [](const Output& tensor) {
    return tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kComplex64;
  };
  return is_float32(x) || std::ranges::any_of(path, [&](const Operation& node) {
           return std::ranges::any_of(node.outputs(), is_float32);
         });
}

std::vector<Numbers> directions(std::size_t size) {
  Random random("directions");
  std::vector<Numbers> all;
  for (std::size_t i = 0; i < std::min(size, kSingleElementsTried); ++i) {
    all.emplace_back(size)[size <= kSingleElementsTried ? i : random.below(size)] = 1;
  }
  for (int i = 0; i < kRandomDirectionsTried && size > kSingleElementsTried; ++i) {
    for (double& element : all.emplace_back(size)) element = (2 * random.next()) - 1;
  }
  return all;
}

// Finite differences of sum(weights * ys) along one x.
class Differences {
 public:
  Differences(const Function& function, const Derivative& derivative, std::size_t x)
      : evaluator_(function), xs_(function.xs), weights_(derivative.weights), x_(x) {}

  double slope(const Numbers& direction, double step) {
    const std::vector<Tensor> ahead = moved(direction, step);
    const std::vector<Tensor> behind = moved(direction, -step);
    double sum = 0;
    for (std::size_t y = 0; y < ahead.size(); ++y) {
      const Numbers high = to_doubles(ahead[y]);
      const Numbers low = to_doubles(behind[y]);
      check(high.size() == weights_[y].size() && low.size() == high.size(),
            "a small step changed the shape of result ", y);
      for (std::size_t i = 0; i < high.size(); ++i) {
        if (high[i] != low[i]) sum += weights_[y][i] * (high[i] - low[i]);
      }
    }
    return sum / (2 * step);
  }

 private:
  std::vector<Tensor> moved(const Numbers& direction, double step) {
    Feeds xs = xs_;
    Tensor& value = xs[x_].value;
    Numbers numbers = to_doubles(value);
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] += step * direction[i];
    value = from_doubles(value.dtype(), value.shape(), numbers);
    return evaluator_(xs);
  }

  Evaluator evaluator_;
  const Feeds& xs_;
  const std::vector<Numbers>& weights_;
  std::size_t x_;
};

void check_slopes(Differences& differences, const Numbers& gradient, double step, double bound,
                  const std::string& what) {
  for (const Numbers& direction : directions(gradient.size())) {
    double claimed = 0;
    double squares = 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      claimed += gradient[i] * direction[i];
      squares += std::pow(gradient[i] * direction[i], 2);
    }
    const auto agrees = [&](double slope) {
      return std::isfinite(claimed) &&
             std::abs(slope - claimed) <= bound * (1 + std::sqrt(squares));
    };
    const double measured = differences.slope(direction, step);
    // A step may cross a kink, such as Relu's; a shorter one then does not.
    if (agrees(measured) || agrees(differences.slope(direction, step / 16))) continue;
    const auto unit = std::ranges::find(direction, 1.0);
    check(false, what, " is ", claimed,
          unit == direction.end() ? " in a random direction"
                                  : cat(" at element ", unit - direction.begin()),
          ", but finite differences give ", measured);
  }
}

// Returns the gradients' values.
std::vector<Tensor> check_derivative(const OpCase& op_case, const Function& function,
                                     const Derivative& derivative, int order, OpNames& checked) {
  std::vector<Tensor> values = gradient_values(derivative);
  for (std::size_t x = 0; x < function.xs.size(); ++x) {
    const Output& tensor = function.xs[x].tensor;
    const Nodes path = nodes_between(tensor, function);
    const auto has_none = [](const Operation& node) {
      return op_of(node).gradient.kind == GradientRule::Kind::kNone;
    };
    // A case that asks for the second order says that its gradient's ops are differentiable.
    if (order == 1 && !derivative.gradients[x] && std::ranges::any_of(path, has_none)) continue;

    const bool coarse = computes_in_float32(tensor, path);
    Differences differences(function, derivative, x);
    check_slopes(differences, to_doubles(values[x]), coarse ? 0x1p-7 : 0x1p-20,
                 coarse ? std::max(5e-3, op_case.bound) : 1e-6,
                 cat("the gradient of order ", order, " for ", tensor.name()));
    if (values[x].num_elements() == 0) continue;
    for (const Operation& node : path) checked.insert(node.type());
  }
  return values;
}

bool can_widen(const OpCase& op_case) {
  try {
    evaluate(function_of(op_case, Form::kFed, true));
    return true;
  } catch (const Error&) {
    return false;
  }
}

// `expected` has the gradients of each order.
void check_form(const OpCase& op_case, Form form, bool widened,
                const std::vector<std::vector<Tensor>>& expected) try {
  Function function = function_of(op_case, form, widened);
  for (const std::vector<Tensor>& wanted : expected) {
    const Derivative derivative = differentiate(function);
    const std::vector<Tensor> values = gradient_values(derivative);
    // A form may find a gradient of zeros where another finds none, and so have more weights.
    if (values.size() != wanted.size()) return;
    for (std::size_t x = 0; x < values.size(); ++x) {
      double largest = 1;
      for (const double element : to_doubles(wanted[x])) {
        largest = std::max(largest, std::abs(element));
      }
      check_close(values[x], wanted[x].converted(values[x].dtype()),
                  10 * bound_for(values[x].dtype(), op_case.bound),
                  cat(describe(form), ", the gradient for ", function.xs[x].tensor.name()),
                  largest);
    }
    function = derivative.function;
    if (form != Form::kFed || op_case.may_allocate) continue;
    check_warm_step_allocates_nothing(function.graph, function.ys,
                                      Evaluator(function).feeds(function.xs));
  }
} catch (Error& error) {
  error.add_context("the gradient " + describe(form));
  throw;
}

}  // namespace

bool has_gradients_to_check(const OpCase& op_case) {
  return op_case.error.empty() && op_case.gradient_order > 0 &&
         std::ranges::any_of(op_case.inputs, &Input::is_differentiated);
}

bool refuses_gradients(const Graph& graph) {
  return std::ranges::any_of(graph.get_operations(), [](const Operation& node) {
    return op_of(node).gradient.function == refuse_gradient;
  });
}

OpNames check_gradients(const OpCase& op_case) {
  const bool widened = can_widen(op_case);
  Function function = function_of(op_case, Form::kFed, widened);
  if (refuses_gradients(function.graph)) return {};
  const bool random = is_random(function.graph);
  OpNames checked;
  std::vector<std::vector<Tensor>> expected;
  for (int order = 1; order <= op_case.gradient_order && !function.ys.empty(); ++order) {
    const Derivative derivative = differentiate(function);
    expected.push_back(check_derivative(op_case, function, derivative, order, checked));
    function = derivative.function;
  }
  // Random ops draw other numbers in another dtype.
  const bool keep_wide = widened && random;
  check_form(op_case, Form::kFed, keep_wide, expected);
  for (const Form form : other_forms(op_case.gradient_needs)) {
    if (form != Form::kConstants) check_form(op_case, form, keep_wide, expected);
  }
  return checked;
}

}  // namespace kiln::test
