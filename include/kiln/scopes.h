/// \file
/// Scopes that apply to the nodes built while they live.
///
/// A scope belongs to one graph, its scratches included, and to the thread that opened it. Opening
/// one is allowed after finalize().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/graph.h"

#pragma GCC visibility push(default)

namespace kiln {

/// An entry on a thread's stack of scopes. Destroying it closes the scope. Only Kiln makes one.
class ScopeGuard {
 public:
  /// Takes ownership of the entry `id`.
  ScopeGuard(const Graph& graph, std::uint64_t id) : graph_(graph), id_(id) {}
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;
  ~ScopeGuard();

 private:
  Graph graph_;
  std::uint64_t id_;
};

/// Puts "name/" before the names of new nodes. As in TensorFlow, a name that was used before
/// becomes "name_1", and one that ends in "/" enters exactly that scope again, from the root.
class NameScope {
 public:
  /// Opens the scope. Throws InvalidArgumentError for a name that TensorFlow would refuse.
  NameScope(const Graph& graph, std::string_view name);

  /// The whole prefix, such as "outer/name_1/".
  const std::string& prefix() const { return prefix_; }

 private:
  std::string prefix_;
  ScopeGuard guard_;
};

/// Makes new nodes run after `operations`, and after those of the enclosing scopes.
class ControlDependencies {
 public:
  /// Opens the scope.
  ControlDependencies(const Graph& graph, const std::vector<Operation>& operations);

 private:
  ScopeGuard guard_;
};

/// Whether get_variable() and the layers make variables or find them.
enum class Reuse : std::uint8_t {
  kNone,      ///< Make each one; a name that exists is an error. An enclosing scope's mode wins.
  kRequired,  ///< Find each one; a name that does not exist is an error.
  kAuto,      ///< Find those that exist and make the others.
};

/// Puts "name/" before the names that get_variable() and the layers use, and opens a NameScope.
/// Unlike a name scope it keeps its name when opened again, which is how variables are shared.
class VariableScope {
 public:
  /// Opens the scope.
  VariableScope(const Graph& graph, std::string_view name, Reuse reuse = Reuse::kNone);

 private:
  NameScope names_;
  ScopeGuard guard_;
};

}  // namespace kiln

#pragma GCC visibility pop
