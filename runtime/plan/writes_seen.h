// For each variable, the last write that a node is ordered after; 0 for none. A node that waits for
// one input that has seen {v: 2} and another that has seen {v: 1, w: 1} has seen {v: 2, w: 1}.
//
// It is an immutable trie that shares what it does not change, so thousands of nodes can each have
// one that covers thousands of variables.
#pragma once

#include <memory>
#include <vector>

namespace kiln {

class WritesSeen {
 public:
  int version_of(int variable) const;
  WritesSeen with(int variable, int version) const;
  // The latest of each.
  static WritesSeen merge(std::vector<WritesSeen> parts);

  struct Branch;

 private:
  std::shared_ptr<const Branch> root_;
};

}  // namespace kiln
