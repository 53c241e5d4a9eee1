// Hash tables in one block of memory, for those that may get an entry for each node or tensor of a
// large graph. Unlike those of hash_table.h they leave no small blocks all over the heap, but an
// insertion moves the entries. They survive a failed allocation in the way of flat_table.h.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <utility>

#include "runtime/base/flat_table.h"

namespace kiln {

template <class Table>
class FlatTable : private Table {
 public:
  FlatTable() = default;
  FlatTable(const FlatTable& other) : Table(table_with_room_for<Table>(other.size())) {
    Table::insert(other.begin(), other.end());
  }
  FlatTable(FlatTable&& other) noexcept = default;
  FlatTable& operator=(const FlatTable& other) { return *this = FlatTable(other); }
  FlatTable& operator=(FlatTable&& other) noexcept = default;
  ~FlatTable() = default;

  using Table::begin;
  using Table::contains;
  using Table::empty;
  using Table::end;
  using Table::find;
  using Table::size;

  auto insert(const typename Table::value_type& entry) { return with_room().insert(entry); }
  auto& operator[](const typename Table::key_type& key) { return with_room()[key]; }

 private:
  Table& with_room() {
    make_room_for_one<Table>(*this);
    return *this;
  }
};

template <class Key, class Value>
using FlatMap = FlatTable<absl::flat_hash_map<Key, Value>>;

template <class Key>
using FlatSet = FlatTable<absl::flat_hash_set<Key>>;

}  // namespace kiln
