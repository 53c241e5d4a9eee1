// Importing the graph in a TensorBoard log.
#include <bit>
#include <span>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class EventLog : public FolderTest {
 protected:
  static std::string little_endian(std::uint64_t number, int bytes) {
    std::string text;
    for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
    return text;
  }
  static std::string with_checksum(const std::string& bytes) {
    std::uint32_t crc = ~0U;
    for (const unsigned char byte : bytes) {
      crc ^= byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
    }
    return bytes + little_endian(std::rotr(~crc, 15) + 0xA282EAD8, 4);
  }
  // The record of an event with a time and one short field.
  static std::string event(int field, const std::string& value) {
    EXPECT_LT(value.size(), 128);
    const std::string data = "\x09" + little_endian(1, 8) + static_cast<char>((field << 3) | 2) +
                             static_cast<char>(value.size()) + value;
    return with_checksum(little_endian(data.size(), 8)) + with_checksum(data);
  }
  static std::string version() { return event(3, "brain.Event:2"); }
  static std::string summary() { return event(5, "\x0a\x06\x0a\x04loss"); }
  // A graph of one NoOp with this name.
  static std::string graph_event(char name) {
    return event(4, "\x0a\x09\x0a\x01"s + name + "\x12\x04NoOp");
  }

  Path put_log(const Path& name, const std::string& bytes) const {
    std::filesystem::create_directories(at(name).parent_path());
    return put(at(name), bytes);
  }
  // The name of the graph's first node.
  std::string import(const Path& path) {
    const Graph graph;
    warnings.clear();
    graph.set_warning_handler([&](const std::string& text) { warnings.push_back(text); });
    import_model(graph, path);
    return graph.get_operations().at(0).name();
  }

  std::vector<std::string> warnings;
};

// It has a GraphDef and a MetaGraph from before its loop, and a GraphDef from after.
TEST_F(EventLog, OfTensorFlowIsReadFromAFolderOrFromMemory) {
  const Graph graph;
  graph.set_warning_handler({});
  const Model last = import_model(graph, "io/model/fixtures/log");
  EXPECT_EQ(last.kind(), ModelKind::kGraphDef);
  const Tensor square =
      Session(graph).run(last.tensor("Square_9"), {{last.tensor("x"), Tensor::scalar(3.0F)}});
  EXPECT_EQ(square.item<float>(), 9);

  std::string cut = bytes_in("io/model/fixtures/log/events.out.tfevents.1.host");
  cut.pop_back();
  const Model earlier = import_model_from_bytes(graph, std::as_bytes(std::span(cut)));
  EXPECT_EQ(earlier.kind(), ModelKind::kMetaGraph);
  EXPECT_ERROR(NotFoundError, earlier.tensor("Square_9"), "Square_9");
}

TEST_F(EventLog, GivesItsLastGraphUnderAnyName) {
  const std::string events = graph_event('a') + summary() + graph_event('b') + summary();
  for (const std::string& start : {version(), ""s}) {
    EXPECT_EQ(import(put_log("log", start + events)), "b");
    EXPECT_THAT(warnings, IsEmpty());
  }
}

TEST_F(EventLog, ThatIsCutAnywhereGivesItsLastWholeGraphWithAWarning) {
  const std::string whole = version() + graph_event('a');
  const std::string next = graph_event('b');
  for (std::size_t size = 1; size < next.size(); ++size) {
    EXPECT_EQ(import(put_log("log", whole + next.substr(0, size))), "a");
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("log: The event file ends in the middle")));
  }
  EXPECT_EQ(import(put_log("log", whole + std::string(100, '\0'))), "a");
  EXPECT_EQ(import(put_log("log", whole + with_checksum(little_endian(~0ULL, 8)) + next)), "a");
}

TEST_F(EventLog, WithAWrongChecksumIsRefused) {
  const std::string whole = version() + graph_event('a') + summary();
  for (std::size_t place = version().size(); place < whole.size(); ++place) {
    std::string damaged = whole;
    damaged[place] ^= 1;
    EXPECT_ERROR(DataLossError, import(put_log("log", damaged)), "log: ", "wrong checksum");
  }
}

TEST_F(EventLog, WithoutAGraphSaysHowToLogOne) {
  const Path file = put_log("run/events.out.tfevents.1", version() + summary());
  EXPECT_ERROR(NotFoundError, import(file), "tfevents.1: ", "has no graph;", "FileWriter");
  EXPECT_ERROR(NotFoundError, import(at("run")), "run: ", "have no graph", "FileWriter");
  put(file, version() + graph_event('a').substr(0, 20));
  EXPECT_ERROR(NotFoundError, import(file), "no graph before it is cut short");
}

TEST_F(EventLog, InAFolderIsTheNewestWithAGraphOfTheOnlyRun) {
  put_log("logs/train/events.out.tfevents.1", version() + graph_event('a'));
  put_log("logs/train/events.out.tfevents.2", version() + graph_event('b'));
  put_log("logs/train/events.out.tfevents.3", "");
  put_log("logs/test/events.out.tfevents.4", version() + summary());
  EXPECT_EQ(import(at("logs")), "b");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("tfevents.2")));
  put_log("logs/test/events.out.tfevents.5", version() + graph_event('c'));
  EXPECT_ERROR(NotFoundError, import(at("logs")), "several runs", "test, train");

  // A model beside a log comes first.
  put(at("logs/train/graph.pbtxt"), "node { name: 'model' op: 'NoOp' }");
  EXPECT_EQ(import(at("logs/train")), "model");
}

}  // namespace
}  // namespace kiln::test
