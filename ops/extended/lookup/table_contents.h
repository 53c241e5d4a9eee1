// Filling, changing and exporting a table, with TensorFlow's rules for each kind. Kernels use
// these, and so do checkpoints and frozen graphs. A table here is the Tensor that a session holds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/extended/lookup/table_block.h"
#include "runtime/base/function_ref.h"

namespace kiln {

// Keys and their values, as tensors hold them. They have been checked against the table's type.
struct TableRows {
  TableRows(const std::byte* keys, const std::byte* values, std::int64_t count)
      : keys(keys), values(values), count(count) {}
  TableRows(const TableType& type, const Tensor& key_tensor, const Tensor& value_tensor = {});

  const std::byte* keys;
  const std::byte* values;
  std::int64_t count;
};

using AllocateTable = FunctionRef<BufferRef(std::size_t)>;

// Throws if a dense table is given its empty or its deleted key.
void refuse_reserved_keys(const TableType& type, const TableRows& rows);

// A new table. For a dense one, `rows` are buckets.
Tensor table_of(const TableType& type, const TableRows& rows, AllocateTable allocate);

// These change `table` in place if `is_writable` and it has room, and else replace it with a copy.
// If they throw, it is as before.
void insert_rows(const TableType& type, Tensor& table, bool is_writable, const TableRows& rows,
                 AllocateTable allocate);
void remove_rows(const TableType& type, Tensor& table, bool is_writable, const TableRows& rows,
                 AllocateTable allocate);

// The number of rows in an export: the entries, or a dense table's buckets.
std::int64_t exported_rows(const TableReader& table);
// Writes those rows. `one_key` is working memory of that size.
void export_rows(const TableReader& table, std::byte* keys, std::byte* values, std::byte* one_key);

// A table's contents outside a run, as a checkpoint holds them.
struct ExportedTable {
  Tensor keys;
  Tensor values;
};
ExportedTable export_table(const TableType& type, const Tensor& table);
// Throws InvalidArgumentError if the tensors do not fit the type.
Tensor import_table(const TableType& type, const ExportedTable& contents);

}  // namespace kiln
