// Importing the graph in a TensorBoard log, and writing logs. That TensorFlow and TensorBoard read
// what is written is shown by tests/python/test_summary_writer.py.
#include <sys/resource.h>

#include <bit>
#include <cmath>
#include <csignal>
#include <span>

#include "io/files/records.h"
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"
#include "tests/support/host.h"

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

using LogWriter = EventLog;

// The file's events, without the time that each starts with. It must end with a whole one.
std::vector<std::string> events_in(const Path& file) {
  const std::string bytes = bytes_in(file);
  io::RecordReader records(bytes);
  std::vector<std::string> events;
  while (const auto event = records.next()) events.push_back(event->substr(9));
  EXPECT_FALSE(records.is_cut_short());
  return events;
}

// Events in protobuf's wire format, for a step from 1 to 127.
auto is_version() {
  return testing::Eq(
      "\x1a\x0d"
      "brain.Event:2"s);
}
std::string restart_at(char step) { return "\x10"s + step + "\x3a\x02\x08\x01"; }
std::string x_is_two_at(char step) {
  return "\x10"s + step + "\x2a\x0a\x0a\x08\x0a\x01x\x15\0\0\0\x40"s;
}

TEST_F(LogWriter, RestartsAtTheFirstValueUnlessToldOtherwise) {
  const SummaryWriter first(at("run"));
  first.add_scalar("x", 2, 5);
  first.add_scalar("x", Tensor::scalar(2), 6);
  EXPECT_THAT(events_in(first.file()), ElementsAre(is_version(), restart_at(5), restart_at(5),
                                                   x_is_two_at(5), x_is_two_at(6)));
  const SummaryWriter told(at("run"));
  told.restart(6);
  told.add_scalar("x", 2, 1);
  EXPECT_THAT(events_in(told.file()),
              ElementsAre(is_version(), restart_at(6), restart_at(6), x_is_two_at(1)));
  const SummaryWriter added(at("run"), {.restart_at_first_value = false});
  added.add_scalar("x", 2, 1);
  added.sync();
  EXPECT_THAT(events_in(added.file()), ElementsAre(is_version(), x_is_two_at(1)));
}

TEST_F(LogWriter, LosesNothingToAKillAndLeavesEarlierFilesAlone) {
  const Path ahead = put_log("run/events.out.tfevents.9000000000.zeta", version());
  const auto log_and_die = [&] {
    const SummaryWriter writer(at("run"));
    writer.add_scalar("x", 2, 1);
    return std::raise(SIGKILL) == 0;
  };
  EXPECT_EQ(in_child(log_and_die), "signal 9");
  const SummaryWriter resumed(at("run"));
  resumed.add_scalar("x", 2, 2);
  EXPECT_EQ(resumed.file(), at("run/events.out.tfevents.9000000002.kiln"));
  EXPECT_EQ(events_in(at("run/events.out.tfevents.9000000001.kiln")).back(), x_is_two_at(1));
  EXPECT_EQ(bytes_in(ahead), version());
}

TEST_F(LogWriter, ReportsAFullDiskAndGoesOnAfterIt) {
  const SummaryWriter writer(at("run"), {.restart_at_first_value = false});
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {.rlim_cur = std::filesystem::file_size(writer.file()) + 20,
                        .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto reported = throws<ResourceExhaustedError>([&] { writer.add_scalar("x", 2, 1); },
                                                       {".kiln: cannot write the file"});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(reported);
  writer.add_scalar("x", 2, 2);
  EXPECT_THAT(events_in(writer.file()), ElementsAre(is_version(), x_is_two_at(2)));

  std::filesystem::remove_all(at("run"));
  writer.add_scalar("x", 2, 3);
  EXPECT_THAT(events_in(writer.file()), ElementsAre(is_version(), x_is_two_at(3)));
}

TEST_F(LogWriter, LogsAFinalizedGraphThatImportsAgain) {
  const Graph graph;
  ops::no_op(graph, {.name = "only"});
  graph.finalize();
  SummaryWriter(at("run")).add_graph(graph);
  EXPECT_EQ(import(at("run")), "only");
}

TEST_F(LogWriter, RefusesBadValuesAndWritesNothingForThem) {
  const SummaryWriter writer(at("run"));
  const Tensor pair = Tensor::of<float>({2}, {1, NAN});
  EXPECT_ERROR(InvalidArgumentError, writer.add_scalar("", 1, 3), "tag cannot be empty");
  EXPECT_ERROR(InvalidArgumentError, writer.add_scalar("caf\xe9", 1, 3), "must be UTF-8");
  EXPECT_ERROR(InvalidArgumentError, writer.add_scalar("x", pair, 3), "'x' at step 3", "[2]");
  EXPECT_ERROR(InvalidArgumentError, writer.add_scalar("x", Tensor::scalar("a"), 3), "string");
  EXPECT_ERROR(InvalidArgumentError, writer.add_histogram("x", pair, 3), "Nan");
  EXPECT_ERROR(InvalidArgumentError, writer.add_histogram("x", Tensor(), 3), "no value");
  EXPECT_ERROR(InvalidArgumentError, writer.add_image("x", pair, 3), "height, width");
  EXPECT_ERROR(InvalidArgumentError, writer.add_image("x", Tensor(DType::kUInt8, {2, 2, 2}), 3),
               "1, 3, or 4");
  EXPECT_ERROR(InvalidArgumentError, writer.add_summary(Tensor::scalar("junk"), 3), "parse");
  EXPECT_THAT(events_in(writer.file()), ElementsAre(is_version()));
  EXPECT_ERROR(Error, SummaryWriter{put(at("a_file"), "")}, "a_file");
}

}  // namespace
}  // namespace kiln::test
