// The attribute that tells a kernel its node's name, which TensorSummary puts in its result.
#pragma once

#include <string>

#include "runtime/op/attrs.h"

namespace kiln::io {

struct NodeName : AttrObject {
  static constexpr const char* kAttr = "_kiln_node_name";

  explicit NodeName(std::string_view node) : name(node) {}
  std::size_t bytes() const override { return sizeof(NodeName) + name.size(); }
  std::string describe() const override { return name; }

  std::string name;
};

}  // namespace kiln::io
