// The builders of kiln/ops/lookup.h.
#include "ops/extended/lookup/table_builder.h"

#include "kiln/ops/state.h"
#include "kiln/scopes.h"
#include "ops/extended/lookup/table_type.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

LookupTable add_table(const Composite& composite, const char* op, const OperandList& inputs,
                      Attrs attrs, const Output& default_value, const std::string& name) {
  attrs.set("use_node_name_sharing", true);
  const DType value_dtype = attrs.get_dtype("value_dtype");
  const Output handle = add_tensor(composite.graph(), op, inputs, std::move(attrs), name);
  require(default_value.dtype() == value_dtype, "the table '", printable(handle.op().name()),
          "' holds ", value_dtype, ", but its default value is ", default_value.dtype());
  return {.handle = handle, .default_value = default_value};
}

// A builder's view of the table that it is given.
class TableUse {
 public:
  TableUse(const char* op, const LookupTable& table, const OperandList& operands, Location where)
      : composite_(op, with_handle(table, operands), where), op_(op) {
    const Node* node = table_behind(HandleAccess::resolve(table.handle).edge);
    check_call(op, where, [&] { require(node != nullptr, "the handle is not that of a table"); });
    type_ = type_of_table(*node);
    // An imported table may be of TensorFlow's first version, which takes the first ops.
    const bool is_reference = node->outputs[0]->kind == TensorInfo::Kind::kReferenceVariable;
    if (!is_reference || op_ == "LookupTableRemove") op_ += "V2";
  }

  const std::string& op() const { return op_; }
  const TableType& type() const { return type_; }
  Output keys(const Operand& operand) const { return composite_.tensor(operand, type_.key_dtype); }
  Output values(const Operand& operand) const {
    return composite_.tensor(operand, type_.value_dtype);
  }

 private:
  static OperandList with_handle(const LookupTable& table, OperandList operands) {
    operands.push_back(table.handle);
    return operands;
  }

  Composite composite_;
  std::string op_;
  TableType type_;
};

Operation add_table_write(const char* op, const LookupTable& table, const Operand& keys,
                          const Operand& values, const std::string& name, Location where) {
  const TableUse use(op, table, {keys, values}, where);
  return add_op(use.op(), {table.handle, use.keys(keys), use.values(values)}, {}, name, where);
}

}  // namespace

LookupTable add_static_table(const Composite& composite, DType key_dtype, DType value_dtype,
                             const Operand& default_value, const std::string& name,
                             FunctionRef<Operation(const Output&)> add_initializer) {
  const ScopeGuard outside = open_init_scope(composite.graph());
  LookupTable table = add_table(
      composite, "HashTableV2", {}, {{"key_dtype", key_dtype}, {"value_dtype", value_dtype}},
      composite.tensor(default_value, value_dtype), name_or(name, "hash_table"));
  const NameScope inside(composite.graph(), table.handle.op().name() + "/");
  table.initializer = add_initializer(table.handle);
  composite.graph().add_to_collection(kTableInitializerCollection, table.initializer);
  return table;
}

namespace ops {

LookupTable static_hash_table(const Graph& graph, const Operand& keys, const Operand& values,
                              const Operand& default_value, const OpOptions& options,
                              Location where) {
  const Composite composite(graph, "static_hash_table", {keys, values, default_value}, where);
  return add_static_table(composite, dtype_of(keys), dtype_of(values), default_value, options.name,
                          [&](const Output& handle) {
                            return add_op("InitializeTableV2", {handle, keys, values}, {},
                                          "table_init", where);
                          });
}

LookupTable mutable_hash_table(const Graph& graph, DType key_dtype, DType value_dtype,
                               const Operand& default_value, const OpOptions& options,
                               Location where) {
  const Composite composite(graph, "mutable_hash_table", {default_value}, where);
  const ScopeGuard outside = open_init_scope(composite.graph());
  const Output fallback = composite.tensor(default_value, value_dtype);
  Attrs attrs = {{"key_dtype", key_dtype}, {"value_dtype", value_dtype}};
  const bool has_vectors = fallback.shape().rank() != 0;
  if (has_vectors) attrs.set("value_shape", fallback.shape());
  return add_table(composite, has_vectors ? "MutableHashTableOfTensorsV2" : "MutableHashTableV2",
                   {}, std::move(attrs), fallback, name_or(options.name, "MutableHashTable"));
}

LookupTable dense_hash_table(const Graph& graph, DType key_dtype, DType value_dtype,
                             const Operand& default_value, const Operand& empty_key,
                             const Operand& deleted_key, const DenseHashTableOptions& options,
                             Location where) {
  const Composite composite(graph, "dense_hash_table", {default_value, empty_key, deleted_key},
                            where);
  const ScopeGuard outside = open_init_scope(composite.graph());
  const Output fallback = composite.tensor(default_value, value_dtype);
  const Output empty = composite.tensor(empty_key, key_dtype);
  check_call("dense_hash_table", where, [&] {
    require(empty.dtype() == key_dtype, "the keys are ", key_dtype, ", but the empty key is ",
            empty.dtype());
  });
  return add_table(composite, "MutableDenseHashTableV2",
                   {empty, composite.tensor(deleted_key, key_dtype)},
                   {{"value_dtype", value_dtype},
                    {"value_shape", fallback.shape()},
                    {"initial_num_buckets", options.initial_num_buckets},
                    {"max_load_factor", options.max_load_factor}},
                   fallback, name_or(options.name, "MutableDenseHashTable"));
}

Output lookup_table_find(const LookupTable& table, const Operand& keys, const OpOptions& options,
                         Location where) {
  const TableUse use("LookupTableFind", table, {keys}, where);
  return add_tensor(use.op(), {table.handle, use.keys(keys), table.default_value}, {},
                    options.name);
}

Output lookup_table_size(const LookupTable& table, const OpOptions& options, Location where) {
  const TableUse use("LookupTableSize", table, {}, where);
  return add_tensor(use.op(), {table.handle}, {}, options.name);
}

Operation lookup_table_insert(const LookupTable& table, const Operand& keys, const Operand& values,
                              const OpOptions& options, Location where) {
  return add_table_write("LookupTableInsert", table, keys, values, options.name, where);
}

Operation lookup_table_remove(const LookupTable& table, const Operand& keys,
                              const OpOptions& options, Location where) {
  const TableUse use("LookupTableRemove", table, {keys}, where);
  return add_op(use.op(), {table.handle, use.keys(keys)}, {}, options.name, where);
}

TableEntries lookup_table_export(const LookupTable& table, const OpOptions& options,
                                 Location where) {
  const TableUse use("LookupTableExport", table, {}, where);
  const Operation node = add_op(
      use.op(), {table.handle},
      {{"Tkeys", use.type().key_dtype}, {"Tvalues", use.type().value_dtype}}, options.name, where);
  return {.keys = node.output(0), .values = node.output(1)};
}

Operation lookup_table_import(const LookupTable& table, const Operand& keys, const Operand& values,
                              const OpOptions& options, Location where) {
  return add_table_write("LookupTableImport", table, keys, values, options.name, where);
}

Operation tables_initializer(const Graph& graph, Location where) {
  const Composite composite(graph, "an initializer", {}, where);
  const ControlDependencies after(composite.graph(),
                                  graph.get_collection_ops(kTableInitializerCollection));
  return no_op(graph, {.name = "init_all_tables"});
}

}  // namespace ops
}  // namespace kiln
