#include "kiln/ops/random.h"

#include <limits>

#include "kiln/ops/nn.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

KILN_OP_CASES(cases) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const std::string bits = dtype == DType::kFloat32 ? "32" : "64";
    cases.add("uniform" + bits, {ints({3, 7})}, [=](In x) {
      return ops::random_uniform(x.graph(), x[0],
                                 {.minval = -2, .maxval = 3, .dtype = dtype, .seed = 1});
    });
    cases.add("normal" + bits, {ints({3, 7})}, [=](In x) {
      return ops::random_normal(x.graph(), x[0],
                                {.mean = 1, .stddev = 2, .dtype = dtype, .seed = 2});
    });
    cases.add("truncated" + bits, {ints({101})}, [=](In x) {
      return ops::truncated_normal(x.graph(), x[0], {.dtype = dtype, .seed = 3});
    });
    cases.add("multinomial" + bits, {uniform(dtype, {3, 6}, -2, 2)},
              [](In x) { return ops::multinomial(x[0], 7, {.seed = 4}); });
  }
  cases.add("scalar_and_empty", {}, [](In x) {
    return Results{ops::random_uniform(x.graph(), {}, {.seed = 5}),
                   ops::random_normal(x.graph(), {0, 3}, {.seed = 5})};
  });
  cases.add("integers", {}, [](In x) {
    using Limits = std::numeric_limits<std::int64_t>;
    return Results{
        ops::random_uniform(x.graph(), {9},
                            {.minval = -3, .maxval = 10, .dtype = DType::kInt32, .seed = 6}),
        ops::random_uniform(x.graph(), {5},
                            {.minval = Limits::min(),
                             .maxval = Limits::max(),
                             .dtype = DType::kInt64,
                             .seed = -6})};
  });
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  cases.add(
      "multinomial_masked", {Tensor::of<float>({2, 3}, {0, kNever, 0, kNever, kNever, kNever})},
      [](In x) { return ops::multinomial(x[0], 9, {.output_dtype = DType::kInt32, .seed = 7}); });
  cases.add("shuffle", {i32({11}), u8({6, 3}), i64({})}, [](In x) {
    return Results{ops::random_shuffle(x[0], {.seed = 8}), ops::random_shuffle(x[1], {.seed = 9}),
                   ops::random_shuffle(x[2], {.seed = 9})};
  });
  // Each run draws another mask, which finite differences cannot follow.
  cases
      .add("dropout", {f32({4, 6})},
           [](In x) {
             return Results{ops::dropout(x[0], 0.25, {.seed = 10}), ops::dropout(x[0], 0),
                            ops::dropout(x[0], 0.5, {.noise_shape = {4, 1}, .seed = 11})};
           })
      .skip_gradient();

  cases
      .add("empty_range", {},
           [](In x) {
             return ops::random_uniform(x.graph(), {2},
                                        {.minval = 3, .maxval = 3, .dtype = DType::kInt32});
           })
      .fails("minval < maxval");
  cases
      .add("integers_without_maxval", {},
           [](In x) { return ops::random_uniform(x.graph(), {2}, {.dtype = DType::kInt64}); })
      .fails("maxval");
  cases
      .add("negative_size", {ints({2, -3})},
           [](In x) { return ops::random_normal(x.graph(), x[0]); })
      .fails("-3");
  cases.add("dropout_of_everything", {f32({2})}, [](In x) { return ops::dropout(x[0], 1); })
      .fails("rate");
}

}  // namespace kiln::test
