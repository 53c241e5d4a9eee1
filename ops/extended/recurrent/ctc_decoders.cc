// CTCGreedyDecoder and CTCBeamSearchDecoder. For n paths, the outputs are the indices of n sparse
// tensors, then their values, then their dense shapes, and last a [batch, n] of scores.
#include <algorithm>
#include <cmath>

#include "kiln/ops/ctc.h"
#include "ops/common/builder.h"
#include "ops/extended/recurrent/ctc_beam.h"
#include "ops/extended/recurrent/ctc_scores.h"

namespace kiln {
namespace {

void add_decoded_outputs(InferContext& context, std::int64_t paths) {
  const std::int64_t batch = ctc_logits_shape(context)[1];
  for (const Shape& shape : {Shape{kAny, 2}, Shape{kAny}, Shape{2}}) {
    for (std::int64_t path = 0; path < paths; ++path) context.add_output(DType::kInt64, shape);
  }
  context.add_output(context.dtype(0), {batch, paths});
}

// Holds the labels in scratch memory until their number is known.
class DecodedPaths {
 public:
  DecodedPaths(PrepareContext& context, const CtcScores& scores)
      : paths_(context.output_count() / 3),
        batch_(scores.batch),
        time_(scores.time),
        labels_(context.reserve_scratch(byte_size(DType::kInt32, {paths_, batch_, time_}))),
        counts_(context.reserve_scratch(byte_size(DType::kInt64, {paths_, batch_}))) {}

  int paths() const { return paths_; }
  int scores_output() const { return 3 * paths_; }
  std::int32_t* labels(const RunContext& run, int path, std::int64_t sequence) const {
    return run.scratch<std::int32_t>(labels_) + (((path * batch_) + sequence) * time_);
  }
  std::int64_t& count(const RunContext& run, int path, std::int64_t sequence) const {
    return run.scratch<std::int64_t>(counts_)[(path * batch_) + sequence];
  }

  void write_sparse_tensors(RunContext& run) const {
    for (int path = 0; path < paths_; ++path) {
      std::int64_t total = 0;
      std::int64_t longest = 0;
      for (std::int64_t sequence = 0; sequence < batch_; ++sequence) {
        total += count(run, path, sequence);
        longest = std::max(longest, count(run, path, sequence));
      }
      auto* indices = run.allocate_output<std::int64_t>(path, {total, 2});
      auto* values = run.allocate_output<std::int64_t>(paths_ + path, {total});
      for (std::int64_t sequence = 0; sequence < batch_; ++sequence) {
        for (std::int64_t i = 0; i < count(run, path, sequence); ++i) {
          *indices++ = sequence;
          *indices++ = i;
          *values++ = labels(run, path, sequence)[i];
        }
      }
      auto* dense_shape = run.output<std::int64_t>((2 * paths_) + path);
      dense_shape[0] = batch_;
      dense_shape[1] = longest;
    }
  }

 private:
  int paths_;
  std::int64_t batch_;
  std::int64_t time_;
  ScratchBlock labels_;
  ScratchBlock counts_;
};

// TensorFlow 1.14 lacks the attribute. A negative index counts from the last class.
std::int64_t blank_index_of(const Attrs& attrs) {
  return attrs.has("blank_index") ? attrs.get_int("blank_index") : -1;
}

void infer_greedy_decoder(InferContext& context) {
  add_decoded_outputs(context, 1);
  const std::int64_t classes = ctc_logits_shape(context)[2];
  const std::int64_t blank = blank_index_of(context.attrs());
  require(classes == kAny || (blank >= -classes && blank < classes),
          "blank_index expected to be between ", -classes, " and ", classes - 1, " but was ",
          blank);
}

Kernel prepare_greedy_decoder(PrepareContext& context) {
  const CtcScores scores(context);
  const DecodedPaths decoded(context, scores);
  const std::int64_t blank = (blank_index_of(context.attrs()) + scores.classes) % scores.classes;
  const bool merges = context.attrs().get_bool("merge_repeated");
  const auto decode = [=](const RunContext& run, std::int64_t sequence) {
    std::int64_t count = 0;
    std::int64_t previous = blank;
    double sum = 0;
    for (std::int64_t step = 0; step < scores.length(run, sequence); ++step) {
      const std::int64_t at = scores.offset(step, sequence);
      const std::int64_t best = dispatch<kFloats>(scores.dtype, [&]<class T>() {
        const T* logits = run.input<T>(0) + at;
        return std::max_element(logits, logits + scores.classes) - logits;
      });
      sum -= scores.logit(run, at + best);
      if (best != blank && !(merges && best == previous)) {
        decoded.labels(run, 0, sequence)[count++] = static_cast<std::int32_t>(best);
      }
      previous = best;
    }
    decoded.count(run, 0, sequence) = count;
    scores.write(run, decoded.scores_output(), sequence, sum);
  };
  return [=](RunContext& run) {
    scores.check_lengths(run);
    run.parallel_ranges(scores.batch,
                        static_cast<double>(scores.time) * static_cast<double>(scores.classes),
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          for (std::int64_t i = begin; i < end; ++i) decode(run, i);
                        });
    decoded.write_sparse_tensors(run);
  };
}

void infer_beam_decoder(InferContext& context) {
  constexpr std::int64_t kMostPaths = 30'000;
  const std::int64_t paths = context.attrs().get_int("top_paths");
  const std::int64_t width = context.attrs().get_int("beam_width");
  require(paths >= 1 && paths <= kMostPaths, "top_paths must be between 1 and ", kMostPaths,
          ", but is ", paths);
  require(paths <= width, "requested more paths than the beam width: ", paths, " of ", width);
  add_decoded_outputs(context, paths);
}

// The beam's width, or the number of all prefixes if that is less.
std::int64_t useful_width(const CtcScores& scores, std::int64_t width) {
  const auto labels = static_cast<double>(scores.classes - 1);
  const auto lengths = static_cast<double>(scores.time) + 1;
  const double prefixes = labels < 2 ? lengths : std::pow(labels, lengths);  // An upper bound.
  return prefixes < static_cast<double>(width) ? static_cast<std::int64_t>(prefixes) : width;
}

Kernel prepare_beam_decoder(PrepareContext& context) {
  const CtcScores scores(context);
  const DecodedPaths decoded(context, scores);
  const CtcBeam::Sizes sizes = {scores.time, scores.classes,
                                useful_width(scores, context.attrs().get_int("beam_width"))};
  const ScratchBlock memory = context.reserve_worker_scratch(CtcBeam::bytes(sizes));
  const bool merges = context.attrs().get_bool("merge_repeated");
  const auto decode = [=](const RunContext& run, std::int64_t sequence, int worker) {
    CtcBeam beam(sizes, run.scratch(memory, worker));
    for (std::int64_t step = 0; step < scores.length(run, sequence); ++step) {
      const std::int64_t at = scores.offset(step, sequence);
      const double normalizer = scores.normalizer(run, at);
      for (std::int64_t c = 0; c < scores.classes; ++c) {
        beam.scores()[c] = scores.logit(run, at + c) - normalizer;
      }
      beam.step();
    }
    require(beam.size() >= decoded.paths(),
            "Less leaves in the beam search than requested: ", "sequence ", sequence, " has ",
            beam.size(), " paths, not ", decoded.paths());
    for (int path = 0; path < decoded.paths(); ++path) {
      decoded.count(run, path, sequence) =
          beam.spell(path, merges, decoded.labels(run, path, sequence));
      scores.write(run, decoded.scores_output(), (sequence * decoded.paths()) + path,
                   beam.log_probability(path));
    }
  };
  return [=](RunContext& run) {
    scores.check_lengths(run);
    run.parallel_for(scores.batch,
                     [&](std::int64_t sequence, int worker) { decode(run, sequence, worker); });
    decoded.write_sparse_tensors(run);
  };
}

ops::SparseTensor decoded_path(const Operation& node, int path, int paths) {
  return {node.output(path), node.output(paths + path), node.output((2 * paths) + path)};
}

}  // namespace

void register_ctc_decoder_ops(OpRegistry& registry) {
  registry.add({.name = "CTCGreedyDecoder",
                .inputs = {kCtcLogits, input(DType::kInt32)},
                .attrs = {"merge_repeated", "blank_index"},
                .defaults = {{"merge_repeated", false}},
                .infer = infer_greedy_decoder,
                .prepare = prepare_greedy_decoder,
                .gradient = kNoGradient});
  registry.add({.name = "CTCBeamSearchDecoder",
                .inputs = {kCtcLogits, input(DType::kInt32)},
                .attrs = {"beam_width", "top_paths", "merge_repeated"},
                .defaults = {{"merge_repeated", true}},
                .infer = infer_beam_decoder,
                .prepare = prepare_beam_decoder,
                .gradient = kNoGradient});
}

namespace ops {

CTCGreedyResult ctc_greedy_decoder(const Operand& inputs, const Operand& sequence_length,
                                   const CTCGreedyOptions& options, Location where) {
  Attrs attrs = ctc_dtype_attrs(dtype_of(inputs));
  attrs.set("merge_repeated", options.merge_repeated);
  if (options.blank_index != -1) attrs.set("blank_index", options.blank_index);
  const Operation node =
      add_op("CTCGreedyDecoder", {inputs, sequence_length}, attrs, options.name, where);
  return {.decoded = decoded_path(node, 0, 1), .neg_sum_logits = node.output(3)};
}

CTCBeamSearchResult ctc_beam_search_decoder(const Operand& inputs, const Operand& sequence_length,
                                            const CTCBeamSearchOptions& options, Location where) {
  Attrs attrs = ctc_dtype_attrs(dtype_of(inputs));
  attrs.set("beam_width", options.beam_width)
      .set("top_paths", options.top_paths)
      .set("merge_repeated", options.merge_repeated);
  const Operation node =
      add_op("CTCBeamSearchDecoder", {inputs, sequence_length}, attrs, options.name, where);
  const int paths = static_cast<int>(options.top_paths);
  CTCBeamSearchResult result = {.decoded = {}, .log_probabilities = node.output(3 * paths)};
  for (int path = 0; path < paths; ++path)
    result.decoded.push_back(decoded_path(node, path, paths));
  return result;
}

}  // namespace ops
}  // namespace kiln
