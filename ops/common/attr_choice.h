// For shape rules: refusing a value of an attribute that Kiln lacks, but that TensorFlow has or may
// come to have. These throw UnimplementedError, so that a file with such a node still loads.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "kiln/error.h"
#include "runtime/base/check.h"
#include "runtime/op/attrs.h"

namespace kiln {

// The string attribute `name`, which must be one of `choices`.
const std::string& choice_attr(const Attrs& attrs, std::string_view name,
                               std::initializer_list<std::string_view> choices);

// Like require(). The message names the attribute and its value.
template <class... Parts>
void require_implemented(bool condition, const Parts&... parts) {
  if (!condition) throw UnimplementedError(cat(parts...));
}

}  // namespace kiln
