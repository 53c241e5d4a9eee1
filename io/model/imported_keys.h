// What a graph remembers of how its imported variables are stored, so that Saver(graph) writes a
// checkpoint that TensorFlow restores.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/model/saver_impl.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// How the variables of one import are stored.
struct KeysOfImport {
  // Only the variables that TensorFlow does not store under their own names.
  HashMap<const Node*, StoredAs> stored{};
  HashMap<const Node*, TableStoredAs> tables{};  // Those that the file's saver saves.
  std::shared_ptr<const std::string> object_graph{};
  std::shared_ptr<CarriedTensors> carried{};
  bool is_collected = true;  // Whether its variables are among the graph's global ones.
};

// Those of all the imports into a graph.
struct ImportedKeys : AttrObject {
  std::vector<std::shared_ptr<const KeysOfImport>> imports;

  std::size_t bytes() const override;
  // The imports that have an object graph. A checkpoint can hold only one of those. One that
  // Saver(graph) leaves out counts only if all are like it.
  std::vector<const KeysOfImport*> object_models() const;
  // Null for a variable that is stored under its name. Two object models may use the same keys, so
  // theirs count only while the graph has just one.
  const StoredAs* find(const Node* variable) const;
  // Null for a table that no file's saver saves.
  const TableStoredAs* find_table(const Node* table) const;
};

// Never null.
std::shared_ptr<const ImportedKeys> imported_keys(const GraphStore& store);
void record_keys(Change& change, KeysOfImport keys);

}  // namespace kiln::io
