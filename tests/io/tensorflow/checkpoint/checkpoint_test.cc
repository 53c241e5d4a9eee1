// Checkpoints, .meta files and SavedModels.
#include <sys/resource.h>

#include <csignal>
#include <numeric>

#include "tests/io/tensorflow/checkpoint/models.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

using Checkpoints = FolderTest;

TEST_F(Checkpoints, OfEveryLayoutRestore) {
  for (const char* name :
       {"renamed", "sharded", "partitioned", "v1", "v1/model", "saved_model_1"}) {
    Loaded loaded(fixture(name), {.prefix = "net"});
    loaded.model.restore(loaded.session);
    EXPECT_EQ(loaded.y(), scores()) << name;
  }
}

TEST_F(Checkpoints, KeepPartitionedVariablesInSlices) {
  Tensor table(DType::kInt64, {3, 140});
  const auto values = table.mutable_values<std::int64_t>();
  std::iota(values.begin(), values.end(), 0);
  for (const char* name : {"partitioned", "v1"}) {
    Loaded loaded(fixture(name));
    loaded.model.restore(loaded.session);
    EXPECT_EQ(loaded.session.run(loaded.model.tensor("whole")), table);
    loaded.model.saver().save(loaded.session, at("again"));
    EXPECT_EQ(read_checkpoint(at("again")).at("table"), table);
    Loaded again(at("again.meta"));
    again.model.restore(again.session);
    EXPECT_EQ(again.session.run(again.model.tensor("whole")), table);
  }
}

TEST_F(Checkpoints, AreFoundFromAnyOfTheirFiles) {
  for (const char* name : {"", "checkpoint", "model-7", "model-7.index", "model-7.meta",
                           "model-7.data-00000-of-00001"}) {
    Loaded loaded(fixture("renamed") / name);
    loaded.model.saver().restore(loaded.session, fixture("renamed") / name);
    EXPECT_EQ(loaded.y(), scores()) << name;
  }
  EXPECT_ERROR(NotFoundError, read_checkpoint(fixture("renamed/model")),
               "latest in its folder is model-7");
}

TEST_F(Checkpoints, BringCollectionsAndTheSaversKeys) {
  Loaded loaded(fixture("renamed"));
  for (int trip = 0; trip < 2; ++trip) {
    Loaded current(trip == 0 ? fixture("renamed") : at("model"));
    const Graph& graph = current.graph;
    EXPECT_EQ(graph.node_count(), loaded.graph.node_count());
    EXPECT_THAT(graph.trainable_variables(), ElementsAre(current.model.tensor("w")));
    EXPECT_THAT(graph.get_collection("outputs"), ElementsAre(current.model.tensor("y")));
    current.session.initialize();
    current.session.run(graph.get_collection_ops("train_op").at(0));
    current.model.saver().save(current.session, at("model"));
    EXPECT_EQ(read_checkpoint(at("model")).at("bias"), Tensor::of<float>({2}, {11, 21}));
  }
}

TEST_F(Checkpoints, OfSavedModelsComeWithSignatures) {
  Loaded first(fixture("saved_model_1"));
  EXPECT_THAT(first.model.signature_names(), ElementsAre("serving_default"));
  EXPECT_EQ(first.model.signature().inputs.at("features"), first.model.tensor("x"));
  EXPECT_EQ(first.model.signature().outputs.at("scores"), first.model.tensor("y"));
  EXPECT_ERROR(NotFoundError, first.model.signature("predict"), "serving_default");
  EXPECT_ERROR(NotFoundError, Loaded(fixture("saved_model_1"), {.tags = {"train"}}), "'serve'");

  Loaded second(fixture("saved_model_2"));
  second.model.restore(second.session);
  EXPECT_EQ(second.session.read(Variable(second.model.tensor("b"))),
            Tensor::of<float>({2}, {10, 20}));
}

TEST_F(Checkpoints, ThatAreDamagedRestoreRightlyOrNotAtAll) {
  for (const char* name :
       {"sharded/model.index", "sharded/model.data-00001-of-00002", "v1/model"}) {
    fs::remove_all(at(Path(name).parent_path()));
    Loaded loaded(copy_of(Path(name).parent_path()));
    const Variable w(loaded.model.tensor("w"));
    const Tensor zeros(DType::kFloat32, {4, 2});
    const std::string whole = bytes_in(at(name));
    for (std::size_t i = 0; i < 2 * whole.size(); ++i) {
      std::string damaged = whole.substr(0, i / 2 + (i % 2 * whole.size()));
      if (i % 2 == 1) damaged[i / 2] = static_cast<char>(damaged[i / 2] ^ 0x90);
      put(at(name), damaged);
      loaded.session.write(w, zeros);
      try {
        loaded.model.restore(loaded.session);
        ASSERT_EQ(loaded.y(), scores()) << name << ", change " << i;
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::HasSubstr(name));
        ASSERT_EQ(loaded.session.read(w), zeros);
      }
    }
  }
}

TEST_F(Checkpoints, OfAnotherModelSayWhatDiffers) {
  Counter counter;
  EXPECT_ERROR(NotFoundError, counter.restore(fixture("renamed")),
               "Key count not found in checkpoint");
  const Saver saver(counter.graph, {.keyed_variables = {{"bias", counter.count}}});
  EXPECT_ERROR(InvalidArgumentError, saver.restore(counter.session, fixture("renamed")),
               "'bias' as float32 [2], but variable 'count' needs int32 [1000]");
}

// An index's footer begins with its size, which at 256 spells the mark of a Python pickle.
TEST_F(Checkpoints, RestoreWithAnIndexOfAnySize) {
  Counter counter;
  counter.session.initialize();
  for (std::size_t length = 200; length < 240; ++length) {
    const Saver saver(counter.graph,
                      {.keyed_variables = {{std::string(length, 'k'), counter.count}}});
    saver.save(counter.session, at("model"), {.write_meta_graph = false, .write_state = false});
    ASSERT_EQ(read_checkpoint(at("model")).size(), 1) << length;
  }
}

TEST_F(Checkpoints, CarryRandomStreamsOn) {
  const Graph graph;
  graph.set_warning_handler({});  // It has no variables.
  const Output noise = ops::random_uniform(graph, {4}, {.name = "noise"});
  Session session(graph);
  session.run(noise);
  Saver(graph).save(session, at("model"));
  Loaded loaded(at("model"));
  loaded.model.saver().restore(loaded.session, at("model"));
  EXPECT_EQ(loaded.session.run(loaded.model.tensor(noise.name())), session.run(noise));
  EXPECT_TRUE(read_checkpoint(at("model")).empty());
}

// Each state that a crash can leave a save in.
TEST_F(Checkpoints, AreOldOrNewAfterACrash) {
  const std::string data = ".data-00000-of-00001";
  Counter counter;
  counter.save(2, at("new"));
  const auto place = [&](const std::string& suffix, const char* pending) {
    put(at("model" + suffix + pending), bytes_in(at("new" + suffix)));
  };
  for (int stage = 0; stage < 3; ++stage) {
    counter.save(1, at("model"));
    place(data, stage < 2 ? ".pending" : "");
    if (stage > 0) place(".index", ".pending");
    EXPECT_EQ(counter.restore(at("model")), stage < 2 ? 1 : 2);
    counter.save(3, at("model"));
    EXPECT_EQ(counter.restore(at("model")), 3);
    EXPECT_FALSE(fs::exists(at("model.index.pending")));
  }
}

TEST_F(Checkpoints, SurviveAFullDisk) {
  Counter counter;
  counter.save(1, at("model"), {.write_meta_graph = false});
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small = {.rlim_cur = 100, .rlim_max = limit.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(counter.save(2, at("model"), {.write_meta_graph = false}), ResourceExhaustedError);
  EXPECT_THROW(counter.save(2, at("model")), ResourceExhaustedError);
  setrlimit(RLIMIT_FSIZE, &limit);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(counter.restore(at("model")), 1);
  EXPECT_EQ(std::distance(fs::directory_iterator(at("")), {}), 3);
}

// write_samples.cc wrote these. They are never written again: each release must keep reading them.
TEST_F(Checkpoints, FromKilnsFirstReleaseKeepLoading) {
  const NamedTensors values = read_npz(fixture("kiln_0_1/values.npz"));
  for (const char* name : {"model.meta", "frozen.pb"}) {
    Loaded loaded(fixture("kiln_0_1") / name);
    loaded.model.restore(loaded.session);
    const Tensor y =
        loaded.session.run(loaded.model.tensor("y"), {{loaded.model.tensor("x"), values.at("x")}});
    EXPECT_THAT(y.values<float>(),
                testing::Pointwise(testing::FloatNear(1e-5), values.at("y").values<float>()));
  }
}

}  // namespace
}  // namespace kiln::test
