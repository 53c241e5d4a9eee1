#include "runtime/base/flat_table.h"

#include <absl/container/flat_hash_set.h>
#include <gtest/gtest.h>

#include "runtime/base/flat_map.h"

namespace kiln {
namespace {

using Numbers = absl::flat_hash_set<int>;

TEST(FlatTable, TakesTheEntriesThatItHasRoomForWithoutGrowing) {
  for (int count = 0; count < 600; ++count) {
    auto numbers = table_with_room_for<Numbers>(count);
    const std::size_t capacity = numbers.capacity();
    for (int i = 0; i < count; ++i) numbers.insert(i);
    ASSERT_EQ(numbers.capacity(), capacity) << count;
  }
}

// Erased entries leave marks that use up a table's slots, so each size is tried with many of them.
TEST(FlatTable, NeverGrowsInAnInsertAfterRoomIsMade) {
  Numbers numbers;
  int next = 0;
  for (std::size_t size = 1; size < 400; ++size) {
    for (int turn = 0; turn < 300; ++turn) {
      if (turn > 0) numbers.erase(next - static_cast<int>(size));
      make_room_for_one(numbers);
      const std::size_t capacity = numbers.capacity();
      numbers.insert(next++);
      ASSERT_EQ(numbers.capacity(), capacity) << size;
      ASSERT_EQ(numbers.size(), size);
    }
  }
}

TEST(FlatTable, MapKeepsItsEntriesWhenItGrowsAndIsCopied) {
  FlatMap<int, int> squares;
  for (int i = 0; i < 100; ++i) squares[i] = i * i;
  EXPECT_FALSE(squares.insert({3, 0}).second);
  FlatMap<int, int> copy;
  copy = squares;
  squares[3] = 0;
  EXPECT_EQ(copy.size(), 100);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(copy[i], i * i);
}

}  // namespace
}  // namespace kiln
