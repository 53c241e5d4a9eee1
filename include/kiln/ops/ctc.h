/// \file
/// Connectionist temporal classification (CTC): the loss and the decoders of models that read
/// speech or text without an alignment. `inputs` are logits of shape `[time, batch, classes]`,
/// whose last class is the blank. `sequence_length` is an int32 `[batch]`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/ops/sparse.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of ctc_loss().
struct CTCLossOptions {
  bool preprocess_collapse_repeated = false;  ///< Whether equal neighbours in `labels` count once.
  bool ctc_merge_repeated = true;  ///< Whether a class that lasts several steps is one label.
  /// Whether a sequence with more labels than steps has a loss of zero, instead of being an error.
  bool ignore_longer_outputs_than_inputs = false;
  std::string name{};  ///< The node's name.
};

/// The negative logarithm of the probability of each sequence's labels: a `[batch]`. `labels` has a
/// row of int32 for each sequence, with its indices in order. The op applies the softmax itself.
Output ctc_loss(const SparseTensor& labels, const Operand& inputs, const Operand& sequence_length,
                const CTCLossOptions& options = {}, Location where = Location::here());

/// The options of ctc_greedy_decoder().
struct CTCGreedyOptions {
  bool merge_repeated = true;     ///< Whether a class that lasts several steps is one label.
  std::int64_t blank_index = -1;  ///< A negative one counts from the last class.
  std::string name{};             ///< The node's name.
};

/// What ctc_greedy_decoder() returns.
struct CTCGreedyResult {
  SparseTensor decoded;   ///< A row of int64 labels for each sequence.
  Output neg_sum_logits;  ///< `[batch, 1]`: minus the sum of the chosen logits.
};

/// Takes the likeliest class of each step, and drops the blanks.
CTCGreedyResult ctc_greedy_decoder(const Operand& inputs, const Operand& sequence_length,
                                   const CTCGreedyOptions& options = {},
                                   Location where = Location::here());

/// The options of ctc_beam_search_decoder().
struct CTCBeamSearchOptions {
  std::int64_t beam_width = 100;  ///< How many candidates are kept from step to step.
  std::int64_t top_paths = 1;     ///< How many of them are returned.
  /// Whether equal neighbours in a result become one, even with a blank between them. TensorFlow 1
  /// does that by default.
  bool merge_repeated = false;
  std::string name{};  ///< The node's name.
};

/// What ctc_beam_search_decoder() returns.
struct CTCBeamSearchResult {
  /// For each path, the likeliest first: a row of int64 labels for each sequence.
  std::vector<SparseTensor> decoded;
  Output log_probabilities;  ///< `[batch, top_paths]`.
};

/// Searches for the likeliest lists of labels, each summed over its alignments.
CTCBeamSearchResult ctc_beam_search_decoder(const Operand& inputs, const Operand& sequence_length,
                                            const CTCBeamSearchOptions& options = {},
                                            Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
