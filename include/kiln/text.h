/// \file
/// Names and sizes, as Kiln's own messages and reports print them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace kiln {

/// `text` with each control character and each byte of broken UTF-8 as an escape, such as `\x1b`.
/// A name from a model file may hold anything, so pass it through this on its way to a terminal.
std::string printable(std::string_view text);

/// A size in binary units, such as "12 B" or "1.5 MiB".
std::string format_bytes(std::size_t bytes);

}  // namespace kiln

#pragma GCC visibility pop
