// Ops that reorder, join, split, repeat and pad.
#include <cstdint>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

KILN_OP_CASES(cases) {
  cases
      .add("transpose", {f32({2, 3, 4})},
           [](In x) {
             return Results{ops::transpose(x[0], {1, 2, 0}), ops::transpose(x[0]),
                            ops::matrix_transpose(x[0])};
           })
      .second_order();
  cases.add("transpose_fed", {f32({2, 3, 2}), ints({2, 0, 1})},
            [](In x) { return ops::transpose(x[0], x[1]); });
  cases.add("transpose_dtypes", {u8({3, 2, 3}), i64({2, 1, 3}), bools({0, 2}), i32({})}, [](In x) {
    return Results{ops::transpose(x[0], {1, 0, 2}), ops::transpose(x[1], {1, 0, 2}),
                   ops::transpose(x[2]), ops::transpose(x[3])};
  });
  cases.add("transpose_twice", {f32({2, 3, 4})}, [](In x) {
    const Output once = ops::transpose(x[0], {1, 2, 0});
    return Results{ops::transpose(once, {2, 0, 1}), ops::transpose(once, {1, 0, 2})};
  });
  cases
      .add("transpose_repeated_axis", {f32({2, 2})},
           [](In x) { return ops::transpose(x[0], {1, 1}); })
      .fails("twice");
  cases.add("invert_permutation", {ints({3, 4, 0, 2, 1})},
            [](In x) { return ops::invert_permutation(x[0]); });
  cases
      .add("invert_no_permutation", {ints({1, 1})},
           [](In x) { return ops::invert_permutation(x[0]); })
      .fails("duplicated");
}

KILN_OP_CASES(cases) {
  cases
      .add("concat", {f32({2, 1, 2}), f32({2, 0, 2}), f32({2, 3, 2})},
           [](In x) { return ops::concat(x.all(), -2); })
      .second_order();
  cases.add("concat_fed_axis", {f32({2, 2}), f32({2, 3}), Tensor::scalar<std::int64_t>(-1)},
            [](In x) { return ops::concat({x[0], x[1]}, x[2]); });
  cases.add("concat_dtypes", {u8({2, 3}), i64({2})}, [](In x) {
    return Results{ops::concat({x[0], x[0]}, 1), ops::concat({x[1], {7, 8}}, 0),
                   ops::concat({x[0]}, 0)};
  });
  cases.add("concat_v1", {f32({1, 2}), f32({2, 2})},
            [](In x) { return add_tensor("Concat", {0, x[0], x[1]}); });
  cases
      .add("concat_mismatch", {f32({2, 2}), f32({3, 3})},
           [](In x) { return ops::concat(x.all(), 0); })
      .fails("equal sizes outside axis 0");
  cases
      .add("stack", {f32({2, 3}), f32({2, 3})},
           [](In x) {
             return Results{ops::stack(x.all()), ops::stack(x.all(), {.axis = -1}),
                            ops::stack({x[0]}, {.axis = 1})};
           })
      .second_order();
  cases.add("stack_mismatch", {f32({2}), f32({3})}, [](In x) { return ops::stack(x.all()); })
      .fails("shapes of all inputs");
  cases.add("unstack", {f32({2, 3, 2})},
            [](In x) { return ops::unstack(x[0], {.num = 3, .axis = -2}); });
  cases.add("unstack_rows", {i32({3})}, [](In x) { return ops::unstack(x[0]); }).needs_shapes();
  cases.add("unstack_one_used", {f32({2, 3})},
            [](In x) { return ops::unstack(x[0], {.num = 2})[1]; });
  cases.add("split", {f32({2, 6})}, [](In x) { return ops::split(x[0], 3, {.axis = -1}); })
      .second_order();
  cases.add("split_rows", {u8({4, 3})}, [](In x) { return ops::split(x[0], 2); });
  cases.add("split_sizes", {f32({2, 5})},
            [](In x) { return ops::split(x[0], {2, 0, -1}, {.axis = 1}); });
  cases
      .add("split_fed", {f32({3, 2}), ints({1, 2}), Tensor::scalar(0)},
           [](In x) { return ops::split(x[0], x[1], {.axis = x[2]}); })
      .needs_shapes();
  cases.add("split_unevenly", {f32({5})}, [](In x) { return ops::split(x[0], 2); })
      .fails("equal pieces");
  cases.add("split_too_much", {f32({5})}, [](In x) { return ops::split(x[0], {2, 4}); })
      .fails("add up");
}

KILN_OP_CASES(cases) {
  cases.add("tile", {f32({2, 1, 2}), ints({2, 3, 1})}, [](In x) { return ops::tile(x[0], x[1]); })
      .second_order();
  cases.add("tile_edges", {f32({2, 2}), f32({})}, [](In x) {
    return Results{ops::tile(x[0], {1, 1}), ops::tile(x[0], {0, 2}), ops::tile(x[0], {1, 3}),
                   ops::tile(x[1], {})};
  });
  cases.add("tile_negative", {f32({2})}, [](In x) { return ops::tile(x[0], {-1}); })
      .fails("negative");
  cases
      .add("broadcast_to", {f32({2, 1}), ints({2, 2, 3})},
           [](In x) {
             return Results{ops::broadcast_to(x[0], x[1]), ops::broadcast_to(x[0], {2, 1}),
                            ops::broadcast_to(x[0], {2, 0})};
           })
      .second_order();
  cases
      .add("broadcast_to_mismatch", {f32({2})},
           [](In x) { return ops::broadcast_to(x[0], {2, 3}); })
      .fails("cannot broadcast");
  cases.add("reverse", {f32({2, 3, 2}), ints({0, -1})}, [](In x) {
    return Results{ops::reverse(x[0], x[1]), ops::reverse(x[0], 1), ops::reverse(x[0], {})};
  });
  cases.add("reverse_v1", {f32({2, 3})},
            [](In x) { return add_tensor("Reverse", {x[0], {false, true}}); });
  cases.add("reverse_twice", {f32({2})}, [](In x) { return ops::reverse(x[0], {0, -1}); })
      .fails("more than once");
  cases.add("reverse_sequence", {f32({3, 3, 2}), ints({2, 0, 3})}, [](In x) {
    return Results{ops::reverse_sequence(x[0], x[1], 1),
                   ops::reverse_sequence(x[0], x[1], 0, {.batch_axis = 1})};
  });
  cases
      .add("reverse_sequence_too_long", {f32({1, 2}), ints({3})},
           [](In x) { return ops::reverse_sequence(x[0], x[1], 1); })
      .fails("seq_lengths[0] = 3");
}

KILN_OP_CASES(cases) {
  cases
      .add("pad", {f32({2, 3})},
           [](In x) {
             return Results{ops::pad(x[0], {{1, 0}, {2, 1}}), ops::pad(x[0], {{0, 0}, {0, 0}})};
           })
      .second_order();
  cases.add("pad_with_a_value",
            {f32({2, 2}), Tensor::of<std::int64_t>({2, 2}, {0, 1, 1, 2}), f32({})},
            [](In x) { return ops::pad(x[0], x[1], {.constant_values = x[2]}); });
  cases.add("pad_empty", {u8({0, 2})},
            [](In x) { return ops::pad(x[0], {{1, 1}, {0, 1}}, {.constant_values = 7}); });
  cases.add("pad_negative", {f32({2})}, [](In x) { return ops::pad(x[0], {{-1, 0}}); })
      .fails("negative");
  cases
      .add("pad_reflect", {f32({3, 3, 2})},
           [](In x) {
             return ops::pad(x[0], {{2, 1}, {0, 2}, {0, 0}}, {.mode = ops::PadMode::kReflect});
           })
      .second_order();
  cases.add("pad_symmetric", {f32({2, 3})}, [](In x) {
    return ops::pad(x[0], {{2, 1}, {1, 3}}, {.mode = ops::PadMode::kSymmetric});
  });
  cases
      .add("pad_reflect_too_wide", {f32({2})},
           [](In x) { return ops::pad(x[0], {{2, 0}}, {.mode = ops::PadMode::kReflect}); })
      .fails("too wide");
  cases.add("mirror_pad_grad", {f32({5, 4})}, [](In x) {
    return add_tensor("MirrorPadGrad", {x[0], {{1, 1}, {0, 1}}}, {{"mode", "REFLECT"}});
  });
}

KILN_OP_CASES(cases) {
  cases.add("space_to_depth", {f32({1, 4, 2, 3})},
            [](In x) { return ops::space_to_depth(x[0], 2); });
  cases.add("depth_to_space", {f32({2, 1, 2, 9})},
            [](In x) { return ops::depth_to_space(x[0], 3); });
  // TensorFlow has no CPU kernel for NCHW.
  const Tensor space = Tensor::of<std::int32_t>(
      {1, 2, 2, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  const Tensor depth = Tensor::of<std::int32_t>(
      {1, 8, 1, 2}, {0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15});
  cases
      .add("space_and_depth_nchw", {space, depth},
           [](In x) {
             return Results{ops::space_to_depth(x[0], 2, {.data_format = ops::DataFormat::kNCHW}),
                            ops::depth_to_space(x[1], 2, {.data_format = ops::DataFormat::kNCHW})};
           })
      .expect({depth, space});
  cases
      .add("space_to_depth_uneven", {f32({1, 3, 2, 1})},
           [](In x) { return ops::space_to_depth(x[0], 2); })
      .fails("divisible");
  cases.add("space_to_batch_nd", {f32({2, 6, 3, 1})},
            [](In x) { return ops::space_to_batch_nd(x[0], {3, 2}, {{2, 1}, {0, 1}}); });
  cases.add("space_to_batch_nd_in_one_block", {f32({1, 2, 2}), ints({5})},
            [](In x) { return ops::space_to_batch_nd(x[0], x[1], {{6, 2}}); });
  cases.add("batch_to_space_nd", {f32({6, 3, 2, 1})},
            [](In x) { return ops::batch_to_space_nd(x[0], {2, 3}, {{1, 1}, {0, 4}}); });
  cases
      .add("batch_to_space_nd_cropped_too_much", {f32({2, 1})},
           [](In x) { return ops::batch_to_space_nd(x[0], {2}, {{2, 1}}); })
      .fails("cannot take");
  cases.add("space_to_batch", {f32({1, 3, 2, 2})},
            [](In x) { return ops::space_to_batch(x[0], {{1, 0}, {0, 0}}, 2); });
  cases.add("batch_to_space", {f32({4, 2, 1, 2})},
            [](In x) { return ops::batch_to_space(x[0], {{1, 0}, {0, 0}}, 2); });
}

}  // namespace
}  // namespace kiln::test
