/// \file
/// Look-up tables: hash tables that each session keeps, as it keeps variables.
///
///     const kiln::LookupTable ids = ops::static_hash_table(graph, words, numbers, -1);
///     const kiln::Output found = ops::lookup_table_find(ids, text);
///     session.initialize();  // Also fills the static tables.
///
/// Keys are int32, int64 or strings, and values have any dtype. A look-up sees the writes that it
/// is ordered after, by its inputs or by control dependencies, and those of earlier runs.
#pragma once

#include <cstdint>
#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln {

/// A table of a graph. For an imported one, set `handle` and `default_value` yourself.
struct LookupTable {
  Output handle{};          ///< Stands for the table. It can be neither fed nor fetched.
  Output default_value{};   ///< The value of a key that the table lacks.
  Operation initializer{};  ///< Fills a static table; empty for any other.
};

/// The contents of a table.
struct TableEntries {
  Output keys{};    ///< One row for each entry.
  Output values{};  ///< The keys' values, in the same order.
};

namespace ops {

/// A table that is filled once, from two vectors, and then only read. Session::initialize() fills
/// it; until then a look-up throws FailedPreconditionError. A key may repeat only with its value.
LookupTable static_hash_table(const Graph& graph, const Operand& keys, const Operand& values,
                              const Operand& default_value, const OpOptions& options = {},
                              Location where = Location::here());

/// A table that starts empty, and that a Saver saves. Its values have the shape of
/// `default_value`, which is a scalar or a vector.
LookupTable mutable_hash_table(const Graph& graph, DType key_dtype, DType value_dtype,
                               const Operand& default_value, const OpOptions& options = {},
                               Location where = Location::here());

/// The options of dense_hash_table(). They decide only how many buckets an export has.
struct DenseHashTableOptions {
  std::int64_t initial_num_buckets = 131072;  ///< A power of 2, and at least 4.
  float max_load_factor = 0.8F;               ///< The buckets double when more are in use.
  std::string name{};                         ///< The name of the node.
};

/// Like mutable_hash_table(), but keys have the shape of `empty_key`, a scalar or a vector, and
/// come in batches of rank 1. `empty_key` and `deleted_key` are two constants that are never used
/// as keys. It is no faster in Kiln than the other kind.
LookupTable dense_hash_table(const Graph& graph, DType key_dtype, DType value_dtype,
                             const Operand& default_value, const Operand& empty_key,
                             const Operand& deleted_key, const DenseHashTableOptions& options = {},
                             Location where = Location::here());

/// The value of each of `keys`, which may have any shape.
Output lookup_table_find(const LookupTable& table, const Operand& keys,
                         const OpOptions& options = {}, Location where = Location::here());

/// The number of entries, as an int64 scalar.
Output lookup_table_size(const LookupTable& table, const OpOptions& options = {},
                         Location where = Location::here());

/// Adds entries to a mutable table, or replaces their values. Of equal keys the last counts.
Operation lookup_table_insert(const LookupTable& table, const Operand& keys, const Operand& values,
                              const OpOptions& options = {}, Location where = Location::here());

/// Removes those of `keys` that a mutable table has.
Operation lookup_table_remove(const LookupTable& table, const Operand& keys,
                              const OpOptions& options = {}, Location where = Location::here());

/// All the entries, in the order of their insertion if none was removed. A dense table gives two
/// matrices with a row for each bucket, of which the unused ones have the empty key.
TableEntries lookup_table_export(const LookupTable& table, const OpOptions& options = {},
                                 Location where = Location::here());

/// Replaces all the entries of a mutable table with what lookup_table_export() gave.
Operation lookup_table_import(const LookupTable& table, const Operand& keys, const Operand& values,
                              const OpOptions& options = {}, Location where = Location::here());

/// A node that fills all the static tables that the graph has now. It is named "init_all_tables",
/// which is what users of an exported graph look for.
Operation tables_initializer(const Graph& graph, Location where = Location::here());

}  // namespace ops
}  // namespace kiln

#pragma GCC visibility pop
