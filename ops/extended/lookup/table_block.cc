#include "ops/extended/lookup/table_block.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

// A slot holds an entry's number, and enough of the hash to say where it belongs, in 32 bits each.
constexpr std::size_t kMostEntries = std::size_t{1} << 30;

std::size_t slot_count_for(std::size_t entries) { return std::bit_ceil((2 * entries) + 1); }

std::string_view bytes_as_text(const std::byte* bytes, std::size_t count) {
  return {reinterpret_cast<const char*>(bytes), count};
}

std::string_view given_string(const std::byte* row, std::size_t index) {
  return reinterpret_cast<const std::string_view*>(row)[index];
}

std::uint32_t add_to_hash(std::uint32_t hash, std::string_view part) {
  return static_cast<std::uint32_t>(absl::HashOf(hash, part));
}

}  // namespace

TableReader::TableReader(const TableType& type, const void* block)
    : type_(type),
      block_(static_cast<const std::byte*>(block)),
      layout_(layout_of(type, header().slot_count, header().capacity)) {
  static_assert(sizeof(Header) <= kEmptyTableBytes);
  static_assert(sizeof(StoredString) == sizeof(std::string_view));
}

TableReader::Layout TableReader::layout_of(const TableType& type, std::size_t slot_count,
                                           TableRoom capacity) {
  std::size_t end = kEmptyTableBytes + (slot_count * sizeof(Slot));
  const auto add_column = [&](DType dtype, std::size_t row_bytes) {
    const Column column{end, row_bytes,
                        dtype == DType::kString ? row_bytes / sizeof(StoredString) : 0};
    end = align_up(end + (capacity.entries * row_bytes));
    return column;
  };
  const Column keys = add_column(type.key_dtype, type.key_bytes);
  const Column values = add_column(type.value_dtype, type.value_bytes);
  return {keys, values, end, end + capacity.text};
}

std::int64_t TableReader::buckets() const {
  return header().buckets != 0 ? header().buckets : type_.initial_buckets;
}

std::string_view TableReader::string_at(const Column& column, std::int64_t entry,
                                        std::size_t index) const {
  const StoredString stored = at<StoredString>(offset_of(column, entry))[index];
  return {at<char>(layout_.text + stored.offset), stored.size};
}

void TableReader::copy_row(const Column& column, std::int64_t entry, std::byte* row) const {
  if (column.strings == 0) std::memcpy(row, block_ + offset_of(column, entry), column.row_bytes);
  for (std::size_t i = 0; i < column.strings; ++i) {
    reinterpret_cast<std::string_view*>(row)[i] = string_at(column, entry, i);
  }
}

bool TableReader::row_equals(const Column& column, std::int64_t entry, const std::byte* row) const {
  if (column.strings == 0) {
    return std::memcmp(row, block_ + offset_of(column, entry), column.row_bytes) == 0;
  }
  for (std::size_t i = 0; i < column.strings; ++i) {
    if (string_at(column, entry, i) != given_string(row, i)) return false;
  }
  return true;
}

std::uint32_t TableReader::hash_of(const std::byte* key) const {
  const Column& keys = layout_.keys;
  if (keys.strings == 0) return add_to_hash(0, bytes_as_text(key, keys.row_bytes));
  std::uint32_t hash = 0;
  for (std::size_t i = 0; i < keys.strings; ++i) hash = add_to_hash(hash, given_string(key, i));
  return hash;
}

std::uint32_t TableReader::hash_of_entry(std::int64_t entry) const {
  const Column& keys = layout_.keys;
  if (keys.strings == 0) return hash_of(block_ + offset_of(keys, entry));
  std::uint32_t hash = 0;
  for (std::size_t i = 0; i < keys.strings; ++i)
    hash = add_to_hash(hash, string_at(keys, entry, i));
  return hash;
}

std::size_t TableReader::probe(const std::byte* key, std::uint32_t hash) const {
  const std::size_t mask = header().slot_count - 1;
  for (std::size_t index = hash & mask;; index = (index + 1) & mask) {
    const Slot slot = slots()[index];
    if (slot.number == 0) return index;
    if (slot.hash == hash && row_equals(layout_.keys, slot.number - 1, key)) return index;
  }
}

std::int64_t TableReader::find(const std::byte* key) const {
  if (size() == 0) return kAbsent;
  return std::int64_t{slots()[probe(key, hash_of(key))].number} - 1;
}

void TableReader::copy_key(std::int64_t entry, std::byte* key) const {
  copy_row(layout_.keys, entry, key);
}

void TableReader::copy_value(std::int64_t entry, std::byte* value) const {
  copy_row(layout_.values, entry, value);
}

bool TableReader::has_value(std::int64_t entry, const std::byte* value) const {
  return row_equals(layout_.values, entry, value);
}

bool TableReader::has_room_for(TableRoom more) const {
  const Header& now = header();
  return more.entries <= now.capacity.entries - now.used.entries &&
         more.text <= now.capacity.text - now.used.text;
}

std::size_t TableWriter::bytes_for(const TableType& type, TableRoom capacity) {
  if (capacity.entries > kMostEntries) {
    throw ResourceExhaustedError(cat("a table with room for ", capacity.entries,
                                     " entries is past the limit of ", kMostEntries));
  }
  return layout_of(type, slot_count_for(capacity.entries), capacity).end;
}

TableWriter TableWriter::create(const TableType& type, TableRoom capacity, void* block) {
  const std::size_t slot_count = slot_count_for(capacity.entries);
  std::memset(block, 0, kEmptyTableBytes + (slot_count * sizeof(Slot)));
  static_cast<Header*>(block)->capacity = capacity;
  static_cast<Header*>(block)->slot_count = slot_count;
  return {type, block};
}

void TableWriter::copy_from(const TableReader& other) {
  for (const auto member : {&Layout::keys, &Layout::values}) {
    const Column& from = other.layout_.*member;
    const Column& to = layout_.*member;
    std::memcpy(bytes_at(to.offset), other.block_ + from.offset,
                other.header().used.entries * from.row_bytes);
    for (std::int64_t entry = 0; to.strings > 0 && entry < other.size(); ++entry) {
      for (std::size_t i = 0; i < to.strings; ++i) {
        store_string(to, entry, i, other.string_at(from, entry, i));
      }
    }
  }
  const std::size_t mask = header().slot_count - 1;
  for (const Slot& slot : std::span(other.slots(), other.header().slot_count)) {
    if (slot.number == 0) continue;
    std::size_t index = slot.hash & mask;
    while (slots()[index].number != 0) index = (index + 1) & mask;
    writable(slots()[index]) = slot;
  }
  Header& own = writable(header());
  own.used.entries = other.header().used.entries;
  own.buckets = other.header().buckets;
  own.is_filled = other.header().is_filled;
}

void TableWriter::store_string(const Column& column, std::int64_t entry, std::size_t index,
                               std::string_view text) {
  Header& own = writable(header());
  std::ranges::copy(text, reinterpret_cast<char*>(bytes_at(layout_.text + own.used.text)));
  writable(at<StoredString>(offset_of(column, entry))[index]) = {own.used.text, text.size()};
  own.used.text += text.size();
  own.live_text += text.size();
}

void TableWriter::store_row(const Column& column, std::int64_t entry, const std::byte* row) {
  if (column.strings == 0) {
    std::memcpy(bytes_at(offset_of(column, entry)), row, column.row_bytes);
  }
  for (std::size_t i = 0; i < column.strings; ++i) {
    store_string(column, entry, i, given_string(row, i));
  }
}

// Its text stays in the block until the table is next copied.
void TableWriter::forget_row(const Column& column, std::int64_t entry) {
  for (std::size_t i = 0; i < column.strings; ++i) {
    writable(header()).live_text -= string_at(column, entry, i).size();
  }
}

void TableWriter::insert(const std::byte* key, const std::byte* value) {
  const std::uint32_t hash = hash_of(key);
  Slot& slot = writable(slots()[probe(key, hash)]);
  if (slot.number == 0) {
    slot = {hash, static_cast<std::uint32_t>(++writable(header()).used.entries)};
    store_row(layout_.keys, slot.number - 1, key);
  } else if (has_value(slot.number - 1, value)) {
    return;
  } else {
    forget_row(layout_.values, slot.number - 1);
  }
  store_row(layout_.values, slot.number - 1, value);
}

// Moves later slots back into the gap, unless that would put one before the place where its probing
// starts. So no marks of removed entries build up.
void TableWriter::free_slot(std::size_t slot) {
  const std::size_t mask = header().slot_count - 1;
  for (std::size_t next = (slot + 1) & mask; slots()[next].number != 0; next = (next + 1) & mask) {
    if (((next - slots()[next].hash) & mask) < ((next - slot) & mask)) continue;
    writable(slots()[slot]) = slots()[next];
    slot = next;
  }
  writable(slots()[slot]) = {};
}

// The last entry takes the place of the removed one.
void TableWriter::remove(const std::byte* key) {
  if (size() == 0) return;
  const std::size_t slot = probe(key, hash_of(key));
  const std::uint32_t number = slots()[slot].number;
  if (number == 0) return;
  free_slot(slot);
  const auto last = static_cast<std::uint32_t>(writable(header()).used.entries--);
  for (const Column& column : {layout_.keys, layout_.values}) {
    forget_row(column, number - 1);
    std::memmove(bytes_at(offset_of(column, number - 1)), block_ + offset_of(column, last - 1),
                 column.row_bytes);
  }
  if (number == last) return;
  const std::size_t mask = header().slot_count - 1;
  std::size_t moved = hash_of_entry(number - 1) & mask;
  while (slots()[moved].number != last) moved = (moved + 1) & mask;
  writable(slots()[moved]).number = number;
}

}  // namespace kiln
