#include "kiln/ops/sampling.h"

#include <limits>
#include <string>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/stateless_random.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

Input seed() { return ints({7, -3}); }
Input key() { return Tensor::of<std::uint64_t>({1}, {0x0123456789ABCDEF}); }
// Its low half wraps around after two blocks.
Input counter() { return Tensor::of<std::uint64_t>({2}, {~std::uint64_t{1}, 5}); }
Input generator() { return Tensor::of<std::int64_t>({3}, {-2, 5, 1234}); }

Attrs typed(DType dtype) { return {{"dtype", dtype}}; }
Attrs seeded() { return {{"seed", 3}, {"seed2", 4}}; }

// The core's distributions.
KILN_OP_CASES(cases) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const std::string name = std::string(to_string(dtype));
    cases.add("stateless_" + name, {ints({2, 5}), seed()}, [=](In x) {
      return Results{ops::stateless_random_uniform(x.graph(), x[0], x[1], {.dtype = dtype}),
                     ops::stateless_random_normal(x.graph(), x[0], x[1], {.dtype = dtype}),
                     ops::stateless_truncated_normal(x.graph(), x[0], x[1], {.dtype = dtype})};
    });
    cases.add("stateful_" + name, {ints({9})}, [=](In x) {
      const Attrs attrs = seeded().set("dtype", dtype);
      return Results{add_tensor("RandomUniform", {x[0]}, attrs),
                     add_tensor("RandomStandardNormal", {x[0]}, attrs),
                     add_tensor("TruncatedNormal", {x[0]}, attrs)};
    });
  }
  cases.add("stateless_normal", {}, [](In x) {
    return ops::stateless_random_normal(x.graph(), {5}, {1, 2}, {.mean = 3, .stddev = 2});
  });
  cases.add("stateless_truncated", {seed()},
            [](In x) { return ops::stateless_truncated_normal(x.graph(), {}, x[0]); });
  const auto integers = [](DType dtype, int minval, int maxval) {
    return [=](In x) {
      return ops::stateless_random_uniform(x.graph(), {7}, x[0],
                                           {.minval = minval, .maxval = maxval, .dtype = dtype});
    };
  };
  cases.add("stateless_int32", {seed()}, integers(DType::kInt32, -5, 90));
  cases.add("stateless_int64", {i64({2})}, integers(DType::kInt64, -5, 90));
  cases.add("stateless_one_choice", {seed()}, integers(DType::kInt32, 4, 5));
  cases.add("stateless_no_choice", {seed()}, integers(DType::kInt32, 4, 4))
      .fails("minval < maxval");
  cases.add("three_seeds", {ints({1, 2, 3})}, integers(DType::kInt32, 0, 9)).fails("shape [2]");
  cases.add("full_integers", {ints({7}), seed()}, [](In x) {
    return Results{add_tensor("StatelessRandomUniformFullInt", x.all(), typed(DType::kInt32)),
                   add_tensor("StatelessRandomUniformFullInt", x.all(), typed(DType::kInt64))};
  });
  cases.add("multinomial", {f32({3, 5}).differentiated(false), seed()}, [](In x) {
    return Results{ops::stateless_multinomial(x[0], 7, x[1]),
                   ops::stateless_multinomial(x[0], 2, x[1], {.dtype = DType::kInt32})};
  });
  cases.add("shuffle", {i32({9, 2}), seed()},
            [](In x) { return ops::stateless_shuffle(x[0], x[1]); });
}

// Keys, counters and generators.
KILN_OP_CASES(cases) {
  cases.add("key_counter", {seed()},
            [](In x) { return add_tensor("StatelessRandomGetKeyCounter", x.all()).op(); });
  cases.add("algorithm", {},
            [](In x) { return add_tensor(x.graph(), "StatelessRandomGetAlg", {}); });
  cases.add("shuffle_by_key", {u8({11}), key(), counter()},
            [](In x) { return add_tensor("StatelessShuffle", {x[0], x[1], x[2], 1}); });
  const auto by_key = [](const std::string& type, DType dtype, int algorithm) {
    return [=](In x) { return add_tensor(type, {{11}, x[0], x[1], algorithm}, typed(dtype)); };
  };
  for (const std::string type :
       {"StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2"}) {
    cases.add(type, {key(), counter()}, by_key(type, DType::kFloat32, 1));
    cases.add(type + "_float64", {key(), counter()}, by_key(type, DType::kFloat64, 3));
  }
  cases.add("full_integers_by_key", {key(), counter()},
            by_key("StatelessRandomUniformFullIntV2", DType::kUInt32, 1));
  cases.add("integers_by_key", {key(), counter()}, [](In x) {
    return Results{add_tensor("StatelessRandomUniformIntV2", {{9}, x[0], x[1], 1, 2, 50}),
                   add_tensor("StatelessRandomUniformIntV2", {{2}, x[0], x[1], 1, 2, 3})};
  });
  cases.add("threefry", {key(), counter()}, by_key("StatelessRandomNormalV2", DType::kFloat32, 2))
      .fails("algorithm id: 2");
  cases.add("short_counter", {key(), key()}, by_key("StatelessRandomNormalV2", DType::kFloat32, 1))
      .fails("at least 2");

  const auto from_generator = [](const std::string& type, const std::vector<Operand>& rest,
                                 const Attrs& attrs) {
    return [=](In x) {
      OperandList inputs = {x.resource_variable(0), 1};
      for (const Operand& operand : rest) inputs.push_back(operand);
      return add_op(type, inputs, attrs, {}, Location::here());
    };
  };
  const Operand shape = {3, 2};
  for (const std::string type :
       {"StatefulUniform", "StatefulStandardNormalV2", "StatefulTruncatedNormal"}) {
    cases.add(type, {generator()}, from_generator(type, {shape}, typed(DType::kFloat64)));
  }
  cases.add("generator_full_integers", {generator()},
            from_generator("StatefulUniformFullInt", {shape}, typed(DType::kInt32)));
  cases.add("generator_integers", {generator()},
            from_generator("StatefulUniformInt", {shape, 3, 70}, {}));
  cases.add("generator_one_choice", {generator()},
            from_generator("StatefulUniformInt", {shape, 3, 4}, {}));
  // TensorFlow's kernel loses its update while the state shares memory with its initial value, so
  // another op writes the state first.
  cases.add("generator_binomial", {generator()}, [=](In x) {
    const Variable state = x.resource_variable(0);
    const Output algorithm = (ops::reduce_max(add_tensor("RngReadAndSkip", {state, 1, 0})) * 0) + 1;
    x.end_setup();
    return add_tensor("StatefulRandomBinomial", {state, algorithm, shape, {8.0, 200.0}, 0.25},
                      typed(DType::kInt32));
  });
  cases.add("skip", {generator()}, from_generator("RngSkip", {Operand(3)}, {}));
  cases.add("read_and_skip", {generator()}, from_generator("RngReadAndSkip", {Operand(3)}, {}));
  cases.add("short_state", {i64({2})}, from_generator("RngSkip", {Operand(3)}, {}))
      .fails("at least 3");
}

// Distributions with parameters.
KILN_OP_CASES(cases) {
  const Input alphas = floats({0.3F, 1, 2.5F, 40});
  cases.add("gamma", {alphas}, [](In x) { return ops::random_gamma({3, 2}, x[0], {.seed = 1}); });
  cases.add("stateless_gamma", {alphas, seed()},
            [](In x) { return ops::stateless_random_gamma({6, 4}, x[1], x[0]); });
  cases
      .add("gamma_misfit", {alphas, seed()},
           [](In x) { return ops::stateless_random_gamma({4, 3}, x[1], x[0]); })
      .fails("must end with");
  cases.add("gamma_slopes", {floats({0.3F, 1, 2.5F, 9}), f32({3, 1}, 0.1, 5).differentiated(false)},
            [](In x) { return add_tensor("RandomGammaGrad", x.all()); });
  // The gradient keeps a sample's quantile, and finite differences its random bits. The two agree
  // for a large alpha, to the bound for float32.
  const Input large = f32({2}, 60, 90);
  const auto coarse = [](const Output& samples) { return ops::cast(samples, DType::kFloat32); };
  cases.add("gamma_gradient", {large},
            [=](In x) { return coarse(ops::random_gamma({3}, x[0], {.seed = 1})); });
  cases.add("stateless_gamma_gradient", {large},
            [=](In x) { return coarse(ops::stateless_random_gamma({3, 2}, {1, 2}, x[0])); });
  cases.add("gamma_by_key", {large, key(), counter()}, [=](In x) {
    return coarse(add_tensor("StatelessRandomGammaV3", {{3, 2}, x[1], x[2], 1, x[0]}));
  });

  const Input rates = floats({0, 0.5, 7, 10, 300});
  const auto poisson = [](In x) { return ops::random_poisson({12}, x[0], {.seed = 2}); };
  cases.add("poisson", {rates}, poisson);
  cases
      .add("poisson_v1", {rates},
           [](In x) { return add_tensor("RandomPoisson", {{4}, x[0]}, seeded()); })
      .same_as([](In x) {
        return add_tensor("RandomPoissonV2", {{4}, x[0]}, seeded().set("dtype", DType::kFloat32));
      });
  cases.add("stateless_poisson", {rates, seed()}, [](In x) {
    return Results{ops::stateless_random_poisson({12, 5}, x[1], x[0]),
                   ops::stateless_random_poisson({3}, x[1], 25, {.dtype = DType::kFloat16})};
  });
  cases
      .add("poisson_too_large", {floats({1e12F}), seed()},
           [](In x) {
             return ops::stateless_random_poisson({1}, x[1], x[0], {.dtype = DType::kInt32});
           })
      .fails("cannot hold");
  const auto binomial = [](In x) {
    return ops::stateless_random_binomial({5, 3, 6}, x[2], x[0], x[1], {.dtype = DType::kInt32});
  };
  const Input chances = floats({0, 0.125, 0.5, 0.625, 0.96875, 1});
  cases.add("binomial", {Tensor::of<float>({3, 1}, {6, 24, 500}), chances, seed()}, binomial);
  cases
      .add("binomial_of_nan",
           {Tensor::scalar(std::numeric_limits<float>::quiet_NaN()), chances, seed()}, binomial)
      .fails("cannot hold");

  // The bounds ask for normal, uniform and exponential proposals, and for a mirrored tail.
  const Input lows = floats({-4, 0.5, 3, -kUnbounded});
  const Input highs = floats({5, 1.5, kUnbounded, -2});
  const auto bounded = [](In x) {
    return ops::stateless_parameterized_truncated_normal({9, 4}, x[2], 0.5, 1.25, x[0], x[1]);
  };
  cases.add("bounded_normal", {lows, highs, seed()}, bounded);
  cases.add("bounded_normal_inverted", {highs, lows, seed()}, bounded).fails("Invalid parameters");
  cases.add("bounded_normal_narrow", {Tensor::scalar(1.0), Tensor::scalar(1.001), seed()}, bounded);
  // Between close bounds nearly every proposal is accepted, so a sample keeps its quantile.
  cases.add("bounded_normal_bounds_gradient", {f64({4}, 0, 2e-5), f64({}, 1e-4, 2e-4), seed()},
            [](In x) {
              return ops::stateless_parameterized_truncated_normal({3, 4}, x[2], 0, 1, x[0], x[1]);
            });
  cases.add("bounded_normal_gradient", {f64({2}), f64({3, 1}, 0.5, 1)}, [](In x) {
    return ops::stateless_parameterized_truncated_normal({2, 3, 2}, {1, 2}, x[0], x[1], -20, 20);
  });
  cases.add("bounded_normal_by_rows", {lows, highs}, [](In x) {
    return Results{
        add_tensor("ParameterizedTruncatedNormal", {{4, 7}, 0.5, 1.25, x[0], x[1]}, seeded()),
        add_tensor(x.graph(), "ParameterizedTruncatedNormal", {{5, 47}, 0.0, 1.0, -1.0, 2.0},
                   seeded())};
  });
}

// Crops and candidates.
KILN_OP_CASES(cases) {
  const Input size = ints({60, 90, 3});
  const Tensor objects = Tensor::of<float>({1, 2, 4}, {0.1F, 0.1F, 0.4F, 0.3F, 0.5, 0.6F, 1, 1});
  const auto crop = [](const ops::DistortedBoxOptions& options) {
    return [=](In x) {
      const ops::SampledCrop result = ops::sample_distorted_bounding_box(x[0], x[1], options);
      return Results{result.begin, result.size, result.bboxes};
    };
  };
  const Tensor none(DType::kFloat32, {1, 0, 4});
  cases.add("crop", {size, objects}, crop({.min_object_covered = 0.9, .seed = 1}));
  cases.add("crop_without_objects", {size, none},
            crop({.aspect_ratio_range = {2, 3},
                  .area_range = {0.2F, 0.4F},
                  .max_attempts = 7,
                  .use_image_if_no_bounding_boxes = true,
                  .seed = 2}));
  cases.add("crop_gives_up", {size, objects}, crop({.min_object_covered = 2, .seed = 3}));
  cases.add("crop_needs_objects", {size, none}, crop({})).fails("No bounding boxes");
  cases.add("crop_negative_image", {ints({-4, 9, 3}), objects}, crop({})).fails("-4 by 9");
  const Attrs narrow = {{"aspect_ratio_range", std::vector<float>{0.3F, 0.6F}},
                        {"area_range", std::vector<float>{0.1F, 0.5F}},
                        {"max_attempts", 20},
                        {"use_image_if_no_bounding_boxes", true}};
  cases.add("crop_v1", {size, objects}, [=](In x) {
    Attrs attrs = seeded().set("min_object_covered", 0.5);
    attrs.add_missing(narrow);
    return add_tensor("SampleDistortedBoundingBox", x.all(), attrs).op();
  });
  cases.add("stateless_crop", {size, objects, seed()}, [=](In x) {
    return add_tensor("StatelessSampleDistortedBoundingBox", {x[0], x[1], 0.5, x[2]}, narrow).op();
  });

  const Input classes = i64({3, 2}, 0, 6);
  for (const bool unique : {false, true}) {
    const auto sample = [=](auto sampler) {
      return [=](In x) {
        const ops::SampledCandidates drawn =
            sampler(x[0], 9, 13, {.num_true = 2, .unique = unique, .seed = 5}, Location::here());
        return Results{drawn.sampled_candidates, drawn.true_expected_count,
                       drawn.sampled_expected_count};
      };
    };
    const std::string suffix = unique ? "_unique" : "";
    cases.add("uniform_candidates" + suffix, {classes}, sample(ops::uniform_candidate_sampler));
    cases.add("zipf_candidates" + suffix, {classes}, sample(ops::log_uniform_candidate_sampler));
  }
  cases.add("all_candidates", {classes}, [](In x) {
    return add_tensor("AllCandidateSampler", x.all(),
                      {{"num_true", 2}, {"num_sampled", 6}, {"unique", true}})
        .op();
  });
  const auto from_four = [](int count) {
    return [=](In x) { return ops::uniform_candidate_sampler(x[0], count, 4).sampled_candidates; };
  };
  cases.add("too_many_candidates", {i64({2, 1}, 0, 4)}, from_four(5)).fails("too small");
  cases.add("true_class_outside", {i64({2, 1}, 4, 9)}, from_four(2)).fails("out of range");
  cases.add("accidental_hits", {classes, i64({7}, 0, 8)}, [](In x) {
    const ops::AccidentalHits hits = ops::compute_accidental_hits(x[0], x[1], 2);
    return Results{hits.indices, hits.ids, hits.weights};
  });
}

}  // namespace
}  // namespace kiln::test
