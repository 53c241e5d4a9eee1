// What the gradients of branches, loops and lists cost, in nodes, bytes and blocks, and that the
// cheap forms give the values of the plain ones.
#include <gmock/gmock.h>

#include "kiln/kiln.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"
#include "tests/support/allocations.h"

namespace kiln {
namespace {

using ops::LoopValues;
using LoopStep = std::function<Output(const Output& i, const Output& value)>;
using Read = std::function<Output(const Output& table, const Output& i)>;

constexpr int kWidth = 8;

Output repeat(const Operand& trips, const Output& start, const LoopStep& step) {
  return ops::while_loop(
      [&](const LoopValues& v) { return ops::less(v[0], trips); },
      [&](const LoopValues& v) { return LoopValues{v[0] + 1, step(v[0], v[1])}; }, {0, start})[1];
}

Output pattern(const Graph& graph, int rows) {
  const Output count = ops::range(ops::constant(graph, rows * kWidth));
  return ops::reshape(ops::sin(ops::cast(count, DType::kFloat32)), {rows, kWidth});
}

void expect_close(const Tensor& found, const Tensor& expected) {
  ASSERT_EQ(found.shape(), expected.shape());
  for (std::int64_t i = 0; i < found.num_elements(); ++i) {
    ASSERT_NEAR(found.values<float>()[i], expected.values<float>()[i], 1e-5) << "element " << i;
  }
}

Output step_with(const Output& h, const Output& row) {
  return ops::tanh((h * 0.5) + ops::reshape(row, {kWidth}));
}

// A way to read one row of a table in trip i.
struct Reader {
  const char* name;
  // How many tensors of the table's size a step holds: the table itself; for a dense gradient, the
  // zeros and the running sum; and with rows as well, the sum of both kinds.
  std::size_t tables;
  Read read;
};

Output gather_row(const Output& table, const Output& i) { return ops::gather(table, i % 3); }
Output slice_row(const Output& table, const Output& i) { return table[i]; }

// Reads in two trips out of three.
Read in_branch(const Read& first, const Read& second) {
  return [=](const Output& table, const Output& i) {
    return ops::switch_case(i % 3,
                            {[&] { return std::vector{first(table, i)}; },
                             [&] { return std::vector{second(table, i)}; },
                             [&] { return std::vector{ops::ones(i.graph(), {kWidth})}; }})[0];
  };
}

// Reads i times, so not at all in the first trip.
Read in_loop(const Read& read) {
  return [=](const Output& table, const Output& i) {
    return repeat(i, ops::zeros(i.graph(), {kWidth}),
                  [&](const Output& j, const Output& h) { return step_with(h, read(table, j)); });
  };
}

// As TensorFlow 2's functions do, passes the table through a loop value and an IdentityN.
Output through_loop_value(const Output& table, const Output& i) {
  const auto body = [&](const LoopValues& v) {
    const Output alias = ops::identity_n({v[1]})[0];
    return LoopValues{step_with(v[0], gather_row(alias, i)), alias};
  };
  return ops::while_loop([&](const LoopValues&) { return i >= 0; }, body,
                         {ops::zeros(i.graph(), {kWidth}), table}, {.maximum_iterations = 2})[0];
}

std::vector<Reader> readers() {
  const Read wide_index = [](const Output& table, const Output& i) {
    return ops::gather(table, ops::cast(i, DType::kInt64));
  };
  const Read column = [](const Output& table, const Output& i) {
    return ops::reduce_sum(table[{Slice(0, 2), i}]) + table[{i, kAll}];
  };
  const Read by_coordinates = [](const Output& table, const Output& i) {
    return ops::gather_nd(table, ops::stack({i}));
  };
  return {{"gather", 1, gather_row},
          {"gather_in_branch", 1, in_branch(gather_row, wide_index)},
          {"gather_in_loop", 1, in_loop(in_branch(gather_row, gather_row))},
          {"gather_of_loop_value", 1, through_loop_value},
          {"slice", 3, slice_row},
          {"column", 3, column},
          {"gather_nd", 3, by_coordinates},
          {"slice_and_gather", 4, in_loop(in_branch(slice_row, gather_row))}};
}

class ReadInLoop : public testing::TestWithParam<Reader> {
 protected:
  Output loss_over(const Output& table, const Operand& trips) const {
    return ops::reduce_sum(repeat(
        trips, ops::zeros(graph, {kWidth}),
        [&](const Output& i, const Output& h) { return step_with(h, GetParam().read(table, i)); }));
  }

  Graph graph;
};

TEST_P(ReadInLoop, GradientMatchesFiniteDifferences) {
  constexpr int kRows = 6;
  constexpr float kStep = 1e-2F;
  const Variable table = ops::variable(pattern(graph, kRows));
  const Output trips = ops::placeholder(graph, DType::kInt32, {});
  const Output loss = loss_over(table, trips);
  const train::VariableGradient gradient = train::SGD().compute_gradients(loss).at(0);
  EXPECT_EQ(static_cast<bool>(gradient.rows), GetParam().tables == 1);
  const Output dense = train::to_dense(gradient);
  Session session(graph);
  session.initialize();
  const Tensor values = session.read(table);
  for (const int count : {0, 5}) {
    const Feed fed_trips{trips, Tensor::scalar(count)};
    const Tensor found = session.run(dense, {fed_trips});
    const auto loss_with = [&](int element, float change) {
      Tensor moved = values;
      moved.mutable_values<float>()[element] += change;
      return session.run(loss, {fed_trips, {table, moved}}).item<float>();
    };
    for (int i = 0; i < kRows * kWidth; ++i) {
      const float slope = (loss_with(i, kStep) - loss_with(i, -kStep)) / (2 * kStep);
      ASSERT_NEAR(found.values<float>()[i], slope, 2e-3) << count << " trips, element " << i;
    }
  }
}

TEST_P(ReadInLoop, StepMakesNoTableOfZerosInEachTrip) {
  constexpr int kRows = 1 << 16;
  constexpr std::size_t kTableBytes = std::size_t{kRows} * kWidth * sizeof(float);
  const Variable table = ops::variable(ops::zeros(graph, {kRows, kWidth}));
  const Operation train = train::SGD().minimize(loss_over(table, 5));
  Session session(graph, {.threads = 1});
  session.initialize();
  Step step = session.prepare({.targets = {train}});
  for (int i = 0; i < 3; ++i) step({});
  const test::AllocationCounter allocations;
  step({});
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_LE(session.memory().total() / kTableBytes, GetParam().tables);
}

INSTANTIATE_TEST_SUITE_P(All, ReadInLoop, testing::ValuesIn(readers()),
                         [](const auto& info) { return info.param.name; });

TEST(GradientCost, ManySlicesAreAddedInPlace) {
  constexpr int kRows = 20;
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kRows, kWidth});
  std::vector<Output> terms = {ops::reduce_sum(x * x)};
  for (int i = 0; i < kRows; ++i) {
    terms.push_back(ops::reduce_sum(ops::tanh(x[i] * x[{Slice(i / 2, i + 1), kAll}])));
    terms.push_back(ops::reduce_sum(ops::sin(ops::gather(x, {i % kWidth, 0}, {.axis = 1}) + i)));
  }
  const Output slope = gradients(ops::add_n(terms), {x})[0];
  const Output start = pattern(graph, kRows);
  Session plain(graph, {.optimizations = {.fuse = false}});
  Session session(graph);
  const Feeds feeds = {{x, plain.run(start)}};
  const Tensor expected = plain.run(slope * 0.1, feeds);
  expect_close(session.run(slope * 0.1, feeds), expected);
  int spread = 0;
  for (const auto& kernel : session.prepare({.feeds = {x}, .fetches = {slope}}).explain().kernels) {
    spread += kernel.op == "StridedSliceGrad" || kernel.op == "UnsortedSegmentSum" ? 1 : 0;
  }
  EXPECT_EQ(spread, 1);
}

// Each term is replaced twice, by a simplification and by a fusion, and is an input twice.
TEST(GradientCost, RewritesFindTheInputsOfAWideSum) {
  constexpr int kTerms = 100;
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  std::vector<Output> terms;
  for (int i = 0; i < kTerms; ++i) terms.insert(terms.end(), 2, ops::square(x + i) * 1);
  const Output sum = ops::add_n(terms);
  const auto results =
      Session(graph).run({sum, gradients(sum, {x})[0]}, {{x, Tensor::scalar(1.0F)}});
  EXPECT_EQ(results[0].item<float>(), kTerms * (kTerms + 1) * ((2 * kTerms) + 1) / 3);
  EXPECT_EQ(results[1].item<float>(), 2 * kTerms * (kTerms + 1));
}

// Each branch has a weight of its own, and they share one. The odd ones also read a table.
struct WideCase {
  explicit WideCase(int count) {
    std::vector<ops::Branch> branches;
    for (int i = 0; i < count; ++i) {
      own.push_back(ops::variable(ops::constant(graph, 2.0F + static_cast<float>(i))));
      branches.emplace_back([this, i] {
        const Output product = shared * own[i];
        return std::vector{i % 2 == 1 ? product + ops::gather(table, i % 4) : product};
      });
    }
    const Output result = ops::switch_case(index, branches)[0];
    const std::size_t before = graph.bytes();
    found = train::SGD().compute_gradients(result);
    gradient_bytes = graph.bytes() - before;
  }

  Graph graph;
  Output index = ops::placeholder(graph, DType::kInt32, {});
  Variable shared = ops::variable(ops::constant(graph, 3.0F));
  Variable table = ops::variable(ops::zeros(graph, {4}));
  std::vector<Variable> own;
  std::vector<train::VariableGradient> found;
  std::size_t gradient_bytes = 0;
};

TEST(GradientCost, WideCaseGrowsWithItsBranches) {
  EXPECT_LT(WideCase(200).gradient_bytes, 12 * WideCase(20).gradient_bytes);
}

TEST(GradientCost, WideCaseDifferentiatesOnlyTheBranchTaken) {
  constexpr int kBranches = 20;
  const WideCase wide(kBranches);
  ASSERT_TRUE(wide.found[1].rows);
  std::vector<Output> fetches;
  for (const auto& gradient : wide.found) fetches.push_back(train::to_dense(gradient));
  Session session(wide.graph);
  session.initialize();
  for (const int index : {0, 7, 8, 13, 19, 20, -1}) {
    const int taken = index < 0 || index >= kBranches ? kBranches - 1 : index;
    const auto results = session.run(fetches, {{wide.index, Tensor::scalar(index)}});
    EXPECT_EQ(results[0].item<float>(), 2 + taken);
    for (int row = 0; row < 4; ++row) {
      EXPECT_EQ(results[1].values<float>()[row], taken % 2 == 1 && taken % 4 == row ? 1 : 0);
    }
    for (int i = 0; i < kBranches; ++i) EXPECT_EQ(results[2 + i].item<float>(), i == taken ? 3 : 0);
  }
}

// What a step holds for a loop that reads the list that it changes in a branch.
std::size_t bytes_for_list_updates(int length, int trips) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const Output start = ops::tensor_list_set_item(ops::tensor_list(graph, x.dtype(), length), 0, x);
  const Output last = repeat(trips, start, [](const Output& i, const Output& list) {
    const Output item = ops::tensor_list_get_item(list, i) +
                        ops::reduce_sum(ops::tensor_list_gather(list, ops::stack({i, 0, 0})));
    return ops::cond(
        i >= 0, [&] { return ops::tensor_list_set_item(list, i + 1, item * 0.5); },
        [&] { return list; });
  });
  const Output slope = gradients(ops::tensor_list_get_item(last, trips), {x})[0];
  Session session(graph);
  EXPECT_EQ(session.run(slope, {{x, Tensor::scalar(1.0F)}}).item<float>(), 1 + trips);
  return session.memory().total();
}

TEST(GradientCost, ListsCostWhatIsSetAndNotTheirLength) {
  EXPECT_LT(bytes_for_list_updates(100000, 100), 2 * bytes_for_list_updates(101, 100));
  EXPECT_LT(bytes_for_list_updates(1001, 1000), 11 * bytes_for_list_updates(101, 100));
}

TEST(GradientCost, UnsetElementsTakeTheShapesOfTheirItems) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {4});
  const Output prefixes =
      repeat(3, ops::tensor_list(graph, x.dtype()), [&](const Output& i, const Output& list) {
        return ops::tensor_list_push_back(list, x[Slice(0, i + 1)] * 2);
      });
  const Output slope = gradients(ops::tensor_list_gather(prefixes, {1}), {x})[0];
  expect_close(Session(graph).run(slope, {{x, Tensor(DType::kFloat32, {4})}}),
               Tensor::of<float>({4}, {2, 2, 0, 0}));
}

class TensorListTest : public testing::Test {
 protected:
  Tensor make_block() {
    ++blocks;
    BufferRef buffer = Buffer::allocate(0);
    buffer.get()->make_list();
    return TensorAccess::over(std::move(buffer), DType::kVariant, {});
  }
  TensorList list_of(std::size_t size) {
    TensorList list;
    list.reset(DType::kInt32, {});
    list.resize(size, new_block);
    return list;
  }
  void add(TensorList& sum, const TensorList& term) {
    const auto add_ints = [](const Tensor& a, const Tensor& b) {
      return Tensor::scalar(a.item<int>() + b.item<int>());
    };
    sum.add(term, add_ints, new_block);
  }

  int blocks = 0;
  std::function<Tensor()> new_block = [this] { return make_block(); };
};

TEST_F(TensorListTest, OneElementCostsTheHeightOfTheTree) {
  constexpr int kLevelsBelowRoot = 5;
  constexpr std::size_t kSize = 100000;
  TensorList full = list_of(kSize);
  for (std::size_t i = 0; i < kSize; ++i) full.set(i, Tensor::scalar(1), new_block);
  blocks = 0;
  TensorList one = list_of(kSize);
  one.set(777, Tensor::scalar(2), new_block);
  add(one, full);
  EXPECT_EQ(blocks, kLevelsBelowRoot);
  TensorList copy = full;
  add(copy, list_of(kSize));
  copy.set(777, Tensor::scalar(5), new_block);
  EXPECT_EQ(blocks, 2 * kLevelsBelowRoot);
  EXPECT_THAT(
      (std::vector{one[777].item<int>(), one[kSize - 1].item<int>(), full[777].item<int>()}),
      testing::ElementsAre(3, 1, 1));
}

// Three lists that share blocks, against plain vectors in which 0 stands for unset.
TEST_F(TensorListTest, BehavesLikeAVector) {
  std::vector<TensorList> lists(3, list_of(0));
  std::vector<std::vector<int>> models(3);
  std::uint32_t state = 1;
  const auto draw = [&](std::size_t bound) {
    return ((state = (state * 1664525) + 1013904223) >> 8) % bound;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::size_t a = draw(3);
    const std::size_t b = (a + 1) % 3;
    std::vector<int>& model = models[a];
    const std::size_t action = draw(10);
    if (action == 0) {
      lists[a] = lists[b];
      model = models[b];
    } else if (action == 1) {
      add(lists[a], lists[b]);
      model.resize(std::max(model.size(), models[b].size()));
      for (std::size_t i = 0; i < models[b].size(); ++i) model[i] += models[b][i];
    } else if (action == 2 || model.empty()) {
      model.resize(draw(std::size_t{2} << draw(10)));
      lists[a].resize(model.size(), new_block);
    } else {
      const std::size_t index = draw(model.size());
      lists[a].set(index, Tensor::scalar(model[index] = round + 1), new_block);
    }
    for (const std::size_t k : {a, b}) {
      std::vector<int> found(lists[k].size());
      for (std::size_t i = 0; i < found.size(); ++i) {
        if (lists[k][i].has_value()) found[i] = lists[k][i].item<int>();
      }
      ASSERT_EQ(found, models[k]) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace kiln
