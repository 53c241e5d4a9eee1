// What this folder's tests share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {

inline Model import_text(const std::string& text, const Graph& graph) {
  return import_model_from_bytes(graph, std::as_bytes(std::span(text)));
}

inline std::string type(const std::string& key, const std::string& dtype = "DT_FLOAT") {
  return attr(key, "type: " + dtype);
}

// A placeholder of any shape.
inline std::string input(const std::string& name, const std::string& dtype = "DT_FLOAT") {
  return node(name, "Placeholder", {}, type("dtype", dtype));
}

// A library with a function "f" from the float "in" to a float, which is the tensor `result`.
inline std::string library(const std::vector<std::string>& nodes, const std::string& result) {
  std::string text =
      "library { function { signature { name: 'f' input_arg { name: 'in' type: DT_FLOAT } "
      "output_arg { name: 'out' type: DT_FLOAT } } ";
  for (const std::string& written : nodes) text += "node_def" + written.substr(written.find(' '));
  return text + "ret { key: 'out' value: '" + result + "' } } }";
}

}  // namespace kiln::test
