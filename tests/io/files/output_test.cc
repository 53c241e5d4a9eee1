// What writing does to whatever is already at the path.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <future>

#include "io/files/bytes.h"
#include "io/files/file.h"
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kStranger = 12345;  // As a user and as a group.

struct stat status_of(const Path& file) {
  struct stat status = {};
  EXPECT_EQ(::stat(file.c_str(), &status), 0) << file;
  return status;
}

unsigned mode_of(const Path& file) { return status_of(file).st_mode & 0777; }

class Overwrites : public FolderTest {
 protected:
  Overwrites() {
    ops::variable(ops::zeros(graph_, {2}));
    session_.initialize();
  }
  ~Overwrites() override { ::umask(saved_umask_); }

  void save(const Path& prefix) const { Saver(graph_).save(session_, prefix); }

  void write_one_of_each() const {
    const Tensor image(DType::kUInt8, {2, 2});
    write_npy(at("a.npy"), image);
    write_npz(at("a.npz"), {{"a", image}});
    write_png(at("a.png"), image);
    write_jpeg(at("a.jpg"), image);
    export_graph_def(graph_, at("a.pb"));
    save(at("model"));
  }

 private:
  mode_t saved_umask_ = ::umask(022);
  Graph graph_;
  Session session_{graph_, {.threads = 1}};
};

TEST_F(Overwrites, KeepTheModeOfEachFile) {
  write_one_of_each();
  const std::vector<Path> files = io::list_folder(at(""));
  ASSERT_EQ(files.size(), 9);
  for (const Path& file : files) EXPECT_EQ(mode_of(file), 0644) << file;
  constexpr std::array kModes = {0600, 0640, 0666, 0400};
  for (std::size_t round = 0; round < kModes.size(); ++round) {
    const auto mode = [&](std::size_t i) { return kModes[(i + round) % kModes.size()]; };
    for (std::size_t i = 0; i < files.size(); ++i) ::chmod(files[i].c_str(), mode(i));
    write_one_of_each();
    for (std::size_t i = 0; i < files.size(); ++i) {
      EXPECT_EQ(mode_of(files[i]), mode(i)) << files[i];
    }
  }
}

TEST_F(Overwrites, KeepTheModeOfACheckpointInAnotherLayout) {
  for (const char* name : {"sharded", "v1"}) {
    const Path folder = copy_of(name);
    for (const Path& file : io::list_folder(folder)) ::chmod(file.c_str(), 0600);
    save(folder / "model");
    EXPECT_EQ(mode_of(folder / "model.index"), 0600) << name;
    EXPECT_EQ(mode_of(folder / "model.data-00000-of-00001"), 0600) << name;
  }
}

TEST_F(Overwrites, GoThroughALink) {
  ::chmod(put(at("file"), "old").c_str(), 0600);
  fs::create_symlink("file", at("link"));
  io::write_file(at("link"), "new");
  EXPECT_TRUE(fs::is_symlink(at("link")));
  EXPECT_EQ(bytes_in(at("file")), "new");
  EXPECT_EQ(mode_of(at("file")), 0600);
}

TEST_F(Overwrites, KeepTheOwnerAndGroupOrElseNarrowTheMode) {
  if (::chown(put(at("a"), "").c_str(), kStranger, kStranger) != 0) GTEST_SKIP() << "needs root";
  ::chmod(at("a").c_str(), 0664);
  io::write_file(at("a"), "new");
  EXPECT_EQ(status_of(at("a")).st_uid, kStranger);
  EXPECT_EQ(status_of(at("a")).st_gid, kStranger);
  EXPECT_EQ(mode_of(at("a")), 0664);

  ::chmod(at("").c_str(), 0777);
  ASSERT_EQ(::seteuid(kStranger + 1), 0);
  EXPECT_NO_THROW(io::write_file(at("a"), "newer"));
  ASSERT_EQ(::seteuid(0), 0);
  EXPECT_EQ(mode_of(at("a")), 0644);
}

// With a list, the mode's group bits are only a mask: alone, they would let the group in.
TEST_F(Overwrites, KeepTheAccessControlListOrItsAbsence) {
  constexpr const char* kList = "system.posix_acl_access";
  constexpr unsigned kNoId = -1;
  std::string list;
  io::append_number<std::uint32_t>(list, 2);  // The version.
  // The owner, one more user, the group, the mask and the others.
  for (const auto [tag, rights, id] : {std::array{1U, 6U, kNoId},
                                       {2, 4, kStranger},
                                       {4, 0, kNoId},
                                       {16, 4, kNoId},
                                       {32, 0, kNoId}}) {
    io::append_number<std::uint16_t>(list, tag);
    io::append_number<std::uint16_t>(list, rights);
    io::append_number<std::uint32_t>(list, id);
  }
  put(at("plain"), "");
  if (::setxattr(put(at("listed"), "").c_str(), kList, list.data(), list.size(), 0) != 0) {
    GTEST_SKIP() << "the file system has no access control lists";
  }
  io::write_file(at("listed"), "new");
  std::string kept(list.size(), '\0');
  ::getxattr(at("listed").c_str(), kList, kept.data(), kept.size());
  EXPECT_EQ(kept, list);

  ASSERT_EQ(::setxattr(at("").c_str(), "system.posix_acl_default", list.data(), list.size(), 0), 0);
  io::write_file(at("plain"), "new");
  EXPECT_LT(::getxattr(at("plain").c_str(), kList, nullptr, 0), 0);
}

using Streams = FolderTest;

Path name_of(int descriptor, const Path& folder = "/dev/fd") {
  return folder / std::to_string(descriptor);
}

std::string read_to_end(int descriptor) {
  std::string bytes;
  std::array<char, 4096> piece = {};
  for (ssize_t got = 0; (got = ::read(descriptor, piece.data(), piece.size())) > 0;) {
    bytes.append(piece.data(), got);
  }
  return bytes;
}

TEST_F(Streams, AppendWhereTheDescriptorAppends) {
  const io::Descriptor log(::open(put(at("log"), "old ").c_str(), O_WRONLY | O_APPEND));
  fs::create_symlink(name_of(log.get()), at("link"));
  io::write_file(name_of(log.get()), "1");
  io::write_file(name_of(log.get(), "/proc/self/fd"), "2");
  io::write_file(name_of(log.get(), "/proc/thread-self/fd"), "3");
  io::write_file(at("link"), "4");
  EXPECT_EQ(bytes_in(at("log")), "old 1234");
}

TEST_F(Streams, ShareTheDescriptorsPosition) {
  const io::Descriptor file(::open(put(at("file"), "......").c_str(), O_WRONLY));
  ASSERT_EQ(::write(file.get(), "a", 1), 1);
  io::write_file(name_of(file.get()), "bc");
  ASSERT_EQ(::write(file.get(), "d", 1), 1);
  EXPECT_EQ(bytes_in(at("file")), "abcd..");
}

TEST_F(Streams, ThatAreClosedOrOnlyReadAreAnError) {
  Path name;
  {
    const io::Descriptor input(::open(put(at("input"), "old").c_str(), O_RDONLY));
    name = name_of(input.get());
    EXPECT_ERROR(Error, write_npy(name, Tensor::scalar(1)), "/dev/fd/", "Bad file descriptor");
  }
  fs::create_symlink(name, at("link"));
  EXPECT_ERROR(Error, write_npy(at("link"), Tensor::scalar(1)), "link", "Bad file descriptor");
  EXPECT_TRUE(fs::is_symlink(at("link")));
  EXPECT_EQ(bytes_in(at("input")), "old");
}

TEST_F(Streams, MayBeAFifo) {
  const NamedTensors tensors = {{"a", Tensor::full({100'000}, 1.0F)}};
  ASSERT_EQ(::mkfifo(at("fifo").c_str(), 0600), 0);
  auto reader = std::async(std::launch::async, [&] { return read_npz(at("fifo")); });
  write_npz(at("fifo"), tensors);
  EXPECT_EQ(reader.get(), tensors);
  EXPECT_TRUE(fs::is_fifo(at("fifo")));
}

TEST_F(Streams, MayBeANonBlockingSocket) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const io::Descriptor in(ends[0]);
  const std::string bytes(std::size_t{8} << 20, 'x');  // More than the socket holds.
  auto reader = std::async(std::launch::async, read_to_end, in.get());
  {
    const io::Descriptor out(ends[1]);
    ::fcntl(out.get(), F_SETFL, O_NONBLOCK);
    io::write_file(name_of(out.get()), bytes);
  }
  EXPECT_TRUE(reader.get() == bytes);
}

TEST_F(Streams, WithNoReaderAreAnErrorAndNoSignal) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(::pipe(ends.data()), 0);
  ::close(ends[0]);
  const io::Descriptor out(ends[1]);
  EXPECT_ERROR(Error, write_npy(name_of(out.get()), Tensor::scalar(1)), "Broken pipe");
}

}  // namespace
}  // namespace kiln::test
