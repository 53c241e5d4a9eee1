// Which of the graph's nodes each part of a program came from. Only Step::explain() keeps this.
//
// An instruction begins with one node, its origin. When a rewrite replaces MatMul, AddV2 and Relu
// with a _TiledMatMul, the new instruction takes over the nodes of all three.
#pragma once

#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/plan/ir.h"

namespace kiln {

class Provenance {
 public:
  // Notes the values that specialize got for the node.
  void note_results(const Node& node, const std::vector<Value*>& results);
  // For an instruction that a fusion adds. Its origin is only the node that the fusion started
  // from, so that counts only if the instruction takes over no other's work.
  void note_added_by_fusion(const Instr& instr) { added_by_fusion_.insert(&instr); }
  // `successor` now does the work of `retired`.
  void pass_on(const Instr& retired, const Instr& successor);
  // `repeat` does the work of `first` again.
  void note_repeat(const Instr& first, const Instr& repeat);
  // In the order they were built.
  std::vector<const Node*> nodes_of(const Instr& instr) const;

  HashSet<const Node*> folded;
  HashSet<const Node*> merged;
  HashMap<const Value*, const Node*> constants;  // The first node that gave each.

 private:
  std::vector<const Node*> work_of(const Instr& instr) const;

  HashSet<const Instr*> added_by_fusion_;
  HashMap<const Instr*, std::vector<const Node*>> taken_over_;
};

// Puts nodes in the order they were built, each once.
void sort_by_serial(std::vector<const Node*>& nodes);

}  // namespace kiln
