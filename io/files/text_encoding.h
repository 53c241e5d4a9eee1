// The encodings in which editors save text.
#pragma once

#include <span>
#include <string>

namespace kiln::io {

// Turns text that begins with a byte order mark into UTF-8 without one. Leaves other bytes alone.
void normalize_text(std::string& bytes);

// Converts each from little-endian UTF-32. Throws DataLossError for what is no character.
void utf32_to_utf8(std::span<std::string> texts);

}  // namespace kiln::io
