#include "io/files/permissions.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__linux__)
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

#include <string>

#include "io/files/system_call.h"

namespace kiln::io {
namespace {

constexpr std::string_view kKeepPermissions = "keep the file's permissions";

#if defined(__linux__)
constexpr const char* kAccessList = "system.posix_acl_access";

// Empty if the file has none.
std::string access_list_of(const Path& path) {
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(path.c_str(), kAccessList, list.data(), list.size());
  if (size < 0 && errno != ENODATA && !means_unsupported(errno)) {
    throw_system_error(kKeepPermissions);
  }
  list.resize(size < 0 ? 0 : size);
  return list;
}

// An empty list removes the one that the file has inherited from its folder.
bool set_access_list(const Descriptor& file, const std::string& list) {
  if (!list.empty()) return ::fsetxattr(file.get(), kAccessList, list.data(), list.size(), 0) == 0;
  return ::fremovexattr(file.get(), kAccessList) == 0 || errno == ENODATA ||
         means_unsupported(errno);
}
#else
std::string access_list_of(const Path& /*path*/) { return {}; }
bool set_access_list(const Descriptor& /*file*/, const std::string& /*list*/) { return true; }
#endif

// The mode for a file that could not keep its group. Some users then move between "group" and
// "others", so both classes get only the rights that both had.
mode_t for_another_group(mode_t mode) {
  const mode_t common = mode & (mode >> 3) & S_IRWXO;
  return (mode & S_IRWXU) | (common << 3) | common;
}

// The group comes first, since the list and the mode grant rights to it. The owner comes last,
// since only the owner may set the others.
void copy_permissions(const Path& from, const struct stat& status, const Descriptor& to) {
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  constexpr auto kSameGroup = static_cast<gid_t>(-1);
  const std::string list = access_list_of(from);
  mode_t mode = status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  const bool has_group = ::fchown(to.get(), kSameOwner, status.st_gid) == 0;
  if (!has_group) mode = for_another_group(mode);
  const bool has_list = (has_group || list.empty()) && set_access_list(to, list);
  // The mode alone would let in users whom the list keeps out.
  if (!has_list) mode &= S_IRWXU;
  // EPERM comes from file systems such as FAT, where all files have the mode of the mount.
  if (::fchmod(to.get(), mode) != 0 && errno != EPERM && !means_unsupported(errno)) {
    throw_system_error(kKeepPermissions);
  }
  // Only a privileged process may give a file away. EINVAL: the owner is outside the container.
  if (status.st_uid != ::geteuid() && ::fchown(to.get(), status.st_uid, kSameGroup) != 0 &&
      errno != EPERM && errno != EACCES && !means_unsupported(errno)) {
    throw_system_error(kKeepPermissions);
  }
}

}  // namespace

Descriptor create_like(const Path& path, const Path& replaced) {
  struct stat status = {};
  const bool replaces = ::stat(replaced.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  Descriptor file(open_file(path, O_WRONLY | O_CREAT | O_EXCL, "create the file",
                            replaces ? status.st_mode & S_IRWXU : kNewFileMode));
  try {
    if (replaces) copy_permissions(replaced, status, file);
  } catch (...) {
    remove_file(path);
    throw;
  }
  return file;
}

}  // namespace kiln::io
