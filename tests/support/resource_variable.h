// Kiln builds reference variables. Resource variables come only from files, or from here.
#pragma once

#include <string>

#include "ops/common/builder.h"
#include "ops/train/support.h"

namespace kiln::test {

// A VarHandleOp with its initializer, as importing a MetaGraph makes one.
inline Variable resource_variable(const Graph& graph, const Tensor& value, const std::string& name,
                                  Location where = Location::here()) {
  const Composite composite(graph, "a resource variable", {}, where);
  const GetVariableOptions options = {.dtype = value.dtype(),
                                      .initializer = initializers::constant(value),
                                      .trainable = is_floating(value.dtype())};
  return make_variable(
      graph, {.name = name, .shape = value.shape(), .options = options, .resource = true});
}

}  // namespace kiln::test
