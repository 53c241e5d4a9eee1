// Seeded random sequences of calls, many of which fail. A failed call never changes a graph, and no
// call at all changes a finalized one.
#include <functional>
#include <random>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"

namespace kiln::test {
namespace {

class Caller {
 public:
  Caller(unsigned seed, Path file) : random_(seed), file_(std::move(file)) {
    pool_ = {ops::constant(graph, Tensor::full({2, 3}, 1.0F)), ops::constant(graph, 7),
             ops::variable(ops::ones(graph, {3, 3})), ops::constant(graph, true)};
    graph.set_warning_handler({});
  }

  // Returns whether the call threw.
  bool call_at_random() {
    try {
      const std::size_t kind = pick(4);
      kind == 0 ? use() : kind == 1 ? change() : pool_.push_back(expression(any()));
      return false;
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      return true;
    }
  }

  // All that can be seen of the graph: the file has its nodes, attributes and collections.
  std::string fingerprint() const {
    export_meta_graph(graph, file_);
    return bytes_in(file_) + std::to_string(graph.node_count()) + " " +
           std::to_string(graph.bytes()) + " " + std::to_string(graph.random_seed().value_or(-1));
  }

  Graph graph;

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }
  std::string name() { return std::vector<std::string>{"", "a", "a/b", "bad name"}[pick(4)]; }

  Output any() {
    const std::size_t kind = pick(30);
    if (kind > 1) return pool_[pick(pool_.size())];
    return kind == 0 ? Output() : ops::constant(other_, 1.0F);
  }

  Output expression(const Output& a) {
    const Output b = any();
    const auto axis = static_cast<int>(pick(3));
    switch (pick(9)) {
      case 0:
        return a + b;
      case 1:
        return ops::matmul(a, b, {.name = name()});
      case 2:
        return ops::concat({a, b, 1.5}, axis);
      case 3:
        return ops::reduce_logsumexp(a, axis);
      case 4:
        return layers::dense(a, 3, {.name = name()});
      case 5:
        return gradients(a, {b})[0];
      case 6:
        return ops::cond(b, [&] { return a * 2; }, [&] { return ops::matmul(a, any()); });
      case 7:
        return ops::map_fn([&](const Output& row) { return row * b; }, a);
      default:
        return ops::assign(Variable(pool_[2]), a);
    }
  }

  void change() {
    switch (pick(6)) {
      case 0:
        return graph.add_to_collection("kept", any());
      case 1:
        return graph.set_random_seed(static_cast<std::int64_t>(pick(100)));
      case 2:
        train::Adam().minimize(any());
        return;
      case 3:
        import_model(graph, fixture("sharded"), {.prefix = name(), .input_map = {{"x", any()}}});
        return;
      case 4:
        import_model(graph, fixture("renamed"), {.prefix = name()});
        return;
      default:
        pool_.push_back(ops::variable(any(), {.name = name()}));
    }
  }

  // Calls that are allowed after finalize().
  void use() {
    const Scratch scratch(graph);
    switch (pick(6)) {
      case 0:
        return session_.initialize();
      case 1:
        session_.run(any(), {{any(), Tensor::full({2, 3}, 2.0F)}});
        return;
      case 2:
        return session_.write(Variable(any()), Tensor::full({3, 3}, 2.0F));
      case 3:
        import_graph_def(scratch, fixture("kiln_0_1/frozen.pb"), {.prefix = name()});
        return;
      case 4: {
        const Output a = scratch(any());
        session_.run(gradients(ops::tanh(a) * any(), {a, scratch(pool_[2])}));
        return;
      }
      default:
        session_.run(graph.get_tensor_by_name(name()));
    }
  }

  std::mt19937 random_;
  Path file_;
  Graph other_;
  std::vector<Output> pool_;
  Session session_{graph, {.threads = 1}};
};

using RandomCalls = FolderTest;

TEST_F(RandomCalls, NeverChangeAGraphThatTheyFailOnOrThatIsFinalized) {
  int calls = 0;
  int failures = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    Caller caller(seed, at("graph.meta"));
    std::string before = caller.fingerprint();
    for (int call = 0; call < 100; ++call, ++calls) {
      if (call == 50) caller.graph.finalize();
      const bool failed = caller.call_at_random();
      const std::string after = caller.fingerprint();
      ASSERT_TRUE(after == before || !(failed || caller.graph.finalized()))
          << "seed " << seed << ", call " << call;
      before = after;
      failures += failed ? 1 : 0;
    }
  }
  EXPECT_GT(failures, calls / 2);
  EXPECT_LT(failures, calls * 9 / 10);
}

}  // namespace
}  // namespace kiln::test
