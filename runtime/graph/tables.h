// What the runtime knows of look-up tables.
//
// A table is a variable of dtype kResource. Its value is a scalar Tensor whose buffer holds the
// whole table, in a form that only its ops know. So a table is kept for each session, ordered,
// captured by regions and shared between runs like any other variable. It needs no initializer:
// a session starts it as empty_table().
#pragma once

#include <cstddef>
#include <string_view>

#include "runtime/graph/node.h"

namespace kiln {

// TensorFlow's name for the collection of the nodes that fill static tables.
inline constexpr std::string_view kTableInitializerCollection = "table_initializer";

inline constexpr std::size_t kEmptyTableBytes = 64;

// A buffer of kEmptyTableBytes zeros, which is an empty table of any type.
Tensor empty_table();

inline bool is_table(const Node& node) {
  return node.op->traits.is_variable && node.outputs[0]->dtype == DType::kResource;
}

// The table that `edge` is, or is an alias of; else null.
const Node* table_behind(Edge edge);

// Whether input 0 of the op is a table.
bool takes_table(const OpDef& op);

// The attribute by which a node that takes a table finds the table's node, and so its type. A
// Change adds it, since the planner passes on only the dtype and the shape of an input.
struct TakenTable : AttrObject {
  static constexpr const char* kAttr = "_kiln_table";

  explicit TakenTable(const Node& table) : node(table) {}
  std::size_t bytes() const override { return sizeof(TakenTable); }
  std::string describe() const override { return node.name; }

  const Node& node;
};

}  // namespace kiln
