// map_fn and scan: loops over the rows of a tensor.
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/control.h"
#include "kiln/ops/state.h"
#include "kiln/ops/tensor_list.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"
#include "ops/control/lists.h"

namespace kiln::ops {
namespace {

// What one row makes: the next state, and what to collect.
struct RowResults {
  LoopValues state;
  LoopValues collected;
};

// Runs `function` on each row, and stacks each of the things that it collects.
std::vector<Output> loop_over_rows(
    const Graph& graph, const Output& elements, const LoopValues& initial_state,
    const std::vector<DType>& collected_dtypes, bool reverse,
    FunctionRef<RowResults(const LoopValues& state, const Output& row)> function) {
  const Output rows = tensor_list_from_tensor(elements);
  const Output count = shape(elements)[0];
  // The loop's values are a counter, a list for each thing collected, and the state.
  OperandList initial = {constant(graph, 0)};
  for (const DType dtype : collected_dtypes) initial.push_back(tensor_list(graph, dtype, count));
  for (const Output& value : initial_state) initial.push_back(value);
  const auto first_state = 1 + std::ssize(collected_dtypes);

  std::vector<Shape> shapes;
  const auto body = [&](const LoopValues& values) {
    const Output index = reverse ? count - 1 - values[0] : values[0];
    const RowResults results =
        function({values.begin() + first_state, values.end()}, tensor_list_get_item(rows, index));
    require(results.collected.size() == collected_dtypes.size(), "the function must give ",
            collected_dtypes.size(), " results, but gives ", results.collected.size());
    LoopValues next = {values[0] + 1};
    for (const Output& item : results.collected) {
      shapes.push_back(item.shape());
      next.push_back(tensor_list_set_item(values[next.size()], index, item));
    }
    next.insert(next.end(), results.state.begin(), results.state.end());
    return next;
  };
  const LoopValues last =
      while_loop([&](const LoopValues& values) { return values[0] < count; }, body, initial);

  std::vector<Output> stacked;
  for (const Shape& row : shapes) {
    // A scan collects its state, which tells the shape of a row even if there is none.
    const Operand row_shape = row.is_fully_defined() || initial_state.empty()
                                  ? element_shape_operand(row)
                                  : shape(last[first_state + stacked.size()]);
    const Output& list = last[1 + stacked.size()];
    // Stacking by a range that folds gives the plan the first size too.
    stacked.push_back(add_tensor("TensorListGather", {list, range(count), row_shape},
                                 {{"element_dtype", element_dtype_of(list)}}));
    const Shape known = concat_shapes({elements.shape()[0]}, row);
    if (row.has_rank() && stacked.back().shape() != known) {
      stacked.back() = ensure_shape(stacked.back(), known);
    }
  }
  return stacked;
}

}  // namespace

Output map_fn(const std::function<Output(const Output& row)>& function, const Output& elements,
              const MapOptions& options, Location where) {
  const UserCode user_code(elements.graph());
  const Composite composite("map", {elements}, options.name, where);
  require(static_cast<bool>(function), "map_fn at ", where.to_string(), " needs a function");
  const DType dtype = options.dtype != DType::kInvalid ? options.dtype : elements.dtype();
  const auto per_row = [&](const LoopValues& /*state*/, const Output& row) {
    const ScopeGuard entered = user_code.enter();
    const Output result = function(row);
    require(result.dtype() == dtype, "map_fn at ", where.to_string(), ": the function gives ",
            result.dtype(), ", not ", dtype, "; say so in MapOptions::dtype");
    return RowResults{{}, {result}};
  };
  return composite.result(
      loop_over_rows(composite.graph(), elements, {}, {dtype}, false, per_row)[0]);
}

std::vector<Output> scan(
    const std::function<LoopValues(const LoopValues& state, const Output& row)>& function,
    const Output& elements, const std::vector<Output>& initial, const ScanRowsOptions& options,
    Location where) {
  const UserCode user_code(elements.graph());
  OperandList inputs = initial;
  inputs.push_back(elements);
  const Composite composite("scan", inputs, options.name, where);
  require(static_cast<bool>(function), "scan at ", where.to_string(), " needs a function");
  std::vector<DType> dtypes;
  dtypes.reserve(initial.size());
  for (const Output& value : initial) dtypes.push_back(value.dtype());
  return loop_over_rows(composite.graph(), elements, initial, dtypes, options.reverse,
                        [&](const LoopValues& state, const Output& row) {
                          const ScopeGuard entered = user_code.enter();
                          const LoopValues next = function(state, row);
                          return RowResults{next, next};
                        });
}

Output scan(const std::function<Output(const Output& state, const Output& row)>& function,
            const Output& elements, const Operand& initial, const ScanRowsOptions& options,
            Location where) {
  const UserCode user_code(elements.graph());
  const Composite composite("scan", {elements, initial}, options.name, where);
  require(static_cast<bool>(function), "scan at ", where.to_string(), " needs a function");
  const Output start = composite.tensor(initial, elements.dtype());
  const auto per_row = [&](const LoopValues& state, const Output& row) {
    const ScopeGuard entered = user_code.enter();
    const Output next = function(state[0], row);
    return RowResults{{next}, {next}};
  };
  return composite.result(loop_over_rows(composite.graph(), elements, {start}, {start.dtype()},
                                         options.reverse, per_row)[0]);
}

}  // namespace kiln::ops
