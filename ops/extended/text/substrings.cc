// StringLength, Substr and StringStrip: measuring strings, and taking parts of them.
//
// In the unit UTF8_CHAR, a character is a byte with the continuation bytes that follow it. The text
// is not checked to be UTF-8.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <limits>

#include "kiln/ops/strings.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/common/broadcast_index.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

bool counts_characters(const Attrs& attrs) {
  return choice_attr(attrs, "unit", {"BYTE", "UTF8_CHAR"}) == "UTF8_CHAR";
}

Attrs unit_attrs(ops::TextUnit unit) {
  return {{"unit", unit == ops::TextUnit::kByte ? "BYTE" : "UTF8_CHAR"}};
}

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

void infer_string_length(InferContext& context) {
  counts_characters(context.attrs());
  context.add_output(DType::kInt32, context.shape(0));
}

Kernel prepare_string_length(PrepareContext& context) {
  const bool characters = counts_characters(context.attrs());
  return map_strings(context, [characters](RunContext& /*run*/, std::string_view text) {
    const std::int64_t length =
        std::ssize(text) - (characters ? std::ranges::count_if(text, is_continuation) : 0);
    require(length <= std::numeric_limits<std::int32_t>::max(), "int32 cannot hold the length ",
            length);
    return static_cast<std::int32_t>(length);
  });
}

// Moves `at` by `count` characters, backwards if that is negative. False if the text ends first.
bool skip_characters(std::string_view text, std::int64_t count, std::size_t& at) {
  for (; count > 0 && at < text.size(); --count) {
    ++at;
    while (at < text.size() && is_continuation(text[at])) ++at;
  }
  for (; count < 0 && at > 0; ++count) {
    --at;
    while (at > 0 && is_continuation(text[at])) --at;
  }
  return count == 0;
}

// Both give nothing if `position` is outside the text.

std::optional<std::string_view> take_characters(std::string_view text, std::int64_t position,
                                                std::int64_t length) {
  std::size_t begin = position < 0 ? text.size() : 0;
  if (!skip_characters(text, position, begin)) return std::nullopt;
  std::size_t end = begin;
  skip_characters(text, std::max<std::int64_t>(length, 0), end);
  return text.substr(begin, end - begin);
}

std::optional<std::string_view> take_bytes(std::string_view text, std::int64_t position,
                                           std::int64_t length) {
  const std::int64_t begin = position < 0 ? position + std::ssize(text) : position;
  if (begin < 0 || begin > std::ssize(text)) return std::nullopt;
  return text.substr(begin, length < 0 ? text.size() : static_cast<std::size_t>(length));
}

void infer_substr(InferContext& context) {
  counts_characters(context.attrs());
  const Shape ranges =
      merge_shapes(context.shape(1), context.shape(2), "the shapes of pos and len");
  context.add_output(DType::kString, broadcast_shapes(context.shape(0), ranges));
}

Kernel prepare_substr(PrepareContext& context) {
  const Shape& result = context.output_shape(0);
  return
      [count = result.num_elements(), text_at = BroadcastIndex(context.shape(0), result),
       range_at = BroadcastIndex(context.shape(1), result), dtype = context.dtype(1),
       take = counts_characters(context.attrs()) ? take_characters : take_bytes](RunContext& run) {
        const IndexView positions(dtype, run.input(1));
        const IndexView lengths(dtype, run.input(2));
        for (std::int64_t i = 0; i < count; ++i) {
          const std::string_view text = run.input<std::string_view>(0)[text_at(i)];
          const std::int64_t range = range_at(i);
          const std::optional<std::string_view> part = take(text, positions[range], lengths[range]);
          if (!part) {
            fail("pos ", positions[range], " out of range for string b'", excerpt_of(text),
                 "' at index ", i);
          }
          run.output<std::string_view>(0)[i] = *part;
        }
      };
}

Kernel prepare_string_strip(PrepareContext& context) {
  return map_strings(context, [](RunContext& /*run*/, std::string_view text) {
    while (!text.empty() && absl::ascii_isspace(text.front())) text.remove_prefix(1);
    while (!text.empty() && absl::ascii_isspace(text.back())) text.remove_suffix(1);
    return text;
  });
}

}  // namespace

void register_substring_ops(OpRegistry& registry) {
  registry.add({.name = "StringLength",
                .inputs = {kStringInput},
                .attrs = {"unit"},
                .defaults = unit_attrs(ops::TextUnit::kByte),
                .infer = infer_string_length,
                .prepare = prepare_string_length,
                .gradient = kNoGradient});
  registry.add({.name = "Substr",
                .inputs = {kStringInput, input("T", kIndices), input("T", kIndices)},
                .attrs = {"unit"},
                .defaults = unit_attrs(ops::TextUnit::kByte),
                .infer = infer_substr,
                .prepare = prepare_substr,
                .gradient = kNoGradient});
  registry.add({.name = "StringStrip",
                .inputs = {kStringInput},
                .infer = infer_each_string<DType::kString>,
                .prepare = prepare_string_strip,
                .gradient = kNoGradient});
}

namespace ops {

Output string_length(const Operand& input, const TextUnitOptions& options, Location where) {
  return add_tensor("StringLength", {input}, unit_attrs(options.unit), options.name, where);
}

Output substr(const Operand& input, const Operand& pos, const Operand& len,
              const TextUnitOptions& options, Location where) {
  return add_tensor("Substr", {input, pos, len}, unit_attrs(options.unit), options.name, where);
}

Output string_strip(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("StringStrip", {input}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
