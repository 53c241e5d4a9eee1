// Accounting for a graph's growth by source line.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "kiln/growth.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

// Totals the nodes by the line that built them, with the most bytes first.
GrowthReport report_on(const std::vector<const Node*>& nodes);
std::string to_string(const GrowthReport& report);

// Tells a leak from a model that is built in stages: only a leak adds nodes from the same line
// between many different runs. `session.run(x + 1)` in a loop does so before each run, and is
// reported at the eighth time. A line that adds a thousand nodes before one run counts once.
//
// The watch belongs to the graph, so making a new session for each run does not hide a leak.
class GrowthWatch {
 public:
  static constexpr std::size_t kGrowthsBeforeWarning = 8;

  explicit GrowthWatch(std::size_t nodes) : nodes_seen_(nodes) {}

  std::size_t nodes_seen() const { return nodes_seen_; }
  // Takes the nodes that were added since the last run, and returns the warnings that are now due.
  std::vector<std::string> note_run(const std::vector<const Node*>& added, bool in_scratch);

 private:
  struct History {
    std::size_t growths = 0;
    std::size_t nodes = 0;
    std::size_t bytes = 0;
  };

  std::size_t nodes_seen_;
  HashMap<std::pair<std::string, int>, History> lines_;
};

}  // namespace kiln
