#include "io/files/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferBytes = std::size_t{1} << 16;

[[noreturn]] void throw_system_error(std::string_view action, int code = errno) {
  const std::string message = cat("cannot ", action, ": ", std::generic_category().message(code));
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      throw NotFoundError(message);
    case EACCES:
    case EPERM:
    case EROFS:
      throw PermissionDeniedError(message);
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      throw ResourceExhaustedError(message);
    case EIO:
      throw DataLossError(message);
    default:
      throw InvalidArgumentError(message);
  }
}

// Calls again for as long as a signal interrupts.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int try_open(const Path& path, int flags) {
  return uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

int open_file(const Path& path, int flags, std::string_view action) {
  const int descriptor = try_open(path, flags);
  if (descriptor < 0) throw_system_error(action);
  return descriptor;
}

struct stat status_of(const Descriptor& descriptor) {
  struct stat status = {};
  if (::fstat(descriptor.get(), &status) != 0) throw_system_error("read the file");
  require(!S_ISDIR(status.st_mode), "this is a folder, where a file is needed");
  return status;
}

void write_all(const Descriptor& descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count =
        uninterrupted([&] { return ::write(descriptor.get(), bytes.data(), bytes.size()); });
    if (count < 0) throw_system_error("write the file");
    bytes.remove_prefix(count);
  }
}

void check_file_size(std::uint64_t bytes) {
  if (bytes > kMaxFileBytes) throw ResourceExhaustedError("the file is past the limit of 2 GiB");
}

// Replacing a link would leave the file that it points at as it was.
Path link_target(const Path& path) {
  std::error_code error;
  if (!fs::is_symlink(path, error) || !is_file(path)) return path;
  Path target = fs::canonical(path, error);
  return error ? path : target;
}

Path temporary_beside(const Path& path) {
  std::error_code error;
  if (fs::exists(path, error) && !is_file(path)) return {};
  return with_suffix(path, cat(".tmp", std::random_device()()));
}

}  // namespace

std::string quote(std::string_view name) {
  constexpr std::size_t kLongest = 300;
  return cat("'", printable(name.substr(0, kLongest)), name.size() > kLongest ? "...'" : "'");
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
  const Descriptor descriptor(try_open(folder, O_RDONLY | O_DIRECTORY));
  if (descriptor.get() >= 0) ::fsync(descriptor.get());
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

OutputFile::OutputFile(const Path& path)
    : descriptor_(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, "create the file")) {}

void OutputFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() > kBufferBytes) {
    write_all(descriptor_, bytes);
  } else {
    buffer_ += bytes;
  }
  size_ += bytes.size();
}

void OutputFile::flush() {
  write_all(descriptor_, buffer_);
  buffer_.clear();
}

void OutputFile::finish() {
  flush();
  const bool synced = uninterrupted([&] { return ::fsync(descriptor_.get()); }) == 0;
  if (!synced && errno != EINVAL && errno != ENOTSUP) throw_system_error("write the file");
}

AtomicFile::AtomicFile(const Path& path)
    : path_(link_target(path)),
      temporary_(temporary_beside(path_)),
      out_(temporary_.empty() ? path_ : temporary_) {}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) remove_file(temporary_);
}

void AtomicFile::commit() {
  out_.finish();
  if (temporary_.empty()) return;
  std::error_code error;
  const fs::file_status replaced = fs::status(path_, error);
  if (!error) fs::permissions(temporary_, replaced.permissions(), error);
  rename_durably(temporary_, path_);
  temporary_.clear();
}

void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.out().write(bytes);
  file.commit();
}

FolderLock::FolderLock(const Path& folder, Mode mode)
    : descriptor_(try_open(folder, O_RDONLY | O_DIRECTORY)) {
  if (descriptor_.get() < 0) return;
  uninterrupted(
      [&] { return ::flock(descriptor_.get(), mode == Mode::kRead ? LOCK_SH : LOCK_EX); });
}

}  // namespace kiln::io
