#include "ops/extended/lookup/table_contents.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "ops/extended/common/string_hashes.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

constexpr std::int64_t kMostBuckets = std::int64_t{1} << 40;

std::span<const std::string_view> strings_in(DType dtype, const std::byte* data,
                                             std::size_t bytes) {
  if (dtype != DType::kString) return {};
  return {reinterpret_cast<const std::string_view*>(data), bytes / sizeof(std::string_view)};
}

const std::byte* key_at(const TableType& type, const TableRows& rows, std::int64_t row) {
  return rows.keys + (row * type.key_bytes);
}

const std::byte* value_at(const TableType& type, const TableRows& rows, std::int64_t row) {
  return rows.values + (row * type.value_bytes);
}

bool is_same_key(const TableType& type, const std::byte* key, const Tensor& reserved) {
  const auto* other = static_cast<const std::byte*>(reserved.data());
  if (type.key_dtype != DType::kString) return std::memcmp(key, other, type.key_bytes) == 0;
  return std::ranges::equal(strings_in(type.key_dtype, key, type.key_bytes),
                            strings_in(type.key_dtype, other, type.key_bytes));
}

bool is_unused_bucket(const TableType& type, const std::byte* key) {
  return type.kind == TableKind::kDense &&
         (is_same_key(type, key, type.empty_key) || is_same_key(type, key, type.deleted_key));
}

// Enough even if every key is new.
TableRoom room_for(const TableType& type, const TableRows& rows) {
  TableRoom room;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::byte* key = key_at(type, rows, row);
    if (is_unused_bucket(type, key)) continue;
    ++room.entries;
    for (const auto strings :
         {strings_in(type.key_dtype, key, type.key_bytes),
          strings_in(type.value_dtype, value_at(type, rows, row), type.value_bytes)}) {
      for (const std::string_view text : strings) room.text += text.size();
    }
  }
  return room;
}

TableWriter writer_of(const TableType& type, const Tensor& table) {
  return {type, TensorAccess::buffer(table)->data()};
}

Tensor new_table(const TableType& type, TableRoom capacity, AllocateTable allocate) {
  BufferRef buffer = allocate(TableWriter::bytes_for(type, capacity));
  TableWriter::create(type, capacity, buffer.get()->data());
  return TensorAccess::over(std::move(buffer), DType::kResource, {});
}

// A copy has half as much again as it needs, so that copies get rarer as the table grows.
TableWriter make_room(const TableType& type, Tensor& table, bool is_writable, TableRoom more,
                      AllocateTable allocate) {
  const TableReader old(type, table.data());
  if (!is_writable || !old.has_room_for(more)) {
    const auto grown = [](std::size_t needed) { return needed + (needed / 2); };
    const TableRoom held = old.room_needed();
    Tensor copy = new_table(
        type, {grown(held.entries + more.entries), grown(held.text + more.text)}, allocate);
    writer_of(type, copy).copy_from(old);
    table = std::move(copy);
  }
  return writer_of(type, table);
}

std::string show_key(const TableType& type, const std::byte* key) {
  if (type.key_dtype == DType::kString) {
    constexpr std::size_t kMostShown = 100;
    return printable(reinterpret_cast<const std::string_view*>(key)->substr(0, kMostShown));
  }
  return type.key_dtype == DType::kInt32 ? cat(*reinterpret_cast<const std::int32_t*>(key))
                                         : cat(*reinterpret_cast<const std::int64_t*>(key));
}

// As TensorFlow grows a dense table: as if every key were new.
std::int64_t buckets_after_insert(const TableReader& table, std::int64_t count) {
  std::int64_t buckets = table.buckets();
  while (static_cast<float>(table.size() + count) >
         static_cast<float>(buckets) * table.type().max_load_factor) {
    if (buckets >= kMostBuckets) {
      throw ResourceExhaustedError(cat("a dense table is past the limit of ", kMostBuckets,
                                       " buckets; raise its max_load_factor"));
    }
    buckets *= 2;
  }
  return buckets;
}

// TensorFlow looks a key up in imported buckets where they are, so an export needs its hash.
std::uint64_t bucket_hash(const TableType& type, const std::byte* key) {
  const auto hash_element = [&](std::int64_t i) -> std::uint64_t {
    if (type.key_dtype == DType::kString) {
      return murmur_hash(reinterpret_cast<const std::string_view*>(key)[i]);
    }
    return type.key_dtype == DType::kInt32 ? reinterpret_cast<const std::int32_t*>(key)[i]
                                           : reinterpret_cast<const std::int64_t*>(key)[i];
  };
  const std::int64_t count = type.key_shape.num_elements();
  if (count == 1) return hash_element(0);
  std::uint64_t hash = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    hash ^= hash_element(i) + 0x9e3779b97f4a7800U + (hash << 10) + (hash >> 4);
  }
  return hash;
}

// Probes quadratically, as TensorFlow does. A bucket is free while it has the empty key.
void export_buckets(const TableReader& table, std::byte* keys, std::byte* values,
                    std::byte* one_key) {
  const TableType& type = table.type();
  const auto buckets = static_cast<std::size_t>(table.buckets());
  const auto key_in = [&](std::size_t bucket) { return keys + (bucket * type.key_bytes); };
  for (std::size_t bucket = 0; bucket < buckets; ++bucket) {
    std::memcpy(key_in(bucket), type.empty_key.data(), type.key_bytes);
  }
  std::memset(values, 0, buckets * type.value_bytes);
  for (std::int64_t entry = 0; entry < table.size(); ++entry) {
    table.copy_key(entry, one_key);
    std::size_t bucket = bucket_hash(type, one_key) & (buckets - 1);
    for (std::size_t step = 1; !is_same_key(type, key_in(bucket), type.empty_key); ++step) {
      bucket = (bucket + step) & (buckets - 1);
    }
    table.copy_key(entry, key_in(bucket));
    table.copy_value(entry, values + (bucket * type.value_bytes));
  }
}

}  // namespace

TableRows::TableRows(const TableType& type, const Tensor& key_tensor, const Tensor& value_tensor)
    : TableRows(static_cast<const std::byte*>(key_tensor.data()),
                static_cast<const std::byte*>(value_tensor.data()),
                key_tensor.num_elements() / type.key_shape.num_elements()) {}

void refuse_reserved_keys(const TableType& type, const TableRows& rows) {
  if (type.kind != TableKind::kDense) return;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    require(!is_same_key(type, key_at(type, rows, row), type.empty_key),
            "Using the empty_key as a table key is not allowed");
    require(!is_same_key(type, key_at(type, rows, row), type.deleted_key),
            "Using the deleted_key as a table key is not allowed");
  }
}

Tensor table_of(const TableType& type, const TableRows& rows, AllocateTable allocate) {
  Tensor table = new_table(type, room_for(type, rows), allocate);
  TableWriter writer = writer_of(type, table);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::byte* key = key_at(type, rows, row);
    const std::byte* value = value_at(type, rows, row);
    if (is_unused_bucket(type, key)) continue;
    const std::int64_t earlier =
        type.kind == TableKind::kStatic ? writer.find(key) : TableReader::kAbsent;
    if (earlier != TableReader::kAbsent && !writer.has_value(earlier, value)) {
      throw FailedPreconditionError(cat("HashTable has different value for same key. Key ",
                                        show_key(type, key), " comes again at index ", row, "."));
    }
    writer.insert(key, value);
  }
  writer.mark_filled();
  const auto buckets = std::bit_ceil(std::max<std::uint64_t>(rows.count, 4));
  writer.set_buckets(static_cast<std::int64_t>(buckets));
  return table;
}

void insert_rows(const TableType& type, Tensor& table, bool is_writable, const TableRows& rows,
                 AllocateTable allocate) {
  refuse_reserved_keys(type, rows);
  const std::int64_t buckets =
      type.kind == TableKind::kDense ? buckets_after_insert({type, table.data()}, rows.count) : 0;
  TableWriter writer = make_room(type, table, is_writable, room_for(type, rows), allocate);
  writer.set_buckets(buckets);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    writer.insert(key_at(type, rows, row), value_at(type, rows, row));
  }
}

void remove_rows(const TableType& type, Tensor& table, bool is_writable, const TableRows& rows,
                 AllocateTable allocate) {
  refuse_reserved_keys(type, rows);
  TableWriter writer = make_room(type, table, is_writable, {}, allocate);
  for (std::int64_t row = 0; row < rows.count; ++row) writer.remove(key_at(type, rows, row));
}

std::int64_t exported_rows(const TableReader& table) {
  return table.type().kind == TableKind::kDense ? table.buckets() : table.size();
}

void export_rows(const TableReader& table, std::byte* keys, std::byte* values, std::byte* one_key) {
  const TableType& type = table.type();
  if (type.kind == TableKind::kDense) return export_buckets(table, keys, values, one_key);
  for (std::int64_t entry = 0; entry < table.size(); ++entry) {
    table.copy_key(entry, keys + (entry * type.key_bytes));
    table.copy_value(entry, values + (entry * type.value_bytes));
  }
}

ExportedTable export_table(const TableType& type, const Tensor& table) {
  const TableReader reader(type, table.data());
  const Shape key_shape = exported_key_shape(type, exported_rows(reader));
  const Shape value_shape = exported_value_shape(type, exported_rows(reader));
  const BufferRef keys = Buffer::allocate(byte_size(type.key_dtype, key_shape));
  const BufferRef values = Buffer::allocate(byte_size(type.value_dtype, value_shape));
  const BufferRef one_key = Buffer::allocate(type.key_bytes);
  export_rows(reader, keys.get()->data(), values.get()->data(), one_key.get()->data());
  const auto copy_of = [](const BufferRef& rows, DType dtype, const Shape& shape) {
    const std::span<const std::byte> bytes(rows.get()->data(), byte_size(dtype, shape));
    if (dtype != DType::kString) return Tensor::from_bytes(dtype, shape, bytes);
    return Tensor::of<std::string_view>(shape, strings_in(dtype, bytes.data(), bytes.size()));
  };
  return {copy_of(keys, type.key_dtype, key_shape), copy_of(values, type.value_dtype, value_shape)};
}

Tensor import_table(const TableType& type, const ExportedTable& contents) {
  const auto& [keys, values] = contents;
  check_imported(type, {.dtype = keys.dtype(), .shape = keys.shape()},
                 {.dtype = values.dtype(), .shape = values.shape()});
  return table_of(type, {type, keys, values},
                  [](std::size_t bytes) { return Buffer::allocate(bytes); });
}

}  // namespace kiln
