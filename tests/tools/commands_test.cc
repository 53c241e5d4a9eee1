// The commands of the kiln program.
#include "tests/tools/command_fixture.h"

#include <nlohmann/json.hpp>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/graph_text.h"

namespace kiln::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using Commands = CommandTest;

Tensor row(float first, float second) { return Tensor::of<float>({1, 2}, {first, second}); }

TEST_F(Commands, ConvertsFeedsAndWritesOrPrintsFetches) {
  EXPECT_THAT(kiln("run --feed x=x.npy models/renamed --fetch y:0=y.npy --fetch b"),
              AllOf(HasSubstr("b = "), HasSubstr("20")));
  EXPECT_EQ(array("y.npy"), row(22, 36));
}

TEST_F(Commands, TrainsSavesAndFreezes) {
  kiln("run models/renamed --target step --steps 3 --save out.d/model");
  kiln("freeze models/renamed --checkpoint out.d --fetch y -o frozen.pb");
  kiln("run frozen.pb --feed x=x.npy --fetch y=y.npy");
  EXPECT_EQ(array("y.npy"), row(25, 39));
}

TEST_F(Commands, ExportsASavedModel) {
  const std::string call = " --signature serving_default --feed ";
  kiln("export models/renamed --feed rows=x --fetch scores=y -o from_meta");
  kiln("run from_meta" + call + "rows=x.npy --fetch scores=y.npy");
  EXPECT_EQ(array("y.npy"), row(22, 36));
  EXPECT_THAT(kiln("run from_meta" + call + "row=x.npy", 1), HasSubstr("Did you mean 'rows'?"));

  kiln("freeze models/renamed --fetch y -o frozen.pb");
  EXPECT_THAT(kiln("export frozen.pb -o from_frozen"),
              AllOf(HasSubstr("input x"), HasSubstr("output y")));
  kiln("run from_frozen" + call + "x=x.npy --fetch y=z.npy");
  EXPECT_EQ(array("z.npy"), row(22, 36));

  EXPECT_THAT(kiln("export models/saved_model_2 -o again"), HasSubstr("input features"));
  EXPECT_THAT(kiln("export models/saved_model_2 --fetch y=scores -o again"), HasSubstr("output y"));
  EXPECT_THAT(kiln("export frozen.pb -o .", 1), HasSubstr("export into a new folder"));
}

TEST_F(Commands, CallsASignature) {
  const std::string call =
      "run models/saved_model_1 --signature serving_default --feed features=x.npy";
  EXPECT_THAT(kiln(call), HasSubstr("scores = "));
  kiln(call + " --fetch scores=y.npy");
  EXPECT_EQ(array("y.npy"), row(22, 36));
}

TEST_F(Commands, FeedsAndFetchesStrings) {
  const Graph graph;
  const Output batch = ops::placeholder(graph, DType::kString, {kAny, 1}, {.name = "batch"});
  ops::add(batch, "!", {.name = "loud"});
  ops::identity(ops::placeholder(graph, DType::kString, {}, {.name = "file"}), {.name = "same"});
  ops::placeholder(graph, DType::kFloat16, {1, 4}, {.name = "half"});
  export_graph_def(graph, at("text.pb"));

  kiln("run text.pb --feed-string batch=a=b --feed-string batch= --fetch loud=loud.npy");
  EXPECT_EQ(array("loud.npy"), Tensor::of<std::string>({2, 1}, {"a=b!", "!"}));
  EXPECT_THAT(kiln("run text.pb --feed batch=loud.npy --fetch loud"), HasSubstr("\"a=b!!\""));

  const std::string bytes("RIFF\0\xff\0", 7);
  put(at("in.wav"), bytes);
  kiln("run text.pb --feed file=in.wav --fetch same=out.wav");
  EXPECT_EQ(bytes_in(at("out.wav")), bytes);

  kiln("run text.pb --feed half=x.npy --fetch half=half.npy");
  EXPECT_EQ(read_npy(at("half.npy"), {.keep_dtype = true}), Tensor::full({1, 4}, Float16(1)));
  EXPECT_THAT(kiln("run text.pb --feed-string half=1 --fetch half", 1), HasSubstr("float16"));
  EXPECT_THAT(kiln("run text.pb --feed half=loud.npy --fetch half", 1), HasSubstr("loud.npy"));
}

TEST_F(Commands, ListsMissingOpsBeforeABadFeed) {
  put(at("odd.pbtxt"), placeholder("x") + node("odd", "NoSuchOp", {"x"}) + node("y", "Neg", {"x"}));
  EXPECT_THAT(kiln("run odd.pbtxt --feed x=absent.npy --fetch odd", 1), HasSubstr("NoSuchOp"));
  EXPECT_THAT(kiln("run odd.pbtxt --feed x=absent.npy --fetch y", 1), HasSubstr("absent.npy"));
}

TEST_F(Commands, FillsTablesFromAssets) {
  const Path model = std::filesystem::absolute("io/model/fixtures/tables_1");
  const std::string run = "run '" + model.string() +
                          "' --signature serving_default --feed-string words=glaze --fetch ids";
  EXPECT_THAT(kiln(run), HasSubstr("[1] [1]"));
  put(at("vocabulary.txt"), "glaze\n");
  EXPECT_THAT(kiln(run + " --assets ."), HasSubstr("[1] [0]"));
}

TEST_F(Commands, Differentiates) {
  kiln("run models/sharded --feed x=x.npy --gradient-of y --wrt x=dx.npy w=dw.npy");
  EXPECT_EQ(array("dx.npy"), Tensor::of<float>({1, 4}, {1, 5, 9, 13}));
  EXPECT_EQ(array("dw.npy"), Tensor::full<float>({4, 2}, 1));
}

TEST_F(Commands, TurnsAPhotoUprightAndWritesThroughStandardOutput) {
  const Graph graph;
  ops::placeholder(graph, DType::kUInt8, {5, 3, 3}, {.name = "photo"});
  export_graph_def(graph, at("photo.pb"));
  std::filesystem::copy("io/images/fixtures/photo_6.jpg", at("photo.jpg"));
  const std::string call = "run photo.pb --feed photo=photo.jpg --fetch photo --fetch photo=";
  const std::string printed = kiln(call + "photo.npy");
  EXPECT_EQ(array("photo.npy"), read_npz("io/images/fixtures/upright.npz").at("photo_6.jpg"));
  EXPECT_EQ(kiln(call + "/dev/stdout"), printed + bytes_in(at("photo.npy")));
}

TEST_F(Commands, TakesAndWritesImages) {
  const Graph graph;
  ops::subtract(255.0f,
                ops::placeholder(graph, DType::kFloat32, {1, kAny, kAny, 3}, {.name = "in"}),
                {.name = "negative"});
  export_graph_def(graph, at("model.pb"));
  write_png(at("grey.png"), Tensor::full<int>({2, 5}, 55));
  kiln("run model.pb --feed in=grey.png --fetch negative=out.PNG");
  EXPECT_EQ(read_image(at("out.PNG")), Tensor::full<std::uint8_t>({2, 5, 3}, 200));
}

TEST_F(Commands, TellsFailureFromBadUsage) {
  EXPECT_THAT(kiln("run missing.pb --fetch y", 1), HasSubstr("missing.pb"));
  EXPECT_THAT(kiln("run models/renamed --fetch MatMal", 1), HasSubstr("MatMul"));
  EXPECT_THAT(kiln("run models/leak/early.meta --fetch w", 1), HasSubstr("'w'"));
  write_npy(at("wide.npy"), Tensor::full<float>({1, 5}, 1));
  EXPECT_THAT(kiln("run models/renamed --feed x=wide.npy --fetch y", 1),
              AllOf(HasSubstr("wide.npy"), HasSubstr("'x:0'")));
  for (const char* usage :
       {"", "walk", "run", "run m.pb", "run m.pb --fetch y --feed x",
        "run m.pb --fetch y --steps 0", "run m.pb --wrt x", "bench m.pb --fetch y --threads -1",
        "run m.pb --fetch y --memory-limit -5", "run m.pb --fetch y --memory-limit lots"}) {
    EXPECT_THAT(kiln(usage, 2), HasSubstr("--help"));
  }
  EXPECT_THAT(kiln("run --help"), HasSubstr("Examples"));
  EXPECT_THAT(kiln("--version"), testing::MatchesRegex("kiln [0-9.]+\n"));
}

TEST_F(Commands, BenchesAndTraces) {
  const Json report = Json::parse(kiln(
      "bench models/renamed --feed x=x.npy --fetch y --seconds 0 --json --profile --trace t.json"));
  EXPECT_EQ(report["steps"], 3);
  EXPECT_TRUE(report["median_us"].is_number() && report["first_run_us"].is_number());
  EXPECT_GE(report["peak_bytes"], 8);
  EXPECT_THAT(Json::parse(bytes_in(at("t.json"))).dump(), HasSubstr("MatMul"));
}

TEST_F(Commands, KeepsToAMemoryLimit) {
  const std::string job = " models/renamed --feed x=x.npy --fetch y --memory-limit ";
  EXPECT_THAT(kiln("run" + job + "20", 1), HasSubstr("memory limit of 20 B"));
  const Json report = Json::parse(kiln("bench" + job + "1MiB --seconds 0 --json"));
  EXPECT_EQ(report["recomputed"]["kernels"], 0);
}

TEST_F(Commands, InspectsAModel) {
  const Json report = Json::parse(kiln("inspect models/saved_model_1 --json"));
  EXPECT_EQ(report["inputs"],
            Json::parse(R"([{"name":"x:0","op":"Placeholder","dtype":"float32","shape":[-1,4]}])"));
  EXPECT_EQ(report["outputs"].size(), 1);
  EXPECT_EQ(report["outputs"][0]["name"], "y:0");
  EXPECT_EQ(report["variables"][0]["bytes"], 32);
  EXPECT_EQ(report["copies"], 1);
  EXPECT_THAT(kiln("inspect models/saved_model_1"),
              AllOf(HasSubstr("features"), HasSubstr("RestoreV2"), HasSubstr("Leaks: none")));
  EXPECT_THAT(kiln("inspect models/saved_model_1 --fetch y"), HasSubstr("can run every op"));
}

TEST_F(Commands, NamesWhatBloatedAModel) {
  EXPECT_THAT(
      kiln("inspect models/leak/late.meta"),
      AllOf(testing::ContainsRegex("ArgMax to ArgMax_29 .* likely a leak"), HasSubstr("save_1")));
  const Json growth =
      Json::parse(kiln("inspect models/leak/early.meta models/leak/late.meta --json"));
  EXPECT_EQ(growth["names"][0]["name"], "ArgMax");
  EXPECT_EQ(growth["names"][0]["nodes"], 30);

  const Graph graph;
  graph.set_warning_handler({});
  for (int i = 0; i < 3; ++i) import_model(graph, fixture("renamed"));
  export_meta_graph(graph, at("thrice.meta"));
  EXPECT_THAT(kiln("inspect thrice.meta"), HasSubstr("3 copies"));
}

TEST_F(Commands, KeepsNamesAsText) {
  put(at("odd.pbtxt"), R"(node { name: "a\"]\033[2J\377" op: "Odd" })");
  EXPECT_THAT(kiln("inspect odd.pbtxt"), Not(HasSubstr("\033")));
  EXPECT_THAT(kiln("inspect odd.pbtxt --dot"),
              AllOf(HasSubstr(R"(label="a\"])"), Not(HasSubstr("\033"))));
  EXPECT_TRUE(Json::accept(kiln("inspect odd.pbtxt --json")));
}

TEST_F(Commands, KeepsNamesAsTextInProfilesTracesAndErrors) {
  const std::string odd = R"(a\"}\033[2J\377\n)";
  put(at("odd.pbtxt"), placeholder("x") + node(odd, "MatMul", {"x", "x"}) +
                           node("y", "Tanh", {odd}) + node(odd + "op", odd, {}) +
                           node("z", "Tanh", {odd + "op"}));
  write_npy(at("square.npy"), Tensor::full({2, 2}, 1.0F));
  const auto is_text = AllOf(HasSubstr("[2J"), Not(HasSubstr("\033")), Not(HasSubstr("\377")));
  EXPECT_THAT(
      kiln("bench odd.pbtxt --feed x=square.npy --fetch y --seconds 0.01 --profile --trace t.json"),
      is_text);
  EXPECT_THAT(bytes_in(at("t.json")), is_text);
  EXPECT_TRUE(Json::accept(bytes_in(at("t.json"))));
  EXPECT_THAT(kiln("run odd.pbtxt --feed x=x.npy --fetch y", 1), is_text);
  EXPECT_THAT(kiln("run odd.pbtxt --fetch z", 1), is_text);
  EXPECT_THAT(kiln("inspect odd.pbtxt --fetch z"), is_text);
}

}  // namespace
}  // namespace kiln::test
