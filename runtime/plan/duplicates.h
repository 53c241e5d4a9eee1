// Common subexpression elimination: finding an instruction that computes the same as one that is
// about to be added. If a graph has Relu(x) twice, both nodes get the value of the first.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/flat_map.h"
#include "runtime/base/hash_table.h"
#include "runtime/plan/ir.h"

namespace kiln {

struct Expression {
  const OpDef& op;
  const Attrs& attrs;
  const ValueList& inputs;
  const std::vector<Value*>& after;
};

// Appends bytes that are equal only for attributes that mean the same to the op. To Kiln's ops a
// name that begins with "_" is an annotation, but a user's op may read any attribute.
void append_attrs_key(std::string& key, const OpDef& op, const Attrs& attrs);

// The same for all the attributes, annotations included.
void append_all_attrs_key(std::string& key, const Attrs& attrs);

// An equal instruction uses the same inputs, and most values have only a few users to look at. A
// table is needed only for the rest, and for deferred instructions, which hide their op.
class Duplicates {
 public:
  // If there is none, and the new instruction belongs in the table, sets `key` for remember().
  const Instr* find(const Expression& expression, bool deferred, std::string& key) const;
  void remember(std::string key, const Instr& instr);

 private:
  // Only the key's hash is kept where the instruction itself can confirm a match.
  FlatMap<std::size_t, const Instr*> by_hash_;
  HashMap<std::string, const Instr*> deferred_;
};

}  // namespace kiln
