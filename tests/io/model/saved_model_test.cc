// export_saved_model(). check_with_tensorflow.py shows that TensorFlow runs what it writes.
#include "kiln/extended.h"
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

// An exported model, imported again.
struct Served {
  explicit Served(const Path& folder) : model(import_model(graph, folder)) {
    model.restore(session);
  }
  Tensor run(const Tensor& in, const char* name = "serving_default") {
    const Signature signature = model.signature(name);
    return session.run(signature.output("out"), {{signature.input("in"), in}});
  }

  Graph graph;
  Model model;
  Session session{graph};
};

class SavedModels : public FolderTest {
 protected:
  static Signature from(const Output& in, const Output& out) {
    return {{{"in", in}}, {{"out", out}}};
  }
  void save(const Output& in, const Output& out, const Path& name = "model") const {
    export_saved_model(session, at(name), {{"serving_default", from(in, out)}});
  }
  std::vector<std::string> files_in(const Path& folder) const {
    std::vector<std::string> names;
    for (const Path& entry : fs::directory_iterator(at(folder))) names.push_back(entry.filename());
    std::ranges::sort(names);
    return names;
  }

  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {}, {.name = "x"});
  Variable w = ops::variable(ops::constant(graph, 2.0F), {.name = "w"});
  Output hidden = x * w;
  Output y = hidden + 1;
  Session session{graph};
  const Tensor three = Tensor::scalar(3.0F);
};

TEST_F(SavedModels, HoldWhatTheSignaturesNeedAndAddNoNode) {
  const Operation step = train::Adam().minimize(y);
  graph.finalize();
  session.initialize();
  session.write(w, Tensor::scalar(5.0F));
  for (const bool as_text : {false, true}) {
    export_saved_model(session, at("model/"),
                       {{"serving_default", from(x, y)}, {"head", from(hidden, y)}},
                       {.as_text = as_text});
    Served served(at("model"));
    EXPECT_EQ(served.run(three).item<float>(), 16);
    EXPECT_EQ(served.run(three, "head").item<float>(), 4);
    EXPECT_EQ(served.graph.global_variables().size(), 1);
    EXPECT_EQ(served.graph.trainable_variables().size(), 1);
    EXPECT_FALSE(served.graph.find_operation(step.name()));
  }
  EXPECT_THAT(files_in("model"), ElementsAre("saved_model.pbtxt", "variables"));
  EXPECT_THAT(files_in(""), ElementsAre("model"));
}

TEST_F(SavedModels, LeaveOutWhatComesBeforeAnInput) {
  const Output half = ops::split(ops::stack({hidden, y}), 2)[1];
  save(hidden, y);
  EXPECT_EQ(Served(at("model")).run(three).item<float>(), 4);
  EXPECT_FALSE(Served(at("model")).graph.find_operation("w"));
  save(half, -half);
  EXPECT_EQ(Served(at("model")).run(three.reshaped({1})).item<float>(), -3);
}

TEST_F(SavedModels, GiveAVariableAsAValueOfTheShapeThatItHasNow) {
  session.run(ops::assign(w, {1.0F, 2.0F}, {.validate_shape = false}).op());
  save(x, w);
  Served served(at("model"));
  EXPECT_EQ(served.model.signature().output("out").op().type(), "Identity");
  EXPECT_EQ(served.run(three), Tensor::of<float>({2}, {1, 2}));
}

TEST_F(SavedModels, SwappedNamesDrawAWarningFromAnInputMap) {
  session.initialize();
  export_saved_model(session, at("model"), {{"s", {{{"w", x}}, {{"out", y}}}}});
  const Graph other;
  std::string warning;
  other.set_warning_handler([&](const std::string& text) { warning = text; });
  import_model(other, at("model"), {.input_map = {{"w", ops::constant(other, 1.0F)}}});
  EXPECT_THAT(warning, testing::HasSubstr("replaces the node 'w'"));
}

TEST_F(SavedModels, KeepTheirTables) {
  const Output word = ops::placeholder(graph, DType::kString, {});
  const LookupTable ids = ops::static_hash_table(
      graph, Tensor::of<std::string>({2}, {"clay", "kiln"}), Tensor::of<std::int64_t>({2}, {7, 8}),
      Tensor::scalar<std::int64_t>(-1));
  const LookupTable prices = ops::mutable_hash_table(graph, DType::kInt64, DType::kFloat32, 0.0F);
  const Output id = ops::lookup_table_find(ids, word);
  session.initialize();
  session.run(ops::lookup_table_insert(prices, id, x),
              {{word, Tensor::scalar("kiln")}, {x, three}});
  save(word, ops::lookup_table_find(prices, id));
  EXPECT_EQ(Served(at("model")).run(Tensor::scalar("kiln")), three);
}

TEST_F(SavedModels, OfKerasLackTheAttributeThatTensorFlow1Refuses) {
  const Path source = "io/tensorflow/checkpoint/fixtures/keras_export";
  ASSERT_THAT(bytes_in(source / "saved_model.pb"), testing::HasSubstr("debug_name"));
  const Served keras(source);
  export_saved_model(keras.session, at("model"), {{"s", keras.model.signature()}});
  EXPECT_EQ(bytes_in(at("model/saved_model.pb")).find("debug_name"), std::string::npos);
}

TEST_F(SavedModels, AFailedExportChangesNothing) {
  EXPECT_ERROR(FailedPreconditionError, save(x, y), "'w'");
  EXPECT_THAT(files_in(""), ElementsAre());
  session.initialize();
  save(x, y);
  const Output other = ops::placeholder(graph, DType::kFloat32, {}, {.name = "other"});
  EXPECT_ERROR(InvalidArgumentError, save(x, y + other), "serving_default", "'other'");
  EXPECT_ERROR(InvalidArgumentError, export_saved_model(session, at("model"), {}), "signature");
  EXPECT_ERROR(InvalidArgumentError, save(w, y), "is a variable");
  for (const char* name : {"variables/best.index", "assets/words.txt"}) {
    fs::create_directory(at("model/assets"));
    put(at("model") / name, "mine");
    EXPECT_ERROR(AlreadyExistsError, save(x, y), name);
    EXPECT_TRUE(fs::remove(at("model") / name));
  }
  const Path notes = put(at("model/notes.txt"), "mine");
  EXPECT_ERROR(AlreadyExistsError, save(x, hidden), "notes.txt");
  EXPECT_ERROR(AlreadyExistsError, save(x, hidden, "model/notes.txt"), "is a file");
  EXPECT_EQ(bytes_in(notes), "mine");
  EXPECT_EQ(Served(at("model")).run(three).item<float>(), 7);
}

TEST_F(SavedModels, AnOverwriteKeepsTheFoldersPermissionsAndLinks) {
  session.initialize();
  save(x, y);
  fs::permissions(at("model"), fs::perms::owner_all);
  fs::create_directory_symlink("model", at("latest"));
  save(x, hidden, "latest");
  EXPECT_TRUE(fs::is_symlink(at("latest")));
  EXPECT_EQ(fs::status(at("model")).permissions(), fs::perms::owner_all);
  EXPECT_EQ(Served(at("model")).run(three).item<float>(), 6);
}

}  // namespace
}  // namespace kiln::test
