#include "bench/scaling_shapes.h"

#include <array>
#include <functional>
#include <vector>

#include "bench/models.h"

namespace kiln::bench {
namespace {

using ops::LoopValues;
using LoopStep = std::function<Output(const Output& i, const Output& value)>;

constexpr int kWidth = 16;
// A row costs far less than a node, so the shapes that grow in rows have this many for each part.
constexpr int kRowsPerPart = 4;

Output layer(const Output& x) {
  return ops::tanh(ops::matmul(x, weights(x.graph(), {kWidth, kWidth})) + 1);
}

Variable zero_variable(const Output& x, const Shape& shape) {
  return ops::variable(ops::zeros(x.graph(), shape));
}

Variable rows_of(const Output& x, int parts) {
  return zero_variable(x, {std::int64_t{kRowsPerPart} * parts, kWidth});
}

Output repeat(int trips, const Output& start, const LoopStep& step) {
  return ops::while_loop(
      [&](const LoopValues& v) { return v[0] < trips; },
      [&](const LoopValues& v) { return LoopValues{v[0] + 1, step(v[0], v[1])}; }, {0, start})[1];
}

// A recurrence that takes in one row in each trip.
Output read_rows(const Output& x, int parts, const std::function<Output(const Output& i)>& row) {
  return repeat(kRowsPerPart * parts, x[0], [&](const Output& i, const Output& h) {
    return ops::tanh(h + ops::reshape(row(i), {kWidth}));
  });
}

std::vector<Output> distinct_terms(const Output& x, int count) {
  const Output shared = layer(x)[0];
  std::vector<Output> terms;
  terms.reserve(count);
  for (int i = 0; i < count; ++i) terms.push_back(ops::tanh(shared * (i + 2)));
  return terms;
}

// Graphs without control flow.

Output deep(const Output& x, int parts) {
  Output y = x;
  for (int i = 0; i < parts; ++i) y = y + layer(y);
  return y;
}

// Branches on one weight, so that one gradient is a sum with a term for each.
Output wide(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {kWidth, kWidth});
  std::vector<Output> branches;
  for (int i = 0; i < parts; ++i) branches.push_back(ops::tanh(ops::matmul(x + i, shared)));
  return ops::concat(branches, 0);
}

Output unrolled(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {kWidth, kWidth});
  Output state = x;
  for (const Output& step : ops::split(ops::tile(x, {parts, 1}), parts)) {
    state = ops::tanh(ops::matmul(state, shared) + step);
  }
  return state;
}

Output unrolled_slices(const Output& x, int parts) {
  const Output rows = zero_variable(x, {parts, kWidth, kWidth});
  Output state = x;
  for (int i = 0; i < parts; ++i) state = ops::tanh(state + rows[i]);
  return state;
}

Output wide_sum(const Output& x, int parts) { return ops::add_n(distinct_terms(x, 4 * parts)); }

Output wide_stack(const Output& x, int parts) {
  std::vector<Output> rows = ops::unstack(rows_of(x, parts) + x[0]);
  for (Output& row : rows) row = ops::tanh(ops::tanh(row));
  return ops::tanh(ops::stack(rows));
}

// Branches.

Output branching(const Output& x, int parts) {
  const Variable shared = weights(x.graph(), {kWidth, kWidth});
  const Output training = ops::reduce_sum(x) > 0;
  Output y = x;
  for (int i = 0; i < parts / 4; ++i) {
    y = ops::cond(training, [&] { return ops::tanh(ops::matmul(y, shared)); }, [&] { return -y; });
  }
  return y;
}

Output many_branches(const Output& x, int parts) {
  const Output shared = layer(x);
  std::vector<ops::Branch> branches;
  for (int i = 0; i < parts / 4; ++i) {
    branches.emplace_back(
        [&, own = zero_variable(x, {kWidth})] { return std::vector{ops::tanh(shared * own)}; });
  }
  return ops::switch_case(ops::cast(x[{0, 0}], DType::kInt32), branches)[0];
}

Output branch_results(const Output& x, int parts) {
  const std::vector<Output> terms = distinct_terms(x, parts);
  const auto squashed = [&] {
    std::vector<Output> results = terms;
    for (Output& result : results) result = ops::tanh(result);
    return results;
  };
  return ops::add_n(ops::cond(x[{0, 0}] >= 0, squashed, [&] { return std::vector(terms); }));
}

// Loops that grow in nodes.

Output loop_captures(const Output& x, int parts) {
  const std::vector<Output> terms = distinct_terms(x, parts);
  return repeat(3, x[0], [&](const Output& /*i*/, Output h) {
    for (const Output& term : terms) h = ops::tanh(h * term);
    return h;
  });
}

Output loop_values(const Output& x, int parts) {
  LoopValues values = distinct_terms(x, parts);
  const auto body = [](LoopValues v) {
    for (Output& value : v) value = ops::tanh(value);
    return v;
  };
  const auto always = [&](const LoopValues& /*v*/) { return ops::constant(x.graph(), true); };
  return ops::add_n(ops::while_loop(always, body, values, {.maximum_iterations = 3}));
}

Output loop_writes(const Output& x, int parts) {
  std::vector<Variable> counts;
  counts.reserve(parts);
  for (int i = 0; i < parts; ++i) {
    counts.push_back(ops::variable(ops::zeros(x.graph(), {kWidth}), {.trainable = false}));
  }
  return repeat(3, layer(x)[0], [&](const Output& /*i*/, const Output& h) {
    std::vector<Output> terms = {h};
    for (const Variable& count : counts)
      terms.push_back(ops::stop_gradient(ops::assign_add(count, h)));
    return ops::tanh(ops::add_n(terms));
  });
}

// Loops that grow in trips, and in the rows that they read.

Output scan_rows(const Output& x, int parts) {
  return ops::scan([](const Output& h, const Output& row) { return ops::tanh((h * row) + row); },
                   rows_of(x, parts), x[0]);
}

Output map_rows(const Output& x, int parts) {
  return ops::map_fn([&](const Output& row) { return ops::tanh(row + x[0]); }, rows_of(x, parts));
}

Output loop_slices(const Output& x, int parts) {
  const Output rows = rows_of(x, parts);
  return read_rows(x, parts, [&](const Output& i) { return rows[i]; });
}

Output loop_columns(const Output& x, int parts) {
  const Output columns = ops::transpose(rows_of(x, parts));
  return read_rows(x, parts, [&](const Output& i) {
    return columns[{kAll, i}] + ops::gather(columns, i, {.axis = 1});
  });
}

Output loop_gather_nd(const Output& x, int parts) {
  const Output rows = rows_of(x, parts);
  return read_rows(x, parts,
                   [&](const Output& i) { return ops::gather_nd(rows, ops::stack({i})); });
}

Output loop_embedding(const Output& x, int parts) {
  const Variable table = rows_of(x, parts);
  return read_rows(x, parts, [&](const Output& i) { return ops::embedding_lookup(table, i); });
}

// One table is read by rows and one by slices, in a branch in an inner loop.
Output nested_reads(const Output& x, int parts) {
  const Variable table = rows_of(x, parts);
  const Output rows = rows_of(x, parts);
  return repeat(parts, x[0], [&](const Output& i, const Output& outer) {
    return repeat(kRowsPerPart, outer, [&](const Output& j, const Output& h) {
      const Output row = (i * kRowsPerPart) + j;
      return ops::tanh(
          h + ops::cond(j > 1, [&] { return ops::gather(table, row); }, [&] { return rows[row]; }));
    });
  });
}

// Lists.

Output list_reads(const Output& x, int parts) {
  const Output list = ops::tensor_list_from_tensor(rows_of(x, parts));
  return read_rows(x, parts, [&](const Output& i) {
    return ops::tensor_list_get_item(list, i) + ops::tensor_list_gather(list, ops::stack({i}));
  });
}

// Each trip reads the list that it changes, and changes it in a branch.
Output list_updates(const Output& x, int parts) {
  const auto step = [&](const Output& i, const Output& list) {
    const Output item = ops::tanh(ops::tensor_list_get_item(list, i));
    return ops::cond(
        ops::equal(i % 2, 0), [&] { return ops::tensor_list_set_item(list, i + 1, item); },
        [&] { return ops::tensor_list_scatter(list, ops::stack({i + 1}), ops::stack({item})); });
  };
  const Output start = ops::tensor_list_from_tensor(rows_of(x, parts) + x[0]);
  return ops::tensor_list_stack(repeat((kRowsPerPart * parts) - 1, start, step));
}

Output list_push_pop(const Output& x, int parts) {
  const auto move_one = [](const LoopValues& v) {
    const auto [rest, top] = ops::tensor_list_pop_back(v[0]);
    return LoopValues{rest, ops::tensor_list_push_back(v[1], ops::tanh(top))};
  };
  const Output lengths = ops::ones(x.graph(), {kRowsPerPart * parts}, {.dtype = DType::kInt64});
  return ops::tensor_list_concat(ops::while_loop(
      [](const LoopValues& v) { return ops::tensor_list_length(v[0]) > 0; }, move_one,
      {ops::tensor_list_split(rows_of(x, parts) + x[0], lengths),
       ops::tensor_list(x.graph(), DType::kFloat32)})[1]);
}

Output unrolled_list(const Output& x, int parts) {
  const Output list = ops::tensor_list_from_tensor(zero_variable(x, {parts, kWidth}));
  Output results = ops::tensor_list(x.graph(), DType::kFloat32, 0, {kWidth});
  Output state = x[0];
  for (int i = 0; i < parts; ++i) {
    state = ops::tanh(state + ops::tensor_list_get_item(list, i));
    results = ops::tensor_list_push_back(results, state);
  }
  return ops::tensor_list_stack(results);
}

constexpr std::array kShapes = std::to_array<ScalingShape>({
    {"deep", deep},
    {"wide", wide},
    {"unrolled", unrolled},
    {"unrolled_slices", unrolled_slices},
    {"wide_sum", wide_sum},
    {"wide_stack", wide_stack},
    {"branching", branching},
    {"many_branches", many_branches},
    {"branch_results", branch_results},
    {"loop_captures", loop_captures},
    {"loop_values", loop_values},
    {"loop_writes", loop_writes},
    {"scan", scan_rows},
    {"map_fn", map_rows},
    {"loop_slices", loop_slices},
    {"loop_columns", loop_columns},
    {"loop_gather_nd", loop_gather_nd},
    {"loop_embedding", loop_embedding},
    {"nested_reads", nested_reads},
    {"list_reads", list_reads},
    {"list_updates", list_updates},
    {"list_push_pop", list_push_pop},
    {"unrolled_list", unrolled_list},
});

}  // namespace

std::span<const ScalingShape> scaling_shapes() { return kShapes; }

}  // namespace kiln::bench
