// Ops that pick or place elements: slices, gathers, scatters, searches and diagonals.
#include <cstdint>
#include <limits>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Tensor matrix(const Shape& shape, std::initializer_list<std::int32_t> values) {
  return Tensor::of<std::int32_t>(shape, values);
}

KILN_OP_CASES(cases) {
  cases
      .add("slice", {f32({3, 4})},
           [](In x) {
             return Results{ops::slice(x[0], {1, 1}, {-1, 2}), ops::slice(x[0], {1, 0}, {1, 4}),
                            ops::slice(x[0], {0, 0}, {-1, -1}), ops::slice(x[0], {3, 0}, {0, 4})};
           })
      .second_order();
  cases.add("slice_fed", {f32({3, 4}), ints({1, 2}), ints({-1, 1})}, [](In x) {
    return Results{ops::slice(x[0], x[1], {2, 2}), ops::slice(x[0], x[1], x[2])};
  });
  cases
      .add("slice_out_of_range", {f32({3}), ints({1})},
           [](In x) { return ops::slice(x[0], x[1], {3}); })
      .fails("does not fit");
  cases
      .add("subscript", {f32({3, 4, 2})},
           [](In x) {
             return Results{x[0][-1],
                            x[0][Slice(1, kOpen)],
                            x[0][{kAll, Slice(1, 3), kNewAxis, -1}],
                            x[0][{kEllipsis, Slice(kOpen, kOpen, -1)}],
                            x[0][{1, kEllipsis, kNewAxis, 0}],
                            x[0][{0, 1, 1}]};
           })
      .second_order();
  cases.add("subscript_clamped", {i64({5})}, [](In x) {
    constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
    return Results{x[0][Slice(-9, 9, 2)], x[0][Slice(9, -9, -2)], x[0][Slice(3, 1)],
                   x[0][Slice(1, kLargest, kLargest)], x[0][Slice(kOpen, 1, -3)]};
  });
  cases
      .add("subscript_by_tensors",
           {f32({4, 3}), Tensor::scalar(-2), Tensor::scalar<std::int64_t>(3)},
           [](In x) {
             return Results{x[0][x[1]], x[0][{Slice(1, x[2]), x[1]}],
                            x[0][Slice(kOpen, kOpen, x[1])]};
           })
      .second_order();
  cases.add("subscript_of_a_scalar", {f32({})},
            [](In x) { return Results{x[0][kNewAxis], x[0][kEllipsis]}; });
  cases
      .add("subscript_out_of_range", {f32({3}), Tensor::scalar(3)}, [](In x) { return x[0][x[1]]; })
      .fails("slice index 3 of dimension 0 out of bounds");
  cases.add("subscript_too_long", {f32({3})}, [](In x) { return x[0][{0, 0}]; }).fails("2 indices");
  cases.add("subscript_without_a_step", {f32({3})}, [](In x) { return x[0][Slice(0, 1, 0)]; })
      .fails("non-zero");
  cases.add("strided_slice", {u8({3, 4}), ints({1, 3}), ints({2, 1})}, [](In x) {
    return Results{ops::strided_slice(x[0], x[1], x[2], {1, -1}, {.begin_mask = 1, .end_mask = 2}),
                   ops::strided_slice(x[0], x[1], x[2], std::nullopt,
                                      {.new_axis_mask = 1, .shrink_axis_mask = 1})};
  });
  cases.add("strided_slice_grad", {f32({2}), ints({1, 0})}, [](In x) {
    return add_tensor("StridedSliceGrad", {{2, 3}, x[1], {2, 3}, {1, 2}, x[0]},
                      {{"shrink_axis_mask", 1}});
  });
  cases
      .add("strided_slice_grad_mismatch", {f32({2}), ints({1})},
           [](In x) { return add_tensor("StridedSliceGrad", {{4}, x[1], {4}, {1}, x[0]}); })
      .fails("the gradient has shape");
}

KILN_OP_CASES(cases) {
  cases
      .add("gather", {f32({4, 2}), matrix({2, 2}, {3, 0, 3, 1})},
           [](In x) {
             return Results{ops::gather(x[0], x[1]), ops::gather(x[0], 2),
                            ops::gather(x[0], {1, 1})};
           })
      .second_order();
  cases.add("gather_along_an_axis", {f32({2, 3, 2}), i64({2, 2}, 0, 2), Tensor::scalar(-1)},
            [](In x) {
              return Results{ops::gather(x[0], x[1], {.axis = 1}),
                             ops::gather(x[0], x[1], {.axis = x[2]})};
            });
  cases.add("gather_in_batches", {f32({2, 3, 3}), i32({2, 2}, 0, 3)}, [](In x) {
    return Results{ops::gather(x[0], x[1], {.batch_dims = 1}),
                   ops::gather(x[0], x[1], {.axis = 2, .batch_dims = 1}),
                   ops::gather(x[0], x[1], {.batch_dims = -1})};
  });
  cases.add("gather_dtypes", {u8({5}), i64({3}), bools({3, 3}), i32({0})}, [](In x) {
    return Results{ops::gather(x[0], {4, 0}), ops::gather(x[1], {2, 2}), ops::gather(x[2], {1}),
                   ops::gather(x[1], x[3])};
  });
  cases.add("gather_v1", {f32({3, 2}), ints({2, 0})},
            [](In x) { return add_tensor("Gather", x.all()); });
  for (const char* type : {"ResourceGather", "ResourceGatherNd"}) {
    cases.add(type, {f32({3, 2}), ints({2, 0})},
              [type](In x) { return add_tensor(type, {x.resource_variable(0), x[1]}); });
  }
  cases
      .add("gather_out_of_range", {f32({3}), matrix({2, 2}, {0, 1, 3, 0})},
           [](In x) { return ops::gather(x[0], x[1]); })
      .fails("indices[1, 0] = 3 is not in [0, 3)");
  cases.add("gather_negative", {f32({3}), ints({-1})}, [](In x) { return ops::gather(x[0], x[1]); })
      .fails("is not in [0, 3)");
  cases.add("embedding_lookup", {f32({4, 3}), matrix({2, 2}, {3, 0, 3, 1})}, [](In x) {
    return Results{ops::embedding_lookup(x[0], x[1]),
                   ops::embedding_lookup(x[0], x[1], {.max_norm = 1.5})};
  });
  cases.add("gather_nd", {f32({2, 3, 2}), matrix({3, 2}, {1, 2, 0, 0, 1, 2}), i32({2, 0})},
            [](In x) {
              return Results{ops::gather_nd(x[0], x[1]), ops::gather_nd(x[0], {1, 0, 1}),
                             ops::gather_nd(x[0], x[2])};
            });
  cases
      .add("gather_nd_out_of_range", {f32({2, 3}), matrix({1, 2}, {0, 3})},
           [](In x) { return ops::gather_nd(x[0], x[1]); })
      .fails("indices[0] = [0, 3]");
}

KILN_OP_CASES(cases) {
  cases.add("scatter_nd", {matrix({3, 1}, {2, 0, 2}), f32({3, 9})},
            [](In x) { return ops::scatter_nd(x[0], x[1], {3, 9}); });
  cases.add("scatter_nd_nothing", {i32({0, 2}), i64({0})},
            [](In x) { return ops::scatter_nd(x[0], x[1], {2, 2}); });
  cases
      .add("scatter_nd_out_of_range", {matrix({1, 1}, {3}), f32({1})},
           [](In x) { return ops::scatter_nd(x[0], x[1], {3}); })
      .fails("is not in [0, 3)");
  cases
      .add("scatter_nd_mismatch", {matrix({1, 1}, {0}), f32({1, 3})},
           [](In x) { return ops::scatter_nd(x[0], x[1], {3, 2}); })
      .fails("need updates of shape [1, 2]");
  const std::initializer_list<Input> scattered = {f32({2, 2, 2}), matrix({2, 2}, {1, 0, 0, 1}),
                                                  f32({2, 2})};
  cases.add("tensor_scatter_update", scattered,
            [](In x) { return ops::tensor_scatter_nd_update(x[0], x[1], x[2]); });
  cases.add("tensor_scatter_add", scattered,
            [](In x) { return ops::tensor_scatter_nd_add(x[0], x[1], x[2]); });
  cases.add("tensor_scatter_sub", scattered,
            [](In x) { return ops::tensor_scatter_nd_sub(x[0], x[1], x[2]); });
  cases.add("tensor_scatter_in_place", scattered,
            [](In x) { return -ops::tensor_scatter_nd_add(-x[0], x[1], x[2]); });
  cases.add("dynamic_partition", {f32({2, 2, 2}), matrix({2, 2}, {2, 0, 2, 2})},
            [](In x) { return ops::dynamic_partition(x[0], x[1], 3); });
  cases
      .add("dynamic_partition_out_of_range", {f32({1}), ints({2})},
           [](In x) { return ops::dynamic_partition(x[0], x[1], 2); })
      .fails("partitions[0] = 2");
  cases.add("dynamic_stitch", {ints({3, 0, 1}), f32({3, 2}), f32({2})},
            [](In x) { return ops::dynamic_stitch({x[0], 2}, {x[1], x[2]}); });
  cases
      .add("dynamic_stitch_with_repeats_and_gaps", {ints({3, 0}), ints({5, 6})},
           [](In x) { return ops::dynamic_stitch({x[0], {0}}, {x[1], {7}}); })
      .expect({matrix({4}, {7, 0, 0, 5})});
  cases.add("parallel_dynamic_stitch", {f32({2}), f32({1})},
            [](In x) { return add_tensor("ParallelDynamicStitch", {{2, 0}, {1}, x[0], x[1]}); });
  cases
      .add("dynamic_stitch_negative", {ints({-1}), f32({1})},
           [](In x) { return ops::dynamic_stitch({x[0]}, {x[1]}); })
      .fails("negative");
}

KILN_OP_CASES(cases) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  cases.add("where", {bools({2, 3, 2}), floats({0, -0.0F, nan, 2}), i32({0, 2})},
            [](In x) { return Results{ops::where(x[0]), ops::where(x[1]), ops::where(x[2])}; });
  cases.add("where_of_a_scalar", {Tensor::scalar(true)}, [](In x) { return ops::where(x[0]); })
      .expect({Tensor(DType::kInt64, {1, 0})});
  cases.add("unique", {i64({30}, -4, 5), i32({0})}, [](In x) {
    const auto [y, idx] = ops::unique(x[0]);
    return Results{y, idx, ops::unique(x[1]).y};
  });
  cases.add("unique_with_counts", {floats({2, nan, 1, 2, nan, 0, -0.0F})}, [](In x) {
    const auto [y, idx, count] = ops::unique_with_counts(x[0], {.out_idx = DType::kInt64});
    return Results{y, idx, count};
  });
  cases.add("setdiff1d", {i32({12}, 0, 6), ints({1, 4, 4, 9})}, [](In x) {
    const auto [out, idx] = ops::setdiff1d(x[0], x[1]);
    return Results{out, idx};
  });
  cases
      .add("boolean_mask", {f32({2, 2, 3}), Tensor::of<bool>({2, 2}, {true, false, true, true})},
           [](In x) {
             return Results{ops::boolean_mask(x[0], x[1]),
                            ops::boolean_mask(x[0], {true, false, true}, {.axis = 2})};
           })
      .needs_rank();
  cases
      .add("boolean_mask_too_short", {f32({3}), bools({2})},
           [](In x) { return ops::boolean_mask(x[0], x[1]); })
      .needs_rank()
      .fails("shape");
  cases.add("sequence_mask", {matrix({2, 2}, {1, 3, 0, 2}), i64({0})}, [](In x) {
    return Results{ops::sequence_mask(x[0]),
                   ops::sequence_mask(x[0], 2, {.dtype = DType::kFloat32}),
                   ops::sequence_mask(x[1])};
  });
}

KILN_OP_CASES(cases) {
  using enum ops::DiagonalAlignment;
  cases.add("matrix_band_part", {f32({2, 4, 2}), Tensor::scalar<std::int64_t>(1)}, [](In x) {
    return Results{ops::matrix_band_part(x[0], x[1], 0), ops::matrix_band_part(x[0], -1, 0),
                   ops::matrix_band_part(-x[0], 0, -1)};
  });
  cases.add("diag", {f32({2, 2})}, [](In x) { return ops::diag(x[0]); });
  cases.add("diag_part", {f32({2, 3, 2, 3})}, [](In x) { return ops::diag_part(x[0]); });
  cases.add("diag_part_not_square", {f32({2, 3})}, [](In x) { return ops::diag_part(x[0]); })
      .fails("halves");
  cases.add("matrix_diag", {f32({2, 3})}, [](In x) { return ops::matrix_diag(x[0]); });
  cases.add("matrix_diag_bands", {f32({2, 3})}, [](In x) {
    return Results{ops::matrix_diag(x[0], {.k = -1, .padding_value = 9}),
                   ops::matrix_diag(x[0], {.k = {0, 1}, .num_cols = 4}),
                   ops::matrix_diag(x[0], {.k = {-2, -1}, .align = kLeftRight})};
  });
  cases
      .add("matrix_diag_too_small", {f32({3})},
           [](In x) { return ops::matrix_diag(x[0], {.num_rows = 2}); })
      .fails("longest");
  cases.add("matrix_diag_part", {f32({2, 3, 4})}, [](In x) { return ops::matrix_diag_part(x[0]); });
  cases.add("matrix_diag_part_bands", {f32({2, 3, 4}), ints({-1, 2})}, [](In x) {
    return Results{ops::matrix_diag_part(x[0], {.k = 3}),
                   ops::matrix_diag_part(x[0], {.k = x[1], .padding_value = 9}),
                   ops::matrix_diag_part(x[0], {.k = {-2, 2}, .align = kRightRight})};
  });
  cases
      .add("matrix_diag_part_outside", {f32({2, 2})},
           [](In x) { return ops::matrix_diag_part(x[0], {.k = 2}); })
      .fails("no diagonal 2");
  cases.add("matrix_set_diag", {f32({3, 4}), f32({3})},
            [](In x) { return ops::matrix_set_diag(x[0], x[1]); });
  cases.add("matrix_set_diag_band", {f32({3, 4}), f32({4, 3})},
            [](In x) { return ops::matrix_set_diag(x[0], x[1], {.k = {-1, 2}}); });
  cases.add("matrix_diag_v2", {f32({3, 3})},
            [](In x) { return add_tensor("MatrixDiagV2", {x[0], {-1, 1}, -1, -1, 0}); });
  cases.add("matrix_diag_part_v2", {f32({3, 3})},
            [](In x) { return add_tensor("MatrixDiagPartV2", {x[0], {-1, 1}, 5}); });
  cases.add("matrix_set_diag_v2", {f32({3, 3}), f32({3, 3})},
            [](In x) { return add_tensor("MatrixSetDiagV2", {x[0], x[1], {-1, 1}}); });
}

}  // namespace
}  // namespace kiln::test
