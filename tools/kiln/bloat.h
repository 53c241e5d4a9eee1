// Finding, from names and edges alone, what a program added to its graph again and again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln::cli {

using Nodes = std::vector<const Node*>;

struct Size {
  std::int64_t nodes = 0;
  std::int64_t bytes = 0;  // In Kiln's memory.

  void add(const Node& node) {
    ++nodes;
    bytes += static_cast<std::int64_t>(node.bytes);
  }
};

// The nodes or scopes whose names differ only in a suffix: add, add_1, add_2.
struct Family {
  std::string first;
  std::string last;
  std::int64_t members = 0;
  std::int64_t unused = 0;  // The members that nothing outside them consumes.
  Size size;
  bool likely_leak = false;
};

// The families that are large or look like leaks; leaks first, then by bytes.
std::vector<Family> find_families(const Nodes& nodes);

// How many times the graph seems to hold one model; 1 for an ordinary graph.
std::int64_t count_copies(const Nodes& nodes);

// The nodes of each saver, by its scope.
std::map<std::string, Size, std::less<>> find_savers(const Nodes& nodes);

// "scope_2/add_17" gives "scope/add".
std::string without_suffixes(std::string_view name);
// "a/b/c" gives "a/b"; a name in no scope gives nothing.
std::string_view scope_of(std::string_view name);

}  // namespace kiln::cli
