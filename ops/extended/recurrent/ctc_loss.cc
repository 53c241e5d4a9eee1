// CTCLoss, whose blank is the last class, and CTCLossV2, whose blank is class 0. Both give the loss
// of each sequence, and its gradient, by the forward-backward algorithm (Graves et al., 2006).
//
// A path goes through the states blank, label 0, blank, label 1, ..., blank. At each step it may
// stay, go to the next state, or skip a blank. Alpha is the probability of the paths that reach a
// state at a step, and beta that of going on from there to the end.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/ctc.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/extended/recurrent/ctc_scores.h"

namespace kiln {
namespace {

struct CtcRules {
  std::int64_t blank;
  bool is_v2;
  bool collapses_labels;
  bool merges_repeated;
  bool ignores_long_labels;
};

// The loss and the gradient of one sequence.
class CtcLattice {
 public:
  static std::int64_t doubles(std::int64_t time, std::int64_t labels, std::int64_t classes) {
    return add_dims(multiply_dims(time + 1, (2 * labels) + 1), time + classes);
  }

  CtcLattice(const RunContext& run, const CtcScores& scores, const CtcRules& rules,
             std::int64_t sequence, std::span<const std::int32_t> labels, double* memory)
      : run_(run),
        scores_(scores),
        rules_(rules),
        sequence_(sequence),
        labels_(labels),
        time_(scores.length(run, sequence)),
        states_((2 * std::ssize(labels)) + 1),
        alpha_(memory),
        beta_(alpha_ + (time_ * states_)),
        normalizers_(beta_ + states_),
        gradient_(normalizers_ + time_) {}

  void compute() const {
    const double likelihood = go_forward();
    scores_.write(run_, 0, sequence_, -likelihood);
    for (std::int64_t state = 0; state < states_; ++state) {
      beta_[state] = state + 2 >= states_ ? 0 : kLogOfZero;
    }
    for (std::int64_t step = time_ - 1; step >= 0; --step) {
      write_gradient(step, likelihood);
      go_back(step);
    }
  }

 private:
  std::int64_t class_of(std::int64_t state) const {
    return state % 2 == 0 ? rules_.blank : labels_[state / 2];
  }
  double score(std::int64_t step, std::int64_t label) const {
    return scores_.logit(run_, scores_.offset(step, sequence_) + label) - normalizers_[step];
  }
  bool may_stay(std::int64_t state) const { return rules_.merges_repeated || state % 2 == 0; }
  // Two equal labels need the blank between them, or they would merge.
  bool may_skip_to(std::int64_t state) const {
    return state % 2 == 1 && state > 1 &&
           !(rules_.merges_repeated && class_of(state) == class_of(state - 2));
  }

  // Returns the logarithm of the labels' probability.
  double go_forward() const {
    for (std::int64_t step = 0; step < time_; ++step) {
      normalizers_[step] = scores_.normalizer(run_, scores_.offset(step, sequence_));
      for (std::int64_t state = 0; state < states_; ++state) {
        double sum = step == 0 && state < 2 ? 0 : kLogOfZero;
        if (step > 0) {
          const double* before = alpha_ + ((step - 1) * states_);
          if (may_stay(state)) sum = before[state];
          if (state > 0) sum = log_add(sum, before[state - 1]);
          if (may_skip_to(state)) sum = log_add(sum, before[state - 2]);
        }
        alpha_[(step * states_) + state] = sum + score(step, class_of(state));
      }
    }
    const double* end = alpha_ + (time_ * states_);
    return states_ > 1 ? log_add(end[-1], end[-2]) : end[-1];
  }

  // Turns the betas of `step` into those of the step before.
  void go_back(std::int64_t step) const {
    for (std::int64_t state = 0; state < states_; ++state) {
      beta_[state] += score(step, class_of(state));
    }
    for (std::int64_t state = 0; state < states_; ++state) {
      double sum = may_stay(state) ? beta_[state] : kLogOfZero;
      if (state + 1 < states_) sum = log_add(sum, beta_[state + 1]);
      if (state + 2 < states_ && may_skip_to(state + 2)) sum = log_add(sum, beta_[state + 2]);
      beta_[state] = sum;
    }
  }

  // The softmax, less the share of the labels' paths that go through each class.
  void write_gradient(std::int64_t step, double likelihood) const {
    for (std::int64_t c = 0; c < scores_.classes; ++c) gradient_[c] = std::exp(score(step, c));
    for (std::int64_t state = 0; state < states_ && likelihood != kLogOfZero; ++state) {
      gradient_[class_of(state)] -=
          std::exp(alpha_[(step * states_) + state] + beta_[state] - likelihood);
    }
    for (std::int64_t c = 0; c < scores_.classes; ++c) {
      scores_.write(run_, 1, scores_.offset(step, sequence_) + c, gradient_[c]);
    }
  }

  const RunContext& run_;
  const CtcScores& scores_;
  const CtcRules& rules_;
  std::int64_t sequence_;
  std::span<const std::int32_t> labels_;
  std::int64_t time_;
  std::int64_t states_;
  double* alpha_;
  double* beta_;
  double* normalizers_;
  double* gradient_;
};

void infer_ctc_loss(InferContext& context) {
  const Shape logits = ctc_logits_shape(context);
  require(logits[1] != 0, "batch_size must not be 0");
  const std::int64_t count = with_rank(context.shape(2), 1, "labels_values")[0];
  merge_shapes(context.shape(1), {count, 2}, "the shape of labels_indices, and [labels, 2],");
  context.add_output(context.dtype(0), {logits[1]});
  context.add_output(context.dtype(0), logits);
}

void check_label_indices(const std::int64_t* indices, std::int64_t count, std::int64_t batch) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t* index = indices + (2 * i);
    require(index[0] >= 0 && index[0] < batch && index[1] >= 0,
            "label SparseTensor is not valid: index ", i, " is out of bounds");
    require(i == 0 || std::pair(index[-2], index[-1]) < std::pair(index[0], index[1]),
            "label SparseTensor is not valid: index ", i, " is repeated or out of order");
  }
}

// Copies the labels that count to `kept`, and returns their number. For CTCLoss, the blank and all
// larger labels are padding.
std::int64_t keep_labels(std::span<const std::int32_t> given, const CtcRules& rules,
                         std::int64_t classes, std::int64_t sequence, std::int32_t* kept) {
  require(rules.is_v2 || !given.empty(), "Labels length is zero in batch ", sequence);
  std::int64_t count = 0;
  bool padded = false;
  for (const std::int32_t label : given) {
    require(label >= 0, "All labels must be nonnegative integers, but batch ", sequence, " has ",
            label);
    if (rules.is_v2) {
      require(label > 0 && label < classes, "a label must be between 1 and ", classes - 1,
              ", but batch ", sequence, " has ", label);
    } else if (label >= rules.blank) {
      padded = true;
      continue;
    }
    require(!padded, "Saw a non-null label (index >= num_classes - 1) following a null label, ",
            "batch: ", sequence);
    if (!rules.collapses_labels || count == 0 || kept[count - 1] != label) kept[count++] = label;
  }
  return count;
}

// One sequence's part of the labels that count.
struct KeptLabels {
  std::int64_t begin;
  std::int64_t count;  // -1 for a sequence that is left out, with a loss of zero.
};

// Checks all the labels, and divides them among the sequences. Returns the largest count.
std::int64_t sort_out_labels(const RunContext& run, const CtcScores& scores, const CtcRules& rules,
                             std::int64_t total, std::int32_t* kept, KeptLabels* sequences) {
  const auto* indices = run.input<std::int64_t>(1);
  const auto* values = run.input<std::int32_t>(2);
  check_label_indices(indices, total, scores.batch);
  std::int64_t most = 0;
  for (std::int64_t sequence = 0, end = 0; sequence < scores.batch; ++sequence) {
    const std::int64_t begin = end;
    while (end < total && indices[2 * end] == sequence) ++end;
    const std::int64_t time = scores.length(run, sequence);
    require(time >= 0, "sequence_length(", sequence, ") is negative");
    const std::int64_t count =
        keep_labels({values + begin, values + end}, rules, scores.classes, sequence, kept + begin);
    const bool fits = end - begin <= time;
    require(fits || rules.ignores_long_labels,
            "Not enough time for target transition sequence (required: ", end - begin,
            ", available: ", time, ") in batch ", sequence);
    sequences[sequence] = {begin, fits && time > 0 ? count : -1};
    most = std::max(most, sequences[sequence].count);
  }
  return most;
}

Kernel prepare_ctc_loss(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  const CtcScores scores(context);
  const bool is_v2 = context.op().name == "CTCLossV2";
  const CtcRules rules = {
      .blank = is_v2 ? 0 : scores.classes - 1,
      .is_v2 = is_v2,
      .collapses_labels = attrs.get_bool("preprocess_collapse_repeated"),
      .merges_repeated = attrs.get_bool("ctc_merge_repeated"),
      .ignores_long_labels = attrs.get_bool("ignore_longer_outputs_than_inputs")};
  const std::int64_t total = context.shape(2)[0];
  const ScratchBlock kept_block = context.reserve_scratch(byte_size(DType::kInt32, {total}));
  const ScratchBlock sequences_block =
      context.reserve_scratch(multiply_dims(scores.batch, sizeof(KeptLabels)));
  const std::size_t gradient_bytes = byte_size(scores.dtype, context.shape(0));
  return [=, threads = context.threads()](RunContext& run) {
    scores.check_lengths(run);
    auto* kept = run.scratch<std::int32_t>(kept_block);
    auto* sequences = run.scratch<KeptLabels>(sequences_block);
    const std::int64_t most = sort_out_labels(run, scores, rules, total, kept, sequences);
    const std::int64_t doubles = CtcLattice::doubles(scores.time, most, scores.classes);
    double* memory = run.temporary<double>(multiply_dims(doubles, threads)).data();
    std::memset(run.output(1), 0, gradient_bytes);
    run.parallel_for(scores.batch, [&](std::int64_t sequence, int worker) {
      const KeptLabels labels = sequences[sequence];
      if (labels.count < 0) return scores.write(run, 0, sequence, 0);
      CtcLattice(run, scores, rules, sequence, std::span(kept + labels.begin, labels.count),
                 memory + (worker * doubles))
          .compute();
    });
  };
}

void ctc_loss_gradient(GradientContext& context) {
  const Output slopes = ops::prevent_gradient(context.output(1),
                                              {.message = "the CTC loss has no second derivative"});
  context.set(0, ops::expand_dims(context.grad(), -1) * slopes);
}

Attrs ctc_loss_attrs(const ops::CTCLossOptions& options) {
  return {{"preprocess_collapse_repeated", options.preprocess_collapse_repeated},
          {"ctc_merge_repeated", options.ctc_merge_repeated},
          {"ignore_longer_outputs_than_inputs", options.ignore_longer_outputs_than_inputs}};
}

}  // namespace

void register_ctc_loss_ops(OpRegistry& registry) {
  OpDef op = {
      .name = "CTCLoss",
      .inputs = {kCtcLogits, input(DType::kInt64), input(DType::kInt32), input(DType::kInt32)},
      .attrs = {"preprocess_collapse_repeated", "ctc_merge_repeated",
                "ignore_longer_outputs_than_inputs"},
      .defaults = ctc_loss_attrs({}),
      .infer = infer_ctc_loss,
      .prepare = prepare_ctc_loss,
      .gradient = ctc_loss_gradient};
  registry.add(op);
  op.name = "CTCLossV2";
  op.inputs[0] = input(DType::kFloat32);
  registry.add(op);
}

namespace ops {

Output ctc_loss(const SparseTensor& labels, const Operand& inputs, const Operand& sequence_length,
                const CTCLossOptions& options, Location where) {
  Attrs attrs = ctc_loss_attrs(options);
  attrs.add_missing(ctc_dtype_attrs(dtype_of(inputs)));
  return add_tensor("CTCLoss", {inputs, labels.indices, labels.values, sequence_length}, attrs,
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
