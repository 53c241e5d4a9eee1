// Kiln works on a stack of 64 KiB, and refuses what is nested too deeply for the stack at hand. The
// table of op cases runs each op on such a stack.
#include <optional>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

using ops::LoopValues;

class SmallStacks : public FolderTest {
 protected:
  void SetUp() override {
    if (kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no small stack";
  }

  // `body(h)`, inside loops that each run once.
  Output nest(const Output& h, int depth, const std::function<Output(const Output&)>& body) {
    if (depth == 0) return body(h);
    return ops::while_loop(
        [](const LoopValues& v) { return v[0] < 1; },
        [&](const LoopValues& v) { return LoopValues{v[0] + 1, nest(v[1], depth - 1, body)}; },
        {ops::constant(graph, 0), h})[1];
  }
  Output nest(int depth) {
    return nest(x, depth, [](const Output& h) { return h * 2; });
  }
  // On ever larger stacks, `action` is refused until it succeeds. It must never crash.
  static void expect_refusal_then_success(std::size_t enough_kib,
                                          const std::function<void()>& action) {
    EXPECT_ERROR(ResourceExhaustedError, on_stack_of(32, action), "stack of", "too small");
    for (std::size_t kib = 48; kib < enough_kib; kib += kib / 4) {
      try {
        return on_stack_of(kib, action);
      } catch (const ResourceExhaustedError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("too small"));
      }
    }
    on_stack_of(enough_kib, action);
  }

  Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const Feeds feeds = {{x, Tensor::scalar(1.0F)}};
  const SessionOptions options = {.on_growth = OnGrowth::kAllow, .threads = 2};
};

TEST_F(SmallStacks, HoldLargeProductsOfEachDType) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64}) {
    const Output square = ops::placeholder(graph, dtype, {200, 200});
    const Tensor ones = Tensor::full({200, 200}, 1).converted(dtype);
    Tensor product;
    on_stack_of(64, [&] {
      product = Session(graph, options).run(ops::matmul(square, square + 1), {{square, ones}});
    });
    EXPECT_EQ(product, Tensor::full({200, 200}, 400).converted(dtype));
  }
}

TEST_F(SmallStacks, HoldAWideConvolutionAndItsGradientInsideLoops) {
  std::vector<Tensor> results;
  const auto work = [&] {
    const Output filter = ops::ones(graph, {3, 3, 64, 64}) * x;
    const Output y = nest(ops::ones(graph, {4, 24, 24, 64}), 2, [&](const Output& h) {
      return ops::conv2d(h, filter, {.padding = ops::Padding::kSame});
    });
    results.push_back(Session(graph, options).run(gradients(y, {x})[0], feeds));
  };
  work();
  on_stack_of(64, work);
  EXPECT_EQ(results[0], results[1]);
}

TEST_F(SmallStacks, HoldALongChainFromBuildingToDestruction) {
  on_stack_of(64, [&] {
    const Graph own;
    const Output first = ops::placeholder(own, DType::kFloat32, {}, {.name = "first"});
    Output last = first;
    for (int i = 0; i < 5000; ++i) last = ops::relu(last) + 1;
    ops::identity(gradients(last, {first})[0], {.name = "slope"});
    export_graph_def(own, at("chain.pb"));
    const Graph copy;
    const Model model = import_model(copy, at("chain.pb"));
    const Feeds one = {{model.tensor("first"), Tensor::scalar(1.0F)}};
    EXPECT_EQ(Session(copy).run(model.tensor("slope"), one).item<float>(), 1);
  });
}

TEST_F(SmallStacks, HoldFiles) {
  on_stack_of(64, [&] {
    for (const char* name : {"saved_model_1", "saved_model_2"}) {
      const Graph own;
      const Model model = import_model(own, fixture(name));
      Session session(own);
      model.restore(session);
      EXPECT_FALSE(read_checkpoint(model.saver().save(session, at(name))).empty());
      export_meta_graph(own, at("text.meta"), {.as_text = true});
      import_model(Graph(), at("text.meta"));
    }
    write_npz(at("a.npz"), read_npz(fixture("arrays.npz")), {.compressed = true});
    write_jpeg(at("a.jpg"), read_image(fixture("progressive.jpg")));
    write_png(at("a.png"), read_image(fixture("deep.png")));
  });
}

TEST_F(SmallStacks, HoldOrRefuseTheDeepestMessagesThatAFileMayHave) {
  for (const auto& [open, close] : {std::pair("attr { value { func { ", "} } } "),
                                    std::pair("unknown { unknown { unknown { ", "} } } ")}) {
    std::string nested;
    for (int i = 0; i < 32; ++i) nested = open + nested + close;
    put(at("deep.pbtxt"), node("n", "Mystery", {}, nested));
    const Graph own;
    expect_refusal_then_success(512, [&] { import_model(own, at("deep.pbtxt")); });
    on_stack_of(64, [&] {
      export_graph_def(own, at("deep.pb"));
      export_graph_def(own, at("again.pbtxt"), {.as_text = true});
      EXPECT_EQ(import_model(Graph(), at("deep.pb")).operation("n").type(), "Mystery");
    });
  }
}

TEST_F(SmallStacks, HoldListsNestedWithoutEnd) {
  const Output empty = ops::tensor_list(graph, DType::kVariant);
  const Output deep =
      ops::while_loop([](const LoopValues& v) { return v[0] < 50'000; },
                      [&](const LoopValues& v) {
                        return LoopValues{v[0] + 1, ops::tensor_list_push_back(empty, v[1])};
                      },
                      {ops::constant(graph, 0), empty})[1];
  const Output length = ops::tensor_list_length(deep);
  on_stack_of(64, [&] { EXPECT_EQ(Session(graph, options).run(length).item<int>(), 1); });
}

TEST_F(SmallStacks, RefuseLoopsThatAreNestedTooDeeply) {
  Output y;
  expect_refusal_then_success(1024, [&] { y = nest(100); });
  expect_refusal_then_success(
      256, [&] { EXPECT_EQ(Session(graph, options).run(y, feeds).item<float>(), 2); });
  expect_refusal_then_success(1024, [&] { export_graph_def(graph, at("nested.pb")); });
  expect_refusal_then_success(1024, [&] { import_model(Graph(), at("nested.pb")); });
}

TEST_F(SmallStacks, RefuseGradientsThatAreNestedTooDeeply) {
  const Output y = nest(20);
  Output slope;
  expect_refusal_then_success(512, [&] { slope = gradients(y, {x})[0]; });
  EXPECT_EQ(Session(graph, options).run(slope, feeds).item<float>(), 2);
}

TEST_F(SmallStacks, RefuseFunctionsThatAreNestedTooDeeply) {
  std::string text = node("y", "f0", {}, "") + "library {";
  for (int i = 0; i < 99; ++i) {
    const std::string callee = i < 98 ? "f" + std::to_string(i + 1) : "NoOp";
    text += "function { signature { name: 'f" + std::to_string(i) +
            "' } node_def { name: 'n' op: '" + callee + "' } }";
  }
  put(at("calls.pbtxt"), text + "}");
  expect_refusal_then_success(1024, [&] { import_model(Graph(), at("calls.pbtxt")); });
}

TEST_F(SmallStacks, RefuseAndEndADeepSessionThatALargerStackPlanned) {
  const Output y = nest(100);
  std::optional<Session> session(std::in_place, graph, options);
  EXPECT_EQ(session->run(y, feeds).item<float>(), 2);
  EXPECT_ERROR(ResourceExhaustedError, on_stack_of(32, [&] { session->run(y, feeds); }),
               "too small");
  EXPECT_EQ(session->run(y, feeds).item<float>(), 2);
  on_stack_of(64, [&] { session.reset(); });
}

}  // namespace
}  // namespace kiln::test
