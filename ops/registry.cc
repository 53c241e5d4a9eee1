#include "ops/registry.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "kiln/graph.h"
#include "runtime/graph/graph_store.h"

namespace kiln {
namespace {

// A program may have added an op as its own before Kiln had it, and must keep working. So a user's
// op may have any name but those of release 0.1's ops, which are the core's without these.
constexpr std::string_view kLaterCoreOps[] = {"Angle",
                                              "Complex",
                                              "ComplexAbs",
                                              "Conj",
                                              "ConjugateTranspose",
                                              "EuclideanNorm",
                                              "Imag",
                                              "Real",
                                              "ResourceScatterNdMax",
                                              "ResourceScatterNdMin",
                                              "ScatterNdMax",
                                              "ScatterNdMin"};

const OpRegistry* make_builtin_ops() {
  auto registry = std::make_unique<OpRegistry>();
  add_core_ops(*registry);
  for (const OpDef* op : registry->all()) {
    if (std::ranges::count(kLaterCoreOps, op->name) == 0) registry->reserve(*op);
  }
  add_extended_ops(*registry);
  add_io_ops(*registry);
  add_mpi_ops(*registry);
  return registry.release();
}

}  // namespace

// For a program that does not link those libraries. See op_list_anchor.h.
[[gnu::weak]] void add_extended_ops(OpRegistry& /*registry*/) {}
[[gnu::weak]] void add_io_ops(OpRegistry& /*registry*/) {}
[[gnu::weak]] void add_mpi_ops(OpRegistry& /*registry*/) {}

const OpRegistry& builtin_ops() {
  // Never destroyed, so that a graph in a static variable may outlive it.
  static const OpRegistry* const registry = make_builtin_ops();
  return *registry;
}

// Here, so that the runtime knows no particular op.
Graph::Graph() : store_(GraphStore::make_graph(builtin_ops())) {}

}  // namespace kiln
