// A graph as the search for leaks sees it: edges both ways, and hashes that say which nodes are
// alike. Names play no part. A node is known by its index, which is the order it was built in.
//
// A "source" brings values into the graph: a placeholder, a variable, an iterator. Each hash covers
// a node and all that it is computed from, and each is finer than the one before:
//
//     form         the same ops, on sources of the same shapes    x[0] * 0.5    y[1] * 0.7
//     expression   and on the very same sources                   x[0] * 0.5    x[1] * 0.7
//     indexed      and with equal indices, axes and shapes        x[0] * 0.5    x[0] * 0.7
//     value        and with equal constants of any kind           x[0] * 0.5    x[0] * 0.5
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "node_table.h"

namespace kiln::cli {

using Id = std::int32_t;
inline constexpr Id kNoId = -1;

enum class Role : std::uint8_t {
  kOp,
  kSetting,       // A constant that takes little room, such as a rate or a tag.
  kIndex,         // A small constant of integers, such as an axis or a class.
  kData,          // Any other constant.
  kFrozenWeight,  // The Identity of a data constant, which is what freezing makes of a variable.
  kVariable,
  kPlaceholder,
  kOtherSource,
};

struct Vertex {
  const Node* node = nullptr;
  std::size_t form = 0;
  std::size_t expression = 0;
  std::size_t indexed = 0;
  std::size_t value = 0;
  Role role = Role::kOp;
  bool needs_weights = false;  // It is computed from a variable or a frozen weight.
  bool needs_input = false;    // It is computed from another kind of source.

  bool is_constant() const {
    return role == Role::kSetting || role == Role::kIndex || role == Role::kData;
  }
  bool is_fixed() const { return !needs_weights && !needs_input; }
  bool assigns() const { return node->op.starts_with("Assign"); }
  bool summarizes() const;
};

class Structure {
 public:
  explicit Structure(const Nodes& nodes);

  Id size() const { return static_cast<Id>(vertices_.size()); }
  const Vertex& operator[](Id id) const { return vertices_[id]; }
  // With control inputs. An If, Case or While also takes the ends of its branches or its body.
  std::span<const Id> inputs(Id id) const { return inputs_.of(id); }
  // In the order they were built.
  std::span<const Id> consumers(Id id) const { return consumers_.of(id); }

  // Walks edges both ways from `start`. `take` is asked about each node that is met, perhaps more
  // than once, and the walk goes on from those for which it returns true.
  template <class Take>
  void flood(Id start, const Take& take) const {
    if (!take(start)) return;
    for (std::vector<Id> open = {start}; !open.empty();) {
      const Id id = open.back();
      open.pop_back();
      for (const std::span<const Id> neighbours : {inputs(id), consumers(id)}) {
        for (const Id next : neighbours) {
          if (take(next)) open.push_back(next);
        }
      }
    }
  }

 private:
  struct Edges {
    std::vector<Id> ends;
    std::vector<std::size_t> starts = {0};  // Of each node's run in `ends`.

    std::span<const Id> of(Id id) const {
      return std::span(ends).subspan(starts[id], starts[id + 1] - starts[id]);
    }
  };

  void link_inputs(const Nodes& nodes, const std::vector<Id>& ids);
  void link_consumers();

  std::vector<Vertex> vertices_;
  Edges inputs_;
  Edges consumers_;
};

// The value of a Const node; without a value for any other node, or one that Kiln could not read.
Tensor constant_of(const Node& node);

}  // namespace kiln::cli
