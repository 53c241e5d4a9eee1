// Ragged tensors.
#include "kiln/ops/ragged.h"

#include <limits>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "tests/ops/sparse/sparse_inputs.h"

namespace kiln::test {
namespace {

// Three rows that hold four, which hold six values.
Input outer() { return longs({0, 3, 3, 4}); }
Input inner() { return longs({0, 2, 2, 5, 6}); }
Input six_words() {
  return strings({"a", "", "ccc", "a string too long to be stored inline", "e", "f"});
}

Results ragged_parts(const ops::RaggedTensor& tensor) {
  std::vector<Output> parts = tensor.nested_row_splits;
  parts.push_back(tensor.flat_values);
  return parts;
}

KILN_OP_CASES(cases) {
  const auto pad = [](In x) { return ops::ragged_to_tensor({x[0], {x[1]}}); };
  const auto pad_nested = [](In x) {
    return ops::ragged_to_tensor({x[0], {x[1], x[2]}}, {.default_value = x[3], .shape = x[4]});
  };
  cases.add("pad", {f32({6}), inner()}, pad);
  cases.add("pad_strings", {six_words(), ints({0, 1, 6})}, pad);
  cases.add("pad_no_rows", {i32({0, 2}), longs({0})}, pad);
  cases.add("pad_nested", {f32({6, 2}), outer(), inner(), f32({2}), ints({-1, -1, -1, -1})},
            pad_nested);
  cases.add("pad_and_cut", {f32({6, 2, 3}), outer(), inner(), f32({2, 1}), longs({2, 4, 2, -1, 3})},
            pad_nested);
  cases.add("pad_more_rows", {f32({6}), outer(), inner(), f32({}), ints({4, 1, -1})}, pad_nested);
  cases.add("pad_unsorted", {i32({6}), longs({0, 4, 3, 6})}, pad).fails("must be sorted");
  cases.add("pad_late_start", {i32({6}), longs({1, 6})}, pad).fails("must start with 0");
  cases.add("pad_past_values", {i32({6}), longs({0, 7})}, pad).fails("only 6");
  cases.add("pad_other_rank", {i32({6}), outer(), inner(), i32({}), ints({-1, -1})}, pad_nested)
      .fails("shapes of the ragged");
  cases
      .add("pad_bad_default", {i32({6, 2}), outer(), inner(), i32({3}), Tensor::scalar(-1)},
           pad_nested)
      .fails("default_value");

  const auto by_rows = [](const std::vector<std::string>& types) {
    return node_of("RaggedTensorToTensor", {{"row_partition_types", types}});
  };
  const Builder row_ids = by_rows({"FIRST_DIM_SIZE", "VALUE_ROWIDS"});
  const Input open = Input(Tensor::scalar(-1)).constant();
  cases.add("row_ids", {open, f32({5}), f32({}), long_scalar(5), longs({1, 1, 1, 3, 3})}, row_ids);
  cases.add("row_ids_and_splits",
            {ints({-1, 2, 2}), f32({6}), f32({}), long_scalar(3), longs({0, 0, 0, 2}), inner()},
            by_rows({"FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"}));
  cases.add("row_ids_outside", {open, i32({2}), i32({}), long_scalar(2), longs({0, 2})}, row_ids)
      .fails("[0, 2)");
  cases.add("row_ids_unsorted", {open, i32({2}), i32({}), long_scalar(2), longs({1, 0})}, row_ids)
      .fails("sorted");
  cases.add("row_ids_first", {open, i32({2}), i32({}), longs({0, 0})}, by_rows({"VALUE_ROWIDS"}))
      .fails("first dimension");
  cases.add("row_lengths", {open, i32({2}), i32({}), longs({2})}, by_rows({"ROW_LENGTHS"}))
      .fails("ROW_LENGTHS");
}

KILN_OP_CASES(cases) {
  const auto to_sparse = [](In x) { return parts_of(ops::ragged_to_sparse({x[0], {x[1], x[2]}})); };
  cases.add("to_sparse", {f32({6, 2}), outer(), inner()}, to_sparse);
  cases.add("to_sparse_strings", {six_words(), outer(), inner()}, to_sparse);
  cases.add("to_sparse_empty", {i32({0}), longs({0, 0}), longs({0})}, to_sparse);
  cases.add("to_sparse_misfit", {i32({6}), longs({0, 5}), inner()}, to_sparse)
      .fails("must end with");
  cases.add("to_sparse_no_splits", {i32({6}), outer(), longs({})}, to_sparse)
      .fails("may not be empty");

  const auto gather = [](In x) {
    return ragged_parts(ops::ragged_gather({x[0], {x[1], x[2]}}, x[3]));
  };
  cases.add("gather", {f32({6, 2}), outer(), inner(), ints({2, 0, 1, 2})}, gather).needs_rank();
  cases
      .add("gather_matrix", {six_words(), outer(), inner(), entries(2, {0, 2, 1, 1, 2, 0})}, gather)
      .needs_rank();
  cases.add("gather_one", {f32({6}), outer(), inner(), Tensor::scalar(0)}, gather).needs_rank();
  cases.add("gather_none", {i32({6}), outer(), inner(), ints({})}, gather).needs_rank();
  cases.add("gather_outside", {i32({6}), outer(), inner(), ints({0, 3})}, gather)
      .fails("indices[1] = 3 is not in [0, 3)");
  cases.add("gather_past_rows", {i32({6}), longs({0, 5}), inner(), ints({0})}, gather)
      .fails("past values");
  cases.add("gather_unsorted", {i32({6}), longs({0, 3, 2}), inner(), ints({0})}, gather)
      .fails("sorted");
}

KILN_OP_CASES(cases) {
  const auto range = [](In x) { return ragged_parts(ops::ragged_range(x[0], x[1], x[2])); };
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  cases.add("range", {ints({0, 5, 8, 3}), ints({3, 5, 1, 0}), ints({1, 1, -3, 2})}, range);
  cases.add("range_floats", {Tensor::scalar(0.5F), floats({1.2F, 0, 2}), Tensor::scalar(0.3F)},
            range);
  cases.add("range_scalars", {long_scalar(2), long_scalar(6)}, [](In x) {
    return ragged_parts(ops::ragged_range(x[0], x[1], 1, {.row_splits_dtype = DType::kInt32}));
  });
  cases.add("range_widest", {long_scalar(-kMost), long_scalar(kMost), long_scalar(kMost)}, range)
      .expect({longs({0, 2}).literal, longs({-kMost, 0}).literal});
  cases.add("range_endless", {long_scalar(-kMost), long_scalar(kMost), long_scalar(1)}, range)
      .fails("<= 9223372036854775807");
  cases.add("range_no_step", {ints({0}), ints({3}), ints({0})}, range).fails("delta != 0");
  cases.add("range_misfit", {ints({0}), ints({3, 4}), ints({1})}, range).fails("lengths of starts");
  cases
      .add("range_nan",
           {floats({0}), floats({std::numeric_limits<float>::quiet_NaN()}), floats({1})}, range)
      .fails("Requires");
}

Output to_variant(const std::vector<Output>& parts, bool batched) {
  return add_tensor("RaggedTensorToVariant", parts,
                    {{"RAGGED_RANK", parts.size() - 1},
                     {"Tvalues", parts.back().dtype()},
                     {"Tsplits", parts.size() > 1 ? parts[0].dtype() : DType::kInt64},
                     {"batched_input", batched}});
}

Operation from_variant(const Output& encoded, DType dtype, int input_rank, int output_rank,
                       DType splits = DType::kInt64) {
  return add_tensor("RaggedTensorFromVariant", {encoded},
                    {{"input_ragged_rank", input_rank},
                     {"output_ragged_rank", output_rank},
                     {"Tvalues", dtype},
                     {"Tsplits", splits}})
      .op();
}

KILN_OP_CASES(cases) {
  cases.add("variant_whole", {ints({0, 1, 6}), six_words()}, [](In x) {
    return from_variant(to_variant(x.all(), false), DType::kString, 1, 1, DType::kInt32);
  });
  cases.add("variant_rows", {outer(), inner(), i32({6, 2})}, [](In x) {
    const Output encoded = to_variant(x.all(), true);
    x.end_setup();
    return from_variant(encoded, DType::kInt32, -1, 2);
  });
  // TensorFlow's shape rule refuses this, though its kernel does not.
  const Tensor dense = Tensor::of<std::int64_t>({3, 2}, {1, 2, 3, 4, 5, 6});
  cases
      .add("variant_dense", {dense},
           [](In x) { return from_variant(to_variant(x.all(), true), DType::kInt64, 0, 0); })
      .expect({dense});
  cases.add("variant_no_rows", {longs({0}), i32({0})},
            [](In x) { return from_variant(to_variant(x.all(), true), DType::kInt32, 0, 1); });
  // An export would not tell TensorFlow that this Reshape takes variants.
  cases
      .add("variant_matrix", {inner(), six_words()},
           [](In x) {
             return from_variant(ops::reshape(to_variant(x.all(), true), {2, 2}), DType::kString, 0,
                                 2);
           })
      .expect({longs({0, 2, 4}).literal, inner().literal, six_words().literal});
  cases
      .add("variant_other_dtype", {inner(), i32({6})},
           [](In x) { return from_variant(to_variant(x.all(), true), DType::kInt64, 0, 1); })
      .fails("are not int64");
  cases
      .add("variant_other_rank", {inner(), i32({6})},
           [](In x) { return from_variant(to_variant(x.all(), true), DType::kInt32, 1, 2); })
      .fails("ragged rank 0, not 1");
  cases
      .add("variant_of_text", {strings({"short"})},
           [](In x) { return from_variant(x[0], DType::kInt32, 0, 1); })
      .fails("not an encoded ragged tensor");
  cases
      .add("variant_gradient", {inner(), f32({6})},
           [](In x) {
             const Output values =
                 from_variant(to_variant(x.all(), true), DType::kFloat32, 0, 1).output(1);
             return gradients(values + x[1], {x[1]});
           })
      .fails("RaggedTensorToVariant");
}

}  // namespace
}  // namespace kiln::test
