#include "ops/common/attr_choice.h"

#include <algorithm>

namespace kiln {

const std::string& choice_attr(const Attrs& attrs, std::string_view name,
                               std::initializer_list<std::string_view> choices) {
  const std::string& value = attrs.get_string(name);
  if (std::ranges::find(choices, value) != choices.end()) return value;
  std::string listed;
  for (const std::string_view& choice : choices) {
    if (!listed.empty()) listed += &choice + 1 == choices.end() ? " or " : ", ";
    listed += cat("'", choice, "'");
  }
  throw UnimplementedError(cat(name, " must be ", listed, ", but is '", printable(value), "'"));
}

}  // namespace kiln
