// Reductions over axes, scans and segments.
#include "kiln/ops/math.h"
#include "tests/ops/math/special_values.h"

namespace kiln::test {
namespace {

using Reduce = Output (*)(const Operand&, const Operand&, const ops::ReduceOptions&, Location);
using Sorted = Output (*)(const Operand&, const Operand&, const ops::OpOptions&, Location);
using Unsorted = Output (*)(const Operand&, const Operand&, const Operand&, const ops::OpOptions&,
                            Location);

template <class Build>
struct Function {
  std::string name;
  Build build;
};

Builder over(Reduce build, const Operand& axis, bool keepdims = false) {
  return [=](In x) { return build(x[0], axis, {.keepdims = keepdims}, Location::here()); };
}

Input with_nan_and_infinities() {
  return Tensor::of<float>({3, 3}, {1, kNan, 2, -kInf, -kInf, -kInf, 3, 0, kInf});
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const auto& [name, build] :
       std::initializer_list<Function<Reduce>>{{"sum", ops::reduce_sum},
                                               {"mean", ops::reduce_mean},
                                               {"prod", ops::reduce_prod},
                                               {"max", ops::reduce_max},
                                               {"min", ops::reduce_min},
                                               {"logsumexp", ops::reduce_logsumexp}}) {
    cases.add(name, {f32({2, 3}).distinct()}, over(build, std::nullopt)).second_order();
    cases.add(name + "_kept", {f32({2, 3}).distinct()}, over(build, std::nullopt, true));
    cases.add(name + "_rows", {f32({2, 11}).distinct()}, over(build, -1));
    cases.add(name + "_columns", {f32({3, 11}).distinct()}, over(build, 0, true));
    cases.add(name + "_apart", {f64({2, 3, 2}).distinct()}, over(build, {2, 0})).second_order();
    cases.add(name + "_no_axes", {f32({3})}, over(build, std::vector<std::int32_t>()));
    cases.add(name + "_empty", {f32({0, 2}).differentiated(false)}, over(build, 0));
    cases.add(name + "_special", {with_nan_and_infinities()}, over(build, 1));
    cases.add(name + "_fed_axes", {f32({2, 3, 2}).distinct(), ints({-1, 1})},
              [reduce = build](In x) { return reduce(x[0], x[1], {}, Location::here()); });
    if (name == "logsumexp") continue;
    cases.add(name + "_i32", {i32({3, 4}, -2e9, 2e9)}, over(build, 1));
    cases.add(name + "_u8", {u8({3, 4})}, over(build, 0));
    cases.add(name + "_empty_i64", {i64({2, 0})}, over(build, 1));
  }
  cases.add("prod_with_zeros",
            {Input(Tensor::of<double>({3, 3}, {0, 2, 3, 0, 0, 4, 1, 2, 5})).differentiated()},
            over(ops::reduce_prod, 1));
  cases.add("sum_of_one", {f32({2, 1})}, over(ops::reduce_sum, 1));
  cases.add("bad_axis", {f32({2, 3})}, over(ops::reduce_sum, 2)).fails("axis");
  cases.add("repeated_axis", {f32({2, 3})}, over(ops::reduce_sum, {1, -1})).fails("twice");
  cases.add("all", {bools({6, 2})}, over(ops::reduce_all, 1));
  cases.add("any", {bools({2, 6})}, over(ops::reduce_any, 0));
  cases.add("all_of_none", {bools({0})}, over(ops::reduce_all, std::nullopt));
  cases.add("any_of_none", {bools({0})}, over(ops::reduce_any, std::nullopt));
}

KILN_OP_CASES(cases) {
  const auto l2_loss = [](In x) { return ops::l2_loss(x[0]); };
  cases.add("l2_loss", {f32({3, 5})}, l2_loss).second_order();
  cases.add("l2_loss_scalar", {f64({})}, l2_loss);
  cases.add("l2_loss_empty", {f32({0})}, l2_loss);
  cases.add("l2_normalize", {f32({2, 3})}, [](In x) { return ops::l2_normalize(x[0], 1); });
  cases.add("l2_normalize_zeros", {floats({0, 0})}, [](In x) { return ops::l2_normalize(x[0]); })
      .expect({Tensor::of<float>({2}, {0, 0})});
  cases.add("clip_by_norm_rows", {f32({4, 3})}, [](In x) { return ops::clip_by_norm(x[0], 2, 1); });
  cases.add("clip_by_norm", {floats({3, 4})}, [](In x) { return ops::clip_by_norm(x[0], 2.5); })
      .expect({Tensor::of<float>({2}, {1.5F, 2})});
  cases
      .add("count_nonzero", {floats({0, -0.0F, 0.5F, kNan, -3})},
           [](In x) { return ops::count_nonzero(x[0]); })
      .expect({Tensor::scalar<std::int64_t>(3)});
  cases.add("count_nonzero_rows", {i32({3, 4}, -1, 2)}, [](In x) {
    return ops::count_nonzero(x[0], 1, {.keepdims = true, .dtype = DType::kFloat32});
  });

  const auto both_extremes = [](In x) {
    return Results{ops::argmax(x[0], x[1]),
                   ops::argmin(x[0], x[1], {.output_type = DType::kInt32})};
  };
  cases.add("argmin", {f64({3, 2})}, [](In x) { return ops::argmin(x[0]); });
  cases.add("arg_rows", {f32({3, 21}), Tensor::scalar(-1)}, both_extremes);
  cases.add("arg_middle", {f32({2, 5, 3}), Tensor::scalar(1)}, both_extremes);
  cases.add("arg_ties", {i32({4, 9}, 0, 3), Tensor::scalar(1)}, both_extremes);
  cases.add("arg_special_rows", {with_nan_and_infinities(), Tensor::scalar(1)}, both_extremes);
  cases.add("arg_special_columns", {with_nan_and_infinities(), Tensor::scalar(0)}, both_extremes);
  cases.add("arg_no_rows", {f32({0, 3}), Tensor::scalar(1)}, both_extremes);
  cases.add("arg_empty_axis", {f32({0, 3}), Tensor::scalar(0)}, both_extremes).fails("is empty");
}

KILN_OP_CASES(cases) {
  for (const int flags : {0, 1, 2, 3}) {
    const ops::ScanOptions options = {.exclusive = (flags & 1) != 0, .reverse = (flags & 2) != 0};
    const std::string suffix =
        std::string(options.exclusive ? "_exclusive" : "") + (options.reverse ? "_reverse" : "");
    cases
        .add("cumsum" + suffix, {f32({2, 3, 2})},
             [options](In x) { return ops::cumsum(x[0], 1, options); })
        .second_order();
    cases
        .add("cumprod" + suffix, {f64({2, 3}, 0.5)},
             [options](In x) { return ops::cumprod(x[0], -1, options); })
        .second_order();
  }
  const auto cumsum = [](In x) { return ops::cumsum(x[0]); };
  cases.add("cumsum_wraps", {u8({6})}, cumsum);
  cases.add("cumsum_empty", {f32({0, 2})}, cumsum);
  cases.add("cumsum_scalar", {f32({})}, cumsum).fails("rank");
}

KILN_OP_CASES(cases) {
  const Input sorted_ids = ints({1, 1, 1, 3, 4, 4});
  for (const auto& [name, build] :
       std::initializer_list<Function<Sorted>>{{"segment_sum", ops::segment_sum},
                                               {"segment_mean", ops::segment_mean},
                                               {"segment_prod", ops::segment_prod},
                                               {"segment_max", ops::segment_max},
                                               {"segment_min", ops::segment_min}}) {
    const auto call = [reduce = build](In x) { return reduce(x[0], x[1], {}, Location::here()); };
    cases.add(name, {f32({6, 9}).distinct(), sorted_ids}, call);
    cases.add(name + "_i64", {i64({6}), sorted_ids.constant()}, call);
    cases.add(name + "_empty", {f32({0, 2}), i64({0})}, call);
  }
  const auto segment_sum = [](In x) { return ops::segment_sum(x[0], x[1]); };
  cases.add("segment_unsorted", {f32({2}), ints({1, 0})}, segment_sum).fails("not increasing");
  cases.add("segment_negative", {f32({2}), ints({-1, 0})}, segment_sum).fails(">= 0");
  cases.add("segment_count", {f32({3}), ints({0, 0})}, segment_sum).fails("rows");
  cases
      .add("segment_mean_of_bytes", {Tensor::full<std::uint8_t>({3}, 200), ints({0, 0, 0})},
           [](In x) { return ops::segment_mean(x[0], x[1]); })
      .expect({Tensor::full<std::uint8_t>({1}, 200)});

  const Input ids = Tensor::of<std::int64_t>({2, 3}, {2, 0, -1, 2, 2, 3});
  for (const auto& [name, build] :
       std::initializer_list<Function<Unsorted>>{{"unsorted_sum", ops::unsorted_segment_sum},
                                                 {"unsorted_mean", ops::unsorted_segment_mean},
                                                 {"unsorted_prod", ops::unsorted_segment_prod},
                                                 {"unsorted_max", ops::unsorted_segment_max},
                                                 {"unsorted_min", ops::unsorted_segment_min}}) {
    const auto call = [reduce = build](In x) {
      return reduce(x[0], x[1], x[2], {}, Location::here());
    };
    cases.add(name, {f32({6, 2}).distinct(), ints({2, 0, -1, 2, 2, 1}), Tensor::scalar(3)}, call);
    cases.add(name + "_with_gaps", {f32({2, 3, 9}).differentiated(false), ids, Tensor::scalar(5)},
              call);
  }
  const auto unsorted_sum = [](In x) { return ops::unsorted_segment_sum(x[0], x[1], x[2]); };
  cases.add("unsorted_matrix_ids", {f64({2, 3}), ids, Tensor::scalar(4)}, unsorted_sum)
      .second_order();
  cases.add("unsorted_scalar_id", {i32({3}), Tensor::scalar(1), Tensor::scalar(2)}, unsorted_sum);
  cases.add("unsorted_range", {f32({2}), ints({0, 2}), Tensor::scalar(2)}, unsorted_sum)
      .fails("out of range");
  cases.add("unsorted_prefix", {f32({3, 2}), ints({0, 1}), Tensor::scalar(2)}, unsorted_sum)
      .fails("must begin with");
  cases.add("unsorted_negative", {f32({1}), ints({0}), Tensor::scalar(-1)}, unsorted_sum)
      .fails("negative");
}

}  // namespace kiln::test
