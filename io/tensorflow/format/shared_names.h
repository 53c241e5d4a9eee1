// The attribute "shared_name", by which several nodes of a file stand for one variable or table.
#pragma once

#include <string>
#include <string_view>

#include "runtime/base/hash_table.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// A key that is equal for two variable nodes exactly if TensorFlow takes them for one variable.
// Empty for an anonymous variable, which is never shared. A table counts as a variable.
std::string variable_key(const OpDef& op, const Attrs& attrs, std::string_view node_name);

// The shared names of one import. Two imports never share a variable, even if they are of one file.
class SharedNames {
 public:
  // The first node with this variable_key(); null until it is set.
  const Node*& variable(const std::string& key) { return variables_[key]; }
  // If the first node with a shared name had to be renamed, all get its new name. An export then
  // keeps them together, and apart from those of another import.
  void rename(Attrs& attrs, std::string_view name_in_file, const std::string& name);

 private:
  HashMap<std::string, const Node*> variables_;
  HashMap<std::string, std::string> names_;
};

// The pieces that extend_graph() adds are one graph to TensorFlow, so they do share variables. The
// graph keeps each key on its own, and so a piece costs no more for those before it.
const Node* variable_of_pieces(const GraphStore& store, const std::string& key);
void share_with_later_pieces(Change& change, const std::string& key, const Node& variable);

}  // namespace kiln::io
