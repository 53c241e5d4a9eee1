// What a Saver holds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/model/carried_tensors.h"
#include "io/tensorflow/format/model.pb.h"
#include "kiln/io/saver.h"

namespace kiln::io {

// Where a variable's value is in a checkpoint.
struct StoredAs {
  std::string key{};
  std::string slice{};                 // As Slice::parse() takes it; empty for the whole tensor.
  std::vector<std::string> aliases{};  // More keys that are saved with the same value.
  std::string name{};    // What object graphs call the variable, if that is not `key`.
  bool reshape = false;  // Whether any shape with as many elements will do.
};

struct SavedVariable {
  Variable variable;
  StoredAs stored;
  std::optional<StoredAs> fallback{};  // For a checkpoint that lacks the key.
};

// The keys of the two tensors that hold a mutable table.
struct TableStoredAs {
  std::string keys{};
  std::string values{};
};

struct SavedTable {
  Variable table;
  TableStoredAs stored;
};

struct SaverSpec {
  std::vector<SavedVariable> variables{};
  std::vector<SavedTable> tables{};
  // What to restore from an object-based checkpoint that lacks the keys, if not `variables`.
  std::optional<std::vector<SavedVariable>> by_name{};
  std::shared_ptr<const std::string> object_graph{};  // Serialized, or null.
  std::shared_ptr<CarriedTensors> carried{};          // Or null.
  std::string scope{};  // An import's prefix, which the keys of random streams leave out.
  // An imported saver whose nodes can stand for this one in a .meta file.
  std::optional<tf::SaverDef> imported{};
  // What each restore, and each save, warns of.
  std::string restore_warning{};
  std::string save_warning{};
};

// Lists the first few names for a message: "'a', 'b' and 7 more".
std::string list_some(const std::vector<std::string>& names);

}  // namespace kiln::io

namespace kiln {

struct Saver::Impl : io::SaverSpec {};

struct SaverAccess {
  static Saver make(io::SaverSpec spec) {
    return Saver(std::make_shared<const Saver::Impl>(Saver::Impl{std::move(spec)}));
  }
  static const io::SaverSpec& spec(const Saver& saver) { return *saver.impl_; }
};

}  // namespace kiln
