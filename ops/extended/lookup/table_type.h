// What a look-up table holds, and the shapes of the tensors that go in and out of it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/graph/tables.h"

namespace kiln {

enum class TableKind : std::uint8_t {
  kStatic,     // Filled once. Keys and values are scalars.
  kMutable,    // Keys and values are scalars.
  kOfVectors,  // Mutable, and each value is a vector.
  // Mutable, and keys and values may be vectors. TensorFlow exports and imports such a table as all
  // of its buckets, in which two reserved keys mark those that are not in use.
  kDense,
};

// The OpDef::data of an op that makes a table. GCC would export a bare enum's type information.
struct TableMaker {
  TableKind kind;
};

inline constexpr DTypeSet kTableKeys = DTypeSet::of({DType::kInt32, DType::kInt64, DType::kString});
inline constexpr Param kTableInput = input(DType::kResource);

struct TableType {
  TableKind kind = TableKind::kStatic;
  DType key_dtype = DType::kInvalid;
  DType value_dtype = DType::kInvalid;
  Shape key_shape{};
  Shape value_shape{};
  std::size_t key_bytes = 0;  // Of one key, as a tensor holds it.
  std::size_t value_bytes = 0;
  // The rest is only for a dense table.
  Tensor empty_key{};
  Tensor deleted_key{};
  std::int64_t initial_buckets = 0;
  float max_load_factor = 0;
};

// The type that an op which makes a table is given. Throws if it is not a valid one.
TableType declared_table_type(const OpContext& maker);
TableType type_of_table(const Node& table);
// The table at input 0 of an op.
const Node& taken_table(const OpContext& user);

// These check tensors against the table, as far as their shapes are known. The first returns the
// shape of the keys' values.
Shape check_keys(const TableType& type, const TensorInfo& keys);
void check_entries(const TableType& type, const TensorInfo& keys, const TensorInfo& values);
// For entries that replace the table's, which a dense table takes as buckets.
void check_imported(const TableType& type, const TensorInfo& keys, const TensorInfo& values);

// The shapes of an export of `rows` entries or buckets.
Shape exported_key_shape(const TableType& type, std::int64_t rows);
Shape exported_value_shape(const TableType& type, std::int64_t rows);

}  // namespace kiln
