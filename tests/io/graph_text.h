// Writing a GraphDef's text by hand.
#pragma once

#include <string>
#include <vector>

namespace kiln::test {

inline std::string attr(const std::string& key, const std::string& value) {
  return "attr { key: '" + key + "' value { " + value + " } } ";
}

inline std::string node(const std::string& name, const std::string& op,
                        const std::vector<std::string>& inputs,
                        const std::string& attrs = attr("T", "type: DT_FLOAT")) {
  std::string text = "node { name: '" + name + "' op: '" + op + "' ";
  for (const std::string& input : inputs) text += "input: '" + input + "' ";
  return text + attrs + "}\n";
}

inline std::string constant(const std::string& name, const std::string& tensor,
                            const std::string& dtype = "DT_FLOAT") {
  return node(name, "Const", {},
              attr("dtype", "type: " + dtype) +
                  attr("value", "tensor { dtype: " + dtype + " " + tensor + " }"));
}

inline std::string placeholder(const std::string& name) {
  return node(name, "Placeholder", {}, attr("dtype", "type: DT_FLOAT") + attr("shape", "shape {}"));
}

}  // namespace kiln::test
