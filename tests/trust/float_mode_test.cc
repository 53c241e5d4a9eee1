// Kiln computes alike in any floating-point mode of the host's, and leaves that mode as it was. The
// table of op cases checks each op's builder, shape rule, kernel and gradient.
#include <cfenv>
#include <limits>
#include <sstream>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

class FloatModes : public FolderTest {
 protected:
  // A trap kills the program. Afterwards, the traps must be on again and no flag raised.
  static void with_traps(const std::function<void()>& action, int exceptions = FE_ALL_EXCEPT) {
    const FloatTraps traps(exceptions);
    const int before = fegetexcept();
    action();
    EXPECT_EQ(fegetexcept(), before);
    EXPECT_EQ(std::fetestexcept(exceptions), 0);
  }

  Graph graph;
  const Tensor awkward =
      Tensor::of<double>({4}, {0.1, 1e-320, 1e300, std::numeric_limits<double>::signaling_NaN()});
};

TEST_F(FloatModes, TrapsDoNotReachRunsFoldingOrHelpers) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny});
  const Output y = (x / x) + ops::log(ops::constant(graph, 0.0F));
  const Tensor zeros(DType::kFloat32, {1'000'003});
  Tensor result;
  with_traps([&] {
    Session session(graph, {.threads = 2});
    for (int run = 0; run < 20; ++run) result = session.run(y, {{x, zeros}});
    EXPECT_ERROR(ResourceExhaustedError,
                 Session(graph, {.memory_limit = 1234}).run(y, {{x, zeros}}), "1.2 KiB");
  });
  EXPECT_EQ(result, Tensor::full(zeros.shape(), std::numeric_limits<float>::quiet_NaN()));
}

TEST_F(FloatModes, TrapsDoNotReachTensors) {
  with_traps([&] {
    EXPECT_ERROR(InvalidArgumentError, awkward.converted(DType::kFloat32), "1e+300");
    EXPECT_ERROR(InvalidArgumentError, awkward.converted(DType::kInt32), "0.1");
    EXPECT_TRUE(awkward == Tensor(awkward));
    std::ostringstream text;
    text << awkward;
    EXPECT_THAT(text.str(), testing::HasSubstr("nan"));
  });
}

TEST_F(FloatModes, TrapsDoNotReachTrainingOrReports) {
  with_traps([&] {
    const Output x = initializers::he_normal()(graph, {3, 7}, DType::kFloat32);
    const Output hidden =
        layers::dropout(layers::batch_normalization(layers::dense(x, 5), {.training = true}), 0.3,
                        {.training = true});
    const Operation train =
        train::Adam({.learning_rate = 0.1}).minimize(ops::reduce_mean(ops::square(hidden)));
    Session session(graph);
    session.initialize();
    Step step = session.prepare({.targets = {train}});
    const Profile profile = step.profile();
    std::ostringstream text;
    text << profile << step.peak_memory() << session.memory();
    profile.write_chrome_trace(text);
    EXPECT_THAT(text.str(), testing::HasSubstr("ApplyAdam"));
  });
}

TEST_F(FloatModes, TrapsDoNotReachFiles) {
  const Variable variable = ops::variable(ops::constant(graph, awkward), {.name = "v"});
  ops::leaky_relu(variable, {.alpha = 0.1F});
  const auto read_and_write = [&] {
    write_npz(at("a.npz"), {{"a", awkward}}, {.compressed = true});
    EXPECT_TRUE(read_npz(at("a.npz")).at("a") == awkward);
    write_jpeg(at("a.jpg"), read_image(fixture("progressive.jpg")));
    write_png(at("a.png"), read_image(fixture("deep.png"), {.channels = 1}));

    Session session(graph);
    session.initialize();
    Saver(graph).save(session, at("model"));
    export_frozen_graph(session, {variable}, at("frozen.pb"));
    export_meta_graph(graph, at("text.meta"), {.as_text = true});
    const Graph copy;
    const Model model = import_model(copy, at("text.meta"));
    Session restored(copy);
    Saver(copy).restore(restored, at("model"));
    EXPECT_TRUE(restored.run(model.tensor("v")) == awkward);
    for (const char* name : {"saved_model_1", "saved_model_2"}) {
      const Graph other;
      const Model saved = import_model(other, fixture(name));
      Session loaded(other);
      saved.restore(loaded);
    }
  };
  // std::filesystem::path itself rounds a number as it grows.
  with_traps(read_and_write, FE_ALL_EXCEPT & ~FE_INEXACT);
}

TEST_F(FloatModes, TheHostsRoundingChangesNoResult) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const Feeds feeds = {{x, Tensor::scalar(1.0F)}};
  std::fesetround(FE_DOWNWARD);
  const Tensor third = Session(graph).run(x / 3, feeds);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(third.item<float>(), 1.0F / 3);
}

}  // namespace
}  // namespace kiln::test
