// Making a file that is to replace another, with the other's permissions.
#pragma once

#include "io/files/file.h"

namespace kiln::io {

// Creates `path`, which must not exist, for writing. If `replaced` is a file, the new one has its
// mode and access control list, and its owner and group as far as the process may set them. At no
// moment can anyone open it who could not open `replaced`, other than this process's user.
Descriptor create_like(const Path& path, const Path& replaced);

}  // namespace kiln::io
