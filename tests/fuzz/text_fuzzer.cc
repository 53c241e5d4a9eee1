// The ops that parse text: CSV, raw bytes, base64, numbers, encodings, patterns and splitting.
#include "kiln/ops/decoding.h"
#include "kiln/ops/strings.h"
#include "tests/fuzz/op_fuzzer.h"

namespace kiln::fuzzing {
namespace {

DType pick_column(OpInput& input) {
  return input.pick(
      {DType::kString, DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64});
}

Output parse_csv(OpInput& input) {
  const ops::DecodeCsvOptions options = {
      .field_delim = input.pick({',', '\t', '"'}),
      .use_quote_delim = !input.flag(),
      .na_value = "NA",
      .select_cols = input.pick<std::vector<std::int64_t>>({{}, {0, 1, 2}, {1, 3, 5}})};
  const Tensor second(pick_column(input), {input.number(0, 1)});
  const Tensor third(pick_column(input), {1});
  return ops::decode_csv(input.vector(), {Tensor(DType::kString, {1}), second, third}, options)[0];
}

Output parse_raw(OpInput& input) {
  const auto dtype = static_cast<DType>(input.number(1, 23));
  ops::DecodeRawOptions options = {.little_endian = !input.flag()};
  if (input.flag()) options.fixed_length = input.number(-1, 254);
  return ops::decode_raw(input.vector(), dtype, options);
}

Output parse_number(OpInput& input) {
  const DType dtype = input.pick({DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                                  DType::kUInt32, DType::kUInt64});
  return ops::string_to_number(input.vector(), {.out_type = dtype});
}

Output parse_encoding(OpInput& input) {
  const bool transcodes = input.flag();
  const std::string from = input.pick({"UTF-8", "UTF-16-BE", "UTF-16-LE", "UTF-16", "UTF-32-BE",
                                       "UTF-32", "ISO-8859-1", "US-ASCII", "SHIFT-JIS"});
  const ops::UnicodeDecodeOptions options = {
      .errors = input.pick(
          {ops::UnicodeErrors::kReplace, ops::UnicodeErrors::kIgnore, ops::UnicodeErrors::kStrict}),
      .replace_control_characters = input.flag()};
  if (transcodes) {
    const std::string to = input.pick({"UTF-8", "UTF-16-BE", "UTF-32-BE"});
    return ops::unicode_transcode(input.vector(), from, to, options);
  }
  return ops::unicode_decode_with_offsets(input.vector(), from, options).codepoints.flat_values;
}

Output match_pattern(OpInput& input) {
  const Output pattern = input.fed(Tensor::scalar(input.take()));
  if (input.flag()) return ops::regex_full_match(input.vector(), pattern);
  const Output rewrite = input.fed(Tensor::scalar(input.take()));
  return ops::regex_replace(input.vector(), pattern, rewrite, {.replace_global = input.flag()});
}

Output split(OpInput& input) {
  const Output separator = input.fed(Tensor::scalar(input.take()));
  const Output text = input.vector();
  if (input.flag()) {
    return ops::string_split_v2(text, {.sep = separator, .maxsplit = input.number(-1, 3)}).values;
  }
  return ops::string_split(text, {.sep = separator, .skip_empty = input.flag()}).values;
}

Output cut_characters(OpInput& input) {
  const int position = input.number(0, 8) * (input.flag() ? -1 : 1);
  return ops::substr(input.vector(), position, input.number(-1, 8),
                     {.unit = ops::TextUnit::kUtf8Char});
}

Output build(OpInput& input) {
  switch (input.number(0, 9)) {
    case 0:
      return parse_csv(input);
    case 1:
      return parse_raw(input);
    case 2:
      return ops::decode_base64(input.vector());
    case 3:
      return parse_number(input);
    case 4:
      return parse_encoding(input);
    case 5:
      return match_pattern(input);
    case 6:
      return split(input);
    case 7:
      return cut_characters(input);
    case 8:
      return ops::string_lower(input.vector(), {.encoding = "utf-8"});
    default:
      return ops::string_upper(input.vector(), {.encoding = "utf-8"});
  }
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) { kiln::fuzzing::fuzz_op(bytes, kiln::fuzzing::build); }
