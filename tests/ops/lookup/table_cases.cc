// Look-up tables. Each case fills its table in the run that reads it.
#include <fstream>
#include <string>

#include "io/files/asset_folder.h"
#include "kiln/extended.h"
#include "kiln/io/read_file.h"
#include "kiln/io/vocabulary.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr DType kString = DType::kString;
constexpr DType kInt64 = DType::kInt64;

Tensor longs(const Shape& shape, std::initializer_list<std::int64_t> values) {
  return Tensor::of<std::int64_t>(shape, values);
}
Tensor words(const Shape& shape, std::initializer_list<std::string> values) {
  return Tensor::of<std::string>(shape, values);
}
Input fixed(const Input& input) { return input.differentiated(false); }

// The tests run in tests/, and make_fixtures.py may run above it.
std::string data_file(const std::string& name) {
  const std::string path = "ops/lookup/" + name;
  return std::ifstream(path) ? path : "tests/" + path;
}

// Adds nodes, each after the one before. The case's setup ends before the op `tested`.
class Sequence {
 public:
  Sequence(In x, std::string tested) : x_(x), tested_(std::move(tested)) {}

  Operation add(const std::string& op, const OperandList& inputs, const Attrs& attrs = {}) {
    if (op == tested_) x_.end_setup();
    const ControlDependencies after(x_.graph(), last_);
    last_ = {add_op(x_.graph(), op, inputs, attrs, {}, Location::here())};
    return last_[0];
  }

 private:
  In x_;
  std::string tested_;
  std::vector<Operation> last_;
};

Output find_after(const LookupTable& table, const Operation& write, const Output& keys) {
  const ControlDependencies after(keys.graph(), {write});
  return ops::lookup_table_find(table, keys);
}

void add_static_case(Cases& cases, const std::string& maker, const std::string& filler,
                     const std::string& tested) {
  const std::string version = maker == "HashTable" ? "" : "V2";
  cases.add("static_" + tested,
            {strings({"a", "", "kiln"}), i64({3}), words({2, 2}, {"kiln", "b", "", "a"}), i64({})},
            [=](In x) {
              Sequence nodes(x, tested);
              const Output table =
                  nodes.add(maker, {}, {{"key_dtype", kString}, {"value_dtype", kInt64}}).output(0);
              nodes.add(filler, {table, x[0], x[1]});
              return Results{nodes.add("LookupTableFind" + version, {table, x[2], x[3]}).output(0),
                             nodes.add("LookupTableSize" + version, {table}).output(0)};
            });
}

// Imports one entry, exports it, and then inserts others.
void add_mutable_case(Cases& cases, const std::string& maker, const std::string& tested) {
  const bool is_first_version = !maker.ends_with("V2") && !maker.starts_with("Anonymous");
  const std::string version = is_first_version ? "" : "V2";
  const bool has_vectors = maker.find("OfTensors") != std::string::npos;
  const auto values = [&](std::int64_t rows) {
    return fixed(f32(has_vectors ? Shape{rows, 2} : Shape{rows}));
  };
  cases
      .add("mutable_" + tested,
           {longs({1}, {5}), values(1), longs({4}, {-1, 8, -1, 5}), values(4),
            longs({3}, {5, 6, -1}),
            // TensorFlow's first look-up takes a default for each key only if those are scalars.
            has_vectors && is_first_version ? fixed(f32({2})) : values(3)},
           [=](In x) {
             Sequence nodes(x, tested);
             Attrs attrs = {{"key_dtype", kInt64}, {"value_dtype", DType::kFloat32}};
             if (has_vectors) attrs.set("value_shape", Shape{2});
             const Output table = nodes.add(maker, {}, attrs).output(0);
             nodes.add("LookupTableImport" + version, {table, x[0], x[1]});
             const Operation exported =
                 nodes.add("LookupTableExport" + version, {table},
                           {{"Tkeys", kInt64}, {"Tvalues", DType::kFloat32}});
             nodes.add("LookupTableInsert" + version, {table, x[2], x[3]});
             return Results{exported.output(0), exported.output(1),
                            nodes.add("LookupTableFind" + version, {table, x[4], x[5]}).output(0),
                            nodes.add("LookupTableSize" + version, {table}).output(0)};
           })
      .allocates();
}

Results insert_and_export(In x, const std::string& maker, const OperandList& reserved,
                          const Shape& value_shape) {
  const std::string version = reserved.size() == 1 ? "" : "V2";
  Sequence nodes(x, maker);
  const Output table = nodes
                           .add(maker, reserved,
                                {{"value_dtype", x[1].dtype()},
                                 {"value_shape", value_shape},
                                 {"initial_num_buckets", 4},
                                 {"max_load_factor", 0.5}})
                           .output(0);
  nodes.add("LookupTableInsert" + version, {table, x[0], x[1]});
  return nodes.add("LookupTableExport" + version, {table},
                   {{"Tkeys", x[0].dtype()}, {"Tvalues", x[1].dtype()}});
}

Results find_in_file(In x, const std::string& file, const Operand& default_value,
                     const ops::TextFileOptions& options) {
  const LookupTable table =
      ops::static_hash_table_from_file(x.graph(), data_file(file), default_value, options);
  return find_after(table, table.initializer, x[0]);
}

LookupTable small_dense_table(In x) {
  return ops::dense_hash_table(x.graph(), kInt64, kInt64, -1, 0, -9, {.initial_num_buckets = 4});
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const char* op : {"HashTable", "InitializeTable", "LookupTableFind", "LookupTableSize"}) {
    add_static_case(cases, "HashTable", "InitializeTable", op);
    add_static_case(cases, "HashTableV2", "InitializeTableV2", std::string(op) + "V2");
  }
  add_static_case(cases, "AnonymousHashTable", "LookupTableImportV2", "AnonymousHashTable");
  for (const std::string maker : {"MutableHashTable", "MutableHashTableOfTensors"}) {
    for (const std::string& op : {maker, maker + "V2", "Anonymous" + maker}) {
      add_mutable_case(cases, op, op);
    }
  }
  for (const std::string op : {"LookupTableImport", "LookupTableExport", "LookupTableInsert"}) {
    add_mutable_case(cases, "MutableHashTable", op);
    add_mutable_case(cases, "MutableHashTableOfTensorsV2", op + "V2");
  }

  cases.add("int32_to_string", {ints({3, -4, 3}), strings({"x", "yz", "x"}), ints({-4, 0, 3})},
            [](In x) {
              const LookupTable table =
                  ops::static_hash_table(x.graph(), x[0], x[1], Tensor::scalar("none"));
              return find_after(table, table.initializer, x[2]);
            });
  cases.add("no_keys", {i64({0, 3})}, [](In x) {
    return ops::lookup_table_find(ops::mutable_hash_table(x.graph(), kInt64, kInt64, 1), x[0]);
  });
  cases.add("empty_table", {strings({"a", "b"})}, [](In x) {
    const LookupTable table = ops::mutable_hash_table(x.graph(), kString, DType::kFloat64,
                                                      Tensor::of<double>({2}, {0.5, 2}));
    const TableEntries entries = ops::lookup_table_export(table);
    return Results{ops::lookup_table_find(table, x[0]), ops::lookup_table_size(table), entries.keys,
                   entries.values};
  });
  cases
      .add("remove",
           {longs({4}, {1, 2, 3, 4}), strings({"a", "bb", "ccc", ""}), longs({3}, {2, 9, 1})},
           [](In x) {
             const LookupTable table =
                 ops::mutable_hash_table(x.graph(), kInt64, kString, Tensor::scalar("?"));
             const ControlDependencies after(x.graph(),
                                             {ops::lookup_table_insert(table, x[0], x[1])});
             x.end_setup();
             return find_after(table, ops::lookup_table_remove(table, x[2]), x[0]);
           })
      .allocates();
  cases
      .add("export_in_order", {strings({"z", "a", "m"}), ints({1, 2, 3})},
           [](In x) {
             const LookupTable table = ops::static_hash_table(x.graph(), x[0], x[1], 0);
             const ControlDependencies after(x.graph(), {ops::tables_initializer(x.graph())});
             const TableEntries entries = ops::lookup_table_export(table);
             return Results{entries.keys, entries.values};
           })
      .expect({words({3}, {"z", "a", "m"}), Tensor::of<std::int32_t>({3}, {1, 2, 3})});
}

// An export of a dense table must have each key in the bucket where TensorFlow would look for it.
KILN_OP_CASES(cases) {
  cases
      .add("dense_integers", {longs({5}, {1, 17, 33, -3, 2}), fixed(f32({5, 2}))},
           [](In x) {
             return insert_and_export(x, "MutableDenseHashTableV2",
                                      {longs({}, {0}), longs({}, {-1})}, {2});
           })
      .allocates();
  cases
      .add("dense_strings", {strings({"a", "kiln", "a longer key than eight"}), i64({3, 1})},
           [](In x) {
             return insert_and_export(x, "AnonymousMutableDenseHashTable",
                                      {Tensor::scalar(""), Tensor::scalar("$")}, {1});
           })
      .allocates();
  cases
      .add("dense_vector_keys", {longs({3, 2}, {0, 2, 1, 1, 7, -7}), i64({3})},
           [](In x) {
             return insert_and_export(x, "MutableDenseHashTableV2",
                                      {longs({2}, {0, 1}), longs({2}, {0, 3})}, {});
           })
      .allocates();
  // TensorFlow has no working kernel for the first version.
  cases
      .add(
          "dense_first_version", {longs({3}, {6, 14, 1}), i64({3, 2})},
          [](In x) { return insert_and_export(x, "MutableDenseHashTable", {longs({}, {0})}, {2}); })
      .same_as([](In x) {
        return insert_and_export(x, "MutableDenseHashTableV2", {longs({}, {0}), longs({}, {-1})},
                                 {2});
      })
      .allocates();
  cases
      .add("dense_import", {longs({4, 1}, {0, 5, -9, 3}), i64({4, 1}), longs({3}, {3, 5, 4})},
           [](In x) {
             const LookupTable table = small_dense_table(x);
             // TensorFlow accepts buckets only if it does not know their rank, as in a restore.
             const Output keys = ops::placeholder_with_default(x[0], Shape::unknown());
             const Output values = ops::placeholder_with_default(x[1], Shape::unknown());
             const ControlDependencies after(x.graph(),
                                             {ops::lookup_table_import(table, keys, values)});
             return Results{ops::lookup_table_find(table, x[2]), ops::lookup_table_size(table)};
           })
      .allocates();
}

KILN_OP_CASES(cases) {
  const Input keys = strings({"clay", "glaze", "fire", "kiln"});
  cases.add("file_lines", {strings({"clay\t7\t0.5", "clay", "kiln\t-2\t1e3"})},
            [](In x) { return find_in_file(x, "columns.tsv", -1, {.offset = 2}); });
  cases.add("file_floats", {keys}, [](In x) {
    return find_in_file(x, "columns.tsv", 0,
                        {.key_index = 0, .value_dtype = DType::kFloat32, .value_index = 2});
  });
  cases.add("file_int32_takes_offset", {keys}, [](In x) {
    return find_in_file(
        x, "columns.tsv", 0,
        {.key_index = 0, .value_dtype = DType::kInt32, .value_index = 1, .offset = 100});
  });
  cases.add("file_int64_keys", {longs({3}, {11, 7, 0})}, [](In x) {
    return find_in_file(x, "columns.tsv", Tensor::scalar(""),
                        {.key_dtype = kInt64,
                         .key_index = 1,
                         .value_dtype = kString,
                         .value_index = 0,
                         .offset = 100});
  });
  cases.add("file_first_lines", {strings({"one", "\xef\xbb\xbfone", "two", "four"})}, [](In x) {
    return find_in_file(x, "marked.csv", -1, {.key_index = 0, .vocab_size = 2, .delimiter = ','});
  });
  cases
      .add("read_file", {Tensor::scalar<std::string_view>(data_file("marked.csv"))},
           [](In x) { return ops::read_file(x[0]); })
      .allocates();
  cases
      .add("read_missing_file", {Tensor::scalar("no/such.csv")},
           [](In x) { return ops::read_file(x[0]); })
      .fails("no/such.csv");
  cases.add("file_first_version", {longs({3}, {3, 4, 5})}, [](In x) {
    Sequence nodes(x, "InitializeTableFromTextFile");
    const Output table =
        nodes.add("HashTable", {}, {{"key_dtype", kInt64}, {"value_dtype", kString}}).output(0);
    nodes.add("InitializeTableFromTextFile",
              {table, Tensor::scalar<std::string_view>(data_file("marked.csv"))},
              {{"key_index", -1},
               {"value_index", 1},
               {"vocab_size", 2},
               {"delimiter", ","},
               {"offset", 3},
               {io::AssetFolder::kAttr, io::AssetFolder::anywhere()}});
    return nodes.add("LookupTableFind", {table, x[0], Tensor::scalar("?")});
  });

  const auto bad_file = [&](const char* name, const char* file,
                            const ops::TextFileOptions& options) -> OpCase& {
    return cases.add(name, {keys}, [=](In x) { return find_in_file(x, file, 0, options); });
  };
  bad_file("file_missing", "none.txt", {}).fails("none.txt");
  bad_file("file_empty_line", "marked.csv", {}).fails("empty line found at line 2");
  bad_file("file_too_short", "columns.tsv", {.vocab_size = 4}).fails("expected 4 but got 3");
  bad_file("file_lacks_column", "columns.tsv", {.key_index = 3}).fails("number of columns");
  bad_file("file_bad_number", "columns.tsv", {.value_index = 2}).fails("is not a valid int64");
  bad_file("file_line_as_string", "columns.tsv", {.key_index = -1})
      .fails("requires a dtype of int64");
}

KILN_OP_CASES(cases) {
  const auto fill = [](In x) {
    return ops::static_hash_table(x.graph(), x[0], x[1], 0).initializer;
  };
  cases.add("two_values", {strings({"a", "b", "a"}), ints({1, 2, 3})}, fill)
      .fails("different value for same key. Key a");
  cases.add("fewer_values", {i64({3}), ints({1, 2})}, fill).fails("Expected shape [3] for value");
  cases.add("nothing_to_fill", {i64({0}), i32({0})}, fill).fails("cannot be empty");
  cases.add("matrix_of_keys", {i64({1, 1}), i32({1, 1})}, fill).fails("Keys must be a vector");
  cases
      .add("not_initialized", {i64({2})},
           [](In x) {
             const Output table = add_tensor(x.graph(), "HashTableV2", {},
                                             {{"key_dtype", kInt64}, {"value_dtype", kInt64}});
             return add_tensor("LookupTableFindV2", {table, x[0], longs({}, {0})});
           })
      .fails("Table not initialized.");
  cases
      .add("filled_twice", {ints({1, 2}), ints({1, 2, 3})},
           [](In x) {
             return ops::lookup_table_import(ops::static_hash_table(x.graph(), x[0], x[0], 0), x[1],
                                             x[1]);
           })
      .fails("already initialized with different data");
  cases
      .add("insert_into_static", {ints({1})},
           [](In x) {
             return ops::lookup_table_insert(ops::static_hash_table(x.graph(), x[0], x[0], 0), x[0],
                                             x[0]);
           })
      .fails("Insert not supported");

  const auto find_dense = [](In x) { return ops::lookup_table_find(small_dense_table(x), x[0]); };
  cases.add("other_key_dtype", {ints({1})}, find_dense).fails("Key must be type int64");
  cases.add("empty_key", {longs({2}, {1, 0})}, find_dense).fails("Using the empty_key");
  cases.add("deleted_key", {longs({}, {-9})}, find_dense).fails("Using the deleted_key");
  cases.add("dense_matrix_of_keys", {i64({2, 2}, 1, 9)}, find_dense).fails("Expected key shape");
  cases
      .add("default_of_other_shape", {i64({3}, 1, 9), i64({2})},
           [](In x) { return ops::lookup_table_find({small_dense_table(x).handle, x[1]}, x[0]); })
      .fails("for default value");
  const auto bad_dense = [&](const char* name, int deleted_key,
                             const ops::DenseHashTableOptions& options) -> OpCase& {
    return cases.add(name, {}, [=](In x) {
      return ops::lookup_table_size(
          ops::dense_hash_table(x.graph(), kInt64, kInt64, 0, 0, deleted_key, options));
    });
  };
  bad_dense("equal_reserved_keys", 0, {}).fails("cannot be equal");
  bad_dense("odd_buckets", 1, {.initial_num_buckets = 12}).fails("power of 2");
  bad_dense("full_load", 1, {.max_load_factor = 1}).fails("between 0 and 1");
}

}  // namespace kiln::test
