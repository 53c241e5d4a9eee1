// What the planner is asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln {

// Marks the identity of a subgraph's input, which cannot then be a variable's serial number.
inline constexpr std::uint64_t kCalleeIdentity = std::uint64_t{1} << 62;

// What to plan: a session's run, or one call of a region.
struct PlanRequest {
  struct Input {
    absl::InlinedVector<Edge, 1> edges;  // The tensors that it stands for.
    TensorInfo info;
    std::uint64_t identity = 0;  // See ProgramInput.
    bool is_variable = false;    // Whether the region may write it.
    bool open = false;           // See Value::open.
  };
  // A variable as the session has it now.
  struct VariableState {
    Shape shape;
    const Node* initializer = nullptr;
  };

  std::vector<Input> inputs{};
  std::vector<Edge> fetches{};
  std::vector<const Node*> targets{};
  const Region* region = nullptr;
  std::vector<const Node*> already_run{};                      // See RunQuery.
  std::function<VariableState(const Node*)> variable_state{};  // Unused for a region.
  std::optional<std::size_t> room{};  // If less than the limit leaves; see Plan::tighter_room.
};

}  // namespace kiln
