// What a graph repeats, by name. This describes a graph; leaks.h judges it.
//
// TensorFlow makes a name unique with a suffix, so a line that runs in a loop leaves a trail:
//
//     ArgMax/dimension   ArgMax   ArgMax_1/dimension   ArgMax_1   ArgMax_2/dimension   ArgMax_2
//
// Names form a tree of scopes. Siblings in it that differ only in a suffix are a "family", and each
// is a "member", with all the nodes under it: here one family of three members and six nodes. A
// deep model's layers are a family too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "node_table.h"

namespace kiln::cli {

struct Size {
  std::int64_t nodes = 0;
  std::int64_t bytes = 0;  // In Kiln's memory.

  void add(const Node& node) {
    ++nodes;
    bytes += node.bytes;
  }
};

// The size of the nodes that have something in common, such as an op or a scope.
struct NamedSize {
  std::string name;
  Size size;
};

// Puts the most nodes first, and equal counts in the order of their names.
void sort_by_nodes(std::vector<NamedSize>& sizes);

struct Family {
  std::string_view first{};  // The lowest and the highest member. They point into nodes' names.
  std::string_view last{};
  std::int64_t members = 0;
  std::int64_t unused = 0;  // The members that nothing outside them consumes.
  Size size{};
  std::int64_t leaked_nodes = 0;

  bool likely_leak() const { return 2 * leaked_nodes > size.nodes; }
};

// The families that are large or mostly leaked; those first, then by bytes. `is_leaked` is by a
// node's position.
std::vector<Family> find_families(const Nodes& nodes, const std::vector<bool>& is_leaked);

// How many times the graph seems to hold one model; 1 for an ordinary graph.
std::int64_t count_copies(const Nodes& nodes);

// The scope of each saver with the size of its nodes, in the order of sort_by_nodes().
std::vector<NamedSize> find_savers(const Nodes& nodes);

// "scope_2/add_17" gives "scope/add".
std::string without_suffixes(std::string_view name);

}  // namespace kiln::cli
