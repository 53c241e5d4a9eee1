// Adds a list of nodes, with TensorFlow 1's conds and loops as regions.
//
// A Lifter walks the nodes of the file's graph, or of one call of a function, in order, and notes
// what each has become so that later nodes can find their inputs. At the first Merge of a cond it
// adds the nodes of both branches, each branch as a region, and then the If. At the first Exit of a
// loop it does the same for the While. lift_conds.cc and lift_loops.cc each have an example.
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

// One call of a function, whose nodes are inlined there.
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
  // Those of the nodes at `places` that have effects and are in the open region. This is for a
  // function that does not list its effects. In the file's graph there are none, since a node there
  // runs only if another needs it.
  std::vector<const Node*> effects_among(const std::vector<int>& places) const;
  // What stands for an input of the node at `consumer`. For a control input, only the node counts.
  Edge edge_of(const InputRef& input, int consumer) const;

 private:
  // What a node of the list has become.
  struct Added {
    const Node* named = nullptr;  // The node that has its name.
    const Node* done = nullptr;   // What to wait for, to come after it.
    std::vector<Edge> outputs{};  // If they are not those of `named`.
  };
  // The Merge nodes that become one If, and the nodes of its branches.
  struct Cond {
    std::vector<int> merges;
    std::vector<int> members;
  };
  // A tensor that is used outside its branch without going through a Merge: by a later cond on the
  // same predicate, as TensorFlow's gradients do. The If gets an extra output for it.
  struct EscapingTensor {
    InputRef tensor;
    Edge edge;
    int branch = 0;
  };
  class Grouper;

  const StructuredNode& structured(int place) const { return structure_->nodes[place]; }
  // Where the node at `place` goes, with the edges for `inputs`. site_at() gives only its name.
  Site site_of(int place, const InputRefs& inputs) const;
  Site site_at(int place) const;
  void sort_by_position(std::vector<int>& places) const;

  void add_context_nodes(int context, const std::vector<int>& places);
  void add_lifted(int place);
  void add_plain(int place, Site site);
  const Node* add_as_it_is(int place, const Site& site);
  const Node* add_lifted_array_op(int place);
  void add_flat(int place);
  void close_flat_loops();

  // In lift_conds.cc.
  std::vector<Cond> group_conds(int context, const std::vector<int>& places) const;
  void add_cond(const Cond& cond);
  std::vector<const Node*> find_escaping(const Cond& cond, int branch,
                                         const std::vector<int>& members,
                                         std::vector<EscapingTensor>& escaping_tensors) const;
  void replace_escaping(const EscapingTensor& escaping, const Site& site, const Node* owner,
                        int& next_output);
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
  const StructuredGraph* structure_;
  std::vector<Added> added_;
  HashMap<int, const Node*> flat_;
  std::vector<std::pair<int, std::shared_ptr<BackEdges>>> flat_loops_;
};

}  // namespace kiln::io
