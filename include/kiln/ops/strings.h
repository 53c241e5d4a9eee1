/// \file
/// Splitting, joining, matching, converting and hashing strings. A string is any bytes; only the
/// functions that say so read it as Unicode.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/ops/ragged.h"
#include "kiln/ops/sparse.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of string_split().
struct StringSplitOptions {
  Operand sep = " ";       ///< Each of its bytes is a delimiter. If empty, each byte is a token.
  bool skip_empty = true;  ///< Whether to leave out empty tokens.
  std::string name{};      ///< The node's name.
};

/// The tokens of a vector of strings, as a sparse matrix with a row for each string.
SparseTensor string_split(const Operand& source, const StringSplitOptions& options = {},
                          Location where = Location::here());

/// The options of string_split_v2().
struct StringSplitV2Options {
  Operand sep = "";            ///< The whole separator. If empty, any run of whitespace.
  std::int64_t maxsplit = -1;  ///< The most cuts in one string, or -1 for no limit.
  std::string name{};          ///< The node's name.
};

/// Like string_split(), but by the rules of Python's `str.split`: `tf.strings.split`.
SparseTensor string_split_v2(const Operand& input, const StringSplitV2Options& options = {},
                             Location where = Location::here());

/// The options of string_join() and unsorted_segment_join().
struct JoinOptions {
  std::string separator{};  ///< What stands between the parts.
  std::string name{};       ///< The node's name.
};

/// Joins the inputs element by element. They have one shape, or are scalars.
Output string_join(const OperandList& inputs, const JoinOptions& options = {},
                   Location where = Location::here());

/// The options of reduce_join().
struct ReduceJoinOptions {
  Operand axis = std::nullopt;  ///< The axes, in the order of joining. By default all, last first.
  bool keepdims = false;        ///< Whether the joined axes stay, with size 1.
  std::string separator{};      ///< What stands between the parts.
  std::string name{};           ///< The node's name.
};

/// Joins strings along axes.
Output reduce_join(const Operand& inputs, const ReduceJoinOptions& options = {},
                   Location where = Location::here());

/// Row i of the result joins, in order, the rows of `inputs` whose segment id is i.
Output unsorted_segment_join(const Operand& inputs, const Operand& segment_ids,
                             const Operand& num_segments, const JoinOptions& options = {},
                             Location where = Location::here());

/// The options of ngrams().
struct NGramsOptions {
  std::string separator = " ";  ///< What stands between the tokens.
  std::string left_pad{};       ///< The token that pads a row's beginning.
  std::string right_pad{};      ///< The token that pads a row's end.
  /// The tokens of padding on each side, which are at most n - 1; -1 means that many.
  std::int64_t padding_width = 0;
  /// Whether a row that is too short for any n-gram, but not empty, becomes one.
  bool preserve_short_sequences = false;
  std::string name{};  ///< The node's name.
};

/// Replaces each innermost row of tokens by its n-grams, for each n of `ngram_widths` in turn.
RaggedTensor ngrams(const RaggedTensor& data, const std::vector<std::int64_t>& ngram_widths,
                    const NGramsOptions& options = {}, Location where = Location::here());

/// What a length or a position counts.
enum class TextUnit : std::uint8_t {
  kByte,      ///< Bytes.
  kUtf8Char,  ///< Code points of UTF-8.
};

/// The options of string_length() and substr().
struct TextUnitOptions {
  TextUnit unit = TextUnit::kByte;  ///< What is counted.
  std::string name{};               ///< The node's name.
};

/// The int32 length of each string.
Output string_length(const Operand& input, const TextUnitOptions& options = {},
                     Location where = Location::here());

/// At most `len` units of each string, from `pos` on; a negative `pos` counts from the end. The two
/// have one shape, which broadcasts with the input's. The run fails for a `pos` outside its string.
Output substr(const Operand& input, const Operand& pos, const Operand& len,
              const TextUnitOptions& options = {}, Location where = Location::here());

/// Each string without the ASCII whitespace at its ends.
Output string_strip(const Operand& input, const OpOptions& options = {},
                    Location where = Location::here());

/// The options of string_lower() and string_upper().
struct LetterCaseOptions {
  std::string encoding{};  ///< "utf-8" changes all of Unicode's letters; by default, only ASCII's.
  std::string name{};      ///< The node's name.
};

/// Each string in lower case.
Output string_lower(const Operand& input, const LetterCaseOptions& options = {},
                    Location where = Location::here());

/// Each string in upper case.
Output string_upper(const Operand& input, const LetterCaseOptions& options = {},
                    Location where = Location::here());

/// Whether the whole of each string matches `pattern`, a scalar in RE2's syntax.
Output regex_full_match(const Operand& input, const Operand& pattern, const OpOptions& options = {},
                        Location where = Location::here());

/// The options of regex_replace().
struct RegexReplaceOptions {
  bool replace_global = true;  ///< Whether to replace every match, or only the first.
  std::string name{};          ///< The node's name.
};

/// Replaces the matches of `pattern` by `rewrite`, in which a backslash and a digit name a group.
Output regex_replace(const Operand& input, const Operand& pattern, const Operand& rewrite,
                     const RegexReplaceOptions& options = {}, Location where = Location::here());

/// What becomes of a character that is not valid.
enum class UnicodeErrors : std::uint8_t {
  kStrict,   ///< The run fails.
  kReplace,  ///< The replacement character takes its place.
  kIgnore,   ///< It is left out.
};

/// The options of unicode_decode(), unicode_decode_with_offsets() and unicode_transcode().
struct UnicodeDecodeOptions {
  UnicodeErrors errors = UnicodeErrors::kReplace;  ///< What to do with malformed input.
  std::int32_t replacement_char = 0xFFFD;          ///< The replacement character.
  bool replace_control_characters = false;         ///< Whether to replace U+0000 to U+001F too.
  std::string name{};                              ///< The node's name.
};

/// The int32 code points of the strings, with a row for each, whatever the input's shape. The
/// encoding is "UTF-8", a form of UTF-16 or UTF-32, or any that the system's iconv knows.
RaggedTensor unicode_decode(const Operand& input, const std::string& input_encoding,
                            const UnicodeDecodeOptions& options = {},
                            Location where = Location::here());

/// The results of unicode_decode_with_offsets().
struct CodePointsWithOffsets {
  RaggedTensor codepoints{};     ///< As from unicode_decode().
  RaggedTensor start_offsets{};  ///< The int64 offset of each one's first byte in its string.
};

/// unicode_decode(), and where each character begins.
CodePointsWithOffsets unicode_decode_with_offsets(const Operand& input,
                                                  const std::string& input_encoding,
                                                  const UnicodeDecodeOptions& options = {},
                                                  Location where = Location::here());

/// Each string in `output_encoding`: "UTF-8", "UTF-16-BE" or "UTF-32-BE".
Output unicode_transcode(const Operand& input, const std::string& input_encoding,
                         const std::string& output_encoding,
                         const UnicodeDecodeOptions& options = {},
                         Location where = Location::here());

/// The options of unicode_encode().
struct UnicodeEncodeOptions {
  UnicodeErrors errors = UnicodeErrors::kReplace;  ///< What to do with an invalid code point.
  std::int32_t replacement_char = 0xFFFD;          ///< The replacement character.
  std::string name{};                              ///< The node's name.
};

/// A string for each row of int32 code points, in "UTF-8", "UTF-16-BE" or "UTF-32-BE".
Output unicode_encode(const RaggedTensor& input, const std::string& output_encoding,
                      const UnicodeEncodeOptions& options = {}, Location where = Location::here());

/// The script of each int32 code point, as ICU's `UScriptCode`: 25 for Latin, -1 if it is invalid.
Output unicode_script(const Operand& input, const OpOptions& options = {},
                      Location where = Location::here());

/// The options of as_string(), which are those of `printf`.
struct AsStringOptions {
  std::int64_t precision = -1;  ///< The digits after the point; -1 means 6.
  bool scientific = false;      ///< Whether to use `%e`.
  bool shortest = false;        ///< Whether to use `%g`.
  std::int64_t width = -1;      ///< The least length.
  std::string fill{};           ///< A flag: "0" pads with zeros. Also " ", "+", "-" or "#".
  std::string name{};           ///< The node's name.
};

/// Each element as text. A bool is "true" or "false".
Output as_string(const Operand& input, const AsStringOptions& options = {},
                 Location where = Location::here());

/// The options of string_to_number().
struct StringToNumberOptions {
  DType out_type = DType::kFloat32;  ///< float32, float64, or an integer of 32 or 64 bits.
  std::string name{};                ///< The node's name.
};

/// The number that each string spells. The run fails for a string that is no such number.
Output string_to_number(const Operand& input, const StringToNumberOptions& options = {},
                        Location where = Location::here());

/// The options of string_format().
struct StringFormatOptions {
  std::string placeholder = "{}";  ///< What marks an input's place.
  std::int64_t summarize = 3;      ///< The items shown at each end of each axis; -1 shows all.
  std::string name{};              ///< The node's name.
};

/// One string: `format` with a summary of each input in place of each placeholder.
Output string_format(const std::string& format, const OperandList& inputs,
                     const StringFormatOptions& options = {}, Location where = Location::here());

/// The options of print().
struct PrintOptions {
  std::string output_stream = "stderr";  ///< "stderr" or "stdout".
  std::string end = "\n";                ///< What follows the text.
  std::string name{};                    ///< The node's name.
};

/// Prints a scalar string, such as that of string_format(), in each run that needs this node.
Operation print(const Operand& text, const PrintOptions& options = {},
                Location where = Location::here());

/// The options of encode_base64().
struct EncodeBase64Options {
  bool pad = false;    ///< Whether to fill the last group of four with "=".
  std::string name{};  ///< The node's name.
};

/// Each string in web-safe base64, which has "-" and "_" for "+" and "/".
Output encode_base64(const Operand& input, const EncodeBase64Options& options = {},
                     Location where = Location::here());

/// The bytes of each string of web-safe base64, with or without padding.
Output decode_base64(const Operand& input, const OpOptions& options = {},
                     Location where = Location::here());

/// An int64 bucket in [0, num_buckets) for each string, by TensorFlow's oldest hash.
Output string_to_hash_bucket(const Operand& input, std::int64_t num_buckets,
                             const OpOptions& options = {}, Location where = Location::here());

/// An int64 bucket in [0, num_buckets) for each string, by FarmHash, as feature columns use.
Output string_to_hash_bucket_fast(const Operand& input, std::int64_t num_buckets,
                                  const OpOptions& options = {}, Location where = Location::here());

/// An int64 bucket in [0, num_buckets) for each string, by SipHash with a secret key.
Output string_to_hash_bucket_strong(const Operand& input, std::int64_t num_buckets,
                                    const std::array<std::int64_t, 2>& key,
                                    const OpOptions& options = {},
                                    Location where = Location::here());

/// Eight uint8 of FarmHash for each item along the first axis of `data`, which has any dtype.
Output fingerprint(const Operand& data, const OpOptions& options = {},
                   Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
