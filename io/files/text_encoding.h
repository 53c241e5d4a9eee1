// The encodings in which editors save text.
#pragma once

#include <string>

namespace kiln::io {

// Turns text that begins with a byte order mark into UTF-8 without one. Leaves other bytes alone.
void normalize_text(std::string& bytes);

}  // namespace kiln::io
