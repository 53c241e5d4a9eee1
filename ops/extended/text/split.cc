// StringSplit and StringSplitV2: a vector of strings becomes a sparse matrix of tokens, with a row
// for each string.
//
// StringSplit cuts at every byte that is among its delimiters. StringSplitV2 cuts at a whole
// separator, as Python's str.split does.
#include <absl/strings/ascii.h>

#include <algorithm>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

using TokenSink = FunctionRef<void(std::string_view)>;

void split_at_bytes(std::string_view text, std::string_view delimiters, bool skip_empty,
                    TokenSink emit) {
  if (delimiters.empty()) {
    for (std::size_t i = 0; i < text.size(); ++i) emit(text.substr(i, 1));
    return;
  }
  if (text.empty()) return;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find_first_of(delimiters, begin), text.size());
    if (end > begin || !skip_empty) emit(text.substr(begin, end - begin));
    begin = end + 1;
  }
}

// `cuts` is the most cuts to make, or negative for no limit.
void split_at_separator(std::string_view text, std::string_view separator, std::int64_t cuts,
                        TokenSink emit) {
  for (std::int64_t made = 0; made != cuts; ++made) {
    const std::size_t end = text.find(separator);
    if (end == std::string_view::npos) break;
    emit(text.substr(0, end));
    text.remove_prefix(end + separator.size());
  }
  emit(text);
}

// Unlike Python, TensorFlow emits what is left after the last allowed cut even if that is nothing.
void split_at_whitespace(std::string_view text, std::int64_t cuts, TokenSink emit) {
  const auto take_while = [&text](bool is_space) {
    std::size_t length = 0;
    while (length < text.size() && absl::ascii_isspace(text[length]) == is_space) ++length;
    const std::string_view taken = text.substr(0, length);
    text.remove_prefix(length);
    return taken;
  };
  if (cuts != 0) take_while(/*is_space=*/true);
  for (std::int64_t made = 0; made != cuts; ++made) {
    if (text.empty()) return;
    emit(take_while(/*is_space=*/false));
    take_while(/*is_space=*/true);
  }
  emit(text);
}

// Splits every string twice: to count the tokens, and then to store them.
void write_tokens(RunContext& run, std::int64_t rows,
                  FunctionRef<void(std::string_view, TokenSink)> split) {
  const auto* texts = run.input<std::string_view>(0);
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    split(texts[row], [&](std::string_view /*token*/) { ++count; });
  }
  auto* indices = run.allocate_output<std::int64_t>(0, {count, 2});
  auto* tokens = run.allocate_output<std::string_view>(1, {count});
  std::int64_t widest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t column = 0;
    split(texts[row], [&](std::string_view token) {
      *indices++ = row;
      *indices++ = column++;
      *tokens++ = token;
    });
    widest = std::max(widest, column);
  }
  run.output<std::int64_t>(2)[0] = rows;
  run.output<std::int64_t>(2)[1] = widest;
}

void infer_string_split(InferContext& context) {
  with_rank(context.shape(0), 1, "the input");
  with_rank(context.shape(1), 0, "the separator");
  context.add_output(DType::kInt64, {kAny, 2});
  context.add_output(DType::kString, {kAny});
  context.add_output(DType::kInt64, {2});
}

Kernel prepare_string_split(PrepareContext& context) {
  return [rows = context.shape(0)[0],
          skip_empty = context.attrs().get_bool("skip_empty")](RunContext& run) {
    const std::string_view delimiters = *run.input<std::string_view>(1);
    write_tokens(run, rows, [&](std::string_view text, TokenSink emit) {
      split_at_bytes(text, delimiters, skip_empty, emit);
    });
  };
}

Kernel prepare_string_split_v2(PrepareContext& context) {
  return [rows = context.shape(0)[0], cuts = context.attrs().get_int("maxsplit")](RunContext& run) {
    const std::string_view separator = *run.input<std::string_view>(1);
    write_tokens(run, rows, [&](std::string_view text, TokenSink emit) {
      if (separator.empty()) {
        split_at_whitespace(text, cuts, emit);
      } else {
        split_at_separator(text, separator, cuts, emit);
      }
    });
  };
}

ops::SparseTensor tokens_of(const Operation& node) {
  return {node.output(0), node.output(1), node.output(2)};
}

}  // namespace

void register_string_split_ops(OpRegistry& registry) {
  registry.add({.name = "StringSplit",
                .inputs = {kStringInput, kStringInput},
                .attrs = {"skip_empty"},
                .defaults = {{"skip_empty", true}},
                .infer = infer_string_split,
                .prepare = prepare_string_split,
                .gradient = kNoGradient});
  registry.add({.name = "StringSplitV2",
                .inputs = {kStringInput, kStringInput},
                .attrs = {"maxsplit"},
                .defaults = {{"maxsplit", -1}},
                .infer = infer_string_split,
                .prepare = prepare_string_split_v2,
                .gradient = kNoGradient});
}

namespace ops {

SparseTensor string_split(const Operand& source, const StringSplitOptions& options,
                          Location where) {
  return tokens_of(add_op("StringSplit", {source, options.sep},
                          {{"skip_empty", options.skip_empty}}, options.name, where));
}

SparseTensor string_split_v2(const Operand& input, const StringSplitV2Options& options,
                             Location where) {
  return tokens_of(add_op("StringSplitV2", {input, options.sep}, {{"maxsplit", options.maxsplit}},
                          options.name, where));
}

}  // namespace ops
}  // namespace kiln
