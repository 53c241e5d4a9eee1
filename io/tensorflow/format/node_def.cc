#include "io/tensorflow/format/node_def.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>

#include "io/files/file.h"
#include "runtime/graph/node.h"

namespace kiln::io {

TensorName TensorName::parse(std::string_view text) {
  if (text.starts_with('^')) return {.node = text.substr(1), .index = Edge::kWholeNode};
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {.node = text};
  const std::string_view digits = text.substr(colon + 1);
  int index = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) ||
      std::from_chars(digits.data(), digits.data() + digits.size(), index).ec != std::errc()) {
    return {.node = text};
  }
  return {.node = text.substr(0, colon), .index = index};
}

std::string TensorName::to_string() const {
  return index == Edge::kWholeNode ? cat("^", node) : cat(node, ":", index);
}

std::string describe(const tf::NodeDef& node) {
  return cat("node ", quote(node.name()), " (", printable(node.op().substr(0, 100)), ")");
}

const tf::OpDef* definition_in_file(const OpDefinitions* in_file, std::string_view op) {
  if (in_file == nullptr) return nullptr;
  const auto found = in_file->find(op);
  return found != in_file->end() ? found->second : nullptr;
}

}  // namespace kiln::io
