// Reading gzip files, with zlib.
#pragma once

#include <string>
#include <string_view>

namespace kiln::io {

// Expands all the members of a gzip file, up to kMaxFileBytes.
std::string gunzip(std::string_view compressed);

}  // namespace kiln::io
