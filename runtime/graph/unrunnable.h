// Imported nodes that load and export again, but fail any run that needs them.
#pragma once

#include <string>

#include "runtime/graph/node.h"

namespace kiln {

// The OpDef::data of such a node.
struct Unrunnable {
  // For an op that Kiln has, but not in this form: "on string tensors".
  std::string reason{};
  // Set if the node itself is at fault, as with shapes that do not fit: what its shape rule said.
  std::string fault{};
};

inline const Unrunnable& why_unrunnable(const Node& node) {
  return std::any_cast<const Unrunnable&>(node.op->data);
}

}  // namespace kiln
