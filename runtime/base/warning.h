// Where a warning goes when the caller has given no handler for it.
#pragma once

#include <string>

namespace kiln {

// Writes "kiln: warning: MESSAGE" to standard error in one call, so that threads do not mix lines.
void print_warning(const std::string& message);

}  // namespace kiln
