// From a file's NodeDefs to the nodes of a Change.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/graph/sort_nodes.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/change.h"

namespace kiln::io {

using NodesByName = HashMap<std::string, const Node*>;
using OpDefinitions = HashMap<std::string_view, const tf::OpDef*>;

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

struct NodeImport {
  std::string_view source{};  // The file, for messages.
  std::string_view prefix{};  // Put before each name: empty, or ending in "/".
  int first_suffix = 1;       // Where to start looking, for a name that is taken.
  int producer = 0;           // The GraphDef's version.
  Bindings bindings{};
  const OpDefinitions* definitions = nullptr;  // TensorFlow's own, as far as the file has them.
  const tf::FunctionDefLibrary* library = nullptr;
  SavedFunctions saved_functions{};
};

// Adds the nodes, in whatever order they come, and returns them by the names that they had. It
// frees their attributes as it goes, so that no weight is held twice. Control flow is lifted and
// functions are inlined, so the wiring inside a branch or a loop is not among the nodes, and a
// function's nodes are, as "caller/node".
NodesByName import_nodes(Change& change, NodeDefs& nodes, const NodeImport& import);

// What `name`, such as "node:1", refers to; no node if there is nothing. A bare "node" gives
// Edge::kWholeNode.
Edge find_edge(const NodesByName& nodes, std::string_view name);

}  // namespace kiln::io
