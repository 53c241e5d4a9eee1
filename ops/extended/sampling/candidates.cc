// The candidate samplers, which choose the few classes that a sampled softmax looks at, and
// ComputeAccidentalHits, which finds the true classes among them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "kiln/ops/sampling.h"
#include "ops/common/builder.h"
#include "ops/extended/sampling/random_index.h"
#include "ops/extended/sampling/seeding.h"

namespace kiln {
namespace {

constexpr std::int64_t kMostCandidates = std::numeric_limits<std::int32_t>::max();
constexpr std::uint64_t kBlocksPerCandidate = 512;

struct ClassDistribution {
  std::int64_t range;
  bool logarithmic;

  std::int64_t draw(RandomWords& words) const {
    const auto count = static_cast<std::uint64_t>(range);
    if (!logarithmic) return static_cast<std::int64_t>(random_index(words, count));
    const double place = std::exp(unit_interval<double>(words) * log_range());
    return static_cast<std::int64_t>((static_cast<std::uint64_t>(place) - 1) % count);
  }

  // How often a class is expected among `samples` that took `tries` to draw.
  float expected_count(std::int64_t id, std::int64_t samples, std::int64_t tries) const {
    const auto k = static_cast<double>(id);
    const auto p = static_cast<float>(logarithmic ? std::log((k + 2) / (k + 1)) / log_range()
                                                  : 1 / static_cast<double>(range));
    if (tries == samples) return p * static_cast<float>(samples);
    return -std::expm1(static_cast<float>(tries) * std::log1p(-p));
  }

  double log_range() const { return std::log1p(static_cast<double>(range)); }
};

// A hash set of classes in scratch memory. `slots` is a power of two long, and -1 where empty.
bool insert_class(std::span<std::int64_t> slots, std::int64_t id) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  for (std::uint64_t i = (id * kGoldenRatio) >> 32;; ++i) {
    std::int64_t& slot = slots[i & (slots.size() - 1)];
    if (slot == id) return false;
    if (slot < 0) {
      slot = id;
      return true;
    }
  }
}

Shape true_classes_shape(const OpContext& context) {
  const std::int64_t columns = context.attrs().get_int("num_true");
  require(columns >= 1, "num_true must be positive, but is ", columns);
  return merge_shapes(context.shape(0), {kAny, columns},
                      "the shape of true_classes and [?, num_true]");
}

// AllCandidateSampler takes every class, so it has no range of its own.
std::int64_t class_range(const OpContext& context) {
  const bool takes_all = context.op().name == "AllCandidateSampler";
  return context.attrs().get_int(takes_all ? "num_sampled" : "range_max");
}

void infer_candidates(InferContext& context) {
  const std::int64_t samples = context.attrs().get_int("num_sampled");
  const std::int64_t range = class_range(context);
  require(samples >= 1 && samples <= kMostCandidates, "num_sampled must be between 1 and ",
          kMostCandidates, ", but is ", samples);
  require(range >= (context.attrs().get_bool("unique") ? samples : 1),
          "Sampler's range is too small. It is ", range, ", for ", samples, " candidates");
  context.add_output(DType::kInt64, {samples});
  context.add_output(DType::kFloat32, true_classes_shape(context));
  context.add_output(DType::kFloat32, {samples});
}

void check_true_classes(const RunContext& run, std::int64_t count, std::int64_t range) {
  for (const std::int64_t id : std::span(run.input<std::int64_t>(0), count)) {
    require(id >= 0 && id < range, "`true_candidate` out of range [0, ", range, "), received ", id);
  }
}

template <bool kLogarithmic>
Kernel prepare_candidates(PrepareContext& context) {
  const ClassDistribution classes{class_range(context), kLogarithmic};
  const std::int64_t samples = context.output_shape(0)[0];
  const std::int64_t trues = context.shape(0).num_elements();
  const bool unique = context.attrs().get_bool("unique");
  const std::size_t slot_count = unique ? std::bit_ceil(std::uint64_t{2} * samples) : 0;
  const ScratchBlock scratch = context.reserve_scratch(slot_count * sizeof(std::int64_t));
  return [=, source = block_source(context)](RunContext& run) {
    check_true_classes(run, trues, classes.range);
    const RandomBlocks blocks = source(run, samples * kBlocksPerCandidate);
    RandomWords words(blocks, 0);
    const std::span<std::int64_t> slots(run.scratch<std::int64_t>(scratch), slot_count);
    std::ranges::fill(slots, -1);
    auto* candidates = run.output<std::int64_t>(0);
    std::int64_t tries = 0;
    for (std::int64_t found = 0; found < samples; ++tries) {
      candidates[found] = classes.draw(words);
      if (!unique || insert_class(slots, candidates[found])) ++found;
    }
    const auto expected = [&](std::int64_t id) {
      return classes.expected_count(id, samples, tries);
    };
    const auto* true_classes = run.input<std::int64_t>(0);
    std::transform(true_classes, true_classes + trues, run.output<float>(1), expected);
    std::transform(candidates, candidates + samples, run.output<float>(2), expected);
  };
}

Kernel prepare_all_candidates(PrepareContext& context) {
  return [samples = class_range(context),
          trues = context.shape(0).num_elements()](RunContext& run) {
    check_true_classes(run, trues, samples);
    std::iota(run.output<std::int64_t>(0), run.output<std::int64_t>(0) + samples, std::int64_t{0});
    std::fill_n(run.output<float>(1), trues, 1);
    std::fill_n(run.output<float>(2), samples, 1);
  };
}

void infer_hits(InferContext& context) {
  const std::int64_t rows = true_classes_shape(context)[0];
  require(rows <= kMostCandidates, "int32 cannot index ", rows, " rows");
  with_rank(context.shape(1), 1, "sampled_candidates");
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kFloat32}) {
    context.add_output(dtype, {kAny});
  }
}

Kernel prepare_hits(PrepareContext& context) {
  const std::int64_t samples = context.shape(1)[0];
  const std::int64_t trues = context.shape(0).num_elements();
  const ScratchBlock scratch = context.reserve_scratch(byte_size(DType::kInt64, {samples + trues}));
  return [=, columns = context.shape(0)[1]](RunContext& run) {
    const auto* true_classes = run.input<std::int64_t>(0);
    const auto* candidates = run.input<std::int64_t>(1);
    // The candidates' positions, by class. Of equal candidates, the last one counts.
    auto* order = run.scratch<std::int64_t>(scratch);
    std::int64_t* order_end = order + samples;
    std::iota(order, order_end, std::int64_t{0});
    std::sort(order, order_end, [&](std::int64_t a, std::int64_t b) {
      return candidates[a] != candidates[b] ? candidates[a] < candidates[b] : a > b;
    });
    std::int64_t* positions = order_end;
    std::int64_t hits = 0;
    for (std::int64_t i = 0; i < trues; ++i) {
      const std::int64_t* found = std::partition_point(
          order, order_end, [&](std::int64_t at) { return candidates[at] < true_classes[i]; });
      positions[i] = found != order_end && candidates[*found] == true_classes[i] ? *found : -1;
      if (positions[i] >= 0) ++hits;
    }
    auto* rows = run.allocate_output<std::int32_t>(0, {hits});
    auto* ids = run.allocate_output<std::int64_t>(1, {hits});
    std::fill_n(run.allocate_output<float>(2, {hits}), hits, std::numeric_limits<float>::lowest());
    for (std::int64_t i = 0; i < trues; ++i) {
      if (positions[i] < 0) continue;
      *rows++ = static_cast<std::int32_t>(i / columns);
      *ids++ = positions[i];
    }
  };
}

ops::SampledCandidates add_candidates(const char* what, const char* type,
                                      const Operand& true_classes, std::int64_t num_sampled,
                                      std::int64_t range_max,
                                      const ops::CandidateSamplerOptions& options, Location where) {
  const Composite composite(what, {true_classes}, where);
  Attrs attrs = {{"num_true", options.num_true},
                 {"num_sampled", num_sampled},
                 {"unique", options.unique},
                 {"range_max", range_max}};
  attrs.add_missing(seed_attrs(composite.graph(), options.seed));
  const Operation node = add_op(type, {true_classes}, attrs, options.name, where);
  return {node.output(0), node.output(1), node.output(2)};
}

}  // namespace

void register_candidate_ops(OpRegistry& registry) {
  const Param classes = input(DType::kInt64);
  const auto add = [&](const char* name, PrepareFn prepare) {
    add_sampler(registry, {.name = name,
                           .inputs = {classes},
                           .attrs = {"num_true", "num_sampled", "unique", "range_max"},
                           .infer = infer_candidates,
                           .prepare = prepare});
  };
  add("UniformCandidateSampler", prepare_candidates<false>);
  add("LogUniformCandidateSampler", prepare_candidates<true>);
  registry.add({.name = "AllCandidateSampler",
                .inputs = {classes},
                .attrs = {"num_true", "num_sampled", "unique"},
                .ignored_attrs = {"seed", "seed2"},
                .infer = infer_candidates,
                .prepare = prepare_all_candidates,
                .gradient = kNoGradient});
  registry.add({.name = "ComputeAccidentalHits",
                .inputs = {classes, classes},
                .attrs = {"num_true"},
                .ignored_attrs = {"seed", "seed2"},
                .infer = infer_hits,
                .prepare = prepare_hits,
                .gradient = kNoGradient});
}

namespace ops {

SampledCandidates uniform_candidate_sampler(const Operand& true_classes, std::int64_t num_sampled,
                                            std::int64_t range_max,
                                            const CandidateSamplerOptions& options,
                                            Location where) {
  return add_candidates("uniform_candidate_sampler", "UniformCandidateSampler", true_classes,
                        num_sampled, range_max, options, where);
}

SampledCandidates log_uniform_candidate_sampler(const Operand& true_classes,
                                                std::int64_t num_sampled, std::int64_t range_max,
                                                const CandidateSamplerOptions& options,
                                                Location where) {
  return add_candidates("log_uniform_candidate_sampler", "LogUniformCandidateSampler", true_classes,
                        num_sampled, range_max, options, where);
}

AccidentalHits compute_accidental_hits(const Operand& true_classes,
                                       const Operand& sampled_candidates, std::int64_t num_true,
                                       const OpOptions& options, Location where) {
  const Operation node = add_op("ComputeAccidentalHits", {true_classes, sampled_candidates},
                                {{"num_true", num_true}}, options.name, where);
  return {.indices = node.output(0), .ids = node.output(1), .weights = node.output(2)};
}

}  // namespace ops
}  // namespace kiln
