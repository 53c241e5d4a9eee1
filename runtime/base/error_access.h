// What the library notes in an Error beside its message.
#pragma once

#include "kiln/error.h"

namespace kiln {

struct ErrorAccess {
  // Whether the message already names the node at fault.
  static bool& names_node(Error& error) { return error.names_node_; }
};

}  // namespace kiln
