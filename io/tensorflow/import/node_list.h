// The nodes of a file's graph or of one of its functions, made ready to be added.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "io/tensorflow/import/nodes/node_adder.h"
#include "io/tensorflow/import/nodes/unsupported_outputs.h"
#include "io/tensorflow/import/structure/structured_graph.h"

namespace kiln::io {

class NodeList {
 public:
  // `implied_bytes` counts, over the whole file, what the constants take beyond their messages.
  NodeList(NodeDefs& defs, const NodeAdder& adder, const Bindings& bindings,
           std::uint64_t& implied_bytes);

  int size() const { return defs_.size(); }
  const tf::NodeDef& def(int place) const { return defs_[place]; }
  const SortedNodes& sorted() const { return sorted_; }
  // Null if the nodes have none of TensorFlow 1's control flow.
  const StructuredGraph* structure() const { return structure_ ? &*structure_ : nullptr; }

  // Converted once, so that all the calls of a function share its constants.
  const Attrs& attrs(int place);
  // Gives Const nodes the values that their messages lack.
  void add_weights(const Weights& weights);
  // Frees the attributes of a node that will not be added again.
  void release(int place);
  // Says that the list's function returns this output.
  void note_result(int place, const OutputUse& use) { results_.emplace_back(place, use); }
  // The outputs of a node that Kiln cannot run; see unsupported_outputs.h.
  std::vector<TensorInfo> guess_outputs(int place);

 private:
  void collect_uses();

  NodeDefs& defs_;
  const NodeAdder& adder_;
  SortedNodes sorted_;
  std::optional<StructuredGraph> structure_;
  std::vector<std::optional<Attrs>> attrs_;
  std::vector<std::pair<int, OutputUse>> results_;
  std::vector<absl::InlinedVector<OutputUse, 2>> uses_;  // Filled when first needed.
};

}  // namespace kiln::io
