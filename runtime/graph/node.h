// A node as the graph stores it. Once its change is complete a node never changes or moves, so any
// thread that keeps its store alive may follow these pointers without a lock.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kiln/location.h"
#include "runtime/op/op.h"
#include "runtime/op/signature.h"

namespace kiln {

struct Node;
struct Origin;
struct Region;

// An output of a node, or the node itself.
struct Edge {
  static constexpr int kWholeNode = -1;

  const Node* node = nullptr;
  int index = 0;

  const TensorInfo& info() const;
  // "name:0".
  std::string name() const;

  bool operator==(const Edge& other) const = default;
  template <class Hasher>
  friend Hasher AbslHashValue(Hasher hasher, const Edge& edge) {
    return Hasher::combine(std::move(hasher), edge.node, edge.index);
  }
};

struct Node {
  const OpDef* op = nullptr;
  std::string name;
  absl::InlinedVector<Edge, 2> inputs;
  std::vector<const Node*> controls;
  absl::InlinedVector<const TensorInfo*, 2> outputs;  // Owned by the store.
  Attrs attrs;                     // Without those that the signature derives; see derived_attrs().
  const Origin* origin = nullptr;  // Owned by the store.
  const Region* region = nullptr;  // The branch or loop body that it is in, if any.
  std::uint64_t serial = 0;        // Rises with each node of a graph and its scratches.
  std::size_t bytes = 0;           // What it added to the store.
  std::uint32_t id = 0;            // Its place in its store.
  bool in_scratch = false;

  // The line that made it.
  Location location() const;
  // The file that it was imported from; else null.
  const std::string* source() const;
  // False for a node that only loads and exports again. See Change::unsupported_op().
  bool runnable() const { return op->infer != nullptr; }
  // "node 'scope/add' (AddV2, train.cc:41)".
  std::string describe() const;
};

inline const TensorInfo& Edge::info() const { return *node->outputs[index]; }

// The variable that `edge` is, or is an alias of; else null.
const Node* variable_behind(Edge edge);

// The inputs that are variables which the node updates or overwrites.
std::vector<int> written_inputs(const Node& node);

// The attributes that follow from a runnable node's inputs, such as T and N.
Attrs derived_attrs(const Node& node);

// Puts the node before the error's message. An error names only the innermost node that it passes
// through, so one from a loop's body does not also name the loop. `node` may be null.
void name_node_in(Error& error, const Node* node);

// Why a node is not runnable, if there is more to say than that Kiln lacks the op; else empty.
const std::string& unsupported_reason(const Node& node);

}  // namespace kiln
