// The callers of a line, in a program that was compiled with -g.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "runtime/base/sanitizers.h"
#include "tests/runtime/callers/callers_fixture.h"
#include "tests/support/host.h"

namespace user {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// The lines of the callers that are in program.cc. No caller may be Kiln's or the library's.
std::vector<int> lines_of(const kiln::CallPath& path) {
  std::vector<int> lines;
  for (const kiln::Caller& caller : path.callers) {
    EXPECT_THAT(caller.file, HasSubstr("tests/runtime/callers/")) << caller.to_string();
    if (caller.file.ends_with("program.cc")) lines.push_back(caller.line);
  }
  return lines;
}

TEST_F(CallersTest, TheErrorNamesTheLoop) {
  graph.finalize();
  const std::string error = error_of_leak();
  EXPECT_THAT(error, AllOf(HasSubstr(at(lines.gram) + " tried to"),
                           HasSubstr("called from " + at(lines.style) + " in user::style\n"),
                           HasSubstr("from " + at(lines.loop) + " in user::Program::leak\n"),
                           Not(HasSubstr("-g"))));
}

TEST_F(CallersTest, TheWarningBlamesTheLoopAndNotTheSetUp) {
  set_up();
  leak(30);
  EXPECT_THAT(warnings,
              ElementsAre(AllOf(HasSubstr(at(lines.gram) + " adds 3 nodes"), HasSubstr("8 times"),
                                HasSubstr(at(lines.loop)), Not(HasSubstr(at(lines.set_up))))));
}

TEST_F(CallersTest, AHelperCalledInStagesStaysSilent) {
  build_in_stages();
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(CallersTest, ARecursionIsOnePath) {
  leak_by_recursion(12);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("leak_by_recursion")));
}

TEST_F(CallersTest, TheReportSplitsALineByItsCallers) {
  set_up();
  leak(5);
  const kiln::GrowthReport report = graph.growth_since(start);
  ASSERT_EQ(report.sites.size(), 1);
  const kiln::GrowthSite& site = report.sites[0];
  ASSERT_EQ(site.paths.size(), 2);
  EXPECT_EQ(site.paths[0].call.line, lines.gram);
  EXPECT_THAT(lines_of(site.paths[0]), ElementsAre(lines.style, lines.loop));
  EXPECT_THAT(lines_of(site.paths[1]), ElementsAre(lines.set_up));
  EXPECT_EQ(site.paths[0].nodes, 15);
  EXPECT_EQ(site.paths[0].bytes + site.paths[1].bytes, site.bytes);
  EXPECT_THAT(report_text(), AllOf(HasSubstr("15 nodes    called from " + at(lines.style)),
                                   HasSubstr("3 nodes    called from " + at(lines.set_up))));
}

TEST_F(CallersTest, TheBudgetNamesTheLoop) {
  graph.set_budget({.nodes = 20});
  const std::string error = error_of_leak();
  EXPECT_THAT(error, AllOf(HasSubstr("budget"), HasSubstr("from " + at(lines.loop))));
}

TEST_F(CallersTest, AWrapperThatPassesItsLocationOnIsLeftOut) {
  call_wrapper();
  const kiln::CallPath path = graph.growth_since(start).sites.at(0).paths.at(0);
  EXPECT_EQ(path.call.line, lines.wrapper);
  EXPECT_THAT(lines_of(path), ElementsAre());
}

TEST_F(CallersTest, KilnsFramesAroundALoopsBodyAreLeftOut) {
  build_loop();
  const std::vector<kiln::GrowthSite> sites = graph.growth_since(start).sites;
  const auto site = std::ranges::find(sites, lines.gram, &kiln::GrowthSite::line);
  ASSERT_NE(site, sites.end());
  EXPECT_THAT(lines_of(site->paths.at(0)), ElementsAre(lines.body, lines.body + 3));
}

TEST_F(CallersTest, ALineOfAnotherLanguageHasNoCallers) {
  const kiln::Location python{"train.py", 7};
  for (int i = 0; i < 10; ++i) session.run(kiln::ops::add(x, x, {}, python));
  EXPECT_THAT(warnings, ElementsAre(Not(testing::ContainsRegex("from|-g|kiln::"))));
  EXPECT_THAT(report_text(), Not(testing::ContainsRegex("from|-g")));
}

TEST_F(CallersTest, ThreadsLeakByOnePath) {
  std::array programs = {Program{graph}, Program{graph}, Program{graph}, Program{graph}};
  start = graph.mark();
  {
    std::vector<std::jthread> threads;
    threads.reserve(programs.size());
    for (Program& program : programs) {
      threads.emplace_back([&program] {
        program.leak(3);
        program.graph.growth_since({});
      });
    }
  }
  const kiln::GrowthSite site = graph.growth_since(start).sites.at(0);
  ASSERT_EQ(site.paths.size(), 1);
  EXPECT_EQ(site.paths[0].nodes, 36);
  EXPECT_THAT(lines_of(site.paths[0]),
              ElementsAre(programs[0].lines.style, programs[0].lines.loop));
}

TEST_F(CallersTest, ASmallStackIsEnough) {
  if (kiln::kHasThreadSanitizer) GTEST_SKIP() << "ThreadSanitizer allows no small stack";
  graph.finalize();
  std::string error;
  kiln::test::on_stack_of(64, [&] { error = error_of_leak(); });
  EXPECT_THAT(error, HasSubstr("from " + at(lines.loop)));
}

TEST_F(CallersTest, TheChildOfAForkNamesWhatItsParentBuilt) {
  leak(3);
  const pid_t child = fork();
  if (child == 0) _exit(report_text().find(at(lines.loop)) != std::string::npos ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace user
