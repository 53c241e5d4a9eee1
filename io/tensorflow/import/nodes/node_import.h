// What an import of nodes is given.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/files/asset_folder.h"
#include "io/tensorflow/import/nodes/sort_nodes.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

// What a SavedModel's object graph says about a function.
struct SavedFunction {
  struct Capture {
    int object = 0;
    // Set if the object is a tensor of another function, as it may be for a gradient function.
    std::string function{};
    std::string tensor{};
  };

  std::vector<Capture> captures{};  // Its last arguments.
  // For each thing that its Python code returned, whether that was a tensor or None. Empty if it
  // returned anything else.
  std::vector<bool> gives_tensor{};
};
using SavedFunctions = HashMap<std::string, SavedFunction>;

// The values of Const nodes that lack their "value" attribute, by the nodes' names.
using Weights = HashMap<std::string, Tensor>;

// Everything about one import, other than the nodes themselves.
struct NodeImport {
  std::string_view source{};  // The file, for messages.
  std::string_view prefix{};  // Put before each name: empty, or ending in "/".
  int first_suffix = 1;       // Where to start looking, for a name that is taken.
  int producer = 0;           // The GraphDef's version.
  Bindings bindings{};
  const OpDefinitions* definitions = nullptr;  // TensorFlow's own, as far as the file has them.
  const tf::FunctionDefLibrary* library = nullptr;
  SavedFunctions saved_functions{};
  Weights weights{};
  // Set for extend_graph(): the line that made each node that has one.
  const std::map<std::string, Location>* lines = nullptr;
  std::shared_ptr<AssetFolder> assets = AssetFolder::nowhere();

  // Whether the nodes are a piece of a graph, from extend_graph().
  bool is_piece() const { return lines != nullptr; }

  // A node that the import makes up, such as "add/part", has the line of the one that it is part
  // of.
  std::optional<Location> line_of(const std::string& node) const {
    if (lines == nullptr) return std::nullopt;
    std::string name = node;
    for (std::size_t end = name.size(); end != std::string::npos; end = name.rfind('/')) {
      name.resize(end);
      if (const auto line = lines->find(name); line != lines->end()) return line->second;
    }
    return std::nullopt;
  }
};

}  // namespace kiln::io
