// Archives that hold more than numbers, or that other tools have written or padded.
#include <sys/resource.h>

#include <csignal>
#include <string>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using Archives = FolderTest;
using MixedArchives = FolderTest;

Path sample(const Path& name) { return "io/arrays/fixtures" / name; }

TEST_F(MixedArchives, GiveTheirNumbersAndNameTheRest) {
  std::vector<std::string> warnings;
  const NamedTensors tensors =
      read_npz(sample("mixed.npz"),
               {.on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  EXPECT_EQ(tensors, (NamedTensors{{"weights", Tensor::of<float>({3}, {0, 1, 2})},
                                   {"steps", Tensor::scalar(std::int64_t{7})}}));
  EXPECT_THAT(warnings,
              testing::ElementsAre(HasSubstr("mixed.npz: left out 'names', which holds strings"),
                                   HasSubstr("'settings', which holds pickled Python objects"),
                                   HasSubstr("'raw', which holds strings"),
                                   HasSubstr("'spectrum', which holds complex numbers"),
                                   HasSubstr("'rows', which holds records")));
}

TEST_F(MixedArchives, WarnOnStandardErrorOfFilesThatAreNoArrays) {
  write_npz(at("a.npz"), {{"a", Tensor::scalar(1)}, {"notes", Tensor::scalar(2)}});
  std::string archive = bytes_in(at("a.npz"));
  archive.replace(archive.rfind("notes.npy"), 9, "notes.txt");
  testing::internal::CaptureStderr();
  EXPECT_EQ(read_npz(put(at("a.npz"), archive)).size(), 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("kiln: warning: "), HasSubstr("a.npz: left out 'notes.txt'")));
}

TEST_F(MixedArchives, WithNoNumbersAreAnError) {
  EXPECT_ERROR(UnimplementedError, read_npz(sample("only_names.npz")), "only_names.npz", "'names'",
               "strings");
}

TEST_F(Archives, MayBePaddedToAnyLength) {
  const std::string padded = bytes_in(fixture("arrays.npz")) + std::string(1 << 20, '\0');
  EXPECT_EQ(read_npz(put(at("a.npz"), padded)), read_npz(fixture("arrays.npz")));
}

TEST_F(Archives, KeepNamesInAnyEncoding) {
  const NamedTensors tensors = {{"caf\xc3\xa9", Tensor::scalar(1)},
                                {"caf\xe9", Tensor::scalar(2)},
                                {"\x01", Tensor::scalar(3)}};
  write_npz(at("a.npz"), tensors);
  EXPECT_EQ(read_npz(at("a.npz")), tensors);
  EXPECT_ERROR(InvalidArgumentError,
               write_npz(at("a.npz"), {{std::string("a\0b", 3), Tensor::scalar(1)}}), "zero byte");
}

// Kiln 0.1 marked each name as UTF-8, whatever its bytes.
TEST_F(Archives, FromKilnsFirstReleaseMayHaveNamesThatAreNotUtf8) {
  const NamedTensors tensors = {{"caf\xe9", Tensor::scalar(2)}};
  write_npz(at("a.npz"), tensors);
  std::string archive = bytes_in(at("a.npz"));
  archive.replace(archive.rfind("PK\x01\x02") + 4, 6, std::string("\x14\0\x14\0\0\x08", 6));
  EXPECT_EQ(read_npz(put(at("a.npz"), archive)), tensors);
}

TEST_F(Archives, SayWhyAnArrayCannotBeRead) {
  write_npz(at("a.npz"), {{"a", Tensor::scalar(1)}});
  const std::string whole = bytes_in(at("a.npz"));
  const std::size_t record = whole.rfind("PK\x01\x02");
  const auto read_with = [&](std::size_t offset, char byte) {
    std::string archive = whole;
    archive[offset] = byte;
    read_npz(put(at("b.npz"), archive));
  };
  EXPECT_ERROR(DataLossError, read_with(record - 1, '\x7f'), "b.npz: a.npy", "checksum");
  EXPECT_ERROR(UnimplementedError, read_with(record + 8, '\x01'), "a.npy", "encrypted");
  EXPECT_ERROR(UnimplementedError, read_with(record + 10, '\x0c'), "a.npy",
               "other than by deflate");
  EXPECT_ERROR(DataLossError, read_npz(put(at("b.npz"), whole.substr(0, record))),
               "directory is missing");
}

TEST_F(Archives, StayAsTheyWereIfTheDiskFills) {
  const NamedTensors old = {{"a", Tensor::scalar(1)}};
  write_npz(at("a.npz"), old);
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {.rlim_cur = 1 << 16, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  std::string message;
  try {
    write_npz(at("a.npz"), {{"a", Tensor(DType::kFloat32, {1 << 16})}});
  } catch (const ResourceExhaustedError& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(message, HasSubstr("a.npz: cannot write the file"));
  EXPECT_EQ(read_npz(at("a.npz")), old);
}

}  // namespace
}  // namespace kiln::test
