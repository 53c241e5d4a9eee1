// Kills the process, or fills the disk, at each call that a save makes to change a file. The old
// checkpoint or the new one must then restore, whole. Also makes fsync and flock fail.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace {

enum class Fault : std::uint8_t { kKill, kFullDisk };

Fault fault = Fault::kKill;
// How many calls may still succeed; negative for all of them.
int calls_left = -1;

// The errors that these calls give; 0 for none.
int file_sync_error = 0;
int folder_sync_error = 0;
int lock_error = 0;

int fail_with(int error) {
  errno = error;
  return error == 0 ? 0 : -1;
}

bool is_due() { return calls_left == 0 || (calls_left > 0 && (--calls_left, false)); }

int strike() {
  if (fault == Fault::kKill) std::raise(SIGKILL);
  return fail_with(ENOSPC);
}

}  // namespace

// These take the place of the C library's.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t write(int file, const void* bytes, std::size_t count) {
  if (!is_due()) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  return strike();
}

// The kernel's cache outlives a process, so the data need not really reach the disk.
extern "C" int fsync(int file) {
  if (is_due()) return strike();
  struct stat status = {};
  fstat(file, &status);
  return fail_with(S_ISDIR(status.st_mode) ? folder_sync_error : file_sync_error);
}

extern "C" int flock(int file, int operation) noexcept {
  return lock_error != 0 ? fail_with(lock_error)
                         : static_cast<int>(syscall(SYS_flock, file, operation));
}

extern "C" int fchmod(int file, mode_t mode) noexcept {
  return is_due() ? strike() : static_cast<int>(syscall(SYS_fchmod, file, mode));
}

extern "C" int rename(const char* from, const char* to) noexcept {
  return is_due() ? strike() : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

extern "C" int unlink(const char* path) noexcept {
  return fault == Fault::kKill && is_due() ? strike() : unlinkat(AT_FDCWD, path, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace kiln::test {
namespace {

// The parameter says whether each save has a step of its own, or replaces the one before.
class SaveFaults : public FolderTest, public testing::WithParamInterface<bool> {
 protected:
  static constexpr std::int64_t kElements = 40'000;  // More than a file's buffer holds.

  SaveFaults() {
    for (const char* name : {"a", "b", "c"}) {
      ops::variable(ops::zeros(graph_, {kElements}), {.name = name});
    }
  }

  void save(int step) const {
    Session session(graph_, {.threads = 1});
    for (const Variable& variable : graph_.global_variables()) {
      session.write(variable, Tensor::full({kElements}, static_cast<float>(step)));
    }
    Saver(graph_).save(
        session, at("run/model"),
        {.global_step = GetParam() ? std::optional(step) : std::nullopt, .max_to_keep = 1});
  }

  // Returns whether the process lived to end the save.
  bool save_until_killed(int step, int calls) const {
    const pid_t child = fork();
    if (child == 0) {
      fault = Fault::kKill;
      calls_left = calls;
      save(step);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) << status;
    return status == 0;
  }

  // As a program that starts again would find it. -1 for a mixture.
  int restored_step() const {
    const Graph graph;
    const Model model = import_model(graph, at("run"));
    Session session(graph, {.threads = 1});
    model.restore(session);
    const float step = session.read(graph.global_variables().at(0)).values<float>()[0];
    for (const Variable& variable : graph.global_variables()) {
      if (session.read(variable) != Tensor::full({kElements}, step)) return -1;
    }
    return static_cast<int>(step);
  }

  void start_again() const {
    std::filesystem::remove_all(at("run"));
    save(1);
  }

 private:
  Graph graph_;
};

using testing::AnyOf;

// The second kill meets whatever the first has left.
TEST_P(SaveFaults, TwoKillsAtAnyPointsLeaveAWholeCheckpoint) {
  int first = 0;
  for (bool ended = false; !ended; ++first) {
    for (int second = first % 3; second < 33; second += 3) {
      SCOPED_TRACE(testing::Message() << "killed at calls " << first << " and " << second);
      start_again();
      ended = save_until_killed(2, first);
      const int step = restored_step();
      ASSERT_THAT(step, AnyOf(ended ? 2 : 1, 2));
      const bool ended_again = save_until_killed(3, second);
      ASSERT_THAT(restored_step(), AnyOf(ended_again ? 3 : step, 3));
      save(4);
      ASSERT_EQ(restored_step(), 4);
    }
  }
  EXPECT_GT(first, 15);
}

TEST_P(SaveFaults, AFullDiskAtAnyPointLeavesAWholeCheckpoint) {
  int calls = 0;
  for (bool saved = false; !saved; ++calls) {
    SCOPED_TRACE(calls);
    start_again();
    fault = Fault::kFullDisk;
    calls_left = calls;
    std::string message;
    try {
      save(2);
      saved = true;
    } catch (const ResourceExhaustedError& error) {
      message = error.what();
    }
    calls_left = -1;
    if (!saved) {
      ASSERT_THAT(message, testing::ContainsRegex("run/.*No space left"));
    }
    ASSERT_THAT(restored_step(), AnyOf(saved ? 2 : 1, 2));
    save(3);
    ASSERT_EQ(restored_step(), 3);
  }
  EXPECT_GT(calls, 15);
}

TEST_P(SaveFaults, AFailedSyncOrLockIsReported) {
  for (const auto& [error, action] : {std::pair(&file_sync_error, "cannot write the file"),
                                      {&folder_sync_error, "cannot sync the folder"},
                                      {&lock_error, "cannot lock the folder"}}) {
    start_again();
    *error = EIO;
    EXPECT_ERROR(DataLossError, save(2), "/run", action, "Input/output error");
    *error = 0;
    EXPECT_EQ(restored_step(), 1);
  }
  lock_error = ENOLCK;
  EXPECT_ERROR(Error, restored_step(), "/run", "cannot lock the folder");
  lock_error = 0;
}

TEST_P(SaveFaults, AFileSystemWithNoSyncOrLockIsNoError) {
  for (const int error : {EINVAL, ENOSYS, ENOTSUP}) {
    start_again();
    file_sync_error = folder_sync_error = lock_error = error;
    EXPECT_NO_THROW(save(2));
    EXPECT_EQ(restored_step(), 2);
    file_sync_error = folder_sync_error = lock_error = 0;
  }
}

// A kill leaves the pending files as they were at that moment.
TEST_P(SaveFaults, APrivateCheckpointIsPrivateAtEveryPoint) {
  namespace fs = std::filesystem;
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  int calls = 0;
  for (bool ended = false; !ended; ++calls) {
    start_again();
    for (const auto& entry : fs::directory_iterator(at("run"))) fs::permissions(entry, kPrivate);
    ended = save_until_killed(1, calls);
    for (const auto& entry : fs::directory_iterator(at("run"))) {
      ASSERT_EQ(entry.status().permissions(), kPrivate) << entry << " at call " << calls;
    }
  }
  EXPECT_GT(calls, 15);
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutSteps, SaveFaults, testing::Bool());

}  // namespace
}  // namespace kiln::test
