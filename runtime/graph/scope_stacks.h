// The scopes that each thread has open on one graph.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "kiln/scopes.h"
#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"

namespace kiln {

class GraphStore;
struct Origin;
struct Region;

struct VariableScopeState {
  std::string prefix;  // "outer/inner/".
  Reuse reuse = Reuse::kNone;
  // How many unnamed layers of each kind were built since the scope was opened. Opening it again
  // starts from nothing, so the same code finds the same variables.
  HashMap<std::string, int> layer_counts;
};

// What applies to a new node.
struct ScopeState {
  std::string name_prefix;
  std::vector<Operation> controls;
  std::shared_ptr<VariableScopeState> variables;  // Null at the root.
  std::shared_ptr<GraphStore> changing;           // The store of the innermost open change.
  const Origin* origin = nullptr;                 // That of the outermost open change.
  Region* region = nullptr;                       // The branch or loop body being built.
};

class ScopeStacks {
 public:
  // What one scope does to the state. Scopes may end in any order, and on any thread.
  struct Entry {
    std::optional<std::string> name_prefix{};
    bool clears_controls = false;
    std::vector<Operation> controls{};
    std::shared_ptr<VariableScopeState> variables{};
    std::shared_ptr<GraphStore> changing{};
    const Origin* origin = nullptr;
    bool clears_origin = false;  // For the user's own code inside a change, such as a loop body.
    std::optional<Region*> region{};
  };

  // Returns the id for pop(), or for a ScopeGuard.
  std::uint64_t push(Entry entry) ABSL_LOCKS_EXCLUDED(mutex_);
  void pop(std::uint64_t id) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // The combined effect of the scopes that the calling thread has open.
  ScopeState current() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Open {
    std::uint64_t id;
    std::thread::id thread;
    Entry entry;
  };

  mutable TableMutex mutex_;
  std::uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<Open> open_ ABSL_GUARDED_BY(mutex_);
};

// Applies `entry` on this thread until the guard is destroyed.
ScopeGuard open_scope(const Graph& graph, ScopeStacks::Entry entry);

// For making a variable and its initial value: leaves the control dependencies in force, and any
// branch or loop body, until the guard is destroyed.
ScopeGuard open_init_scope(const Graph& graph);

}  // namespace kiln
