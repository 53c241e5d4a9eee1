// Calling the operating system, and turning its errors into Kiln's.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <string_view>

#include "io/files/file.h"

namespace kiln::io {

// How much is read or written in one call, when the caller's pieces are smaller.
inline constexpr std::size_t kBufferBytes = std::size_t{1} << 16;
// The mode of a new file, before the umask.
inline constexpr mode_t kNewFileMode = 0666;

// Says "cannot ACTION" and the cause, in the class of error that fits `code`.
[[noreturn]] void throw_system_error(std::string_view action, int code = errno);

// Whether `code` says that the file, or its file system, has no such call.
bool means_unsupported(int code);

// Calls again for as long as a signal interrupts.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// Returns -1, and sets errno, on failure.
int try_open(const Path& path, int flags, mode_t mode = kNewFileMode);
int open_file(const Path& path, int flags, std::string_view action, mode_t mode = kNewFileMode);

// A random name in the same folder, so that a rename can put it in `path`'s place.
Path free_name_beside(const Path& path);

// Waits until the disk has the file or folder, where the file system can say.
void sync_to_disk(const Descriptor& descriptor, std::string_view action);

}  // namespace kiln::io
