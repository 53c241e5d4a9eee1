// Node names: finding a node by its name, checking a new one, and suggesting a near one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

// The names in one store. The table holds pointers to the nodes, and no copy of their names.
class NameTable {
 public:
  const Node* find(std::string_view name) const;
  void insert(const Node* node) { nodes_.insert(node); }
  void erase(const Node* node);

  HashSet<std::string> scopes;  // The names that name scopes have taken.
  // For a name that was asked for twice, the last suffix given, so the next is found at once.
  HashMap<std::string, std::size_t> last_suffix;

 private:
  static std::string_view name_of(std::string_view name) { return name; }
  static std::string_view name_of(const Node* node) { return node->name; }
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const auto& key) const {
      return absl::Hash<std::string_view>()(name_of(key));
    }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const { return name_of(a) == name_of(b); }
  };

  HashSet<const Node*, Hash, Equal> nodes_;
};

// Throws InvalidArgumentError for a name that TensorFlow would refuse.
void check_name(std::string_view name);

// " Did you mean 'a' or 'b'?", with `suffix` after each name, or nothing if no node's name is near.
// For "logit", both "logits" and "import/logit" are near.
std::string suggest_names(std::string_view name, const std::vector<const Node*>& nodes,
                          std::string_view suffix);

}  // namespace kiln
