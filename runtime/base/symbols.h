// Names and lines for the addresses of this process's code.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/growth.h"

namespace kiln {

// For each return address, the calls that it stands for: more than one where functions were
// inlined, the innermost first. It has none for the system's C and C++ libraries. New addresses
// take milliseconds, so ask for many at once; the answers are kept.
std::vector<std::vector<Caller>> look_up_calls(std::span<const std::uintptr_t> addresses);

// "ns::Net::step" for the symbol of `float ns::Net<int>::step(int) const`.
std::string short_function_name(const std::string& symbol);

inline std::string_view without_folders(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace kiln
