// Tells a leak from a model that is built in stages: only a leak adds nodes from the same line,
// through the same calls, between many different runs. `session.run(x + 1)` in a loop does so
// before each run, and is reported at the eighth time. A line that adds a thousand nodes before one
// run counts once, and a helper that is called from several lines counts for each of them apart.
//
// The watch belongs to the graph, so making a new session for each run does not hide a leak.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/growth.h"
#include "runtime/graph/origin.h"

namespace kiln {

class GrowthWatch {
 public:
  static constexpr std::size_t kGrowthsBeforeWarning = 8;

  explicit GrowthWatch(std::size_t nodes) : nodes_seen_(nodes) {}

  std::size_t nodes_seen() const { return nodes_seen_; }
  // Takes the nodes that were added since the last run, and returns the warnings that are now due:
  // at most one for a line, ever.
  std::vector<std::string> note_run(const std::vector<const Node*>& added, bool in_scratch);

 private:
  // What some calls of a line have added.
  struct History {
    void add(const History& other);

    std::set<std::size_t> runs;  // Those before which they added nodes.
    GrowthTally tally;
    Intent intent = Intent::kSetting;
  };
  using OriginHistories = std::vector<std::pair<const Origin*, History>>;
  struct PathHistory {
    CallPath path;
    History history;
  };
  struct Line {
    std::size_t growths = 0;
    std::size_t last_run = 0;
    bool warned = false;
    // Finding an origin's callers is slow, so it waits until the line has grown often enough. The
    // origins are copies, since a run may come inside a change that is then undone.
    std::vector<std::pair<Origin, History>> unsorted;
    HashMap<std::string, PathHistory> paths;  // By key_of().
  };

  static OriginHistories by_origin(const std::vector<const Node*>& nodes);
  // Moves the line's unsorted growth to its paths, and returns those that leak, the largest first.
  static std::vector<const PathHistory*> find_leaks(Line& line);
  static std::string warning_for(Location where, const std::vector<const PathHistory*>& leaks,
                                 bool in_scratch);

  std::size_t nodes_seen_;
  std::size_t runs_ = 0;  // Counts only those that came after some growth.
  HashMap<std::pair<std::string, int>, Line> lines_;
};

}  // namespace kiln
