#include <limits>
#include <string>

#include "io/files/bytes.h"
#include "kiln/ops/decoding.h"
#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;

Tensor scalar_text(const std::string& value) { return Tensor::scalar<std::string_view>(value); }

Builder raw_as(DType dtype, const ops::DecodeRawOptions& options = {}) {
  return [=](In x) { return ops::decode_raw(x[0], dtype, options); };
}

// The first input holds the lines, and the others the defaults.
Builder csv(const ops::DecodeCsvOptions& options = {}) {
  return [=](In x) {
    const std::vector<Output> all = x.all();
    return ops::decode_csv(x[0], std::vector(all.begin() + 1, all.end()), options);
  };
}

std::string chunk(const std::string& name, const std::string& content) {
  std::string bytes = name;
  io::append_number<std::uint32_t>(bytes, content.size());
  return bytes + content;
}

std::string format_chunk(int channels, int bits = 16, const std::string& extension = "") {
  constexpr int kRate = 8000;
  std::string bytes;
  io::append_number<std::uint16_t>(bytes, 1);
  io::append_number<std::uint16_t>(bytes, channels);
  io::append_number<std::uint32_t>(bytes, kRate);
  io::append_number<std::uint32_t>(bytes, kRate * channels * bits / 8);
  io::append_number<std::uint16_t>(bytes, channels * bits / 8);
  io::append_number<std::uint16_t>(bytes, bits);
  return chunk("fmt ", bytes + extension);
}

Tensor wav_file(const std::string& chunks) { return scalar_text(chunk("RIFF", "WAVE" + chunks)); }

Builder wav(const ops::DecodeWavOptions& options = {}) {
  return [=](In x) {
    const ops::DecodedWav decoded = ops::decode_wav(x[0], options);
    return Results{decoded.audio, decoded.sample_rate};
  };
}

}  // namespace

KILN_OP_CASES(cases) {
  const Input bytes = strings({"0123456789:;<=>?", "@A?>BC=<D1E2F3G4"});
  for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64,
                            DType::kFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex64}) {
    cases.add(cat("raw_", dtype), {bytes}, raw_as(dtype));
    cases.add(cat("raw_big_endian_", dtype), {bytes}, raw_as(dtype, {.little_endian = false}));
  }
  cases.add("raw_bool", {scalar_text("\0\x01\x07"s)}, raw_as(DType::kBool))
      .expect({Tensor::of<bool>({3}, {false, true, true})});
  cases.add("raw_empty_strings", {strings({"", ""})}, raw_as(DType::kInt32));
  cases.add("raw_no_strings", {Tensor(DType::kString, {0, 2})}, raw_as(DType::kInt32));
  cases.add("raw_uneven", {strings({"ab", "c"})}, raw_as(DType::kUInt8)).fails("the same size");
  cases.add("raw_partial", {strings({"abc"})}, raw_as(DType::kInt16)).fails("not a multiple of 2");
  cases.add("raw_to_string", {bytes}, raw_as(DType::kString)).fails("string");

  const Input uneven = strings({"", "abc", "abcdefgh"});
  cases.add("padded", {uneven, Tensor::scalar(6)},
            [](In x) { return ops::decode_raw(x[0], DType::kUInt16, {.fixed_length = x[1]}); });
  cases.add("padded_big_endian", {uneven},
            raw_as(DType::kInt16, {.little_endian = false, .fixed_length = 4}));
  cases.add("padded_partial", {uneven}, raw_as(DType::kInt32, {.fixed_length = 6}))
      .fails("multiple of 4");
  cases.add("padded_to_nothing", {uneven}, raw_as(DType::kUInt8, {.fixed_length = 0}))
      .fails("greater than zero");
}

KILN_OP_CASES(cases) {
  const Tensor required = Tensor(DType::kInt32, {0});
  const Tensor word = scalar_text("none");
  cases.add(
      "csv",
      {strings({"1,2.5,a,-7,1e-3", " 2 ,,\"b,\"\"c\"\"\",12345678901,inf", "\n3,-0.5,\"\",,"}),
       required, floats({9}), word, Tensor::scalar<std::int64_t>(4), Tensor::scalar(0.25)},
      csv());
  cases.add("csv_matrix", {Tensor::of<std::string>({2, 1}, {"1,", ",2"}), ints({5}), ints({6})},
            csv());
  cases.add("csv_no_lines", {Tensor(DType::kString, {0}), word}, csv());
  cases.add("csv_options", {strings({"\"a|NA", "NA|3"}), word, ints({1})},
            csv({.field_delim = '|', .use_quote_delim = false, .na_value = "NA"}));
  cases.add("csv_selected", {strings({"x,1,\"y,\",2,bad\"", "x,3,y,"}), required, ints({8})},
            csv({.select_cols = {1, 3}}));
  cases.add("csv_too_many", {strings({"1,2"}), required}, csv())
      .fails("Expect 1 fields but have 2");
  cases.add("csv_too_few", {strings({""}), word}, csv()).fails("Expect 1 fields but have 0");
  cases.add("csv_missing", {strings({"a,"}), word, required}, csv()).fails("Field 1 is required");
  cases.add("csv_overflow", {strings({"3000000000"}), required}, csv()).fails("not a valid int32");
  cases.add("csv_not_a_float", {strings({"1.5x"}), floats({0})}, csv()).fails("not a valid float");
  cases.add("csv_stray_quote", {strings({"a\"b"}), word}, csv()).fails("Unquoted fields");
  cases.add("csv_single_quote", {strings({"\"a\"b\""}), word}, csv())
      .fails("escaped by another quote");
  cases.add("csv_open_quote", {strings({"\"a\"\""}), word}, csv()).fails("has to end with quote");
  cases.add("csv_two_defaults", {strings({"1"}), ints({1, 2})}, csv()).fails("1 default per field");
  cases.add("csv_unsorted", {strings({"1,2"}), word, word}, csv({.select_cols = {1, 0}}))
      .fails("strictly increasing");
}

KILN_OP_CASES(cases) {
  const std::string data = chunk("data", "\0\0\xff\x7f\0\x80\xff\xff\x34\x12\0\x40"s);
  const Tensor stereo = wav_file(format_chunk(2) + data);
  cases.add("wav", {stereo}, wav());
  cases.add("wav_cut", {stereo}, wav({.desired_channels = 1, .desired_samples = 2}));
  cases.add("wav_padded", {stereo}, wav({.desired_samples = 5}));
  cases.add("wav_more_channels", {stereo}, wav({.desired_channels = 3}));
  cases.add("wav_other_chunks",
            {wav_file(chunk("JUNK", "....") + format_chunk(1, 16, "\0\0"s) + chunk("LIST", "ab") +
                      data + chunk("id3 ", "cd"))},
            wav());
  cases.add("wav_silent", {wav_file(format_chunk(1) + chunk("data", ""))}, wav());
  cases.add("wav_not", {scalar_text("OggS....")}, wav()).fails("Header mismatch");
  cases.add("wav_8_bits", {wav_file(format_chunk(1, 8) + data)}, wav()).fails("16-bit");
  cases.add("wav_no_channels", {wav_file(format_chunk(0) + data)}, wav())
      .fails("number of channels");
  cases.add("wav_no_data", {wav_file(format_chunk(1))}, wav()).fails("No data chunk");
  cases.add("wav_two_datas", {wav_file(format_chunk(1) + data + data)}, wav())
      .fails("More than one");
  cases.add("wav_truncated", {wav_file(format_chunk(1) + data.substr(0, 12))}, wav())
      .fails("too short");
  cases.add("wav_negative", {stereo}, wav({.desired_samples = -2})).fails("desired_samples");

  const auto encode = [](In x) { return ops::encode_wav(x[0], x[1]); };
  const Tensor rate = Tensor::scalar(44100);
  cases.add("encode_wav", {f32({5, 2}, -1.2, 1.2).differentiated(false), rate}, encode);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  cases.add("encode_wav_extremes",
            {Tensor::of<float>(
                 {5, 1}, {1, -1, kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()}),
             rate},
            encode);
  cases.add("encode_wav_no_rate", {f32({1, 1}), Tensor::scalar(0)}, encode).fails("sample_rate");
  cases.add("encode_wav_no_channels", {f32({1, 0}), rate}, encode).fails("num_channels");
}

}  // namespace kiln::test
