#include "ops/extended/lookup/table_type.h"

#include <bit>
#include <cmath>
#include <vector>

namespace kiln {
namespace {

// With this and the limit on entries, no size of a table overflows.
constexpr std::int64_t kMostElementsOfEntry = std::int64_t{1} << 24;
constexpr std::int64_t kMostInitialBuckets = std::int64_t{1} << 40;

std::size_t bytes_of_one(DType dtype, const Shape& shape, const char* what) {
  require(shape.is_fully_defined() && shape.rank() <= 1, "a table's ", what,
          " must be a scalar or a vector of known size, but has shape ", shape);
  if (shape.num_elements() > kMostElementsOfEntry) {
    throw ResourceExhaustedError(cat("a table's ", what, " of shape ", shape,
                                     " is past the limit of ", kMostElementsOfEntry, " elements"));
  }
  return byte_size(dtype, shape);
}

const Tensor& reserved_key(const OpContext& maker, int index) {
  if (maker.value(index) == nullptr) {
    throw UnimplementedError("a dense table's empty and deleted keys must be constants");
  }
  return *maker.value(index);
}

void read_dense_settings(const OpContext& maker, TableType& type) {
  type.empty_key = reserved_key(maker, 0);
  type.key_shape = type.empty_key.shape();
  // TensorFlow's first dense table could not remove keys, and has no deleted key.
  type.deleted_key = reserved_key(maker, maker.input_count() - 1);
  if (maker.input_count() == 2) {
    require(type.deleted_key.shape() == type.key_shape,
            "Empty and deleted keys must have same shape, got shapes: ", type.key_shape, " and ",
            type.deleted_key.shape());
    require(type.empty_key != type.deleted_key, "Empty and deleted keys cannot be equal");
  }
  type.max_load_factor = maker.attrs().get_float("max_load_factor");
  require(std::isgreater(type.max_load_factor, 0) && std::isless(type.max_load_factor, 1),
          "max_load_factor must be between 0 and 1, got: ", type.max_load_factor);
  type.initial_buckets = maker.attrs().get_int("initial_num_buckets");
  require(type.initial_buckets >= 4 && type.initial_buckets <= kMostInitialBuckets &&
              std::has_single_bit(static_cast<std::uint64_t>(type.initial_buckets)),
          "Number of buckets must be at least 4 and a power of 2, got: ", type.initial_buckets);
}

void check_values(const TableType& type, const TensorInfo& values, const Shape& expected) {
  require(values.dtype == type.value_dtype, "Value must be type ", type.value_dtype, " but got ",
          values.dtype);
  require(expected.is_compatible_with(values.shape), "Expected shape ", expected,
          " for value, got ", values.shape);
}

Shape rows_of(std::int64_t rows, const Shape& each, bool as_matrix) {
  return as_matrix || each.rank() > 0 ? Shape{rows, each.num_elements()} : Shape{rows};
}

}  // namespace

TableType declared_table_type(const OpContext& maker) {
  const Attrs& attrs = maker.attrs();
  TableType type{
      .kind = std::any_cast<TableMaker>(maker.op().data).kind,
      .key_dtype = maker.input_count() > 0 ? maker.dtype(0) : attrs.get_dtype("key_dtype"),
      .value_dtype = attrs.get_dtype("value_dtype")};
  require_dtype(type.key_dtype, kTableKeys);
  require_dtype(type.value_dtype, kByteCopyable);
  if (type.kind == TableKind::kDense) read_dense_settings(maker, type);
  if (type.kind == TableKind::kDense || type.kind == TableKind::kOfVectors) {
    type.value_shape = attrs.get_shape("value_shape");
  }
  require(type.kind != TableKind::kOfVectors || type.value_shape.rank() == 1,
          "Default value must be a vector, got shape ", type.value_shape);
  type.key_bytes = bytes_of_one(type.key_dtype, type.key_shape, "key");
  type.value_bytes = bytes_of_one(type.value_dtype, type.value_shape, "value");
  require(type.key_bytes > 0, "a table's key must have at least one element");
  return type;
}

TableType type_of_table(const Node& table) {
  std::vector<const TensorInfo*> inputs;
  for (const Edge& edge : table.inputs) inputs.push_back(&edge.info());
  return declared_table_type({*table.op, table.attrs, inputs});
}

const Node& taken_table(const OpContext& user) {
  require(user.attrs().has(TakenTable::kAttr),
          "input 0 must be a table, which only function calls and Identity may pass on");
  return user.attrs().get_object<TakenTable>(TakenTable::kAttr)->node;
}

Shape check_keys(const TableType& type, const TensorInfo& keys) {
  require(keys.dtype == type.key_dtype, "Key must be type ", type.key_dtype, " but got ",
          keys.dtype);
  if (!keys.shape.has_rank()) return Shape::unknown();
  const int outer = keys.shape.rank() - type.key_shape.rank();
  const bool is_vector = type.key_shape.rank() == 1;
  require(!is_vector || (outer >= 0 && Shape{keys.shape[-1]}.is_compatible_with(type.key_shape)),
          "Input key shape ", keys.shape, " must end with the table's key shape ", type.key_shape);
  if (type.kind == TableKind::kDense && keys.shape.rank() > 0 && keys.shape.is_fully_defined()) {
    const Shape batch = rows_of(keys.shape[0], type.key_shape, /*as_matrix=*/false);
    require(batch.num_elements() == keys.shape.num_elements(), "Expected key shape ", batch,
            " got ", keys.shape);
  }
  Shape values;
  for (int axis = 0; axis < outer; ++axis) values.push_back(keys.shape[axis]);
  for (const std::int64_t size : type.value_shape) values.push_back(size);
  return values;
}

void check_entries(const TableType& type, const TensorInfo& keys, const TensorInfo& values) {
  check_values(type, values, check_keys(type, keys));
}

void check_imported(const TableType& type, const TensorInfo& keys, const TensorInfo& values) {
  if (type.kind != TableKind::kDense) return check_entries(type, keys, values);
  check_keys(type, keys);
  const Shape wanted = exported_key_shape(type, kAny);
  require(wanted.is_compatible_with(keys.shape), "a dense table's buckets have the shape ", wanted,
          ", but the keys have ", keys.shape);
  check_values(type, values,
               exported_value_shape(type, keys.shape.has_rank() ? keys.shape[0] : kAny));
}

Shape exported_key_shape(const TableType& type, std::int64_t rows) {
  return rows_of(rows, type.key_shape, type.kind == TableKind::kDense);
}

Shape exported_value_shape(const TableType& type, std::int64_t rows) {
  return rows_of(rows, type.value_shape, type.kind == TableKind::kDense);
}

}  // namespace kiln
