#include "runtime/base/warning.h"

#include <cstdio>

namespace kiln {

void print_warning(const std::string& message) {
  std::fputs(("kiln: warning: " + message + "\n").c_str(), stderr);
}

}  // namespace kiln
