// Expanding gzip files and zlib streams, with zlib.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kiln::io {

struct Compressed {
  bool is_gzip = true;         // Otherwise it has zlib's own header.
  bool may_end_early = false;  // Whether a stream that is cut short gives what it has.
};

// Neither format states its whole size, so this expands the data to count it. Throws
// ResourceExhaustedError past kMaxFileBytes.
std::size_t expanded_size(std::string_view compressed, Compressed form);
// `out` must have room for expanded_size() bytes.
void expand(std::string_view compressed, Compressed form, char* out);

// Expands all the members of a gzip file, up to kMaxFileBytes.
std::string gunzip(std::string_view compressed);

}  // namespace kiln::io
