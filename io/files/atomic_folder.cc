#include "io/files/atomic_folder.h"

#include <fcntl.h>

#include <cstdio>
#include <system_error>

#include "io/files/system_call.h"

namespace kiln::io {
namespace {

// Without a last "/", and past links: replacing a link would leave its folder as it was.
Path folder_to_replace(const Path& path) {
  std::error_code error;
  const Path found =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error) throw_system_error("find the folder", error.value());
  return found.has_filename() ? found : found.parent_path();
}

// Swaps two folders in one step. False if the system cannot.
bool swap_folders([[maybe_unused]] const Path& a, [[maybe_unused]] const Path& b) {
#ifdef RENAME_EXCHANGE
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#else
  return false;
#endif
}

void move_folder(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw_system_error("put the folder in place");
}

}  // namespace

AtomicFolder::AtomicFolder(const Path& path)
    : path_(folder_to_replace(path)), draft_(free_name_beside(path_)) {
  make_folders(folder_of(path_));
  std::error_code error;
  if (is_folder(path_)) {
    std::filesystem::create_directory(draft_, path_, error);  // With the same permissions.
  } else {
    std::filesystem::create_directory(draft_, error);
  }
  if (error) throw_system_error("make the folder", error.value());
}

AtomicFolder::~AtomicFolder() {
  std::error_code error;
  std::filesystem::remove_all(draft_, error);
}

// Afterwards `draft_` names the old folder, if there was one.
void AtomicFolder::commit() {
  sync_folder(draft_);
  if (!is_folder(path_)) {
    move_folder(draft_, path_);
  } else if (!swap_folders(draft_, path_)) {
    const Path aside = free_name_beside(path_);
    move_folder(path_, aside);
    try {
      move_folder(draft_, path_);
    } catch (const Error&) {
      move_folder(aside, path_);
      throw;
    }
    draft_ = aside;
  }
  sync_folder(folder_of(path_));
}

}  // namespace kiln::io
