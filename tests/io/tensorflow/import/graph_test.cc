// Importing graphs.
#include <zlib.h>

#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/io/tensorflow/graphs.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// y = x * [2, 3, 3], with its nodes out of order and fields that Kiln ignores.
std::string scaling() {
  return node("y", "Mul", {"x", "c:0"},
              "device: '/gpu:0' experimental_type { type_id: TFT_ANY } " +
                  attr("_class", "list { s: 'loc:@c' }")) +
         constant("c", "tensor_shape { dim { size: 3 } } float_val: [2, 3]") + placeholder("x");
}

Tensor floats(std::initializer_list<float> values) {
  return Tensor::of<float>({std::ssize(values)}, values);
}

TEST_F(Graphs, LoadInAnyOrderWithRepeatedValues) {
  EXPECT_EQ(y_for(import(scaling()), floats({1, 1, 2})), floats({2, 3, 6}));
}

TEST_F(Graphs, KeepTheFilesOrderWhereTheyCan) {
  import(placeholder("b") + node("late", "Neg", {"a"}) + placeholder("a") + placeholder("c"));
  std::vector<std::string> names;
  for (const Operation& operation : graph().get_operations()) names.push_back(operation.name());
  EXPECT_THAT(names, ElementsAre("b", "a", "late", "c"));
}

TEST_F(Graphs, OfGreatDepthLoadBackwards) {
  constexpr int kDepth = 100'000;
  std::string text;
  for (int i = kDepth; i > 0; --i) {
    text += node(std::to_string(i), "Identity", {std::to_string(i - 1)}, "");
  }
  import(text + placeholder("0"));
  EXPECT_EQ(graph().node_count(), kDepth + 1);
}

TEST_F(Graphs, FromOldProducersHaveNoScalarPlaceholders) {
  EXPECT_EQ(import(placeholder("x") + "versions { producer: 21 }").tensor("x").shape(),
            Shape::unknown());
  EXPECT_EQ(import(placeholder("x") + "versions { producer: 22 }").tensor("x").shape(), Shape());
}

TEST_F(Graphs, LoadAsEditorsAndArchiversLeaveThem) {
  std::string windows = "\xef\xbb\xbf# A comment.\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char character : scaling()) {
    windows += character == '\n' ? "\r\n" : std::string(1, character);
    utf16 += {character, '\0'};
  }
  graph().set_warning_handler({});
  gzFile archive = gzopen(at("model.gz").c_str(), "wb");
  gzputs(archive, scaling().c_str());
  gzclose(archive);
  for (const std::string& text : {windows, utf16, bytes_in(at("model.gz"))}) {
    const Model model = import_model_from_bytes(graph(), std::as_bytes(std::span(text)));
    EXPECT_EQ(y_for(model, floats({1, 1, 1})), floats({2, 3, 3}));
  }
}

TEST_F(Graphs, TakeAPrefixAndAnInputMap) {
  const Output mine = ops::constant(graph(), floats({10, 10, 10}));
  const Model model = import(scaling(), {.prefix = "net", .input_map = {{"x:0", mine}}});
  EXPECT_EQ(model.tensor("y").name(), "net/y:0");
  EXPECT_EQ(Session(graph()).run(model.tensor("y")), floats({20, 30, 30}));
  EXPECT_ERROR(NotFoundError, import(scaling(), {.input_map = {{"z", mine}}}), "'z'");
  EXPECT_ERROR(InvalidArgumentError,
               import(scaling(), {.input_map = {{"x", ops::constant(graph(), 1)}}}), "int32");
  const Graph other;
  EXPECT_THROW(import(scaling(), {.input_map = {{"x", ops::constant(other, 1.0f)}}}),
               InvalidArgumentError);
}

TEST_F(Graphs, GiveTakenNamesASuffixThatTheFileDoesNotUse) {
  ops::constant(graph(), 1, {.name = "x"});
  const Model model = import(placeholder("x") + placeholder("x_1"));
  EXPECT_EQ(model.operation("x").name(), "x_2");
  EXPECT_EQ(model.operation("x_1").name(), "x_1");
}

TEST_F(Graphs, AreSearchedOnlyForTheirOwnNodes) {
  ops::constant(graph(), 1, {.name = "earlier"});
  ops::constant(graph(), 1, {.name = "x"});
  const Model model = import(placeholder("x") + placeholder("y"));
  ops::constant(graph(), 1, {.name = "later"});
  EXPECT_EQ(model.operation("x").name(), "x_1");
  EXPECT_EQ(model.operation("y").name(), "y");
  for (const char* name : {"earlier", "later", "x_1"}) {
    EXPECT_ERROR(NotFoundError, model.operation(name), "there is no node named", name);
  }
}

TEST_F(Graphs, ImportedAgainWarnOnceALine) {
  std::vector<std::string> warnings;
  graph().set_warning_handler([&](const std::string& message) { warnings.push_back(message); });
  const Location line = Location::here();
  import(placeholder("other"), {}, line);
  import(scaling(), {}, line);
  EXPECT_TRUE(warnings.empty());
  for (int i = 0; i < 3; ++i) import(scaling(), {}, line);
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr(line.to_string()), HasSubstr("model.pb"))));
}

TEST_F(Graphs, ImportIntoAScratchOfAFinalizedGraph) {
  const Output mine = ops::constant(graph(), floats({1, 0, 1}));
  graph().finalize();
  EXPECT_THROW(import(scaling()), GraphFinalizedError);
  const Scratch scratch(graph());
  const Model model = import_graph_def(scratch, at("model.pb"), {.input_map = {{"x", mine}}});
  EXPECT_EQ(Session(graph()).run(model.tensor("y")), floats({2, 0, 3}));
  EXPECT_EQ(graph().node_count(), 1);
}

TEST_F(Graphs, ThatAreWrongAddNothingAndSayWhy) {
  const std::string good = scaling();
  EXPECT_ERROR(InvalidArgumentError,
               import(good + node("a", "Neg", {"b"}) + node("b", "Neg", {"a"})),
               "cycle: 'a' -> 'b' -> 'a'");
  EXPECT_ERROR(InvalidArgumentError, import(good + node("a", "Neg", {"nowhere"})), "'nowhere'");
  EXPECT_ERROR(InvalidArgumentError, import(good + node("a", "Neg", {"y:1"})), "output 1");
  EXPECT_ERROR(InvalidArgumentError, import(good + placeholder("x")), "two nodes are named 'x'");
  EXPECT_ERROR(DataLossError, import(good + constant("a", "tensor_content: 'abc'")),
               "needs 4 bytes");
  EXPECT_ERROR(ResourceExhaustedError,
               import(good + constant("a", "tensor_shape { dim { size: 1000000000000 } }")),
               "limit of 4 GiB");
  EXPECT_ERROR(ResourceExhaustedError,
               import(node("a", "Odd", {}) + node("b", "Neg", {"a:2000000000"})), "limit");
  EXPECT_ERROR(DataLossError, import(good + "node { name: 'a'"), "line 4");
  EXPECT_EQ(graph().node_count(), 0);
}

TEST_F(Graphs, InOtherFormatsAreNamed) {
  using std::string_literals::operator""s;
  for (const auto& [bytes, name] : std::vector<std::pair<std::string, std::string>>{
           {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"},
           {"\x89HDF\r\n\x1a\n", "Keras"},
           {"\x1c\0\0\0TFL3\0\0"s, "TFLite"},
           {"\x08\x07\x12\x02py\x3a\x02\x0a\0"s, "ONNX"},
           {"\n<!DOCTYPE html>", "web page"}}) {
    EXPECT_ERROR(UnimplementedError, import(bytes), name);
  }
  EXPECT_ERROR(DataLossError, import(""), "model.pb: this is not a TensorFlow model: it is empty");
  const std::string meta = bytes_in(fixture("v1/model.meta"));
  EXPECT_ERROR(DataLossError, import(meta.substr(0, meta.size() / 2)), "truncated");
}

TEST_F(Graphs, RunPastWhatKilnLacksIfItIsFed) {
  const Model model =
      import(constant("path", "string_val: 'a.wav'", "DT_STRING") +
             node("next", "IteratorGetNext", {"path"},
                  attr("output_types", "list { type: [DT_INT64, DT_FLOAT] }") +
                      attr("output_shapes", "list { shape {} shape { dim { size: -1 } } }")) +
             node("audio", "Mfcc", {"next:1"}, "") + node("y", "Neg", {"audio"}));
  EXPECT_EQ(model.tensor("next:0").dtype(), DType::kInt64);
  EXPECT_EQ(model.tensor("next:1").shape(), Shape({kAny}));
  EXPECT_EQ(y_for(model, floats({4}), "audio"), floats({-4}));
  EXPECT_ERROR(UnimplementedError, Session(graph()).run(model.tensor("y")), "Mfcc",
               "IteratorGetNext");
}

}  // namespace
}  // namespace kiln::test
