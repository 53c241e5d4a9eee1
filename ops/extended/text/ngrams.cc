// StringNGrams: joins each run of n neighbouring tokens in the rows of a ragged tensor.
//
// The row [a, b, c] has the bigrams "a b" and "b c". With one token of padding, "<" on the left and
// ">" on the right, it also has "< a" and "c >".
#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

struct NGramRule {
  explicit NGramRule(const Attrs& attrs)
      : widths(attrs.get_ints("ngram_widths")),
        separator(attrs.get_string("separator")),
        left_pad(attrs.get_string("left_pad")),
        right_pad(attrs.get_string("right_pad")),
        pad_width(attrs.get_int("pad_width")),
        preserves_short_rows(attrs.get_bool("preserve_short_sequences")) {
    constexpr std::int64_t kWidest = std::numeric_limits<std::int32_t>::max();
    for (const std::int64_t width : widths) {
      require(width > 0, "ngram_widths must contain positive values, but has ", width);
      require(width <= kWidest, "the n-gram width ", width, " is too large");
    }
    require(pad_width <= kWidest, "the pad width ", pad_width, " is too large");
  }

  // The padding on each side. There is never enough to fill an n-gram.
  std::int64_t padding(std::int64_t width) const {
    return pad_width < 0 ? width - 1 : std::min(pad_width, width - 1);
  }

  // Calls `visit(width, count)` for each group of n-grams that a row of `length` tokens has.
  void for_each_group(std::int64_t length,
                      FunctionRef<void(std::int64_t, std::int64_t)> visit) const {
    bool has_any = false;
    for (const std::int64_t width : widths) {
      const std::int64_t count = length + (2 * padding(width)) - width + 1;
      if (count > 0) visit(width, count);
      has_any = has_any || count > 0;
    }
    if (has_any || length == 0 || !preserves_short_rows) return;
    require(pad_width >= 0, "Pad width should be >= 0 when preserve_short_sequences is True and ",
            "ngram_widths are not provided, got ", pad_width);
    visit(length + (2 * pad_width), 1);
  }

  // The n-gram that begins at token `begin`, which is negative in the left padding.
  void write(std::span<const std::string_view> row, std::int64_t begin, std::int64_t width,
             StringWriter& writer) const {
    const std::int64_t first = std::max<std::int64_t>(begin, 0);
    const std::int64_t end = std::min<std::int64_t>(begin + width, std::ssize(row));
    std::int64_t right = begin + width - end;
    writer.repeat(left_pad, separator, first - begin);
    for (std::int64_t i = first; i < end; ++i) {
      if (i > first) writer.add(separator);
      writer.add(row[i]);
    }
    if (row.empty()) {
      writer.add(right_pad);
      --right;
    }
    writer.repeat(separator, right_pad, right);
  }

  std::vector<std::int64_t> widths;
  std::string separator;
  std::string left_pad;
  std::string right_pad;
  std::int64_t pad_width;
  bool preserves_short_rows;
};

void infer_ngrams(InferContext& context) {
  const NGramRule checked(context.attrs());
  with_rank(context.shape(0), 1, "the data");
  context.add_output(DType::kString, {kAny});
  context.add_output(context.dtype(1), with_rank(context.shape(1), 1, "data_splits"));
}

Kernel prepare_ngrams(PrepareContext& context) {
  return [rule = NGramRule(context.attrs()), tokens = context.shape(0)[0],
          split_count = context.shape(1)[0], dtype = context.dtype(1)](RunContext& run) {
    const IndexView splits(dtype, run.input(1));
    if (split_count > 0) check_text_splits(splits, split_count, tokens);
    // Without any token there is no n-gram, not even one of padding.
    std::int64_t total = 0;
    for (std::int64_t i = 0; i < split_count; ++i) {
      if (i > 0 && tokens > 0) {
        rule.for_each_group(splits[i] - splits[i - 1], [&](std::int64_t, std::int64_t count) {
          total = add_dims(total, count);
        });
      }
      set_text_split(run, 1, dtype, i, total);
    }
    auto* ngrams = run.allocate_output<std::string_view>(0, {total});
    for (std::int64_t i = 1; i < split_count && total > 0; ++i) {
      const std::span row(run.input<std::string_view>(0) + splits[i - 1],
                          static_cast<std::size_t>(splits[i] - splits[i - 1]));
      rule.for_each_group(std::ssize(row), [&](std::int64_t width, std::int64_t count) {
        for (std::int64_t n = 0; n < count; ++n) {
          *ngrams++ = StringWriter::build(run, [&](StringWriter& writer) {
            rule.write(row, n - rule.padding(width), width, writer);
          });
        }
      });
    }
  };
}

}  // namespace

void register_string_ngrams_op(OpRegistry& registry) {
  registry.add({.name = "StringNGrams",
                .inputs = {kStringInput, input("Tsplits", kIndices)},
                .attrs = {"separator", "ngram_widths", "left_pad", "right_pad", "pad_width",
                          "preserve_short_sequences"},
                .infer = infer_ngrams,
                .prepare = prepare_ngrams,
                .gradient = kNoGradient});
}

namespace ops {

RaggedTensor ngrams(const RaggedTensor& data, const std::vector<std::int64_t>& ngram_widths,
                    const NGramsOptions& options, Location where) {
  check_call("ngrams", where, [&] {
    require(!data.nested_row_splits.empty(), "the data must have a ragged dimension");
  });
  const Operation node = add_op("StringNGrams", {data.flat_values, data.nested_row_splits.back()},
                                {{"separator", options.separator},
                                 {"ngram_widths", ngram_widths},
                                 {"left_pad", options.left_pad},
                                 {"right_pad", options.right_pad},
                                 {"pad_width", options.padding_width},
                                 {"preserve_short_sequences", options.preserve_short_sequences}},
                                options.name, where);
  RaggedTensor result = {node.output(0), data.nested_row_splits};
  result.nested_row_splits.back() = node.output(1);
  return result;
}

}  // namespace ops
}  // namespace kiln
