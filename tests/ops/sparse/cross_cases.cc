// Feature crosses.
#include <limits>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "tests/ops/sparse/sparse_inputs.h"

namespace kiln::test {
namespace {

using DTypes = std::vector<DType>;

// Two sparse columns of three rows, in the order of the ops' inputs, and a dense one. The first
// has nothing in its second row.
std::vector<Input> columns(std::initializer_list<Input> settings = {}) {
  std::vector<Input> inputs = {entries(2, {0, 0, 0, 1, 2, 0}),
                               entries(2, {0, 0, 1, 0, 2, 0, 2, 1}),
                               strings({"red", "", "a colour with a rather long name"}),
                               longs({7, 8, std::numeric_limits<std::int64_t>::min(), 1LL << 40}),
                               longs({3, 2}),
                               longs({3, 5}),
                               Tensor::of<std::string>({3, 2}, {"a", "b", "c", "d", "e", "f"})};
  inputs.insert(inputs.end(), settings);
  return inputs;
}

Attrs column_attrs(Attrs attrs = {}) {
  attrs.add_missing({{"N", 2},
                     {"sparse_types", DTypes{DType::kString, DType::kInt64}},
                     {"dense_types", DTypes{DType::kString}}});
  return attrs;
}

Attrs cross_attrs(DType out_type, std::int64_t buckets) {
  return column_attrs({{"hashed_output", out_type == DType::kInt64},
                       {"num_buckets", buckets},
                       {"out_type", out_type},
                       {"internal_type", DType::kInt64}});
}

KILN_OP_CASES(cases) {
  const auto sparse_columns = [](In x) {
    return std::vector<ops::SparseTensor>{{x[0], x[2], x[4]}, {x[1], x[3], x[5]}};
  };
  cases
      .add("strings", {},
           [=](In x) {
             return parts_of(
                 ops::sparse_cross(sparse_columns(x), {.dense_inputs = {x[6]}, .separator = "+"}));
           })
      .inputs = columns();
  cases
      .add("hashes", {},
           [=](In x) { return parts_of(ops::sparse_cross_hashed(sparse_columns(x))); })
      .inputs = columns();
  cases.add("buckets_of_dense", {i64({2, 3}), i64({2, 2})}, [](In x) {
    return parts_of(
        ops::sparse_cross_hashed({}, {.dense_inputs = x.all(), .num_buckets = 97, .hash_key = -5}));
  });
  const auto cross_two = [](In x) {
    return parts_of(ops::sparse_cross({sparse_in(x)}, {.dense_inputs = {x[3]}}));
  };
  cases.add("no_features", {entries(2, {}), i64({0}), longs({2, 0}), i64({2, 1})}, cross_two);
  cases.add("other_batch", {entries(2, {0, 0}), i64({1}), longs({2, 1}), i64({3, 1})}, cross_two)
      .fails("Expected batch size 2 got 3");
  cases.add("unsorted", {entries(2, {1, 0, 0, 0}), i64({2}), longs({2, 1}), i64({2, 1})}, cross_two)
      .fails("out of order");
  cases.add("not_a_matrix", {entries(1, {0}), i64({1}), longs({2}), i64({2, 1})}, cross_two)
      .fails("of a matrix");
  cases.add("floats", {entries(2, {0, 0}), f32({1}), longs({2, 1}), i64({2, 1})}, cross_two)
      .fails("float32");
  cases
      .add("too_many", {i64({1, 1000})},
           [](In x) {
             return parts_of(
                 ops::sparse_cross_hashed({}, {.dense_inputs = std::vector<Output>(7, x[0])}));
           })
      .fails("overflows");

  cases
      .add("first_version", {},
           node_of("SparseCross", cross_attrs(DType::kString, 0).set("hash_key", 1)))
      .inputs = columns();
  cases.add("miscounted", {i64({2, 2})}, node_of("SparseCrossV2", column_attrs()))
      .fails("attributes describe 8 inputs");
  for (const bool strong : {false, true}) {
    cases.add(strong ? "salted" : "unsalted", {}, node_of("SparseCrossHashed", column_attrs()))
        .inputs =
        columns({long_scalar(strong ? 0 : 1000), Tensor::scalar(strong), longs({137, -173})});
  }
}

// TensorFlow 2 lacks these two ops. The hashes are those of 1.14's tf.contrib.layers.
KILN_OP_CASES(cases) {
  const auto add = [&](const std::string& type, const Attrs& attrs, const Input& hashes) {
    const Builder build = node_of(type, attrs);
    cases.add(type, {}, [=](In x) { return build(x).tensors[1]; }).expect({hashes.literal}).inputs =
        columns();
  };
  add("SparseFeatureCross", cross_attrs(DType::kInt64, 1000),
      longs({810, 229, 531, 574, 139, 318, 955, 38}));
  add("SparseFeatureCrossV2", cross_attrs(DType::kInt64, 1000).set("hash_key", 12),
      longs({248, 780, 55, 398, 552, 656, 785, 698}));
}

KILN_OP_CASES(cases) {
  const auto ragged_cross = [](const char* order, DType values, DType splits) {
    return node_of("RaggedCross", {{"Nsparse", 1},
                                   {"input_order", order},
                                   {"hashed_output", values == DType::kInt64},
                                   {"num_buckets", 1000},
                                   {"hash_key", 77},
                                   {"ragged_values_types", DTypes{DType::kString}},
                                   {"ragged_splits_types", DTypes{splits}},
                                   {"sparse_values_types", DTypes{DType::kInt64}},
                                   {"dense_types", DTypes{DType::kInt64}},
                                   {"out_values_type", values},
                                   {"out_row_splits_type", splits}});
  };
  const auto add = [&](const char* name, const Input& splits, const Builder& build) -> OpCase& {
    return cases.add(name,
                     {strings({"x", "yy", "z"}), splits, entries(2, {0, 0, 0, 1, 1, 0, 2, 0}),
                      i64({4}), longs({3, 2}), i64({3, 2})},
                     build);
  };
  add("ragged_strings", longs({0, 2, 2, 3}), ragged_cross("SRD", DType::kString, DType::kInt64));
  add("ragged_hashes", ints({0, 2, 2, 3}), ragged_cross("DSR", DType::kInt64, DType::kInt32));
  add("ragged_bad_splits", ints({0, 2, 2, 4}), ragged_cross("RSD", DType::kInt64, DType::kInt32))
      .fails("must end with the number of values");
  add("ragged_bad_order", ints({0, 2, 2, 3}), ragged_cross("RRD", DType::kInt64, DType::kInt32))
      .fails("input_order");
}

}  // namespace
}  // namespace kiln::test
