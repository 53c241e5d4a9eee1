// The ops that make, read and write look-up tables.
//
// Most have two names. The one that ends in "V2" has a resource for the table's handle, and the
// older one a reference to strings. In Kiln both handles are the table itself.
#include <cstring>
#include <string>

#include "ops/extended/lookup/table_update.h"

namespace kiln {
namespace {

// Keys and values are taken whole, so that a batch of another size needs no other plan.
constexpr Param whole_keys(const char* type_attr) {
  return input(type_attr, kTableKeys).used_as(Param::Use::kTensor);
}
constexpr Param whole_values(const char* type_attr) {
  return input(type_attr, kByteCopyable).used_as(Param::Use::kTensor);
}

TensorInfo info_of(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .shape = tensor.shape()};
}

template <TensorInfo::Kind kKind>
void infer_table(InferContext& context) {
  declared_table_type(context);
  context.add_output({.dtype = DType::kResource, .kind = kKind});
}

// Returns the shape of the result.
Shape check_find(const TableType& type, const TensorInfo& keys, const TensorInfo& fallback) {
  Shape shape = check_keys(type, keys);
  require(fallback.dtype == type.value_dtype, "Value must be type ", type.value_dtype, " but got ",
          fallback.dtype);
  require(fallback.shape.is_compatible_with(type.value_shape) ||
              fallback.shape.is_compatible_with(shape),
          "Expected shape ", type.value_shape, " or ", shape, " for default value, got ",
          fallback.shape);
  return shape;
}

void infer_find(InferContext& context) {
  const TableType type = type_of_table(taken_table(context));
  context.add_output(type.value_dtype, check_find(type, context.input(1), context.input(2)));
}

void require_filled(const TableReader& table, const Node& node) {
  if (table.type().kind != TableKind::kStatic || table.is_filled()) return;
  throw FailedPreconditionError(
      cat("Table not initialized. Run the initializer of '", printable(node.name), "', or call ",
          node.source() != nullptr ? "Model::restore()." : "Session::initialize()."));
}

Kernel prepare_find(PrepareContext& context) {
  const Node& node = taken_table(context);
  const TableType type = type_of_table(node);
  // TensorFlow's static and dense tables accept a default for each key, but use only the first.
  const bool has_default_for_each =
      context.shape(2) != type.value_shape &&
      (type.kind == TableKind::kMutable || type.kind == TableKind::kOfVectors);
  return [&node, type, fallback = context.input(2),
          default_stride = has_default_for_each ? type.value_bytes : 0,
          has_place = has_static_shape(context.output(0))](RunContext& run) {
    const TableReader table(type, run.input(0));
    require_filled(table, node);
    const Tensor keys = run.take_input(1);
    const TableRows rows(type, keys);
    if (!has_place) run.allocate_output(0, check_find(type, info_of(keys), fallback));
    refuse_reserved_keys(type, rows);
    constexpr double kCyclesForKey = 50;
    run.parallel_ranges(rows.count, kCyclesForKey, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t i = begin; i < end; ++i) {
        std::byte* value = run.output(0) + (i * type.value_bytes);
        const std::int64_t entry = table.find(rows.keys + (i * type.key_bytes));
        if (entry != TableReader::kAbsent) {
          table.copy_value(entry, value);
        } else {
          std::memcpy(value, run.input(2) + (i * default_stride), type.value_bytes);
        }
      }
    });
  };
}

void infer_table_size(InferContext& context) {
  taken_table(context);
  context.add_output(DType::kInt64, {});
}

Kernel prepare_table_size(PrepareContext& context) {
  return [type = type_of_table(taken_table(context))](RunContext& run) {
    *run.output<std::int64_t>(0) = TableReader(type, run.input(0)).size();
  };
}

void infer_export(InferContext& context) {
  const TableType type = type_of_table(taken_table(context));
  const DType keys = context.attrs().get_dtype("Tkeys");
  const DType values = context.attrs().get_dtype("Tvalues");
  require(keys == type.key_dtype && values == type.value_dtype, "Conflicting key/value dtypes ",
          keys, "->", values, " with the table's ", type.key_dtype, "->", type.value_dtype);
  context.add_output(keys, exported_key_shape(type, kAny));
  context.add_output(values, exported_value_shape(type, kAny));
}

Kernel prepare_export(PrepareContext& context) {
  const Node& node = taken_table(context);
  const TableType type = type_of_table(node);
  return [&node, type, one_key = context.reserve_scratch(type.key_bytes)](RunContext& run) {
    const TableReader table(type, run.input(0));
    require_filled(table, node);
    std::byte* keys = run.allocate_output(0, exported_key_shape(type, exported_rows(table)));
    std::byte* values = run.allocate_output(1, exported_value_shape(type, exported_rows(table)));
    export_rows(table, keys, values, run.scratch(one_key));
  };
}

// The ops that write differ in these two functions. A removal has no values.
struct TableWrite {
  void (*check)(const TableType& type, const TensorInfo& keys, const TensorInfo& values);
  void (*apply)(TableUpdate& update, const TableRows& rows);
};

void require_mutable(const TableType& type, const char* action) {
  if (type.kind != TableKind::kStatic) return;
  throw UnimplementedError(cat(action, " not supported by a static table"));
}

void check_insert(const TableType& type, const TensorInfo& keys, const TensorInfo& values) {
  require_mutable(type, "Insert");
  check_entries(type, keys, values);
}

void check_remove(const TableType& type, const TensorInfo& keys, const TensorInfo& /*values*/) {
  require_mutable(type, "Remove");
  check_keys(type, keys);
}

void check_initializer(const TableType& type, const TensorInfo& keys, const TensorInfo& values) {
  require(type.kind == TableKind::kStatic, "Table is not initializable: it is a mutable one");
  require(keys.shape.is_compatible_with({kAny}), "Keys must be a vector, but received ",
          keys.shape);
  check_entries(type, keys, values);
}

// A static table is filled once. As in TensorFlow, filling it again with as many entries does
// nothing, so a graph may run the initializer before each look-up at no cost.
void import_rows(TableUpdate& update, const TableRows& rows) {
  const TableReader table = update.reader();
  const TableType& type = table.type();
  if (type.kind != TableKind::kStatic) return update.replace(rows);
  require(rows.count > 0, "keys and values cannot be empty tensors.");
  if (!table.is_filled()) return update.replace(rows);
  for (std::int64_t i = 0; rows.count != table.size() && i < rows.count; ++i) {
    const std::int64_t entry = table.find(rows.keys + (i * type.key_bytes));
    if (rows.count < table.size() || entry == TableReader::kAbsent ||
        !table.has_value(entry, rows.values + (i * type.value_bytes))) {
      throw FailedPreconditionError("Table was already initialized with different data.");
    }
  }
  update.leave_unchanged();
}

void infer_table_write(InferContext& context) {
  std::any_cast<TableWrite>(context.op().data)
      .check(type_of_table(taken_table(context)), context.input(1),
             context.input(context.input_count() - 1));
}

Kernel prepare_table_write(PrepareContext& context) {
  context.sets_own_outputs();
  const Node& node = taken_table(context);
  return [&node, type = type_of_table(node), write = std::any_cast<TableWrite>(context.op().data),
          has_values = context.input_count() == 3](RunContext& run) {
    const Tensor keys = run.take_input(1);
    const Tensor values = has_values ? run.take_input(2) : Tensor();
    write.check(type, info_of(keys), info_of(values));
    TableUpdate update(run, node, type);
    write.apply(update, {type, keys, values});
  };
}

enum class Handle : std::uint8_t { kReference, kResource, kAnonymous };

void register_table(OpRegistry& registry, const std::string& name, TableKind kind, Handle handle) {
  OpDef op{.name = handle == Handle::kAnonymous  ? "Anonymous" + name
                   : handle == Handle::kResource ? name + "V2"
                                                 : name,
           .attrs = {"value_dtype"},
           .traits = {.is_variable = true},
           .infer = handle == Handle::kReference ? infer_table<TensorInfo::Kind::kReferenceVariable>
                                                 : infer_table<TensorInfo::Kind::kResourceVariable>,
           .gradient = kNoGradient,
           .data = TableMaker{kind}};
  const auto add_attr = [&](const char* attr, const AttrValue& fallback) {
    op.attrs.push_back(attr);
    op.defaults.set(attr, fallback);
  };
  if (handle != Handle::kAnonymous) {
    add_attr("container", "");
    add_attr("shared_name", "");
    add_attr("use_node_name_sharing", false);
  }
  if (kind == TableKind::kOfVectors || kind == TableKind::kDense) add_attr("value_shape", Shape());
  if (kind == TableKind::kDense) {
    op.inputs.assign(handle == Handle::kReference ? 1 : 2, input("key_dtype", kTableKeys));
    add_attr("initial_num_buckets", 131072);
    add_attr("max_load_factor", 0.8);
  } else {
    op.attrs.push_back("key_dtype");
  }
  registry.add(std::move(op));
}

}  // namespace

void register_table_ops(OpRegistry& registry) {
  for (const Handle handle : {Handle::kReference, Handle::kResource, Handle::kAnonymous}) {
    register_table(registry, "HashTable", TableKind::kStatic, handle);
    register_table(registry, "MutableHashTable", TableKind::kMutable, handle);
    register_table(registry, "MutableHashTableOfTensors", TableKind::kOfVectors, handle);
    register_table(registry, "MutableDenseHashTable", TableKind::kDense, handle);
  }
  const auto add_write = [&](const std::string& name, std::vector<Param> inputs, TableWrite write) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .infer = infer_table_write,
                  .prepare = prepare_table_write,
                  .gradient = kNoGradient,
                  .data = write});
  };
  for (const std::string version : {"", "V2"}) {
    registry.add({.name = "LookupTableFind" + version,
                  .inputs = {kTableInput, whole_keys("Tin"), input("Tout", kByteCopyable)},
                  .infer = infer_find,
                  .prepare = prepare_find,
                  .gradient = kNoGradient});
    registry.add({.name = "LookupTableSize" + version,
                  .inputs = {kTableInput},
                  .infer = infer_table_size,
                  .prepare = prepare_table_size,
                  .gradient = kNoGradient});
    registry.add({.name = "LookupTableExport" + version,
                  .inputs = {kTableInput},
                  .attrs = {"Tkeys", "Tvalues"},
                  .infer = infer_export,
                  .prepare = prepare_export,
                  .gradient = kNoGradient});
    add_write(
        "LookupTableInsert" + version, {kUpdatedTable, whole_keys("Tin"), whole_values("Tout")},
        {check_insert, [](TableUpdate& update, const TableRows& rows) { update.insert(rows); }});
    add_write("LookupTableImport" + version,
              {kUpdatedTable, whole_keys("Tin"), whole_values("Tout")},
              {check_imported, import_rows});
    add_write("InitializeTable" + version,
              {kUpdatedTable, whole_keys("Tkey"), whole_values("Tval")},
              {check_initializer, import_rows});
  }
  add_write(
      "LookupTableRemoveV2", {kUpdatedTable, whole_keys("Tin")},
      {check_remove, [](TableUpdate& update, const TableRows& rows) { update.remove(rows); }});
}

}  // namespace kiln
