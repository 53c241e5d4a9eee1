// The file named "checkpoint": which checkpoint is the latest, and which ones a save deletes.
#include <set>

#include "tests/io/tensorflow/checkpoint/models.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class StateFiles : public FolderTest {
 protected:
  // Restores the folder "run" while its state file names `path`, as spelt between the quotes.
  int restore_naming(const std::string& path) {
    put(at("run/checkpoint"), "model_checkpoint_path: \"" + path + "\"\n");
    return counter.restore(at("run"));
  }

  void save_steps(int first, int last, std::size_t max_to_keep) {
    for (int step = first; step <= last; ++step) {
      counter.save(step, at("model"), {.global_step = step, .max_to_keep = max_to_keep});
    }
  }

  std::set<std::string> prefixes() const {
    std::set<std::string> names;
    for (const fs::directory_entry& file : fs::directory_iterator(at(""))) {
      if (file.path().extension() == ".index") names.insert(file.path().stem());
    }
    return names;
  }

  Counter counter;
};

TEST_F(StateFiles, AreFollowedAsTensorFlowDoes) {
  counter.save(1, at("run/best/model-3"));
  counter.save(2, at("run/model-3"));
  counter.save(3, at("run/12:\xc3\xa9 \"a\""));
  counter.save(4, at("run/a\\b[1]"));
  counter.save(9, at("run/model-9"));
  const std::pair<std::string, int> cases[] = {
      {"best/model-3", 1},         {"./best//model-3", 1},
      {at("run/best/model-3"), 1}, {"../run/best/model-3", 1},
      {"best/../model-3", 2},      {R"(12:\303\251 \"a\")", 3},
      {R"(a\\b[1])", 4},           {"model-9\"\nmodel_checkpoint_path: \"model-3", 2}};
  for (const auto& [path, value] : cases) {
    EXPECT_EQ(restore_naming(path), value) << path;
    EXPECT_THAT(counter.warnings, IsEmpty()) << path;
  }
}

TEST_F(StateFiles, OfAFolderThatMovedWarn) {
  counter.save(1, at("run/model-1"));
  counter.save(2, at("run/best/model-1"));
  counter.save(3, at("run/run/model-1"));
  counter.save(9, at("run/model-9"));
  for (const char* path : {"/home/someone/model-1", "/old/run/model-1", R"(C:\\runs\\model-1)",
                           R"(C:\runs\new\model-1)", "logs/model-1", "model-1.index"}) {
    EXPECT_EQ(restore_naming(path), 1) << path;
    EXPECT_THAT(counter.warnings, one_warning("took " + at("run/model-1").string())) << path;
  }
  EXPECT_EQ(restore_naming("/old/name/best/model-1"), 2);
  put(at("run/checkpoint"), "\xef\xbb\xbfmodel_checkpoint_path: \"model-1\"\r\n");
  EXPECT_EQ(counter.restore(at("run")), 1);
}

TEST_F(StateFiles, ThatAreOfNoUseWarnAndGiveTheHighestStep) {
  counter.save(2, at("run/model-10"));
  counter.save(1, at("run/model-9"));
  counter.save(3, at("model-3"));
  const std::string taken = "took " + at("run/model-10").string();
  const std::pair<const char*, const char*> cases[] = {
      {"model_checkpoint_path: model-9", "line 1"},
      {"model_checkpoint_pth: 'model-9'", "no model_checkpoint_path"},
      {"", "no model_checkpoint_path"},
      {"model_checkpoint_path: 'model-8'", "'model-8', which is no checkpoint"},
      {"model_checkpoint_path: '../model-3'", "outside its folder"}};
  for (const auto& [text, cause] : cases) {
    put(at("run/checkpoint"), text);
    EXPECT_EQ(counter.restore(at("run")), 2) << text;
    EXPECT_THAT(counter.warnings, one_warning("run/checkpoint", cause, taken));
    EXPECT_THAT(Loaded(at("run")).warnings, one_warning(cause, taken));
  }
  fs::remove(at("run/checkpoint"));
  std::vector<std::string> warnings;
  const auto collect = [&](const std::string& message) { warnings.push_back(message); };
  EXPECT_EQ(latest_checkpoint(at("run"), collect), at("run/model-10"));
  EXPECT_EQ(read_checkpoint(at("run"), collect).at("count").values<int>()[0], 2);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr(taken), HasSubstr(taken)));
  testing::internal::CaptureStderr();
  latest_checkpoint(at("run"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(taken));
}

TEST_F(StateFiles, ChooseTheWeightsWhicheverMetaThereIs) {
  counter.save(0, at("model"), {.global_step = 0});
  counter.save(7, at("model"), {.global_step = 7, .write_meta_graph = false});
  put(at("graph.pbtxt"), "");
  EXPECT_EQ(Loaded(at("")).model.checkpoint(), at("model-7"));
  EXPECT_THAT(Loaded(at("checkpoint")).warnings, IsEmpty());
  EXPECT_EQ(Loaded(at("model-0.meta")).model.checkpoint(), at("model-0"));

  counter.save(5, at("model"), {.global_step = 5, .write_state = false});
  EXPECT_THAT(Loaded(at("")).warnings, one_warning("model-7.meta is missing", "model-5.meta"));

  fs::remove(at("graph.pbtxt"));
  fs::remove(at("model-5.meta"));
  fs::rename(at("model-0.meta"), at("graph.meta"));
  counter.save(8, at("best/weights"), {.write_meta_graph = false});
  put(at("checkpoint"), "model_checkpoint_path: 'best/weights'");
  EXPECT_EQ(Loaded(at("")).model.checkpoint(), at("best/weights"));
}

TEST_F(StateFiles, KeepWhatTheyListAndTheirTimestamps) {
  counter.save(1, at("best/model-1"));
  counter.save(2, at("other"));
  put(at("checkpoint"),
      "all_model_checkpoint_paths: ['gone', 'best/model-1', '/elsewhere/model-2', '/moved/other']\n"
      "all_model_checkpoint_timestamps: [1, 1700000000.125, 3, 4]\n"
      "last_preserved_timestamp: 0.5");
  counter.save(3, at("new"));
  EXPECT_THAT(bytes_in(at("checkpoint")),
              testing::MatchesRegex("model_checkpoint_path: \"new\"\n"
                                    "all_model_checkpoint_paths: \"best/model-1\"\n"
                                    "all_model_checkpoint_paths: \"/elsewhere/model-2\"\n"
                                    "all_model_checkpoint_paths: \"other\"\n"
                                    "all_model_checkpoint_paths: \"new\"\n"
                                    "all_model_checkpoint_timestamps: 1700000000.125\n"
                                    "all_model_checkpoint_timestamps: 3\n"
                                    "all_model_checkpoint_timestamps: 4\n"
                                    "all_model_checkpoint_timestamps: [0-9.]+\n"
                                    "last_preserved_timestamp: 0.5\n"));
}

TEST_F(StateFiles, ThatDoNotParseAreReplacedWithAWarning) {
  save_steps(1, 1, 1);
  put(at("checkpoint"), "all_model_checkpoint_paths: model-1");
  save_steps(2, 2, 1);
  EXPECT_THAT(counter.warnings, one_warning("checkpoint", "line 1", "only 'model-2'"));
  EXPECT_THAT(prefixes(), ElementsAre("model-1", "model-2"));
}

TEST_F(StateFiles, ExpireOnlyWhatWasSavedWithAStepUnderThePrefix) {
  counter.save(0, at("model"), {.global_step = 50, .max_to_keep = 2});
  counter.save(0, at("model-50"));
  counter.save(0, at("model"));
  counter.save(0, at("best"), {.global_step = 1, .max_to_keep = 2});
  counter.save(0, at("model-2"), {.global_step = 1, .max_to_keep = 2});
  save_steps(-1, 3, 2);
  EXPECT_THAT(prefixes(),
              ElementsAre("best-1", "model", "model-2", "model-2-1", "model-3", "model-50"));
  EXPECT_EQ(latest_checkpoint(at("")), at("model-3"));
  EXPECT_EQ(std::distance(fs::directory_iterator(at("")), {}), (6 * 3) + 1);
}

TEST_F(StateFiles, DoNotExpireTensorFlowsCheckpointsOrRenamedOnes) {
  fs::copy(fixture("renamed"), at(""));
  counter.save(0, at("model"), {.global_step = 1, .max_to_keep = 1, .write_meta_graph = false});
  for (const std::string suffix : {".index", ".data-00000-of-00001"}) {
    fs::rename(at("model-1" + suffix), at("model-100" + suffix));
  }
  put(at("checkpoint"), "all_model_checkpoint_paths: ['model-7', 'model-100']");
  save_steps(8, 9, 1);
  EXPECT_THAT(prefixes(), ElementsAre("model-100", "model-7", "model-9"));
}

TEST_F(StateFiles, DoNotExpireWhatAnEarlierRunChoseToKeep) {
  save_steps(1, 2, 0);
  save_steps(3, 5, 3);
  save_steps(6, 8, 1);
  EXPECT_THAT(prefixes(),
              ElementsAre("model-1", "model-2", "model-3", "model-4", "model-5", "model-8"));
  save_steps(9, 9, 3);
  EXPECT_THAT(prefixes(),
              ElementsAre("model-1", "model-2", "model-4", "model-5", "model-8", "model-9"));
}

TEST_F(StateFiles, LoseNothingToASaveOfNoVariables) {
  save_steps(1, 1, 1);
  Watched empty;
  Saver(empty.graph).save(Session(empty.graph), at("model"), {.global_step = 2, .max_to_keep = 1});
  EXPECT_THAT(empty.warnings, one_warning("model-2", "no variables"));
  EXPECT_THAT(prefixes(), ElementsAre("model-1", "model-2"));
}

}  // namespace
}  // namespace kiln::test
