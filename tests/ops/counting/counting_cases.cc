// Buckets, counts, sets and sequences.
#include "kiln/ops/counting.h"

#include <limits>
#include <string>

#include "kiln/kiln.h"
#include "tests/ops/sparse/sparse_inputs.h"

namespace kiln::test {
namespace {

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();
constexpr float kEndless = std::numeric_limits<float>::infinity();

// Of a [3, 4] matrix whose second row is empty.
Input places() { return entries(2, {0, 0, 0, 1, 0, 3, 2, 0, 2, 2}); }
Input three_by_four() { return longs({3, 4}); }

KILN_OP_CASES(cases) {
  const auto bucketize = [](In x) { return ops::bucketize(x[0], {-1, 0, 0, 2.5}); };
  cases.add("bucketize", {floats({-kEndless, -1, -0.5, 0, 2.4F, 2.5, 9, kNotANumber})}, bucketize);
  cases.add("bucketize_integers", {i64({2, 4}, -3, 5)}, bucketize);
  cases.add("bucketize_unsorted", {i32({2})}, [](In x) { return ops::bucketize(x[0], {1, 0}); })
      .fails("sorted boundaries");

  const Input sorted = Tensor::of<float>({2, 4}, {0, 3, 3, 9, 1, 2, 4, 4});
  const Input sought = Tensor::of<float>({2, 3}, {3, -1, 10, 4, 2.5, 1});
  for (const std::string type : {"LowerBound", "UpperBound"}) {
    cases.add(type, {sorted, sought}, node_of(type, {{"out_type", DType::kInt64}}));
    cases.add(type + "_in_nothing", {i32({2, 0}), i32({2, 3})}, node_of(type));
    cases.add(type + "_misfit", {i32({1, 0}), i32({2, 3})}, node_of(type)).fails("numbers of rows");
  }
  cases.add("searchsorted", {floats({1, 2, 2, 5})}, [](In x) {
    return Results{ops::searchsorted(x[0], {2, 7}), ops::searchsorted(x[0], x[0], {.right = true})};
  });

  const auto histogram = [](In x) {
    return ops::histogram_fixed_width(x[0], x[1], {.nbins = x[2]});
  };
  cases.add(
      "histogram",
      {floats({-1, 0, 1.5, 2, 5, 15, kEndless, -kEndless}), floats({0, 5}), Tensor::scalar(5)},
      histogram);
  cases.add("histogram_on_edges",
            {floats({0.1F, 0.2F, 0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F, 0.9F, 1}),
             floats({0.1F, 1.1F}), Tensor::scalar(10)},
            histogram);
  cases.add("histogram_integers", {i32({4, 9})}, [](In x) {
    return ops::histogram_fixed_width(x[0], {-6, 6}, {.nbins = 9, .dtype = DType::kInt64});
  });
  cases.add("histogram_nan", {floats({kNotANumber}), floats({0, 5}), Tensor::scalar(5)}, histogram)
      .fails("NaN");
  cases.add("histogram_backwards", {i32({2}), ints({5, 5}), Tensor::scalar(5)}, histogram)
      .fails("value_range[0] < value_range[1]");
  cases.add("histogram_no_bins", {i32({2}), ints({0, 5}), Tensor::scalar(0)}, histogram)
      .fails("nbins");
}

KILN_OP_CASES(cases) {
  const Input four = Tensor::scalar(4);
  const Input numbers = ints({1, 5, 1, 0, 3});
  const Input weights = floats({0.5, 2, 3, -1, 7});
  const Attrs binary = {{"binary_output", true}};
  cases.add("bincount_flat", {i32({3, 4}, 0, 6), four, i64({3, 4})}, node_of("Bincount"));
  cases.add("bincount", {i32({3, 4}, 0, 6)},
            [](In x) { return ops::bincount(x[0], {.minlength = 8}); });
  cases.add("bincount_nothing", {ints({})}, [](In x) { return ops::bincount(x[0]); });
  cases.add("bincount_rows", {i64({3, 4}, 0, 6), i32({3, 4})}, [](In x) {
    return ops::bincount(x[0], {.weights = x[1], .maxlength = 4, .per_row = true});
  });
  cases.add("bincount_binary", {i32({3, 4}, 0, 4)}, [](In x) {
    return ops::bincount(x[0], {.per_row = true, .binary_output = true, .dtype = DType::kFloat32});
  });
  const Builder dense = node_of("DenseBincount");
  cases.add("bincount_negative", {ints({1, -2}), four, floats({})}, dense)
      .fails("non-negative, but one is -2");
  cases.add("bincount_negative_size", {numbers, Tensor::scalar(-1), floats({})}, dense)
      .fails("size (-1)");
  cases.add("bincount_few_weights", {numbers, four, floats({1})}, dense)
      .fails("weights must be empty");
  cases.add("bincount_cube", {i32({1, 1, 1}, 0, 2), four, floats({})}, dense)
      .fails("at most rank 2");
  cases.add("sparse_bincount", {places(), numbers, three_by_four(), four, weights},
            node_of("SparseBincount"));
  cases.add("sparse_bincount_vector",
            {entries(1, {0, 1, 2, 4, 6}), numbers, longs({7}), four, floats({})},
            node_of("SparseBincount", binary));
  cases
      .add("sparse_bincount_outside", {places(), numbers, longs({2, 4}), four, weights},
           node_of("SparseBincount"))
      .fails("out of bounds");
  cases.add("ragged_bincount", {longs({0, 3, 3, 5}), numbers, four, weights},
            node_of("RaggedBincount"));
  cases.add("ragged_bincount_binary", {longs({0, 3, 5}), numbers, four, ints({})},
            node_of("RaggedBincount", binary));
  cases
      .add("ragged_bincount_unsorted", {longs({0, 9, 5}), numbers, four, weights},
           node_of("RaggedBincount"))
      .fails("sorted");

  const auto add_counts = [&](const std::string& suffix, const Attrs& attrs) {
    cases.add("dense_counts" + suffix, {i32({3, 4}, 0, 6), i64({3, 4})},
              node_of("DenseCountSparseOutput", attrs));
    cases.add("vector_counts" + suffix, {numbers, ints({})},
              node_of("DenseCountSparseOutput", attrs));
    cases.add("sparse_counts" + suffix, {places(), numbers, three_by_four(), weights},
              node_of("SparseCountSparseOutput", attrs));
    cases.add("ragged_counts" + suffix, {longs({0, 3, 3, 5}), numbers, floats({})},
              node_of("RaggedCountSparseOutput", attrs));
  };
  add_counts("", {{"binary_output", false}, {"minlength", 9}});
  add_counts("_binary", {{"binary_output", true}, {"maxlength", 4}});
}

KILN_OP_CASES(cases) {
  const Input words = strings({"b", "", "b", "a", ""});
  cases.add("unique_strings", {words}, node_of("UniqueWithCounts"));
  cases.add("list_diff_strings", {words, strings({"b", "c"})}, node_of("ListDiff"));
  for (const std::string type : {"UniqueV2", "UniqueWithCountsV2"}) {
    cases.add(type + "_vector", {words, ints({})}, node_of(type));
    cases.add(type + "_slices", {i32({2, 9, 1}, 0, 2), longs({-2})},
              node_of(type, {{"out_idx", DType::kInt64}}));
  }
  cases.add("unique_rows",
            {Tensor::of<float>({5, 2}, {0, 1, kNotANumber, 1, -0.0F, 1, 2, 1, 2, 1}), ints({0})},
            node_of("UniqueV2"));
  cases.add("unique_needs_axis", {i32({2, 2}), ints({})}, node_of("UniqueV2")).fails("rank 1");
  cases.add("unique_two_axes", {i32({2, 2}), ints({0, 1})}, node_of("UniqueV2")).fails("one axis");
}

KILN_OP_CASES(cases) {
  const Input others = entries(2, {0, 0, 0, 1, 1, 0, 2, 0});
  const Input shuffled = entries(2, {0, 1, 0, 0, 1, 0, 2, 0});
  const std::initializer_list<Input> pair = {places(), ints({3, 1, 3, 2, 7}), three_by_four(),
                                             others,   ints({3, 4, 5, 2}),    longs({3, 2})};
  const auto set_union = [](In x) {
    return parts_of(ops::set_union(sparse_in(x), sparse_in(x, 3)));
  };
  cases.add("union", pair, set_union);
  cases.add("intersection", pair,
            [](In x) { return parts_of(ops::set_intersection(sparse_in(x), sparse_in(x, 3))); });
  cases.add("difference",
            {places(), strings({"z", "b", "c", "d", "d"}), three_by_four(), shuffled,
             strings({"c", "x", "y", "b"}), longs({3, 2})},
            [](In x) {
              return parts_of(
                  ops::set_difference(sparse_in(x), sparse_in(x, 3), {.validate_indices = false}));
            });
  cases
      .add("union_unsorted",
           {places(), i32({5}), three_by_four(), shuffled, i32({4}), longs({3, 2})}, set_union)
      .fails("out of order");
  cases
      .add("union_misfit", {places(), i32({5}), three_by_four(), others, i32({4}), longs({4, 2})},
           set_union)
      .fails("operands' shapes");
  const Attrs b_minus_a = {{"set_operation", "b-a"}, {"validate_indices", false}};
  cases.add("dense_sets", {i32({2, 2, 3}, 0, 5), i32({2, 2, 4}, 0, 5)},
            node_of("DenseToDenseSetOperation", b_minus_a));
  cases.add("dense_and_sparse_sets", {i64({3, 2}, 0, 4), places(), i64({5}, 0, 4), three_by_four()},
            node_of("DenseToSparseSetOperation", b_minus_a));
  cases
      .add("dense_sets_vector", {i32({2}), i32({2})},
           node_of("DenseToDenseSetOperation", b_minus_a))
      .fails("at least rank 2");
  cases.add("set_size", {places(), ints({3, 1, 3, 2, 7}), three_by_four()},
            [](In x) { return ops::set_size(sparse_in(x), {.validate_indices = false}); });

  const auto distance = [](bool normalize) {
    return [=](In x) {
      return ops::edit_distance(sparse_in(x), sparse_in(x, 3), {.normalize = normalize});
    };
  };
  cases.add("edit_distance", pair, distance(false));
  cases.add("edit_distance_normalized",
            {others, strings({"a", "b", "c", "d"}), longs({4, 2}), places(),
             strings({"b", "a", "b", "d", "e"}), three_by_four()},
            distance(true));
  cases
      .add("edit_distance_outside",
           {others, i32({4}), longs({2, 2}), others, i32({4}), longs({2, 2})}, distance(true))
      .fails("out of bounds");
  cases
      .add("edit_distance_unsorted",
           {entries(2, {1, 0, 0, 0}), i32({2}), longs({3, 2}), others, i32({4}), longs({3, 2})},
           distance(true))
      .fails("out of order");
}

}  // namespace
}  // namespace kiln::test
