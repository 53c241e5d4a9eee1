// A fixture that runs the kiln program as a shell does. KILN_PROGRAM gives its path.
#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "kiln/io.h"
#include "tests/io/files.h"

namespace kiln::test {

class CommandTest : public FolderTest {
 protected:
  void SetUp() override {
    ASSERT_NE(std::getenv("KILN_PROGRAM"), nullptr);
    std::filesystem::create_directory_symlink(std::filesystem::absolute(fixture("")), at("models"));
    write_npy(at("x.npy"), Tensor::full<double>({1, 4}, 1));
  }

  // Runs it in the test's folder, and returns what it printed: on standard error, if it fails.
  std::string kiln(const std::string& arguments, int expected_status = 0) const {
    const std::string command =
        "cd '" + at("").string() + "' && \"$KILN_PROGRAM\" " + arguments + " >out 2>err";
    const int status = std::system(command.c_str());
    EXPECT_EQ(WEXITSTATUS(status), expected_status) << arguments << '\n' << bytes_in(at("err"));
    return bytes_in(at(expected_status == 0 ? "out" : "err"));
  }
  Tensor array(const char* name) const { return read_npy(at(name)); }
};

}  // namespace kiln::test
