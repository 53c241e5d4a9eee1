// A hash table in one block of memory:
//
//   header | slots | keys | values | text
//
// An entry is a key and its value, at the same index of those two arrays. Entries have no gaps, and
// are in the order of their insertion until one is removed. The slots find an entry by its key's
// hash, with linear probing, and at most half of them are in use. A string is held as an offset
// into the text. So the block has no pointers and can be copied as bytes.
//
// Callers pass keys and values as tensors hold them: a string is a std::string_view.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ops/extended/lookup/table_type.h"

namespace kiln {

// What a block has room for, or what some entries need.
struct TableRoom {
  std::size_t entries = 0;
  std::size_t text = 0;
};

// Reads a block. It owns nothing, and the strings that it gives point into the block.
class TableReader {
 public:
  static constexpr std::int64_t kAbsent = -1;

  TableReader(const TableType& type, const void* block);

  const TableType& type() const { return type_; }
  std::int64_t size() const { return static_cast<std::int64_t>(header().used.entries); }
  // Whether a static table has been filled.
  bool is_filled() const { return header().is_filled; }
  // How many buckets TensorFlow's dense table would have by now.
  std::int64_t buckets() const;

  // The entry that has this key, or kAbsent.
  std::int64_t find(const std::byte* key) const;
  void copy_key(std::int64_t entry, std::byte* key) const;
  void copy_value(std::int64_t entry, std::byte* value) const;
  bool has_value(std::int64_t entry, const std::byte* value) const;

  bool has_room_for(TableRoom more) const;
  // What the entries need, without the text that replaced and removed ones have left behind.
  TableRoom room_needed() const { return {header().used.entries, header().live_text}; }

 protected:
  struct Header {
    TableRoom capacity;
    TableRoom used;
    std::size_t live_text;
    std::size_t slot_count;  // A power of 2, or 0 in an empty_table().
    std::int64_t buckets;    // 0 for the type's initial number.
    bool is_filled;
  };
  struct Slot {
    std::uint32_t hash;
    std::uint32_t number;  // The entry's index plus 1, or 0 if the slot is free.
  };
  struct StoredString {
    std::size_t offset;
    std::size_t size;
  };
  // The keys or the values.
  struct Column {
    std::size_t offset = 0;
    std::size_t row_bytes = 0;
    std::size_t strings = 0;  // In each row; 0 for any other dtype.
  };
  struct Layout {
    Column keys{};
    Column values{};
    std::size_t text = 0;
    std::size_t end = 0;
  };

  static Layout layout_of(const TableType& type, std::size_t slot_count, TableRoom capacity);

  template <class T>
  const T* at(std::size_t offset) const {
    return reinterpret_cast<const T*>(block_ + offset);
  }
  const Header& header() const { return *at<Header>(0); }
  const Slot* slots() const { return at<Slot>(kEmptyTableBytes); }
  static std::size_t offset_of(const Column& column, std::int64_t entry) {
    return column.offset + (static_cast<std::size_t>(entry) * column.row_bytes);
  }
  std::string_view string_at(const Column& column, std::int64_t entry, std::size_t index) const;
  void copy_row(const Column& column, std::int64_t entry, std::byte* row) const;
  bool row_equals(const Column& column, std::int64_t entry, const std::byte* row) const;
  std::uint32_t hash_of(const std::byte* key) const;
  std::uint32_t hash_of_entry(std::int64_t entry) const;
  // The slot that has the key, or else the free one where it would go. There must be slots.
  std::size_t probe(const std::byte* key, std::uint32_t hash) const;

  const TableType& type_;
  const std::byte* block_;
  Layout layout_;

  friend class TableWriter;
};

// Changes a block. Nothing here throws: the caller makes room first.
class TableWriter : public TableReader {
 public:
  TableWriter(const TableType& type, void* block) : TableReader(type, block) {}

  // Throws ResourceExhaustedError for too many entries.
  static std::size_t bytes_for(const TableType& type, TableRoom capacity);
  // Makes an empty table in a block of bytes_for() bytes.
  static TableWriter create(const TableType& type, TableRoom capacity, void* block);

  // Takes all that `other` holds. This table must be empty.
  void copy_from(const TableReader& other);
  // Adds an entry, or replaces the key's value.
  void insert(const std::byte* key, const std::byte* value);
  void remove(const std::byte* key);
  void mark_filled() { writable(header()).is_filled = true; }
  void set_buckets(std::int64_t buckets) { writable(header()).buckets = buckets; }

 private:
  // The constructor was given the block to write.
  template <class T>
  static T& writable(const T& part) {
    return const_cast<T&>(part);
  }
  std::byte* bytes_at(std::size_t offset) { return const_cast<std::byte*>(block_) + offset; }
  void store_string(const Column& column, std::int64_t entry, std::size_t index,
                    std::string_view text);
  void store_row(const Column& column, std::int64_t entry, const std::byte* row);
  void forget_row(const Column& column, std::int64_t entry);
  void free_slot(std::size_t slot);
};

}  // namespace kiln
