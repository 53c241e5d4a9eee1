// Makes tests of the cases that are linked in; or, given --export or --seeds and a folder, writes
// their graphs.
#include <gtest/gtest.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <iostream>
#include <string_view>
#include <utility>

#include "kiln/error.h"
#include "ops/kernels/isa.h"
#include "tests/ops/table/checks.h"

namespace kiln::test {
namespace {

constexpr int kSkipped = 77;

class CaseTest : public testing::Test {
 public:
  explicit CaseTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

template <class Check>
void add_test(const OpCase& op_case, const std::string& aspect, Check check) {
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): GoogleTest owns the factory.
  testing::RegisterTest((op_case.file + "_" + aspect).c_str(), op_case.name.c_str(), nullptr,
                        nullptr, op_case.where.file, op_case.where.line,
                        [&op_case, check]() -> testing::Test* {
                          return new CaseTest([&op_case, check] { check(op_case); });
                        });
}

void add_tests(const OpCase& op_case) {
  add_test(op_case, "values", check_values);
  if (!op_case.error.empty()) return;
  add_test(op_case, "builder", check_builder);
  if (!op_case.may_allocate) add_test(op_case, "allocations", check_allocations);
  add_test(op_case, "host", check_in_strict_host);
  if (has_gradients_to_check(op_case)) add_test(op_case, "gradients", check_gradients);
}

bool machine_has_requested_isa() {
  try {
    kernels::active_isa();
    return true;
  } catch (const InvalidArgumentError& error) {
    std::cout << error.what() << '\n';
    return false;
  }
}

int run(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == "--export") {
    export_cases(argv[2]);
    return 0;
  }
  if (argc == 3 && std::string_view(argv[1]) == "--seeds") {
    export_seeds(argv[2]);
    return 0;
  }
  if (!machine_has_requested_isa()) return kSkipped;
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  std::ranges::for_each(all_cases(), add_tests);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace kiln::test

int main(int argc, char** argv) try {
  return kiln::test::run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
