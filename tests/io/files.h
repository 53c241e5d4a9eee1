// What the tests of files share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

namespace kiln::test {

using Path = std::filesystem::path;

inline Path fixture(const Path& name) { return "io/fixtures" / name; }

inline std::string bytes_in(const Path& file) {
  std::ifstream in(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

inline Path put(const Path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  FolderTest() { std::filesystem::create_directories(folder_); }
  ~FolderTest() override {
    std::error_code error;
    std::filesystem::remove_all(folder_, error);
  }

  Path at(const Path& name) const { return folder_ / name; }
  Path copy_of(const Path& name) const {
    std::filesystem::copy(fixture(name), at(name), std::filesystem::copy_options::recursive);
    return at(name);
  }

 private:
  Path folder_ = Path(testing::TempDir()) / ("kiln-test-" + std::to_string(::getpid()));
};

}  // namespace kiln::test
