// The assertions that a run leaves out because it feeds past what they check.
//
// Every result of a TensorFlow 2 function waits for all its assertions. If one of them checks the
// output of a node that Kiln cannot run, feeding a later tensor would otherwise not get past that
// node. The same goes for a look-up and for a placeholder of strings, so that a run which feeds the
// ids of some words needs neither the words nor the vocabulary.
#pragma once

#include <optional>

#include "runtime/base/flat_map.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln {

class FedPast {
 public:
  explicit FedPast(const FlatMap<Edge, int>& fed) : fed_(fed) {}

  // Whether `check` needs such a node, and that node comes before one of the feeds.
  bool hides(const Node& check);

 private:
  HashSet<const Node*> find_passed() const;

  const FlatMap<Edge, int>& fed_;
  std::optional<HashSet<const Node*>> passed_;  // Found when first needed.
  HashSet<const Node*> clear_;                  // Known to need none of those.
};

}  // namespace kiln
