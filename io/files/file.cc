#include "io/files/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "io/files/system_call.h"

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

struct stat status_of(const Descriptor& descriptor) {
  struct stat status = {};
  if (::fstat(descriptor.get(), &status) != 0) throw_system_error("read the file");
  require(!S_ISDIR(status.st_mode), "this is a folder, where a file is needed");
  return status;
}

void check_file_size(std::uint64_t bytes) {
  if (bytes > kMaxFileBytes) throw ResourceExhaustedError("the file is past the limit of 2 GiB");
}

// Returns -1 for a folder that this process may use but not list. Such a folder can be neither
// synced nor locked.
int open_folder(const Path& folder, std::string_view action) {
  const int descriptor = try_open(folder, O_RDONLY | O_DIRECTORY);
  if (descriptor < 0 && errno != EACCES) throw_system_error(action);
  return descriptor;
}

}  // namespace

std::string quote(std::string_view name) {
  constexpr std::size_t kLongest = 300;
  return cat("'", printable(name.substr(0, kLongest)), name.size() > kLongest ? "...'" : "'");
}

void throw_damaged(std::string_view cause) {
  throw DataLossError(cat("the file is truncated or damaged: ", cause));
}

bool is_file(const Path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool is_folder(const Path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

void remove_file(const Path& path) { ::unlink(path.c_str()); }

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

Path with_suffix(Path path, std::string_view suffix) {
  path += suffix;
  return path;
}

void make_folders(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_system_error("make the folder", error.value());
}

void sync_folder(const Path& folder) {
  const Descriptor descriptor(open_folder(folder, "sync the folder"));
  if (descriptor.get() >= 0) sync_to_disk(descriptor, "sync the folder");
}

void rename_durably(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw_system_error("put the file in place");
  sync_folder(folder_of(to));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

InputFile::InputFile(const Path& path)
    : descriptor_(open_file(path, O_RDONLY | O_NONBLOCK, "open the file")) {
  const struct stat status = status_of(descriptor_);
  require(S_ISREG(status.st_mode), "this is not a regular file");
  size_ = status.st_size;
}

void InputFile::require_range(std::uint64_t offset, std::uint64_t count) const {
  require_intact(offset <= size_ && count <= size_ - offset, "it has ", size_,
                 " bytes, and should have ", count, " from offset ", offset);
}

void InputFile::read(std::uint64_t offset, std::size_t count, void* out) const {
  require_range(offset, count);
  for (std::size_t done = 0; done < count;) {
    const auto got = uninterrupted([&] {
      return ::pread(descriptor_.get(), static_cast<char*>(out) + done, count - done,
                     static_cast<off_t>(offset + done));
    });
    if (got < 0) throw_system_error("read the file");
    require_intact(got > 0, "it shrank while it was being read");
    done += got;
  }
}

std::string read_file(const Path& path) {
  const Descriptor descriptor(open_file(path, O_RDONLY, "open the file"));
  const auto expected = static_cast<std::uint64_t>(status_of(descriptor).st_size);
  check_file_size(expected);
  std::string bytes;
  bytes.reserve(expected);
  std::string chunk(kBufferBytes, '\0');
  while (true) {
    const auto got =
        uninterrupted([&] { return ::read(descriptor.get(), chunk.data(), chunk.size()); });
    if (got < 0) throw_system_error("read the file");
    if (got == 0) return bytes;
    check_file_size(bytes.size() + got);
    bytes.append(chunk, 0, got);
  }
}

FolderLock::FolderLock(const Path& folder, Mode mode)
    : descriptor_(about_file(folder, [&] { return open_folder(folder, "lock the folder"); })) {
  if (descriptor_.get() < 0) return;
  const int operation = mode == Mode::kRead ? LOCK_SH : LOCK_EX;
  about_file(folder, [&] {
    const bool locked = uninterrupted([&] { return ::flock(descriptor_.get(), operation); }) == 0;
    if (!locked && !means_unsupported(errno)) throw_system_error("lock the folder");
  });
}

// Closing is not enough: a child that was forked meanwhile shares the descriptor, and its lock.
FolderLock::~FolderLock() {
  if (descriptor_.get() >= 0) ::flock(descriptor_.get(), LOCK_UN);
}

}  // namespace kiln::io
