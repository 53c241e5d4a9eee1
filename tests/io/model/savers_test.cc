// Which keys a TensorFlow 1 model's variables take, for each kind of saver.
#include "kiln/train/batcher.h"
#include "tests/io/graph_text.h"
#include "tests/io/tensorflow/checkpoint/models.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

using Savers = FolderTest;

TEST_F(Savers, OfEveryKindRestoreAndSaveAgain) {
  for (const char* name :
       {"sharded_v1", "reshape", "several_savers", "warm_start", "hub_module", "with_strings"}) {
    Loaded loaded(saver_fixture(name), {.prefix = "net"});
    EXPECT_EQ(loaded.restored_y(), scores()) << name;
    loaded.model.saver().save(loaded.session, at(name));
    EXPECT_THAT(loaded.warnings, IsEmpty()) << name;
    Loaded again(at(name));
    again.model.restore(again.session);
    EXPECT_EQ(
        again.session.run(again.model.tensor("net/y"), {{again.model.tensor("net/x"), ones()}}),
        scores())
        << name;
  }
}

TEST_F(Savers, RunWhatTheyCanOfAMainOp) {
  const std::string graph =
      node("v", "VariableV2", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}")) +
      constant("one", "float_val: 1") + node("set", "Assign", {"v", "one"}) +
      node("odd", "NoSuchOp", {}) + placeholder("unfed") + node("main", "NoOp", {"^set"}, "") +
      node("partly", "NoOp", {"^odd", "^main", "^unfed"}, "");
  const auto with_main_op = [&](const std::string& name) {
    return put(at("saved_model.pbtxt"),
               "meta_graphs { graph_def { " + graph +
                   "} collection_def { key: 'legacy_init_op' value { node_list { value: '" + name +
                   "' } } } }");
  };
  for (const std::string name : {"main", "partly"}) {
    Loaded loaded(with_main_op(name));
    loaded.model.run_init_op(loaded.session);
    EXPECT_EQ(loaded.session.run(loaded.model.tensor("v")).item<float>(), 1);
    if (name == "main") {
      EXPECT_THAT(loaded.warnings, IsEmpty());
    } else {
      EXPECT_THAT(loaded.warnings, one_warning("'odd'", "'unfed'"));
    }
  }
}

TEST_F(Savers, FindV1ShardsByAnyName) {
  const Path folder = saver_fixture("sharded_v1");
  EXPECT_EQ(latest_checkpoint(folder), folder / "model-5-\?\?\?\?\?-of-00002");
  for (const char* name : {"model-5", "model-5.meta", "model-5-00001-of-00002",
                           "model-5-\?\?\?\?\?-of-00002", "model-5-*-of-*"}) {
    EXPECT_EQ(Loaded(folder / name).restored_y(), scores()) << name;
    EXPECT_THAT(read_checkpoint(folder / name), ElementsAre(Key("b"), Key("w"))) << name;
  }
}

TEST_F(Savers, RefuseV1ShardsThatDoNotFitTogether) {
  fs::copy(saver_fixture("sharded_v1"), at(""));
  fs::remove(at("model-5-00001-of-00002"));
  EXPECT_ERROR(DataLossError, Loaded(at("")).restored_y(), "the slices of 'w'");
  fs::copy(at("model-5-00000-of-00002"), at("model-5-00001-of-00002"));
  EXPECT_ERROR(DataLossError, Loaded(at("")).restored_y(), "00001-of-00002", "repeats");
}

TEST_F(Savers, ReshapeOnlyIfTheFilesSaverDoes) {
  Loaded loaded(saver_fixture("reshape"));
  const Variable w(loaded.model.tensor("w"));
  const Variable b(loaded.model.tensor("b"));
  EXPECT_ERROR(InvalidArgumentError,
               Saver(loaded.graph, {.keyed_variables = {{"weights", w}}})
                   .restore(loaded.session, saver_fixture("reshape")),
               "'weights' as float32 [8]");
  loaded.model.restore(loaded.session);
  Saver(loaded.graph, {.keyed_variables = {{"weights", b}, {"bias", w}}})
      .save(loaded.session, at("swapped"));
  EXPECT_ERROR(InvalidArgumentError, loaded.model.saver().restore(loaded.session, at("swapped")),
               "the checkpoint has");
}

TEST_F(Savers, OfAGraphDefCountOnlyIfTheyAgree) {
  Loaded warm(saver_fixture("warm_start/graph.pb"));
  warm.model.saver().restore(warm.session, saver_fixture("warm_start"));
  EXPECT_EQ(warm.y(), scores());
  EXPECT_THAT(warm.warnings, IsEmpty());

  Loaded several(saver_fixture("several_savers/graph.pb"));
  several.model.saver().restore(several.session, saver_fixture("several_savers"));
  EXPECT_EQ(several.y(), scores());
  EXPECT_THAT(several.warnings, one_warning("graph.pb", "different keys", "names"));
}

TEST_F(Savers, FindVariablesInAnObjectBasedCheckpointByName) {
  Loaded loaded(saver_fixture("object_based"), {.prefix = "net"});
  EXPECT_EQ(loaded.restored_y(), scores());
  EXPECT_THAT(loaded.warnings, one_warning("object_based/model", "by their names"));

  Loaded plain(fixture("renamed"));
  Saver(plain.graph).restore(plain.session, saver_fixture("object_based"));
  EXPECT_EQ(plain.y(), scores());
  EXPECT_ERROR(NotFoundError, Counter().restore(saver_fixture("object_based")),
               "Key count not found", "object graph", "'count'");
}

TEST_F(Savers, OfAWholeGraphKeepPartitionedVariablesInSlices) {
  Loaded loaded(saver_fixture("warm_start"));
  Saver(loaded.graph).restore(loaded.session, saver_fixture("warm_start"));
  Saver(loaded.graph).save(loaded.session, at("whole"));
  Loaded again(at("whole"));
  again.model.restore(again.session);
  Saver(again.graph).save(again.session, at("again"));
  EXPECT_THAT(read_checkpoint(at("again")), ElementsAre(Key("b"), Key("w")));

  // Release 0.1 saved each part under its own name, as a list of variables still does.
  Saver(loaded.graph, {.variables = loaded.graph.global_variables()})
      .save(loaded.session, at("parts"));
  EXPECT_THAT(read_checkpoint(at("parts")),
              ElementsAre(Key("b"), Key("w/part_0"), Key("w/part_1")));
  Session fresh(loaded.graph);
  Saver(loaded.graph).restore(fresh, at("parts"));
  EXPECT_EQ(fresh.run(loaded.model.tensor("y"), {{loaded.model.tensor("x"), ones()}}), scores());
}

TEST_F(Savers, OpenACheckpointWithoutTheDTypesThatTheFirstReleaseLacked) {
  Counter counter;
  const Path old = counter.save(7, at("old"));
  const Variable label = ops::variable(
      ops::constant(counter.graph, Tensor::scalar<std::string_view>("clay")), {.name = "label"});
  counter.session.initialize();
  EXPECT_EQ(counter.restore(old), 7);
  EXPECT_THAT(counter.warnings, one_warning("'label'", "stay as they are"));
  EXPECT_EQ(counter.session.read(label).item<std::string>(), "clay");

  // A checkpoint with a string is not from that release, so a missing key is an error.
  const Path with_label = counter.save(8, at("new"));
  ops::variable(ops::constant(counter.graph, Tensor::scalar(Float16(1))), {.name = "scale"});
  EXPECT_ERROR(NotFoundError, counter.restore(with_label), "Key scale not found");
}

TEST_F(Savers, CarryWhatKilnCannotHold) {
  const std::string graph =
      node("b", "VariableV2", {},
           attr("dtype", "type: DT_FLOAT") + attr("shape", "shape { dim { size: 2 } }")) +
      constant("keys", "tensor_shape { dim { size: 2 } } string_val: ['b', 'labels']",
               "DT_STRING") +
      node("read", "RestoreV2", {"keys", "keys", "none"},
           attr("dtypes", "list { type: [DT_FLOAT, DT_STRING] }")) +
      constant("none", "string_val: ''", "DT_STRING") + node("set", "Assign", {"b", "read"}) +
      node("odd", "NoSuchState", {"read:1"}, "") +
      node("restore_all", "NoOp", {"^set", "^odd"}, "");
  Loaded loaded(put(at("model.meta"),
                    "graph_def { " + graph + "} saver_def { restore_op_name: 'restore_all' }"));
  loaded.session.write(Variable(loaded.model.tensor("b")), Tensor::of<float>({2}, {1, 2}));
  loaded.model.saver().save(loaded.session, at("fresh"));
  EXPECT_THAT(loaded.warnings, one_warning("lacks 'labels'"));
  loaded.model.saver().restore(loaded.session, saver_fixture("with_strings"));
  loaded.model.saver().save(loaded.session, at("restored"));
  const std::string data = bytes_in(at("restored.data-00000-of-00001"));
  EXPECT_THAT(data, testing::AllOf(testing::HasSubstr("cat"), testing::HasSubstr("dog")));
}

TEST_F(Savers, WarnOfWhatTheyCannotFollow) {
  Counter counter;
  counter.save(4, at("model"), {.write_meta_graph = false});
  const std::string integers = attr("T", "type: DT_INT32");
  const std::string graph =
      "graph_def { " +
      node("count", "VariableV2", {},
           attr("dtype", "type: DT_INT32") + attr("shape", "shape { dim { size: 1000 } }")) +
      node("negated", "Neg", {"count"}, integers) +
      node("restore", "Assign", {"count", "negated"}, integers) + "}";

  Loaded lacking(put(at("model.meta"), graph + "saver_def { restore_op_name: 'gone' }"));
  lacking.model.restore(lacking.session);
  EXPECT_EQ(lacking.session.run(lacking.model.tensor("count")).values<int>()[0], 4);
  EXPECT_THAT(lacking.warnings, one_warning("'gone'", "names"));

  Loaded computing(put(at("model.meta"), graph + "saver_def { restore_op_name: 'restore' }"));
  computing.model.restore(computing.session);
  EXPECT_FALSE(computing.session.is_initialized(Variable(computing.model.tensor("count"))));
  EXPECT_THAT(computing.warnings, one_warning("does not restore 'count'"));
}

TEST_F(Savers, OfHubModulesTakeTheGraphWithoutTags) {
  const auto is_training = [](const std::vector<std::string>& tags) {
    Loaded loaded(saver_fixture("hub_module"), {.tags = tags});
    return loaded.session.run(loaded.model.tensor("is_training")) == Tensor::scalar(true);
  };
  EXPECT_FALSE(is_training({}));
  EXPECT_FALSE(is_training({""}));
  EXPECT_TRUE(is_training({"train"}));
  EXPECT_ERROR(NotFoundError, is_training({"serve"}), "only 'train', ''");
  EXPECT_ERROR(NotFoundError, Loaded(fixture("saved_model_1"), {.tags = {""}}), "only 'serve'");
}

TEST_F(Savers, ResumeABatcherWithAnotherNumberOfShards) {
  const std::vector<Tensor> data = {Tensor(DType::kFloat32, {11})};
  // Restores the checkpoint if there is one, takes `count` batches, and saves as `name`.
  const auto run = [&](int shard, int shards, int count, const std::string& name) {
    const Graph graph;
    const train::Batcher batcher(graph, data,
                                 {.batch_size = 4, .num_shards = shards, .shard = shard});
    graph.finalize();
    Session session(graph);
    session.initialize();
    if (fs::exists(at("first.index"))) Saver(graph).restore(session, at("first"));
    train::BatchStream stream = batcher.stream(session);
    std::vector<std::vector<std::int64_t>> batches(count);
    for (auto& examples : batches) examples = stream.next()->examples;
    Saver(graph).save(session, at(name));
    return batches;
  };
  const auto unbroken = run(0, 1, 6, "unbroken");
  run(0, 3, 2, "first");
  auto joined = run(0, 2, 4, "left");
  const auto right = run(1, 2, 4, "right");
  for (int i = 0; i < 4; ++i) joined[i].insert(joined[i].end(), right[i].begin(), right[i].end());
  EXPECT_THAT(joined, testing::ElementsAreArray(unbroken.begin() + 2, unbroken.end()));
}

}  // namespace
}  // namespace kiln::test
