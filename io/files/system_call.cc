#include "io/files/system_call.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>
#include <string>
#include <system_error>

namespace kiln::io {

void throw_system_error(std::string_view action, int code) {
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

bool means_unsupported(int code) { return code == EINVAL || code == ENOSYS || code == ENOTSUP; }

int try_open(const Path& path, int flags, mode_t mode) {
  return uninterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, mode); });
}

int open_file(const Path& path, int flags, std::string_view action, mode_t mode) {
  const int descriptor = try_open(path, flags, mode);
  if (descriptor < 0) throw_system_error(action);
  return descriptor;
}

Path free_name_beside(const Path& path) {
  return with_suffix(path, cat(".tmp", std::random_device()()));
}

void sync_to_disk(const Descriptor& descriptor, std::string_view action) {
  const bool synced = uninterrupted([&] { return ::fsync(descriptor.get()); }) == 0;
  if (!synced && !means_unsupported(errno)) throw_system_error(action);
}

}  // namespace kiln::io
