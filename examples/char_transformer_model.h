/// \file
/// The net of char_transformer.cc: a small decoder-only transformer that normalizes before each
/// block.
#pragma once

#include <kiln/kiln.h>

#include <cstdint>

namespace char_transformer {

inline constexpr std::int64_t kVocabulary = 256;  ///< A character is a byte.
inline constexpr std::int64_t kContext = 64;      ///< The most characters that the net sees.

/// For `characters` of `[batch, positions]`, the logits of the character after each. Every call
/// uses the same weights.
inline kiln::Output logits_of(const kiln::Output& characters, bool training) {
  namespace layers = kiln::layers;
  namespace ops = kiln::ops;
  using kiln::Output;
  constexpr std::int64_t kWidth = 64;
  constexpr std::int64_t kHeads = 4;
  constexpr int kBlocks = 2;
  constexpr double kDropout = 0.1;

  const kiln::VariableScope scope(characters.graph(), "net", kiln::Reuse::kAuto);
  const auto normalize = [](const Output& x) {
    return layers::layer_normalization(x, {.epsilon = 1e-5});
  };
  const auto drop = [&](const Output& x) {
    return layers::dropout(x, kDropout, {.training = training});
  };
  const Output ids = ops::cast(characters, kiln::DType::kInt32);
  const Output positions = ops::range(ops::size_along(ids, 1));
  Output x = layers::embedding(ids, kVocabulary, kWidth, {.name = "characters"});
  x += layers::embedding(positions, kContext, kWidth, {.name = "positions"});
  for (int block = 0; block < kBlocks; ++block) {
    const Output seen = normalize(x);
    x += drop(layers::multi_head_attention(seen, seen, kHeads, kWidth / kHeads,
                                           {.use_causal_mask = true}));
    x += drop(layers::dense(ops::relu(layers::dense(normalize(x), 4 * kWidth)), kWidth));
  }
  return layers::dense(normalize(x), kVocabulary, {.name = "logits"});
}

/// The mean cross-entropy, in nats, of predicting each window's characters from those before them.
inline kiln::Output loss_of(const kiln::Output& windows, bool training) {
  using kiln::kAll;
  using kiln::Slice;
  const kiln::Output logits = logits_of(windows[{kAll, Slice(0, -1)}], training);
  const kiln::Output labels =
      kiln::ops::cast(windows[{kAll, Slice(1, kiln::kOpen)}], kiln::DType::kInt32);
  return kiln::ops::reduce_mean(
      kiln::ops::sparse_softmax_cross_entropy_with_logits(labels, logits));
}

/// The logits of the character that follows each of `prompts`, which may have any length from 1.
inline kiln::Output next_logits_of(const kiln::Output& prompts) {
  using kiln::kAll;
  return logits_of(prompts[{kAll, kiln::Slice(-kContext, kiln::kOpen)}], false)[{kAll, -1}];
}

}  // namespace char_transformer
