/// \file
/// Variables that are shared by name. See VariableScope in kiln/scopes.h.
#pragma once

#include <string_view>

#include "kiln/graph.h"
#include "kiln/initializers.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of get_variable().
struct GetVariableOptions {
  DType dtype = DType::kInvalid;  ///< By default float32, or whatever a reused variable has.
  Initializer initializer{};      ///< By default glorot_uniform() for floats, and otherwise zeros.
  bool trainable = true;          ///< Whether optimizers update it by default.
  bool local = false;  ///< A local variable is left out of checkpoints, and is not trainable.
};

/// The variable `name` under the open VariableScopes, whose Reuse says whether it is made or found.
/// Name scopes do not count. Imported variables are found too, and finding one is allowed after
/// finalize().
///
/// A new variable's `shape` must be fully defined; a reused one's need only be compatible. Throws
/// AlreadyExistsError or NotFoundError if the name goes against the reuse mode.
Variable get_variable(const Graph& graph, std::string_view name,
                      const Shape& shape = Shape::unknown(), const GetVariableOptions& options = {},
                      Location where = Location::here());

}  // namespace kiln

#pragma GCC visibility pop
