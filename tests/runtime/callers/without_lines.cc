// The callers of a line, in a program that was compiled without -g.
#include "tests/runtime/callers/callers_fixture.h"

namespace user {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const auto kNamesTheLoopAndTheFlag =
    AllOf(ContainsRegex(R"(called from user::Program::leak \(callers_.*\+0x[0-9a-f]+\))"),
          HasSubstr("compile with -g"), Not(HasSubstr("from kiln::")));

TEST_F(CallersTest, TheErrorNamesFunctions) {
  graph.finalize();
  EXPECT_THAT(error_of_leak(), kNamesTheLoopAndTheFlag);
}

TEST_F(CallersTest, TheWarningAndTheReportNameFunctions) {
  set_up();
  leak(30);
  EXPECT_THAT(warnings, ElementsAre(AllOf(kNamesTheLoopAndTheFlag, HasSubstr("adds 3 nodes"))));
  EXPECT_THAT(report_text(), kNamesTheLoopAndTheFlag);
}

TEST_F(CallersTest, AHelperCalledInStagesStaysSilent) {
  build_in_stages();
  EXPECT_THAT(warnings, ElementsAre());
}

}  // namespace
}  // namespace user
