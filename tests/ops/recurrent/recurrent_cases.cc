#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/ctc.h"
#include "kiln/ops/recurrent.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Input small(const Shape& shape) { return f32(shape, -0.8, 0.8); }
Input steps(std::int64_t count) { return Tensor::scalar(count); }

Results both(const ops::LSTMState& state) { return {state.cs, state.h}; }

// The gradient op of an LSTM op. The case's last two inputs are the gradients of cs and h.
Results lstm_grad(In x, const char* type, const char* grad_type, int results) {
  std::vector<Output> inputs = x.all();
  const std::vector<Output> gradients(inputs.end() - 2, inputs.end());
  inputs.resize(inputs.size() - 2);
  const Attrs attrs = {{"use_peephole", true}};
  const Operation forward = add_op(type, inputs, attrs, {}, Location::here());
  for (int i = 0; i < results; ++i) inputs.push_back(forward.output(i));
  inputs.insert(inputs.end(), gradients.begin(), gradients.end());
  x.end_setup();
  return add_op(grad_type, inputs, attrs, {}, Location::here());
}

Tensor pairs(std::initializer_list<std::int64_t> values) {
  return Tensor::of<std::int64_t>({static_cast<std::int64_t>(values.size() / 2), 2}, values);
}

// Inputs 1 and 2 are the labels' indices and values, and input 3 the lengths.
Output ctc_loss_of(In x, const ops::CTCLossOptions& options = {}) {
  return ops::ctc_loss({.indices = x[1], .values = x[2]}, x[0], x[3], options);
}

Results beam_search(In x, const ops::CTCBeamSearchOptions& options) {
  return ops::ctc_beam_search_decoder(x[0], x[1], options).log_probabilities.op();
}

}  // namespace

KILN_OP_CASES(cases) {
  const Input state = small({2, 3});
  const Input w = small({5, 12});
  const Input b = small({12});
  const Input peephole = small({3});
  const Input sequence = f32({4, 2, 2});
  cases.add("lstm_cell", {f32({2, 2}), state, state, w, b},
            [](In x) { return both(ops::lstm_block_cell(x[0], x[1], x[2], x[3], x[4])); });
  cases.add(
      "lstm_cell_with_peepholes", {f32({2, 2}), state, state, w, b, peephole, peephole, peephole},
      [](In x) {
        return both(ops::lstm_block_cell(x[0], x[1], x[2], x[3], x[4],
                                         {.forget_bias = 0.5, .peepholes = {{x[5], x[6], x[7]}}}));
      });
  cases
      .add("lstm_cell_clipped", {f32({2, 2}), state, state, w, peephole, peephole, peephole, b},
           [](In x) {
             return add_op("LSTMBlockCell", x.all(), {{"cell_clip", 0.2}}, {}, Location::here());
           })
      .skip_gradient();
  cases.add("block_lstm", {steps(4), sequence, state, state, w, b},
            [](In x) { return both(ops::block_lstm(x[0], x[1], x[2], x[3], x[4], x[5])); });
  cases.add("block_lstm_stops_early",
            {steps(3), sequence, state, state, w, b, peephole, peephole, peephole}, [](In x) {
              return both(ops::block_lstm(x[0], x[1], x[2], x[3], x[4], x[5],
                                          {.forget_bias = 0, .peepholes = {{x[6], x[7], x[8]}}}));
            });
  cases.add("block_lstm_of_no_steps", {steps(0), sequence, state, state, w, b},
            [](In x) { return both(ops::block_lstm(x[0], x[1], x[2], x[3], x[4], x[5])); });
  cases.add("block_lstm_of_wide_rows",
            {steps(3), f32({3, 7, 5}), small({7, 20}), small({7, 20}), f32({25, 80}, -0.3, 0.3),
             small({80})},
            [](In x) { return both(ops::block_lstm(x[0], x[1], x[2], x[3], x[4], x[5])); });
  cases.add("block_lstm_v2", {steps(4), sequence, state, state, w, peephole, peephole, peephole, b},
            [](In x) {
              const Operation node =
                  add_op("BlockLSTMV2", x.all(), {{"use_peephole", true}}, {}, Location::here());
              return Results{node.output(1), node.output(6)};
            });
  cases
      .add("block_lstm_v2_clipped",
           {steps(4), sequence, state, state, w, peephole, peephole, peephole, b},
           [](In x) {
             return add_op("BlockLSTMV2", x.all(), {{"cell_clip", 0.3}}, {}, Location::here());
           })
      .skip_gradient();
  cases
      .add("lstm_cell_grad",
           {f32({2, 2}), state, state, w, peephole, peephole, peephole, b, state, state},
           [](In x) { return lstm_grad(x, "LSTMBlockCell", "LSTMBlockCellGrad", 6); })
      .skip_gradient();
  const Input gradient = f32({4, 2, 3});
  for (const bool v2 : {false, true}) {
    cases
        .add(v2 ? "block_lstm_grad_v2" : "block_lstm_grad",
             {steps(4), sequence, state, state, w, peephole, peephole, peephole, b, gradient,
              gradient},
             [=](In x) {
               return lstm_grad(x, v2 ? "BlockLSTMV2" : "BlockLSTM",
                                v2 ? "BlockLSTMGradV2" : "BlockLSTMGrad", 7);
             })
        .skip_gradient();
  }
  cases
      .add("block_lstm_too_many_steps", {steps(5), sequence, state, state, w, b},
           [](In x) { return both(ops::block_lstm(x[0], x[1], x[2], x[3], x[4], x[5])); })
      .fails("seq_len_max must be between 0 and the 4 steps");
  cases
      .add("lstm_cell_bad_weights", {f32({2, 4}), state, state, w, b},
           [](In x) { return both(ops::lstm_block_cell(x[0], x[1], x[2], x[3], x[4])); })
      .fails("the shape of w");

  const auto gru = [](In x) { return ops::gru_block_cell(x[0], x[1], x[2], x[3], x[4], x[5]); };
  cases.add("gru_cell", {f32({2, 2}), state, small({5, 6}), small({5, 3}), small({6}), small({3})},
            gru);
  cases
      .add("gru_cell_grad",
           {f32({2, 2}), state, small({5, 6}), small({5, 3}), small({6}), small({3}), state, state,
            state, state},
           [](In x) { return add_op("GRUBlockCellGrad", x.all(), {}, {}, Location::here()); })
      .skip_gradient();
  cases
      .add("gru_cell_bad_bias",
           {f32({2, 2}), state, small({5, 6}), small({5, 3}), small({3}), small({3})}, gru)
      .fails("the shape of b_ru");
}

KILN_OP_CASES(cases) {
  const Input logits = f32({5, 2, 4});
  const Tensor indices = pairs({0, 0, 0, 1, 0, 2, 1, 0, 1, 1});
  const Input labels = ints({1, 1, 2, 0, 2});
  const Input lengths = ints({5, 3});
  const auto loss = [](In x) { return ctc_loss_of(x); };
  cases.add("ctc_loss", {logits, indices, labels, lengths}, loss);
  // TensorFlow adds logarithms in float32, whatever the dtype.
  cases.add("ctc_loss_float64", {f64({5, 2, 4}), indices, labels, lengths}, loss).tolerance(1e-6);
  cases.add("ctc_loss_padded_labels", {logits, indices, ints({1, 3, 7, 0, 2}), lengths}, loss);
  cases.add("ctc_loss_collapsed", {logits, indices, labels, lengths},
            [](In x) { return ctc_loss_of(x, {.preprocess_collapse_repeated = true}); });
  cases.add("ctc_loss_unmerged", {logits, indices, labels, lengths},
            [](In x) { return ctc_loss_of(x, {.ctc_merge_repeated = false}); });
  cases.add("ctc_loss_ignores_long_labels", {logits, indices, labels, ints({2, 4})},
            [](In x) { return ctc_loss_of(x, {.ignore_longer_outputs_than_inputs = true}); });
  // Two equal labels need a blank between them, so no path of 3 steps spells the first sequence.
  cases
      .add("ctc_loss_without_a_path", {logits, indices, labels, ints({3, 4})},
           [](In x) { return ctc_loss_of(x).op(); })
      .skip_gradient();
  const Attrs unusual = {{"preprocess_collapse_repeated", true},
                         {"ctc_merge_repeated", false},
                         {"ignore_longer_outputs_than_inputs", true}};
  for (const bool is_usual : {true, false}) {
    const Attrs attrs = is_usual ? Attrs() : unusual;
    cases
        .add(is_usual ? "ctc_loss_v2" : "ctc_loss_v2_with_options",
             {logits, indices, ints({2, 2, 3, 1, 3}), lengths},
             [=](In x) { return add_tensor("CTCLossV2", x.all(), attrs); })
        .same_as([=](In x) {
          const Output blank_last = ops::gather(x[0], {1, 2, 3, 0}, {.axis = 2});
          return add_tensor("CTCLoss", {blank_last, x[1], x[2] - 1, x[3]}, attrs);
        });
  }
  cases.add("ctc_loss_too_little_time", {logits, indices, labels, ints({2, 4})}, loss)
      .fails("Not enough time");
  cases.add("ctc_loss_length_too_large", {logits, indices, labels, ints({6, 4})}, loss)
      .fails("sequence_length(0) <= 5");
  cases.add("ctc_loss_negative_label", {logits, indices, ints({1, -1, 2, 0, 2}), lengths}, loss)
      .fails("nonnegative");
  cases.add("ctc_loss_label_after_blank", {logits, indices, ints({1, 3, 2, 0, 2}), lengths}, loss)
      .fails("following a null label");
  cases.add("ctc_loss_no_labels", {logits, pairs({0, 0}), ints({1}), lengths}, loss)
      .fails("Labels length is zero in batch 1");
  cases.add("ctc_loss_unsorted", {logits, pairs({1, 0, 0, 0}), ints({1, 1}), lengths}, loss)
      .fails("out of order");
  cases.add("ctc_loss_bad_batch", {logits, pairs({0, 0, 2, 0}), ints({1, 1}), lengths}, loss)
      .fails("out of bounds");
}

KILN_OP_CASES(cases) {
  const Input logits = f32({12, 3, 4}).differentiated(false);
  const Input lengths = ints({12, 7, 3});
  const auto greedy = [](const ops::CTCGreedyOptions& options) {
    return [=](In x) { return ops::ctc_greedy_decoder(x[0], x[1], options).neg_sum_logits.op(); };
  };
  cases.add("ctc_greedy", {logits, ints({12, 0, 5})}, greedy({}));
  cases.add("ctc_greedy_unmerged", {f64({12, 3, 4}).differentiated(false), lengths},
            greedy({.merge_repeated = false, .blank_index = 1}));
  cases.add("ctc_greedy_bad_blank", {logits, lengths}, greedy({.blank_index = 4}))
      .fails("blank_index");
  cases.add("ctc_greedy_length_too_large", {logits, ints({1, 13, 1})}, greedy({}))
      .fails("sequence_length(1) <= 12");

  cases.add("ctc_beam", {logits, lengths}, [](In x) { return beam_search(x, {.top_paths = 3}); });
  cases.add("ctc_beam_merged", {logits, lengths}, [](In x) {
    return beam_search(x, {.beam_width = 4, .top_paths = 2, .merge_repeated = true});
  });
  // Prefixes drop out of a narrow beam, and come back.
  cases.add("ctc_beam_narrow",
            {f32({40, 6, 3}).differentiated(false), ints({40, 40, 40, 40, 30, 20})},
            [](In x) { return beam_search(x, {.beam_width = 3, .top_paths = 3}); });
  cases
      .add("ctc_beam_wider_than_needed", {f32({3, 2, 3}).differentiated(false), ints({3, 0})},
           [](In x) { return beam_search(x, {.beam_width = 2'000'000'000}); })
      .same_as([](In x) { return beam_search(x, {}); });
  cases
      .add("ctc_beam_too_few_paths", {logits, ints({4, 4, 1})},
           [](In x) { return beam_search(x, {.top_paths = 5}); })
      .fails("Less leaves");
  cases
      .add("ctc_beam_too_narrow", {logits, lengths},
           [](In x) { return beam_search(x, {.beam_width = 1, .top_paths = 2}); })
      .fails("more paths than the beam width");
}

}  // namespace kiln::test
