#include "io/model/saved_functions.h"

namespace kiln::io {
namespace {

// False for a value that is not made of tensors and None. The parser has limited the depth.
bool flatten_results(const tf::StructuredValue& value, std::vector<bool>& gives_tensor) {
  if (value.has_none_value() || value.has_tensor_spec_value()) {
    gives_tensor.push_back(value.has_tensor_spec_value());
    return true;
  }
  if (!value.has_list_value() && !value.has_tuple_value()) return false;
  for (const auto& item :
       (value.has_list_value() ? value.list_value() : value.tuple_value()).values()) {
    if (!flatten_results(item, gives_tensor)) return false;
  }
  return true;
}

}  // namespace

SavedFunctions saved_functions(const tf::MetaGraphDef& meta) {
  SavedFunctions functions;
  if (meta.graph_def().library().registered_gradients().empty()) return functions;
  const auto& objects = meta.object_graph_def().nodes();
  for (const auto& entry : meta.object_graph_def().concrete_functions()) {
    SavedFunction& function = functions[entry.key()];
    for (const int object : entry.value().bound_inputs()) {
      function.captures.push_back({.object = object});
      if (object < 0 || object >= objects.size()) continue;
      function.captures.back().function = objects[object].captured_tensor().concrete_function();
      function.captures.back().tensor = objects[object].captured_tensor().name();
    }
    if (!flatten_results(entry.value().output_signature(), function.gives_tensor)) {
      function.gives_tensor.clear();
    }
  }
  return functions;
}

}  // namespace kiln::io
