// Printing a Location.
#include "kiln/location.h"

#include <ostream>
#include <string_view>

namespace kiln {

std::string Location::to_string() const {
  const std::string_view path = file != nullptr ? file : "";
  if (path.empty()) return "an unknown line";
  return std::string(path.substr(path.find_last_of("/\\") + 1)) + ":" + std::to_string(line);
}

std::ostream& operator<<(std::ostream& out, const Location& location) {
  return out << location.to_string();
}

}  // namespace kiln
