// A model file never makes Kiln write a file, or read one outside the model's folder.
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

using Confinement = FolderTest;

std::string text(const std::string& name, const std::string& value) {
  return constant(name, "string_val: '" + value + "'", "DT_STRING");
}

TEST_F(Confinement, OpsThatNameAFileDoNotRun) {
  const std::string strings = attr("dtypes", "list { type: DT_FLOAT }");
  const std::string model =
      text("target", at("target")) + text("secret", fs::absolute(fixture("sharded/model"))) +
      text("key", "w") + text("slice", "") + constant("one", "float_val: 1") +
      node("WriteFile", "WriteFile", {"target", "key"}, "") +
      node("ReadFile", "ReadFile", {"secret"}, "") +
      node("SaveV2", "SaveV2", {"target", "key", "slice", "one"}, strings) +
      node("RestoreV2", "RestoreV2", {"secret", "key", "slice"}, strings) +
      node("PrintV2", "PrintV2", {"key"},
           attr("output_stream", "s: 'file://" + at("target").string() + "'")) +
      node("ImmutableConst", "ImmutableConst", {},
           attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}") +
               attr("memory_region_name", "s: '" + fixture("deep.png").string() + "'"));
  const Graph graph;
  import_model(graph, put(at("model.pbtxt"), model));
  Session session(graph);
  for (const char* op : {"WriteFile", "SaveV2", "RestoreV2", "ImmutableConst"}) {
    EXPECT_ERROR(UnimplementedError, session.run(graph.get_operation_by_name(op)), op);
  }
  EXPECT_ERROR(UnimplementedError, session.run(graph.get_operation_by_name("SaveV2")),
               "allow_file_ops");
  EXPECT_ERROR(InvalidArgumentError, session.run(graph.get_operation_by_name("ReadFile")),
               "outside the model's folder");
  EXPECT_THROW(session.run(graph.get_operation_by_name("PrintV2")), Error);
  EXPECT_EQ(std::distance(fs::directory_iterator(at("")), {}), 1);
}

TEST_F(Confinement, AnInitOpWritesOnlyInASessionThatAllowsIt) {
  const std::string file =
      text("target", at("target")) + node("init_all_tables", "WriteFile", {"target", "target"}, "");
  const Graph graph;
  std::string warning;
  graph.set_warning_handler([&](const std::string& message) { warning = message; });
  const Model model = import_model(graph, put(at("model.pbtxt"), file));
  Session confined(graph);
  model.run_init_op(confined);
  EXPECT_THAT(warning, testing::HasSubstr("allow_file_ops"));
  EXPECT_FALSE(fs::exists(at("target")));
  Session trusting(graph, {.allow_file_ops = true});
  model.run_init_op(trusting);
  EXPECT_TRUE(fs::exists(at("target")));
}

TEST_F(Confinement, ReadFileTakesOnlyTheNamedFileOfTheFolder) {
  fs::create_directories(at("model"));
  put(at("model/words.txt"), "inside");
  put(at("words.txt"), "outside");
  fs::create_symlink(at("words.txt"), at("model/link.txt"));
  const Graph graph;
  const Model model =
      import_model(graph, put(at("model/model.pbtxt"),
                              node("name", "Placeholder", {}, attr("dtype", "type: DT_STRING")) +
                                  node("bytes", "ReadFile", {"name"}, "")));
  Session session(graph);
  const auto read = [&](const Path& name) {
    const Tensor text = Tensor::scalar<std::string_view>(name.string());
    return session.run(model.tensor("bytes"), {{model.tensor("name"), text}}).item<std::string>();
  };
  EXPECT_EQ(read("words.txt"), "inside");
  EXPECT_EQ(read("assets/words.txt"), "inside");
  put(at("model/words.txt"), "changed");
  EXPECT_EQ(read(at("model/words.txt")), "changed");
  for (const Path& name : {at("words.txt"), Path("../words.txt"), Path("link.txt")}) {
    EXPECT_ERROR(InvalidArgumentError, read(name), "outside the model's folder");
  }
  EXPECT_ERROR(NotFoundError, read("none.txt"), "none.txt");
}

TEST_F(Confinement, ACheckpointFileCannotPointOutOfItsFolder) {
  copy_of("sharded");
  fs::create_directories(at("run/inner"));
  for (const std::string& outside :
       {std::string("../sharded/model"), at("sharded/model").string(),
        std::string("inner/../../sharded/model"), at("run/../sharded/model").string(),
        std::string("../*/model"), std::string(R"(..\\sharded\\model)"),
        std::string(R"(\056\056/sharded/model)"), std::string("../sharded/model.index")}) {
    put(at("run/checkpoint"), "model_checkpoint_path: '" + outside + "'");
    EXPECT_EQ(latest_checkpoint(at("run"), {}), std::nullopt) << outside;
    EXPECT_THROW(read_checkpoint(at("run")), NotFoundError);
    EXPECT_THROW(import_model(Graph(), at("run")), NotFoundError);
  }
}

TEST_F(Confinement, AWarmStartReadsNothing) {
  const Graph graph;
  import_model(graph, "io/tensorflow/checkpoint/fixtures/warm_start/model.meta");
  EXPECT_ERROR(UnimplementedError, Session(graph).initialize(), "RestoreV2");
}

TEST_F(Confinement, SavingNeverDeletesOutsideItsFolder) {
  const Graph graph;
  ops::variable(ops::zeros(graph, {2}));
  Session session(graph);
  session.initialize();
  const Saver saver(graph);
  const Path outside = saver.save(session, at("model"), {.global_step = 1, .max_to_keep = 1});
  fs::create_directory(at("run"));
  put(at("run/checkpoint"),
      "all_model_checkpoint_paths: ['../model-1', '" + outside.string() + "']");
  saver.save(session, at("run/model"), {.global_step = 2, .max_to_keep = 1});
  EXPECT_EQ(read_checkpoint(outside).size(), 1);
}

}  // namespace
}  // namespace kiln::test
