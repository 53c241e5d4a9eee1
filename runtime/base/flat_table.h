// A safe way to use Abseil's flat hash tables, for the few that hold an entry for every node. With
// a million entries they are several times as fast as those of hash_table.h.
//
// A failed allocation leaves such a table corrupt only if it was growing by itself. So these
// functions give it its room beforehand, in its constructor, which either succeeds or makes
// nothing.
#pragma once

#include <algorithm>
#include <cstddef>

namespace kiln {

// An empty table that takes `count` entries without allocating. It stays at most three quarters
// full, since up to there Abseil reuses the slots of erased entries rather than grow.
template <class Table>
Table table_with_room_for(std::size_t count) {
  constexpr std::size_t kFewestSlots = 31;  // A smaller table does not reuse slots.
  return Table(std::max(kFewestSlots, count + (count / 3) + 1));
}

// After this, one more entry can be inserted without allocating.
template <class Table>
void make_room_for_one(Table& table) {
  if (4 * (table.size() + 1) <= 3 * table.capacity()) return;
  auto larger = table_with_room_for<Table>(table.size() + 1);
  larger.insert(table.begin(), table.end());
  table.swap(larger);
}

}  // namespace kiln
