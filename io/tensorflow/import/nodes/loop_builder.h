// Building a While from a file's loop, in either of TensorFlow's forms.
#pragma once

#include <span>
#include <vector>

#include "io/tensorflow/import/nodes/node_adder.h"

namespace kiln::io {

struct LoopValue {
  Edge initial;
  Shape shape = Shape::unknown();  // What the file says that it keeps.
  // The body gives it back unchanged. It is then no parameter: the regions use `initial` itself, so
  // a variable stays a variable and weights are packed once.
  bool is_invariant = false;
};

// What a region computes from the loop's values.
struct RegionResults {
  std::vector<Edge> results;
  std::vector<const Node*> effects{};
};
using AddRegion = FunctionRef<RegionResults(std::span<const Edge> values)>;

struct AddedLoop {
  const Node* node = nullptr;
  std::vector<Edge> last_values;  // An invariant one does not wait for `node`.
};

// `add_body` gives a result for every value; those of invariant ones are ignored.
AddedLoop add_loop_node(NodeAdder& adder, const Site& site, const std::vector<LoopValue>& values,
                        AddRegion add_condition, AddRegion add_body);

// A bool from a scalar of any dtype, as TensorFlow's If and While take it.
Edge as_predicate(NodeAdder& adder, const Site& site, Edge edge);

}  // namespace kiln::io
