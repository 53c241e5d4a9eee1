// LSTM and GRU layers. Each iteration multiplies its own inputs. One product for all steps before
// the loop would be quicker for a batch of a few sequences, but its result and its gradient would
// double the memory, and could not be dropped under a limit.
#include "kiln/layers/recurrent.h"

#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/control.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/state.h"
#include "kiln/ops/tensor_list.h"
#include "ops/train/layer.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln::layers {
namespace {

using CellState = std::vector<Output>;  // The output, h, comes first.

// What tells one kind of recurrent layer from another.
struct Cell {
  const char* name;
  std::int64_t gates;
  std::int64_t state_size;
  bool has_recurrent_bias;  // If so, "bias" has a row for each of the two products.
  Output (*default_bias)(const Graph& graph, const Shape& shape, DType dtype);
  CellState (*next)(const Output& from_input, const Output& from_state, const CellState& state);
};

// A forget gate that starts open lets gradients reach the early steps.
Output open_forget_gate(const Graph& graph, const Shape& shape, DType dtype) {
  const std::int64_t units = shape[0] / 4;
  return ops::pad(ops::ones(graph, {units}, {.dtype = dtype}),
                  Tensor::of<std::int64_t>({1, 2}, {units, 2 * units}));
}

Output zero_bias(const Graph& graph, const Shape& shape, DType dtype) {
  return ops::zeros(graph, shape, {.dtype = dtype});
}

CellState next_lstm_state(const Output& from_input, const Output& from_state,
                          const CellState& state) {
  const std::vector<Output> gates = ops::split(from_input + from_state, 4, {.axis = 1});
  const Output kept = ops::sigmoid(gates[1]) * state[1];
  const Output admitted = ops::sigmoid(gates[0]);
  const Output c = kept + (admitted * ops::tanh(gates[2]));
  const Output shown = ops::sigmoid(gates[3]);
  return {shown * ops::tanh(c), c};
}

CellState next_gru_state(const Output& from_input, const Output& from_state,
                         const CellState& state) {
  const std::vector<Output> x = ops::split(from_input, 3, {.axis = 1});
  const std::vector<Output> h = ops::split(from_state, 3, {.axis = 1});
  const Output update = ops::sigmoid(x[0] + h[0]);
  const Output reset = ops::sigmoid(x[1] + h[1]);
  const Output candidate = ops::tanh(x[2] + (reset * h[2]));
  return {candidate + (update * (state[0] - candidate))};
}

constexpr Cell kLstmCell = {"lstm", 4, 2, false, open_forget_gate, next_lstm_state};
constexpr Cell kGruCell = {"gru", 3, 1, true, zero_bias, next_gru_state};

// The scope of one direction's variables within the layer's.
std::string cell_scope(const Cell& cell, Direction direction, bool backward) {
  if (direction != Direction::kBoth) return cat(cell.name, "_cell/");
  return cat(backward ? "backward_" : "forward_", cell.name, "/", cell.name, "_cell/");
}

// One call of a recurrent layer. Inside, sequences are [steps, batch, features].
class Recurrence {
 public:
  Recurrence(const Layer& layer, const Cell& cell, const Output& inputs, std::int64_t units,
             const RecurrentOptions& options)
      : layer_(layer), cell_(cell), options_(options), units_(units), inputs_(swapped(inputs)) {
    if (!options.lengths) return;
    lengths_ = ops::expand_dims(checked_lengths(), 1);
    is_within_ =
        ops::reshape(ops::range(layer.graph(), size_of_axis(inputs_, 0)), {-1, 1, 1}) < lengths_;
    // A NaN in the padding would otherwise reach the weights' gradients, as zero times NaN.
    inputs_ = ops::where(is_within_, inputs_, 0);
  }

  RecurrentResult run() const {
    const int directions = options_.direction == Direction::kBoth ? 2 : 1;
    const CellState initial = initial_state(directions * cell_.state_size);
    std::vector<Output> outputs;
    std::vector<Output> last;
    CellState final_state;
    for (int i = 0; i < directions; ++i) {
      const auto first = initial.begin() + (i * cell_.state_size);
      CellState state(first, first + cell_.state_size);
      outputs.push_back(sweep(i == 1 || options_.direction == Direction::kBackward, state));
      last.push_back(state[0]);
      final_state.insert(final_state.end(), state.begin(), state.end());
    }
    const auto joined = [](const std::vector<Output>& parts) {
      return parts.size() == 1 ? parts[0] : ops::concat(parts, -1);
    };
    const Output all = joined(outputs);
    return {swapped(is_within_ ? ops::where(is_within_, all, 0) : all), joined(last), final_state};
  }

 private:
  // Goes between the user's order of axes and the one used here.
  Output swapped(const Output& sequences) const {
    return options_.time_major ? sequences : ops::transpose(sequences, {1, 0, 2});
  }

  Output checked_lengths() const {
    const Output& given = options_.lengths;
    layer_.check(
        kIndices.contains(given.dtype()) && given.shape().is_compatible_with({inputs_.shape()[1]}),
        "needs an int32 or int64 length for each sequence, a vector of ", Shape{inputs_.shape()[1]},
        ", not ", given.dtype(), " ", given.shape());
    const Output lengths = ops::ensure_shape(given, {kAny});
    const Output steps = ops::size_along(inputs_, 0, {.out_type = lengths.dtype()});
    const Output in_range =
        ops::reduce_all(ops::equal(lengths, ops::clip_by_value(lengths, 0, steps)));
    const Output count = ops::size(lengths);
    const Output one_each = ops::equal(count, size_of_axis(inputs_, 1));
    const ControlDependencies after(
        layer_.graph(),
        {ops::assert_that(ops::logical_and(in_range, one_each),
                          cat(layer_.description(), " needs one length for each sequence, from 0 ",
                              "to the number of steps. The inputs' [steps, batch, features] and ",
                              "the lengths are"),
                          {.data = {ops::shape(inputs_), lengths}, .summarize = 16})});
    return ops::cast(ops::reshape(lengths, ops::expand_dims(ops::size_along(inputs_, 1), 0)),
                     DType::kInt32);
  }

  CellState initial_state(std::int64_t count) const {
    const Operand shape = {size_of_axis(inputs_, 1), units_};
    if (options_.initial_state.empty()) {
      return CellState(count, ops::zeros(layer_.graph(), shape, {.dtype = inputs_.dtype()}));
    }
    layer_.check(std::ssize(options_.initial_state) == count, "needs an initial state of ", count,
                 " tensors, not ", options_.initial_state.size());
    const Shape expected = {inputs_.shape()[1], units_};
    CellState state;
    for (const Output& part : options_.initial_state) {
      layer_.check(part.dtype() == inputs_.dtype() && part.shape().is_compatible_with(expected),
                   "needs an initial state of ", inputs_.dtype(), " ", expected, ", not ",
                   part.dtype(), " ", part.shape());
      // A state for another batch must fail, and not broadcast.
      state.push_back(ops::reshape(ops::ensure_shape(part, expected), shape));
    }
    return state;
  }

  // Runs one direction. Returns the outputs of all steps, and leaves the final state in `state`.
  Output sweep(bool backward, CellState& state) const {
    const std::string scope = cell_scope(cell_, options_.direction, backward);
    const auto variable = [&](const char* name, const Shape& shape, const Initializer& initial) {
      return layer_.variable(
          scope + name, shape,
          {.dtype = inputs_.dtype(), .initializer = initial, .trainable = options_.trainable});
    };
    const std::int64_t features = inputs_.shape()[2];
    const std::int64_t width = cell_.gates * units_;
    const Output kernel = variable("kernel", {features, width}, options_.kernel_initializer);
    const Output recurrent_kernel =
        variable("recurrent_kernel", {units_, width},
                 or_else(options_.recurrent_initializer, initializers::orthogonal()));

    Output input_bias;
    Output recurrent_bias;
    if (options_.use_bias) {
      const Output bias =
          variable("bias", cell_.has_recurrent_bias ? Shape{2, width} : Shape{width},
                   or_else(options_.bias_initializer, cell_.default_bias));
      input_bias = cell_.has_recurrent_bias ? bias[0] : bias;
      if (cell_.has_recurrent_bias) recurrent_bias = bias[1];
    }
    const auto step = [&](const Output& row, const CellState& before) {
      Output from_input = ops::matmul(row, kernel);
      if (input_bias) from_input = ops::bias_add(from_input, input_bias);
      Output from_state = ops::matmul(before[0], recurrent_kernel);
      if (recurrent_bias) from_state = ops::bias_add(from_state, recurrent_bias);
      return cell_.next(from_input, from_state, before);
    };
    return over_steps(backward, step, state);
  }

  // The loop. Past its length a sequence keeps its state, which serves both directions: going
  // backward, it keeps the initial state until its last step comes.
  Output over_steps(bool backward, FunctionRef<CellState(const Output&, const CellState&)> step,
                    CellState& state) const {
    const Graph& graph = layer_.graph();
    const Output rows = ops::tensor_list_from_tensor(inputs_);
    const Output count = ops::size_along(inputs_, 0);
    const Shape output_shape = {inputs_.shape()[1], units_};
    // The loop's values are a counter, the list of outputs, and the state.
    ops::LoopValues values = {ops::constant(graph, 0)};
    values.push_back(ops::tensor_list(graph, inputs_.dtype(), count, output_shape));
    values.insert(values.end(), state.begin(), state.end());

    const auto body = [&](const ops::LoopValues& now) {
      const Output index = backward ? count - 1 - now[0] : now[0];
      const CellState before(now.begin() + 2, now.end());
      CellState after = step(ops::tensor_list_get_item(rows, index), before);
      if (lengths_) {
        const Output is_active = index < lengths_;
        for (std::size_t i = 0; i < after.size(); ++i) {
          after[i] = ops::where(is_active, after[i], before[i]);
        }
      }
      ops::LoopValues next = {now[0] + 1};
      next.push_back(ops::tensor_list_set_item(now[1], index, after[0]));
      next.insert(next.end(), after.begin(), after.end());
      return next;
    };
    values =
        ops::while_loop([&](const ops::LoopValues& now) { return now[0] < count; }, body, values);

    state.assign(values.begin() + 2, values.end());
    // The range folds, which gives the plan the first size. The shape is a tensor, since with no
    // steps the list cannot tell the batch's size.
    const Output stacked = add_tensor(
        "TensorListGather", {values[1], ops::range(count), {size_of_axis(inputs_, 1), units_}},
        {{"element_dtype", inputs_.dtype()}});
    return ops::ensure_shape(stacked, concat_shapes({inputs_.shape()[0]}, output_shape));
  }

  const Layer& layer_;
  const Cell& cell_;
  const RecurrentOptions& options_;
  std::int64_t units_;
  Output inputs_;
  Output lengths_;    // [batch, 1]; empty if every step counts.
  Output is_within_;  // [steps, batch, 1]; likewise.
};

RecurrentResult recurrent_layer(const Cell& cell, const Output& inputs, std::int64_t units,
                                const RecurrentOptions& options, Location where) {
  OperandList tensors = options.initial_state;
  tensors.push_back(inputs);
  if (options.lengths) tensors.push_back(options.lengths);
  const auto kernel_of = [&](const Cell& kind) {
    return cell_scope(kind, options.direction, false) + "kernel";
  };
  const Layer layer(options.direction == Direction::kBoth ? "bidirectional" : cell.name,
                    {kernel_of(kLstmCell), kernel_of(kGruCell)}, tensors, options.name, where);
  layer.check(inputs.shape().rank() == 3, "takes a batch of sequences, of rank 3, not ",
              inputs.shape());
  layer.check(layer.channels(inputs, 2) > 0, "needs at least one feature, not ", inputs.shape());
  layer.check(units > 0 && units <= std::numeric_limits<std::int32_t>::max() / cell.gates,
              "needs a positive number of units that int32 can count, not ", units);
  RecurrentResult result = Recurrence(layer, cell, inputs, units, options).run();
  result.outputs = layer.finish(result.outputs);
  return result;
}

}  // namespace

RecurrentResult lstm(const Output& inputs, std::int64_t units, const RecurrentOptions& options,
                     Location where) {
  return recurrent_layer(kLstmCell, inputs, units, options, where);
}

RecurrentResult gru(const Output& inputs, std::int64_t units, const RecurrentOptions& options,
                    Location where) {
  return recurrent_layer(kGruCell, inputs, units, options, where);
}

}  // namespace kiln::layers
