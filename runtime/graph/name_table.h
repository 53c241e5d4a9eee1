// Node names: finding a node by its name, checking a new one, and suggesting a near one.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

// The names in one store. The table holds the nodes' ids, and no copy of their names.
class NameTable {
 public:
  explicit NameTable(const std::deque<Node>& nodes) : nodes_(nodes) {}

  const Node* find(std::string_view name) const;
  // No other node in the table may have its name.
  void insert(const Node* node);
  void erase(const Node* node);

  HashSet<std::string> scopes;  // The names that name scopes have taken.
  // For a name that was asked for twice, the last suffix given, so the next is found at once.
  HashMap<std::string, std::size_t> last_suffix;

 private:
  // With its hash at hand, the table grows without reading any node.
  struct Entry {
    std::uint32_t id;
    std::uint32_t hash;
  };
  struct Wanted {
    std::string_view name;
    std::uint32_t hash;
    const std::deque<Node>* nodes;
  };
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const Wanted& wanted) const { return wanted.hash; }
    std::size_t operator()(const Entry& entry) const { return entry.hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Entry& a, const Entry& b) const { return a.id == b.id; }
    bool operator()(const Entry& entry, const Wanted& wanted) const {
      return entry.hash == wanted.hash && (*wanted.nodes)[entry.id].name == wanted.name;
    }
  };

  const std::deque<Node>& nodes_;
  absl::flat_hash_set<Entry, Hash, Equal> entries_;
};

// Throws InvalidArgumentError for a name that TensorFlow would refuse.
void check_name(std::string_view name);

// " Did you mean 'a' or 'b'?", with `suffix` after each name, or nothing if no node's name is near.
// For "logit", both "logits" and "import/logit" are near.
std::string suggest_names(std::string_view name, const std::vector<const Node*>& nodes,
                          std::string_view suffix);
// The same among any names.
std::string suggest_names(std::string_view name, const std::vector<std::string_view>& names,
                          std::string_view suffix = "");

}  // namespace kiln
