// Accounting for a graph's growth by source line, and by the calls that led to each line.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "kiln/growth.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

// Totals of some nodes.
struct GrowthTally {
  void add(const Node& node);
  void add(const GrowthTally& other);
  // Such as "Const, Sum".
  std::string most_frequent_ops() const;

  std::size_t nodes = 0;
  std::size_t bytes = 0;
  HashMap<std::string, std::size_t> ops;
};

// "1 node", "2 nodes".
std::string count_nodes(std::size_t count);

// Totals the nodes by the line that built them, with the most bytes first.
GrowthReport report_on(const std::vector<const Node*>& nodes);
std::string to_string(const GrowthReport& report);

}  // namespace kiln
