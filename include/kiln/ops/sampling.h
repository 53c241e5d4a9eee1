/// \file
/// More random ops: gamma and Poisson values, candidate classes for a sampled loss, and random
/// crops. They take their seeds as those of kiln/ops/random.h do.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of random_gamma().
struct RandomGammaOptions {
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The node's name.
};

/// Gamma-distributed values with a scale of 1. Their shape is `shape`, followed by that of `alpha`.
/// The result has a gradient with respect to `alpha`.
Output random_gamma(const Operand& shape, const Operand& alpha,
                    const RandomGammaOptions& options = {}, Location where = Location::here());

/// The options of random_poisson().
struct RandomPoissonOptions {
  DType dtype = DType::kFloat32;       ///< A float type, int32 or int64.
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The node's name.
};

/// Poisson-distributed counts. Their shape is `shape`, followed by that of `rate`.
Output random_poisson(const Operand& shape, const Operand& rate,
                      const RandomPoissonOptions& options = {}, Location where = Location::here());

/// The options of uniform_candidate_sampler() and log_uniform_candidate_sampler().
struct CandidateSamplerOptions {
  std::int64_t num_true = 1;           ///< The columns of `true_classes`.
  bool unique = true;                  ///< No class is drawn twice.
  std::optional<std::int64_t> seed{};  ///< The op's seed.
  std::string name{};                  ///< The node's name.
};

/// The results of a candidate sampler.
struct SampledCandidates {
  Output sampled_candidates;      ///< The int64 classes that were drawn.
  Output true_expected_count;     ///< How often each true class is expected among them.
  Output sampled_expected_count;  ///< The same for each class that was drawn.
};

/// Draws `num_sampled` classes evenly from [0, range_max). `true_classes` is an int64 matrix with a
/// row for each example.
SampledCandidates uniform_candidate_sampler(const Operand& true_classes, std::int64_t num_sampled,
                                            std::int64_t range_max,
                                            const CandidateSamplerOptions& options = {},
                                            Location where = Location::here());

/// Like uniform_candidate_sampler(), but class `k` has the weight `log((k + 2) / (k + 1))`. That
/// suits words that are sorted by falling frequency.
SampledCandidates log_uniform_candidate_sampler(const Operand& true_classes,
                                                std::int64_t num_sampled, std::int64_t range_max,
                                                const CandidateSamplerOptions& options = {},
                                                Location where = Location::here());

/// The results of compute_accidental_hits(), with an element for each hit.
struct AccidentalHits {
  Output indices;  ///< The int32 row of `true_classes`.
  Output ids;      ///< The int64 position in `sampled_candidates`.
  Output weights;  ///< The lowest float32, to add to that logit.
};

/// Finds the candidates that are also true classes. `true_classes` has `num_true` columns.
AccidentalHits compute_accidental_hits(const Operand& true_classes,
                                       const Operand& sampled_candidates, std::int64_t num_true,
                                       const OpOptions& options = {},
                                       Location where = Location::here());

/// The options of sample_distorted_bounding_box().
struct DistortedBoxOptions {
  Operand min_object_covered = 0.1F;  ///< The crop covers this share of at least one box.
  std::array<float, 2> aspect_ratio_range = {0.75F, 1.33F};  ///< Of its width to its height.
  std::array<float, 2> area_range = {0.05F, 1.0F};           ///< Its share of the image.
  std::int64_t max_attempts = 100;  ///< After so many failures, the crop is the whole image.
  bool use_image_if_no_bounding_boxes = false;  ///< Otherwise, having no boxes is an error.
  std::optional<std::int64_t> seed{};           ///< The op's seed.
  std::string name{};                           ///< The node's name.
};

/// The results of sample_distorted_bounding_box().
struct SampledCrop {
  Output begin;   ///< `{y, x, 0}`, for slice().
  Output size;    ///< `{height, width, -1}`, for slice().
  Output bboxes;  ///< The crop as a box, of shape [1, 1, 4].
};

/// A random crop of an image of `image_size`, `{height, width, channels}`. `bounding_boxes` is
/// [batch, boxes, 4], with rows `{y1, x1, y2, x2}` in [0, 1].
SampledCrop sample_distorted_bounding_box(const Operand& image_size, const Operand& bounding_boxes,
                                          const DistortedBoxOptions& options = {},
                                          Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
