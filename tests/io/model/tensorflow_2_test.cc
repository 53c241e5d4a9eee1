// Training a TensorFlow 2 SavedModel, and saving it so that TensorFlow restores it.
#include "tests/io/tensorflow/checkpoint/models.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// A SavedModel, with an optimizer that has slots.
struct Trainee : Watched {
  explicit Trainee(const Path& path, const ImportOptions& options = {})
      : model(import_model(graph, path, options)) {}

  void train() { session.run(step, {{x, ones()}}); }
  Tensor predict() { return session.run(y, {{x, ones()}}); }

  Model model;
  Output x = model.signature().inputs.begin()->second;
  Output y = model.signature().outputs.begin()->second;
  Operation step = train::Momentum({.learning_rate = 1.0}).minimize(ops::reduce_sum(y));
  Session session{graph};
};

// What a step takes off scores(): 1 for each of a column's four weights.
Tensor trained_scores() { return Tensor::of<float>({1, 2}, {18, 32}); }

std::string data_of(const Path& prefix) {
  return bytes_in(prefix.string() + ".data-00000-of-00001");
}

class TensorFlow2 : public FolderTest, public testing::WithParamInterface<const char*> {
 protected:
  static Path source() { return saver_fixture(GetParam()); }
  static Path variables() { return source() / "variables/variables"; }

  // Each of the model's keys must have the bias or the trained kernel. The object graph is the last
  // tensor of TensorFlow's data, and ends with the last key.
  static void expect_whole(const Path& saved) {
    const NamedTensors tensors = read_checkpoint(saved);
    for (const auto& [key, before] : read_checkpoint(variables())) {
      if (before.dtype() != DType::kFloat32) continue;
      ASSERT_TRUE(tensors.contains(key)) << key;
      EXPECT_EQ(tensors.at(key).values<float>()[0], before.shape().rank() == 2 ? -1 : 10) << key;
    }
    const std::string original = data_of(variables());
    EXPECT_THAT(data_of(saved), HasSubstr(original.substr(original.size() - 200)));
  }
};

TEST_P(TensorFlow2, VariablesJoinTheCollections) {
  Loaded loaded(source());
  const bool has_title = static_cast<bool>(loaded.graph.find_operation("title"));
  ASSERT_THAT(loaded.graph.global_variables(), SizeIs(has_title ? 3 : 2));
  ASSERT_THAT(loaded.graph.trainable_variables(), SizeIs(1));
  EXPECT_EQ(loaded.graph.trainable_variables()[0].shape(), Shape({4, 2}));
  EXPECT_EQ(loaded.model.saver().variables(), loaded.graph.global_variables());

  loaded.model.restore(loaded.session);
  int held = 0;
  for (const Operation& node : loaded.graph.get_operations()) {
    if (node.type() != "VarHandleOp" || node.name() == "title") continue;
    held += loaded.session.is_initialized(Variable(node.outputs()[0])) ? 1 : 0;
  }
  EXPECT_EQ(held, 2);

  const Graph bare;
  import_graph_def(bare, source());
  EXPECT_THAT(bare.global_variables(), IsEmpty());
}

TEST_P(TensorFlow2, InitializingLeavesRestoredWeightsAlone) {
  Trainee trainee(source());
  trainee.session.initialize();
  trainee.model.restore(trainee.session);
  trainee.session.initialize();
  trainee.session.run(ops::global_variables_initializer(trainee.graph));
  EXPECT_EQ(trainee.predict(), scores());
}

TEST_P(TensorFlow2, EverySaveKeepsTheTrainingAndTheObjectGraph) {
  Trainee trainee(source(), {.prefix = "net"});
  trainee.model.restore(trainee.session);
  trainee.session.initialize();
  trainee.train();
  ASSERT_EQ(trainee.predict(), trained_scores());
  expect_whole(trainee.model.saver().save(trainee.session, at("own")));
  expect_whole(Saver(trainee.graph).save(trainee.session, at("all")));
  EXPECT_THAT(trainee.warnings, IsEmpty());

  for (const char* name : {"own", "all"}) {
    Loaded again(at(name));
    again.session.initialize();
    again.model.restore(again.session);
    EXPECT_THAT(again.graph.trainable_variables(), SizeIs(1));
    expect_whole(again.model.saver().save(again.session, at("own_again")));
    expect_whole(Saver(again.graph).save(again.session, at("all_again")));
    EXPECT_THAT(again.warnings, IsEmpty());
  }

  Trainee resumed(source(), {.prefix = "net"});
  Saver(resumed.graph).restore(resumed.session, at("all"));
  resumed.train();
  trainee.train();
  EXPECT_EQ(resumed.predict(), trainee.predict());
}

TEST_P(TensorFlow2, SaversByNameAndByKeyReadEachOthersCheckpoints) {
  Loaded loaded(source());
  const Saver by_name(loaded.graph, {.variables = loaded.graph.global_variables()});
  by_name.restore(loaded.session, source());
  const Variable kernel = loaded.graph.trainable_variables()[0];
  EXPECT_TRUE(read_checkpoint(by_name.save(loaded.session, at("m"))).contains(kernel.op().name()));
  Session fresh(loaded.graph);
  Saver(loaded.graph).restore(fresh, at("m"));
  EXPECT_EQ(fresh.read(kernel), loaded.session.read(kernel));
}

TEST_P(TensorFlow2, TwoModelsInOneGraphKeepTheirOwnWeights) {
  Watched both;
  const Model first = import_model(both.graph, source(), {.prefix = "a"});
  const Model second = import_model(both.graph, source(), {.prefix = "b"});
  Session session(both.graph);
  first.restore(session);
  second.restore(session);
  const std::vector<Variable> kernels = both.graph.trainable_variables();
  session.write(kernels.at(1), Tensor::full<float>({4, 2}, 3));
  both.warnings.clear();
  Saver(both.graph).save(session, at("both"));
  EXPECT_THAT(both.warnings, one_warning("several TensorFlow 2 models"));
  Session fresh(both.graph);
  Saver(both.graph).restore(fresh, at("both"));
  for (const Variable& kernel : kernels) EXPECT_EQ(fresh.read(kernel), session.read(kernel));
  EXPECT_THROW(Saver(both.graph).restore(fresh, source()), NotFoundError);
}

INSTANTIATE_TEST_SUITE_P(Checkpoints, TensorFlow2,
                         testing::Values("keras_export", "keras_saved", "module"));

using ObjectGraphs = FolderTest;

TEST_F(ObjectGraphs, TablesAndStringsSurviveSaves) {
  Loaded loaded(saver_fixture("module"));
  loaded.model.restore(loaded.session);
  Loaded again(Saver(loaded.graph).save(loaded.session, at("first")));
  again.model.restore(again.session);
  const Path saved = Saver(again.graph).save(again.session, at("second"));
  EXPECT_THAT(data_of(saved), testing::AllOf(HasSubstr("linear"), HasSubstr("cat")));
  EXPECT_EQ(read_checkpoint(saved).at("table/.ATTRIBUTES/table-values"),
            Tensor::of<std::int64_t>({1}, {7}));
}

TEST_F(ObjectGraphs, CopiesOfAKerasWeightThatDifferWarn) {
  Trainee trainee(saver_fixture("keras_export"));
  trainee.model.saver().restore(trainee.session, saver_fixture("keras_copies_differ"));
  EXPECT_EQ(trainee.predict(), scores());
  EXPECT_THAT(trainee.warnings, one_warning("took '_all_variables/", "not 'variables/0"));
}

TEST_F(ObjectGraphs, MatchAnotherLayoutByNames) {
  Loaded loaded(saver_fixture("module"));
  EXPECT_ERROR(NotFoundError,
               loaded.model.saver().restore(loaded.session, saver_fixture("keras_saved")),
               "do not identify 'Variable");
  Loaded other(saver_fixture("keras_export"));
  other.model.saver().restore(other.session, saver_fixture("keras_saved"));
  EXPECT_EQ(other.session.read(other.graph.global_variables().at(1)),
            Tensor::of<float>({2}, {10, 20}));
}

TEST_F(ObjectGraphs, ThatAreDamagedAreRefused) {
  std::filesystem::copy(saver_fixture("object_based"), at(""));
  const Path shard = at("model.data-00001-of-00002");
  std::string data = bytes_in(shard);
  data[data.find("kernel")] = 'K';
  put(shard, data);
  EXPECT_ERROR(DataLossError, Loaded(at("model")).restored_y(), "_CHECKPOINTABLE_OBJECT_GRAPH");
}

}  // namespace
}  // namespace kiln::test
