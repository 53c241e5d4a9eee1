// OutputFile and AtomicFile. A "stream" here is what must be written through and not replaced: a
// device, a FIFO, or a name for an open descriptor, such as /dev/stdout.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <optional>
#include <system_error>
#include <utility>

#include "io/files/file.h"
#include "io/files/permissions.h"
#include "io/files/system_call.h"

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

// Writing to a pipe that has lost its reader raises SIGPIPE, which would kill the host. While this
// lives, the thread gets only the error EPIPE.
class SuppressSigpipe {
 public:
  SuppressSigpipe() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signal_, &saved_mask_);
    was_pending_ = is_pending();
  }
  SuppressSigpipe(const SuppressSigpipe&) = delete;
  SuppressSigpipe& operator=(const SuppressSigpipe&) = delete;
  ~SuppressSigpipe() {
    const timespec no_wait = {};
    if (!was_pending_ && is_pending()) sigtimedwait(&signal_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &saved_mask_, nullptr);
  }

 private:
  static bool is_pending() {
    sigset_t pending = {};
    return sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE) == 1;
  }

  sigset_t signal_ = {};
  sigset_t saved_mask_ = {};
  bool was_pending_ = false;
};

// A descriptor as /dev/fd or /proc names it.
struct NamedDescriptor {
  int number = -1;
  bool is_ours = false;
};

// The descriptor that `path` names, if it names one. This follows links one at a time, because
// resolving them all at once would go past /proc/self/fd/N to the file that is open there.
std::optional<NamedDescriptor> descriptor_named_by(Path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code error;
    const Path folder = fs::weakly_canonical(folder_of(path), error);
    if (folder == "/dev/fd" ||
        (folder.native().starts_with("/proc/") && folder.filename() == "fd")) {
      const std::string name = path.filename();
      int number = -1;
      if (std::from_chars(name.data(), name.data() + name.size(), number).ptr !=
          name.data() + name.size()) {
        return std::nullopt;
      }
      const std::string process = fs::weakly_canonical("/proc/self", error) / "";
      return NamedDescriptor{number, folder == "/dev/fd" || folder.native().starts_with(process)};
    }
    const Path target = fs::read_symlink(path, error);
    if (error) break;
    path = folder / target;
  }
  return std::nullopt;
}

// The file that an atomic write to `path` replaces. Empty if `path` is a stream.
Path file_to_replace(const Path& path) {
  std::error_code error;
  if (descriptor_named_by(path)) return {};
  if (!is_file(path)) return fs::exists(path, error) ? Path() : path;
  if (!fs::is_symlink(path, error)) return path;
  // Replacing a link would leave the file that it points at as it was.
  Path target = fs::canonical(path, error);
  return error ? path : target;
}

Descriptor open_stream(const Path& path) {
  const std::optional<NamedDescriptor> named = descriptor_named_by(path);
  if (!named || !named->is_ours) {
    // The position of another process's descriptor cannot be shared; appending loses nothing.
    return Descriptor(
        open_file(path, O_WRONLY | O_NOCTTY | (named ? O_APPEND : 0), "open the file"));
  }
  // Unlike opening it again, a copy shares the position and O_APPEND, and works for a socket.
  const int copy = ::fcntl(named->number, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) throw_system_error("open the file");
  return Descriptor(copy);
}

}  // namespace

void write_all(const Descriptor& descriptor, std::string_view bytes) {
  const SuppressSigpipe suppress;
  while (!bytes.empty()) {
    const auto count =
        uninterrupted([&] { return ::write(descriptor.get(), bytes.data(), bytes.size()); });
    if (count >= 0) {
      bytes.remove_prefix(count);
      continue;
    }
    // A descriptor that Kiln did not open may be non-blocking.
    pollfd wanted = {.fd = descriptor.get(), .events = POLLOUT, .revents = 0};
    if (errno != EAGAIN || uninterrupted([&] { return ::poll(&wanted, 1, -1); }) < 0) {
      throw_system_error("write the file");
    }
  }
}

OutputFile::OutputFile(const Path& path, const Path& replaced)
    : descriptor_(create_like(path, replaced)) {}

OutputFile::OutputFile(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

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
  sync_to_disk(descriptor_, "write the file");
}

AtomicFile::AtomicFile(const Path& path)
    : path_(file_to_replace(path)),
      temporary_(path_.empty() ? Path() : free_name_beside(path_)),
      out_(path_.empty() ? OutputFile(open_stream(path)) : OutputFile(temporary_, path_)) {}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) remove_file(temporary_);
}

void AtomicFile::commit() {
  out_.finish();
  if (temporary_.empty()) return;
  rename_durably(temporary_, path_);
  temporary_.clear();
}

void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.out().write(bytes);
  file.commit();
}

}  // namespace kiln::io
