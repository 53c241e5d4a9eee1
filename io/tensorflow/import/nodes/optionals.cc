#include "io/tensorflow/import/nodes/optionals.h"

#include <algorithm>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/special_forms.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {
namespace {

// A variant is a list, or an optional inside an optional, which may hold anything.
bool is_asked_for(const tf::NodeDef& get_value, const Edge& edge) {
  const auto& types = attr_or_empty(get_value, "output_types").list().type();
  return types.size() == 1 &&
         (types[0] == tf::DT_VARIANT || dtype_from_proto(types[0]) == file_dtype(edge));
}

}  // namespace

std::vector<Edge> Optionals::alternatives(const Edge& optional) const {
  for (Edge edge = optional;; edge = edge.node->inputs[edge.index]) {
    if (const auto found = alternatives_.find(edge); found != alternatives_.end()) {
      return found->second;
    }
    if (edge.node->op->name == "OptionalNone") return {};
    if (!edge.node->op->traits.forwards_inputs) return {optional};
  }
}

Edge Optionals::choose(const tf::NodeDef& get_value, const Edge& optional) const {
  if (is_asked_for(get_value, optional)) return optional;
  for (const Edge& edge : alternatives(optional)) {
    if (is_asked_for(get_value, edge)) return edge;
  }
  return optional;
}

bool passes_optional(const tf::NodeDef& def, const std::vector<Edge>& inputs) {
  if (inputs.size() != 1 || !inputs[0].node->runnable()) return false;
  if (def.op() == "OptionalGetValue") return is_asked_for(def, inputs[0]);
  return def.op() == "OptionalFromValue" && file_dtype(inputs[0]) != DType::kResource;
}

}  // namespace kiln::io
