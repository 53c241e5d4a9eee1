// Adds a list of nodes, with TensorFlow 1's conds and loops as regions.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/tensorflow/format/back_edges.h"
#include "io/tensorflow/import/node_list.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

class Functions;
class Lifter;
struct Function;

// One use of a function's nodes.
struct Call {
  std::string prefix;           // For their names.
  std::span<const Edge> args;   // Stand for the first nodes of the list.
  const Node* after = nullptr;  // What the caller waits for.
  Function* function = nullptr;
  const Lifter* caller = nullptr;
};

// Its methods call each other once for each level of nesting, which is limited.
class Lifter {
 public:
  // Without a call, the nodes are those of the file's graph.
  Lifter(NodeList& list, NodeAdder& adder, Functions& functions, const Call* call = nullptr);

  void add_all();

  // The node that has the name of the one at `place`; null if it was left out.
  const Node* named_node(int place) const;
  // For a function that does not list its effects: those among these of its nodes, in the region
  // that is open. In the file's graph, a node runs only if another needs it.
  std::vector<const Node*> effects_among(const std::vector<int>& places) const;
  // What stands for an input of the node at `consumer`. For a control input, only the node counts.
  Edge edge_of(const InputRef& input, int consumer) const;

 private:
  // What a node of the list has become.
  struct Added {
    const Node* named = nullptr;
    const Node* done = nullptr;   // What to wait for, to come after it.
    std::vector<Edge> outputs{};  // If they are not those of `named`.
  };
  // The Merge nodes that become one If, and the nodes of its branches.
  struct Cond {
    std::vector<int> merges;
    std::vector<int> members;
  };
  // A tensor of a branch that a later cond on the same predicate uses, as gradients do.
  struct Leak {
    InputRef tensor;
    Edge edge;
    int branch = 0;
  };
  class Grouper;

  const Step& step(int place) const { return flow_->steps[place]; }
  Site site_of(int place, const InputRefs& inputs) const;
  Site site_at(int place) const;
  void sort_by_position(std::vector<int>& places) const;

  void add_steps(int context, const std::vector<int>& places);
  void add_step(int place);
  void add_plain(int place, Site site);
  const Node* add_as_it_is(int place, const Site& site);
  const Node* add_array_step(int place);
  void add_flat(int place);
  void close_flat_loops();

  // In lift_conds.cc.
  std::vector<Cond> group_conds(int context, const std::vector<int>& places) const;
  void add_cond(const Cond& cond);
  std::vector<const Node*> find_leaks(const Cond& cond, int branch, const std::vector<int>& members,
                                      std::vector<Leak>& leaks) const;
  void replace_leak(const Leak& leak, const Site& site, const Node* holder, int& next_output);
  void add_merge(int place);

  // In lift_gradients.cc.
  const Node* add_with_saved_gradient(int place, const Site& site);
  Edge find_capture(const SavedFunction::Capture& capture) const;
  Edge tensor_named(std::string_view name) const;

  // In lift_loops.cc.
  void add_loop(const Loop& loop);
  std::vector<int> loop_members(int context, std::vector<int> pending) const;
  bool passes_through(int value, const Edge& initial) const;

  NodeList& list_;
  NodeAdder& adder_;
  Functions& functions_;
  const Call* call_;
  const FlowGraph* flow_;
  std::vector<Added> added_;
  HashMap<int, const Node*> flat_;
  std::vector<std::pair<int, std::shared_ptr<BackEdges>>> flat_loops_;
};

}  // namespace kiln::io
