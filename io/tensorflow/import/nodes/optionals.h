// TensorFlow 2's optional results of an If or a Case.
//
// A branch wraps in an Optional each tensor that its gradient needs. Kiln passes the tensor itself.
// But the branches share these outputs, so one output may be a float in one branch and an integer
// in another. Kiln's node then has an output for each type, and these are the "alternatives" of the
// file's one output. An OptionalGetValue that asks for an integer is connected to the integer one.
#pragma once

#include <vector>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln::io {

class Optionals {
 public:
  void add(const std::vector<Edge>& alternatives) { alternatives_[alternatives[0]] = alternatives; }
  // All that `optional` may hold, which is nothing if it is an OptionalNone.
  std::vector<Edge> alternatives(const Edge& optional) const;
  // The one that `get_value`, an OptionalGetValue, asks for; else `optional` itself.
  Edge choose(const tf::NodeDef& get_value, const Edge& optional) const;

 private:
  HashMap<Edge, std::vector<Edge>> alternatives_;
};

// Whether the node wraps or unwraps one tensor, and so is an Identity in Kiln.
bool passes_optional(const tf::NodeDef& def, const std::vector<Edge>& inputs);

}  // namespace kiln::io
