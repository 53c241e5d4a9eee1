// What one run asks of its branches and loops: which of their outputs, writes and tapes it needs.
#pragma once

#include <memory>
#include <optional>

#include "runtime/base/flat_map.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/region.h"

namespace kiln {

class RegionDuties {
 public:
  explicit RegionDuties(const PrunedGraph& graph);

  // The variables that the run writes, inside regions or outside.
  const HashSet<const Node*>& written() const { return written_; }
  // Whether the node is a branch or a loop that leaves this output out.
  bool leaves_out(const Node& node, int output) const;
  // A branch's or a loop's attributes for this run, if they are not the node's own.
  std::optional<Attrs> attrs_of(const Node& node) const;
  // A tape's place among its owner's results.
  std::size_t index_of(const Node& tape) const { return tape_index_.find(&tape)->second; }

 private:
  void find_written_variables();
  void find_tapes();

  const PrunedGraph& graph_;
  HashSet<const Node*> written_;
  HashMap<const Node*, std::shared_ptr<TapedEdges>> taped_;  // By owner.
  FlatMap<const Node*, std::size_t> tape_index_;
};

}  // namespace kiln
