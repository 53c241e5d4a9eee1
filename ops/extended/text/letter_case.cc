// StringLower and StringUpper: for ASCII letters, or with Unicode's full mappings for UTF-8.
#include <absl/strings/ascii.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "kiln/ops/strings.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/text/encodings.h"

namespace kiln {
namespace {

void write_utf8(std::int32_t code, StringWriter& writer) {
  write_code_point(code, /*unit_bytes=*/1, writer);
}

std::int32_t take_code_point(std::string_view& text) {
  const DecodedCharacter character = first_utf8_character(text);
  text.remove_prefix(character.bytes);
  return character.code == kMalformed ? kReplacementCharacter : character.code;
}

bool is_cased(std::int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT || utf8proc_tolower(code) != utf8proc_toupper(code);
}

// Marks, modifiers, and the punctuation that may stand inside a word.
bool is_case_ignorable(std::int32_t code) {
  constexpr std::u32string_view kInWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         kInWords.find(static_cast<char32_t>(code)) != std::u32string_view::npos;
}

bool begins_with_cased_letter(std::string_view text) {
  while (!text.empty()) {
    const std::int32_t code = take_code_point(text);
    if (!is_case_ignorable(code)) return is_cased(code);
  }
  return false;
}

// Two letters need more than a table: a sigma at the end of a word, and an I that keeps its dot.
void write_lower(std::string_view text, StringWriter& writer) {
  constexpr std::int32_t kCapitalSigma = 0x3A3;
  constexpr std::int32_t kFinalSigma = 0x3C2;
  constexpr std::int32_t kDottedCapitalI = 0x130;
  constexpr std::int32_t kCombiningDot = 0x307;
  bool is_in_word = false;
  while (!text.empty()) {
    const std::int32_t code = take_code_point(text);
    const bool is_final = code == kCapitalSigma && is_in_word && !begins_with_cased_letter(text);
    write_utf8(is_final ? kFinalSigma : utf8proc_tolower(code), writer);
    if (code == kDottedCapitalI) write_utf8(kCombiningDot, writer);
    if (!is_case_ignorable(code)) is_in_word = is_cased(code);
  }
}

// The letters that become several capitals, such as the German sharp s and the ligatures, are those
// that case folding takes apart.
void write_upper(std::string_view text, StringWriter& writer) {
  while (!text.empty()) {
    const std::int32_t code = take_code_point(text);
    std::array<utf8proc_int32_t, 4> folded{};
    const utf8proc_ssize_t count = utf8proc_decompose_char(code, folded.data(), std::ssize(folded),
                                                           UTF8PROC_CASEFOLD, nullptr);
    if (count <= 1 || count > std::ssize(folded) ||
        utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
      write_utf8(utf8proc_toupper(code), writer);
      continue;
    }
    for (utf8proc_ssize_t i = 0; i < count; ++i) write_utf8(utf8proc_toupper(folded[i]), writer);
  }
}

bool changes_utf8(const Attrs& attrs) {
  return !choice_attr(attrs, "encoding", {"", "utf-8"}).empty();
}

void infer_letter_case(InferContext& context) {
  changes_utf8(context.attrs());
  context.add_output(DType::kString, context.shape(0));
}

Kernel prepare_letter_case(PrepareContext& context) {
  const bool to_upper = context.op().name == "StringUpper";
  const bool is_utf8 = changes_utf8(context.attrs());
  return map_strings(context, [=](RunContext& run, std::string_view text) -> std::string_view {
    if (is_utf8) text = text.substr(0, text.find('\0'));  // TensorFlow reads it as a C string.
    if (is_utf8 && !std::ranges::all_of(text, absl::ascii_isascii)) {
      return StringWriter::build(
          run, [&](StringWriter& writer) { (to_upper ? write_upper : write_lower)(text, writer); });
    }
    const std::span<char> result = run.keep_bytes(text.size());
    for (std::size_t i = 0; i < text.size(); ++i) {
      result[i] = to_upper ? absl::ascii_toupper(text[i]) : absl::ascii_tolower(text[i]);
    }
    return {result.data(), result.size()};
  });
}

}  // namespace

void register_letter_case_ops(OpRegistry& registry) {
  for (const char* name : {"StringLower", "StringUpper"}) {
    registry.add({.name = name,
                  .inputs = {kStringInput},
                  .attrs = {"encoding"},
                  .defaults = {{"encoding", ""}},
                  .infer = infer_letter_case,
                  .prepare = prepare_letter_case,
                  .gradient = kNoGradient});
  }
}

namespace ops {

Output string_lower(const Operand& input, const LetterCaseOptions& options, Location where) {
  return add_tensor("StringLower", {input}, {{"encoding", options.encoding}}, options.name, where);
}

Output string_upper(const Operand& input, const LetterCaseOptions& options, Location where) {
  return add_tensor("StringUpper", {input}, {{"encoding", options.encoding}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
