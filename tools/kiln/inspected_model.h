// A model that `kiln inspect` has loaded, and those of its nodes that the arguments ask about.
#pragma once

#include <optional>
#include <string>

#include "commands.h"
#include "kiln/io.h"
#include "node_table.h"

namespace kiln::cli {

struct InspectedModel {
  InspectedModel(const std::string& file, const InspectArguments& arguments);

  std::string path;
  Graph graph;
  Model model;
  NodeTable table;
  std::optional<StepSpec> run;  // Set by --fetch and --feed.
  Nodes nodes;                  // Those that `run` needs, or else all.
};

}  // namespace kiln::cli
