#include <limits>
#include <string>
#include <string_view>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using namespace std::string_view_literals;

Results parts(const ops::SparseTensor& x) { return {x.indices, x.values, x.dense_shape}; }
Results parts(const ops::RaggedTensor& x) { return {x.flat_values, x.nested_row_splits[0]}; }

Tensor texts(const Shape& shape, std::initializer_list<std::string_view> values) {
  return Tensor::of<std::string_view>(shape, values);
}

Tensor letters() {
  return texts({2, 3, 2}, {"a", "b", "c", "", "e", "f", "g", "hh", "i", "j", "k", "l"});
}

KILN_OP_CASES(cases) {
  const Input lines = strings({"", "  ", " a  b\t c ", "a,,,b, ,", "one"});
  cases.add("split", {lines}, [](In x) { return parts(ops::string_split(x[0])); });
  cases.add("split_keeping_empty", {lines, Tensor::scalar(", ")}, [](In x) {
    return parts(ops::string_split(x[0], {.sep = x[1], .skip_empty = false}));
  });
  cases.add("split_into_bytes", {lines},
            [](In x) { return parts(ops::string_split(x[0], {.sep = ""})); });
  cases.add("split_nothing", {strings({})}, [](In x) { return parts(ops::string_split(x[0])); });
  for (const int cuts : {-1, 0, 1, 2}) {
    for (const char* sep : {"", ",,"}) {
      cases.add(cat("split_v2_", cuts + 1, *sep == 0 ? "_spaces" : "_commas"), {lines}, [=](In x) {
        return parts(ops::string_split_v2(x[0], {.sep = sep, .maxsplit = cuts}));
      });
    }
  }
  cases.add("split_matrix", {letters()}, [](In x) { return parts(ops::string_split(x[0])); })
      .fails("rank 1");
}

KILN_OP_CASES(cases) {
  cases.add("join", {letters(), Tensor::scalar("-")}, [](In x) {
    return Results{ops::string_join({x[1], x[0], x[0]}, {.separator = ", "}),
                   ops::string_join({x[1], x[1]})};
  });
  cases
      .add("join_other_shapes", {strings({"a"}), strings({"a", "b"})},
           [](In x) { return ops::string_join(x.all()); })
      .fails("shapes");
  cases.add("reduce_join", {letters()}, [](In x) {
    return Results{ops::reduce_join(x[0]), ops::reduce_join(x[0], {.axis = -2, .separator = "/"}),
                   ops::reduce_join(x[0], {.axis = {0, 2}, .keepdims = true}),
                   ops::reduce_join(x[0], {.axis = {2, 0}})};
  });
  cases.add("reduce_join_nothing", {texts({2, 0}, {})},
            [](In x) { return ops::reduce_join(x[0], {.axis = 1, .separator = "/"}); });
  cases
      .add("reduce_join_twice", {letters()},
           [](In x) { return ops::reduce_join(x[0], {.axis = {1, -2}}); })
      .fails("Duplicate reduction dimension -2");
  cases
      .add("reduce_join_bad_axis", {letters()},
           [](In x) { return ops::reduce_join(x[0], {.axis = 3}); })
      .fails("Invalid reduction dimension 3");
  cases.add("segment_join", {letters(), Tensor::of<std::int32_t>({2, 3}, {2, 0, 2, 0, 0, 3})},
            [](In x) { return ops::unsorted_segment_join(x[0], x[1], 5, {.separator = "+"}); });
  cases
      .add("segment_join_bad_id", {letters(), ints({0, -1})},
           [](In x) { return ops::unsorted_segment_join(x[0], x[1], 2); })
      .fails("segment_ids[1] = -1 is not in [0, 2)");
}

KILN_OP_CASES(cases) {
  const Input tokens = strings({"a", "bb", "c", "d", "", "f"});
  const auto add = [&](const char* name, const Input& splits,
                       const std::vector<std::int64_t>& widths,
                       const ops::NGramsOptions& options) -> OpCase& {
    return cases.add(name, {tokens, splits},
                     [=](In x) { return parts(ops::ngrams({x[0], {x[1]}}, widths, options)); });
  };
  const Input rows = ints({0, 4, 4, 5, 6});
  add("ngrams", rows, {1, 3}, {});
  add("ngrams_padded", rows, {3, 2},
      {.separator = "|", .left_pad = "<", .right_pad = ">>", .padding_width = -1});
  add("ngrams_short_rows", rows, {5},
      {.left_pad = "<", .right_pad = ">", .padding_width = 1, .preserve_short_sequences = true});
  add("ngrams_falling_splits", ints({0, 4, 2, 6}), {2}, {}).fails("Invalid split value 2");
  add("ngrams_short_splits", ints({0, 4}), {2}, {}).fails("Last split value must be data size");
  add("ngrams_no_width", rows, {0}, {}).fails("must contain positive values");
  add("ngrams_too_many", rows, {2'000'000'000}, {.padding_width = -1}).fails("cannot count");
  cases.add("ngrams_no_tokens", {strings({}), ints({0, 0})}, [](In x) {
    return parts(ops::ngrams({x[0], {x[1]}}, {2}, {.left_pad = "<", .padding_width = 1}));
  });
}

KILN_OP_CASES(cases) {
  constexpr ops::TextUnit kChar = ops::TextUnit::kUtf8Char;
  const Input words = strings({"naïve", "日本語", "a😀c", " \t x y\n"});
  cases.add("length", {words}, [](In x) {
    return Results{ops::string_length(x[0]), ops::string_length(x[0], {.unit = kChar})};
  });
  cases.add("strip", {strings({"", " ", " \t x y\n\v", "x"})},
            [](In x) { return ops::string_strip(x[0]); });
  cases.add("substr", {words, ints({0, -2, 3, 1}), ints({3, 9, 1, -1})}, [](In x) {
    return Results{ops::substr(x[0], x[1], x[2]), ops::substr(x[0], x[1], x[2], {.unit = kChar})};
  });
  cases.add("substr_broadcasts", {words}, [](In x) {
    return Results{ops::substr(x[0], 1, 2), ops::substr(x[0], {{0}, {-3}}, {{1}, {2}})};
  });
  cases.add("substr_outside", {words}, [](In x) { return ops::substr(x[0], 7, 1); })
      .fails("pos 7 out of range");
  cases
      .add("substr_before", {words, Tensor::scalar(std::numeric_limits<std::int64_t>::min())},
           [](In x) { return ops::substr(x[0], x[1], x[1], {.unit = kChar}); })
      .fails("out of range");

  const Input mixed = strings({"", "Plain ASCII 1", "Straße ﬁn ᾷ ǅ ẞ İı ŉ", "ΟΔΟΣ Σ Α.Σ. ΑΣ'Α",
                               "A\xff\xe2\x82z", "A\0b"sv});
  cases.add("letter_case", {mixed},
            [](In x) { return Results{ops::string_lower(x[0]), ops::string_upper(x[0])}; });
  cases.add("upper", {strings({"az{"})}, [](In x) { return ops::string_upper(x[0]); });
  cases.add("letter_case_utf8", {mixed}, [](In x) {
    return Results{ops::string_lower(x[0], {.encoding = "utf-8"}),
                   ops::string_upper(x[0], {.encoding = "utf-8"})};
  });
}

KILN_OP_CASES(cases) {
  const Input lines = strings({"", "abab", "née 12", "ab"});
  const auto match_and_replace = [](const Output& text, const Operand& pattern,
                                    const Operand& rewrite) {
    return Results{ops::regex_full_match(text, pattern), ops::regex_replace(text, pattern, rewrite),
                   ops::regex_replace(text, pattern, rewrite, {.replace_global = false})};
  };
  cases
      .add("regex_static", {lines},
           [=](In x) { return match_and_replace(x[0], "(a)b|\\d*", "<\\1>"); })
      .allocates();
  cases
      .add("regex_fed", {lines, Tensor::scalar("\\pL(.)"), Tensor::scalar("\\1\\0")},
           [=](In x) { return match_and_replace(x[0], x[1], x[2]); })
      .allocates();
  cases
      .add("replace_empty_matches", {lines},
           [](In x) { return ops::regex_replace(x[0], "b*", "-"); })
      .allocates();
  cases
      .add("replace_by_fed", {lines, Tensor::scalar("")},
           [](In x) { return ops::regex_replace(x[0], "^a|2$", x[1]); })
      .allocates();
  cases.add("regex_invalid", {lines}, [](In x) { return ops::regex_full_match(x[0], "a["); })
      .fails("Invalid pattern: a[");
  cases
      .add("regex_huge_result", {Tensor::scalar<std::string_view>(std::string(1 << 16, 'a'))},
           [](In x) { return ops::regex_replace(x[0], "", std::string(1 << 15, 'b')); })
      .fails("too long a result");
}

KILN_OP_CASES(cases) {
  const float infinity = std::numeric_limits<float>::infinity();
  cases
      .add("as_string_floats", {floats({0, -1.5F, 3.14159274F, 1e20F, 1e-9F, -infinity})},
           [](In x) {
             return Results{ops::as_string(x[0]), ops::as_string(x[0], {.shortest = true}),
                            ops::as_string(x[0], {.precision = 2, .scientific = true}),
                            ops::as_string(x[0], {.precision = 0, .width = 6, .fill = "0"})};
           })
      .allocates();
  cases
      .add("as_string_others",
           {i64({3}), u8({2}), bools({2}), uniform(DType::kComplex64, {2}, -2, 2),
            uniform(DType::kFloat16, {2}, -2, 2), strings({"abc", ""})},
           [](In x) {
             return Results{ops::as_string(x[0], {.width = 4, .fill = "-"}),
                            ops::as_string(x[1], {.fill = "+"}),
                            ops::as_string(x[2]),
                            ops::as_string(x[3]),
                            ops::as_string(x[4]),
                            ops::as_string(x[5], {.width = 4})};
           })
      .allocates();
  cases
      .add("as_string_precise_integer", {i32({1})},
           [](In x) { return ops::as_string(x[0], {.precision = 2}); })
      .fails("precision not supported");
  cases
      .add("as_string_too_wide", {i32({1})},
           [](In x) { return ops::as_string(x[0], {.width = 2'000'000'000}); })
      .fails("at most 1000000");
  cases.add("to_floats", {strings({" 1.5\n", "+.5e1", "-1e400", "0x1A", "-Infinity", "nan", "1."})},
            [](In x) {
              return Results{ops::string_to_number(x[0]),
                             ops::string_to_number(x[0], {.out_type = DType::kFloat64})};
            });
  for (const DType dtype : {DType::kInt32, DType::kInt64, DType::kUInt32, DType::kUInt64}) {
    cases.add(cat("to_", dtype), {strings({"0", " 007 ", "+2147483647"})},
              [=](In x) { return ops::string_to_number(x[0], {.out_type = dtype}); });
  }
  int index = 0;
  for (const char* text : {"", "1.0", "2147483648", "0x1", "1 2"}) {
    cases
        .add(cat("to_int32_refuses_", index++), {strings({text})},
             [](In x) { return ops::string_to_number(x[0], {.out_type = DType::kInt32}); })
        .fails("could not correctly convert string");
  }
}

KILN_OP_CASES(cases) {
  cases
      .add("format",
           {i32({3, 2, 5}), f32({7}).differentiated(false), f64({}).differentiated(false),
            strings({"a\"\n", "é"}), bools({2}), i32({2, 0})},
           [](In x) {
             return Results{ops::string_format("{} {}, {}{} {} {}.", x.all()),
                            ops::string_format("<@>", {x[0]}, {.placeholder = "@", .summarize = 1}),
                            ops::string_format("{}", {x[1]}, {.summarize = -1})};
           })
      .allocates();
  cases.add("format_too_few", {i32({})}, [](In x) { return ops::string_format("{}{}", {x[0]}); })
      .fails("num placeholders");
  // These print nothing. What the ops print is checked in print_test.cc.
  cases
      .add("print", {Tensor::scalar("")},
           [](In x) { return ops::print(x[0], {.output_stream = "stdout", .end = ""}); })
      .allocates();
  cases.add("print_passes_on", {f32({2}), i32({3})}, [](In x) {
    return add_tensor("Print", x.all(), {{"message", "x"}, {"first_n", 0}, {"summarize", 1}});
  });
  cases
      .add("print_to_a_file", {Tensor::scalar("")},
           [](In x) { return ops::print(x[0], {.output_stream = "file://log.txt"}); })
      .fails("output_stream must be");
}

KILN_OP_CASES(cases) {
  const Input bytes =
      strings({"", "a", "ab", "\xfb\xff\xfe", "1234567", "12345678", "\0\x80 three words"sv,
               "a string that is longer than FarmHash's block of sixty-four bytes."});
  cases
      .add("encode_base64", {bytes},
           [](In x) {
             return Results{ops::encode_base64(x[0]), ops::encode_base64(x[0], {.pad = true})};
           })
      .allocates();
  cases
      .add("decode_base64", {strings({"", "YQ", "YQ==", "YWI=", "-_-_", "YR==", "YWJ"})},
           [](In x) { return ops::decode_base64(x[0]); })
      .allocates();
  int index = 0;
  for (const char* text : {"YQ=", "+/+/", "YW I", "====", "YQ==YQ=="}) {
    cases
        .add(cat("decode_base64_refuses_", index++), {strings({text})},
             [](In x) { return ops::decode_base64(x[0]); })
        .fails("Invalid character found in base64");
  }
  cases
      .add("decode_base64_cut", {strings({"YWJjZ"})}, [](In x) { return ops::decode_base64(x[0]); })
      .fails("1 modulo 4");

  cases.add("hash_buckets", {bytes}, [](In x) {
    constexpr std::int64_t kBuckets = 1'000'000'007;
    return Results{ops::string_to_hash_bucket(x[0], kBuckets),
                   ops::string_to_hash_bucket_fast(x[0], kBuckets),
                   ops::string_to_hash_bucket_strong(x[0], kBuckets, {98765, -132})};
  });
  cases.add("few_fast_buckets", {bytes},
            [](In x) { return ops::string_to_hash_bucket_fast(x[0], 10); });
  cases.add("few_strong_buckets", {bytes},
            [](In x) { return ops::string_to_hash_bucket_strong(x[0], 10, {0, 0}); });
  cases.add("no_buckets", {bytes}, [](In x) { return ops::string_to_hash_bucket_fast(x[0], 0); })
      .fails("at least 1");
  cases.add("fingerprint", {bytes, letters(), i32({2, 3}), u8({2, 0})}, [](In x) {
    return Results{ops::fingerprint(x[0]), ops::fingerprint(x[1]), ops::fingerprint(x[2]),
                   ops::fingerprint(x[3])};
  });
  cases
      .add("fingerprint_method", {bytes},
           [](In x) { return add_tensor("Fingerprint", {x[0], "md5"}); })
      .fails("Unsupported method: md5");
}

KILN_OP_CASES(cases) {
  using ops::UnicodeErrors;
  const Input utf8 =
      strings({"", "aé日😀\x01", "a\xe2\x82z\xf0\x9f\xed\xa0\x80\xc0\x80\xf4\x90\xe2\x82"});
  const auto decode = [&](const char* name, const Input& input, const char* encoding,
                          const ops::UnicodeDecodeOptions& options = {}) -> OpCase& {
    return cases.add(name, {input}, [=](In x) {
      const auto decoded = ops::unicode_decode_with_offsets(x[0], encoding, options);
      return Results{decoded.codepoints.flat_values,
                     decoded.codepoints.nested_row_splits[0],
                     decoded.start_offsets.flat_values,
                     ops::unicode_decode(x[0], encoding, options).flat_values,
                     ops::unicode_transcode(x[0], encoding, "UTF-8", options),
                     ops::unicode_transcode(x[0], encoding, "UTF-16-BE", options)};
    });
  };
  decode("decode_utf8", utf8, "UTF-8");
  decode("decode_replacing", utf8, "utf8",
         {.replacement_char = '?', .replace_control_characters = true});
  decode("decode_ignoring", utf8, "UTF-8", {.errors = UnicodeErrors::kIgnore});
  decode("decode_strictly", utf8, "UTF-8", {.errors = UnicodeErrors::kStrict})
      .fails("Invalid formatting on input string");
  decode("decode_utf16", strings({"\0a\xd8\x3d\xde\0"sv, "\xd8\0\0z\xdc\0\0"sv}), "UTF-16");
  decode("decode_utf16_with_mark", strings({"\xff\xfez\0y\0"sv}), "UTF-16");
  decode("decode_utf32", strings({"z\0\0\0\0\xf6\x01\0\0\0\x11\0\0"sv}), "UTF-32-LE");
  decode("decode_latin1", strings({"caf\xe9", ""}), "ISO-8859-1").allocates();
  decode("decode_ascii", strings({"a\x80z"}), "US-ASCII").allocates();
  decode("decode_shift_jis", strings({"\x82\xa0\\z\x82"}), "shift_jis").allocates();
  decode("decode_unknown", utf8, "UTF-9").fails("input_encoding 'UTF-9'");
  decode("decode_bad_replacement", utf8, "UTF-8", {.replacement_char = 0x110000})
      .fails("replacement_char out of");
  cases.add("transcode", {utf8},
            [](In x) { return ops::unicode_transcode(x[0], "UTF-8", "UTF-32-BE"); });
  const auto with_int32_splits = [](const char* type) {
    return [=](In x) {
      return add_op(type, {x[0]}, {{"input_encoding", "UTF-8"}, {"Tsplits", DType::kInt32}}, {},
                    Location::here());
    };
  };
  cases.add("decode_int32", {letters()}, with_int32_splits("UnicodeDecode"));
  // TensorFlow aborts on this one.
  cases.add("offsets_int32", {strings({"éa", "b"})}, with_int32_splits("UnicodeDecodeWithOffsets"))
      .expect({Tensor::of<std::int32_t>({3}, {0, 2, 3}),
               Tensor::of<std::int32_t>({3}, {0xE9, 'a', 'b'}),
               Tensor::of<std::int64_t>({3}, {0, 2, 0})});

  const Input codes = ints({'a', 0xE9, 0x1F600, -1, 0x110000, 0xFFFE, 'z'});
  cases.add("encode", {codes, ints({0, 3, 3, 7})}, [](In x) {
    const ops::RaggedTensor rows = {x[0], {x[1]}};
    return Results{ops::unicode_encode(rows, "UTF-8"),
                   ops::unicode_encode(rows, "UTF-16-BE", {.replacement_char = '?'}),
                   ops::unicode_encode(rows, "UTF-32-BE", {.errors = UnicodeErrors::kIgnore})};
  });
  cases
      .add("encode_strictly", {codes, ints({0, 7})},
           [](In x) {
             return ops::unicode_encode({x[0], {x[1]}}, "UTF-8",
                                        {.errors = UnicodeErrors::kStrict});
           })
      .fails("Code point is out of range");
  cases
      .add("encode_bad_splits", {codes, ints({0, 9, 7})},
           [](In x) { return ops::unicode_encode({x[0], {x[1]}}, "UTF-8"); })
      .fails("Invalid split value 9");
  cases
      .add("script",
           {ints({-1, 0, ' ', 'a', 0x300, 0x378, 0x3B1, 0x411, 0x5D0, 0x905, 0x3042, 0x30A2, 0x4E00,
                  0xAC00, 0xD800, 0xE000, 0x10400, 0x1F600, 0x110000})},
           [](In x) { return ops::unicode_script(x[0]); })
      .allocates();
}

}  // namespace
}  // namespace kiln::test
