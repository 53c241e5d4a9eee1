// UnicodeDecode, UnicodeEncode and UnicodeTranscode: between encoded strings and code points. The
// code points of a batch of strings are a ragged tensor, with a row for each string.
#include "kiln/ops/strings.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/text/encodings.h"

namespace kiln {
namespace {

// What becomes of a character that is malformed or unwanted.
struct ErrorPolicy {
  explicit ErrorPolicy(const Attrs& attrs) {
    const std::string& errors = choice_attr(attrs, "errors", {"strict", "replace", "ignore"});
    is_strict = errors == "strict";
    ignores = errors == "ignore";
    const std::int64_t code = attrs.get_int("replacement_char");
    require(code >= 0 && code <= kLastCodePoint,
            "replacement_char out of unicode codepoint range: ", code);
    replacement = static_cast<std::int32_t>(code);
    replaces_controls =
        attrs.has("replace_control_characters") && attrs.get_bool("replace_control_characters");
  }

  // Decodes `text`, and leaves out or replaces such characters.
  void decode(const TextDecoder& decoder, std::string_view text, TextDecoder::Visit visit) const {
    decoder.decode(text, [&](std::int32_t code, std::size_t offset) {
      if (code != kMalformed && !(replaces_controls && code < ' ')) return visit(code, offset);
      require(!is_strict || (code != kMalformed && !refuses_controls),
              "Invalid formatting on input string, at byte ", offset);
      if (!ignores) visit(replacement, offset);
    });
  }

  bool is_strict = false;
  bool ignores = false;
  bool replaces_controls = false;
  bool refuses_controls = false;  // Whether a control character to be replaced counts as an error.
  std::int32_t replacement = 0;
};

std::size_t output_unit_bytes(const Attrs& attrs) {
  const std::string& name =
      choice_attr(attrs, "output_encoding", {"UTF-8", "UTF-16-BE", "UTF-32-BE"});
  if (name == "UTF-8") return 1;
  return name == "UTF-16-BE" ? 2 : 4;
}

void check_decoding(const Attrs& attrs) {
  const ErrorPolicy policy(attrs);
  const TextDecoder decoder(attrs.get_string("input_encoding"));
}

void infer_unicode_decode(InferContext& context) {
  check_decoding(context.attrs());
  const DType splits = context.attrs().get_dtype("Tsplits");
  require_dtype(splits, kIndices);
  context.add_output(splits, {add_dims(context.shape(0).num_elements(), 1)});
  context.add_output(DType::kInt32, {kAny});
  if (context.op().name == "UnicodeDecodeWithOffsets") context.add_output(DType::kInt64, {kAny});
}

// Decodes every string twice: to count its characters, and then to store them.
Kernel prepare_unicode_decode(PrepareContext& context) {
  return [policy = ErrorPolicy(context.attrs()), rows = context.shape(0).num_elements(),
          encoding = context.attrs().get_string("input_encoding"), dtype = context.output_dtype(0),
          has_offsets = context.output_count() > 2](RunContext& run) {
    const TextDecoder decoder(encoding);
    const auto* texts = run.input<std::string_view>(0);
    std::int64_t count = 0;
    set_text_split(run, 0, dtype, 0, 0);
    for (std::int64_t row = 0; row < rows; ++row) {
      policy.decode(decoder, texts[row], [&](std::int32_t, std::size_t) { ++count; });
      set_text_split(run, 0, dtype, row + 1, count);
    }
    auto* codes = run.allocate_output<std::int32_t>(1, {count});
    auto* offsets = has_offsets ? run.allocate_output<std::int64_t>(2, {count}) : nullptr;
    for (std::int64_t row = 0; row < rows; ++row) {
      policy.decode(decoder, texts[row], [&](std::int32_t code, std::size_t offset) {
        *codes++ = code;
        if (has_offsets) *offsets++ = static_cast<std::int64_t>(offset);
      });
    }
  };
}

void infer_unicode_transcode(InferContext& context) {
  check_decoding(context.attrs());
  output_unit_bytes(context.attrs());
  context.add_output(DType::kString, context.shape(0));
}

Kernel prepare_unicode_transcode(PrepareContext& context) {
  ErrorPolicy policy(context.attrs());
  policy.refuses_controls = true;
  return [policy, count = context.shape(0).num_elements(),
          encoding = context.attrs().get_string("input_encoding"),
          unit_bytes = output_unit_bytes(context.attrs())](RunContext& run) {
    const TextDecoder decoder(encoding);
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<std::string_view>(0)[i] = StringWriter::build(run, [&](StringWriter& writer) {
        policy.decode(decoder, run.input<std::string_view>(0)[i],
                      [&](std::int32_t code, std::size_t /*offset*/) {
                        write_code_point(code, unit_bytes, writer);
                      });
      });
    }
  };
}

void infer_unicode_encode(InferContext& context) {
  const ErrorPolicy checked(context.attrs());
  output_unit_bytes(context.attrs());
  with_rank(context.shape(0), 1, "input_values");
  const std::int64_t splits = with_rank(context.shape(1), 1, "input_splits")[0];
  require(splits != 0, "input_splits must not be empty");
  context.add_output(DType::kString, {splits == kAny ? kAny : splits - 1});
}

// Under "ignore", only what is no code point at all is left out.
void encode_checked(std::int32_t code, const ErrorPolicy& policy, std::size_t unit_bytes,
                    StringWriter& writer) {
  const bool is_in_range = code >= 0 && code <= kLastCodePoint;
  const bool is_noncharacter = (code >= 0xFDD0 && code <= 0xFDEF) || (code & 0xFFFE) == 0xFFFE;
  if (!is_in_range || is_noncharacter || is_surrogate(code)) {
    require(!policy.is_strict, "Code point is out of range for Unicode, or a noncharacter: ", code);
    if (policy.ignores && !is_in_range) return;
    if (!policy.ignores) code = policy.replacement;
  }
  write_code_point(code, unit_bytes, writer);
}

Kernel prepare_unicode_encode(PrepareContext& context) {
  return [policy = ErrorPolicy(context.attrs()), unit_bytes = output_unit_bytes(context.attrs()),
          count = context.shape(0)[0], rows = context.output_shape(0)[0],
          dtype = context.dtype(1)](RunContext& run) {
    const IndexView splits(dtype, run.input(1));
    check_text_splits(splits, rows + 1, count);
    for (std::int64_t row = 0; row < rows; ++row) {
      run.output<std::string_view>(0)[row] = StringWriter::build(run, [&](StringWriter& writer) {
        for (std::int64_t i = splits[row]; i < splits[row + 1]; ++i) {
          encode_checked(run.input<std::int32_t>(0)[i], policy, unit_bytes, writer);
        }
      });
    }
  };
}

Attrs error_attrs(ops::UnicodeErrors errors, std::int32_t replacement) {
  const char* name = errors == ops::UnicodeErrors::kStrict ? "strict" : "replace";
  if (errors == ops::UnicodeErrors::kIgnore) name = "ignore";
  return {{"errors", name}, {"replacement_char", replacement}};
}

Attrs decoding_attrs(const ops::UnicodeDecodeOptions& options) {
  return error_attrs(options.errors, options.replacement_char)
      .set("replace_control_characters", options.replace_control_characters);
}

Operation add_unicode_decode(std::string_view type, const Operand& input,
                             const std::string& encoding, const ops::UnicodeDecodeOptions& options,
                             Location where) {
  return add_op(type, {input}, decoding_attrs(options).set("input_encoding", encoding),
                options.name, where);
}

}  // namespace

void register_unicode_ops(OpRegistry& registry) {
  for (const char* name : {"UnicodeDecode", "UnicodeDecodeWithOffsets"}) {
    registry.add({.name = name,
                  .inputs = {kStringInput},
                  .attrs = {"input_encoding", "errors", "replacement_char",
                            "replace_control_characters", "Tsplits"},
                  .defaults = decoding_attrs({}).set("Tsplits", DType::kInt64),
                  .infer = infer_unicode_decode,
                  .prepare = prepare_unicode_decode,
                  .gradient = kNoGradient});
  }
  registry.add({.name = "UnicodeTranscode",
                .inputs = {kStringInput},
                .attrs = {"input_encoding", "output_encoding", "errors", "replacement_char",
                          "replace_control_characters"},
                .defaults = decoding_attrs({}),
                .infer = infer_unicode_transcode,
                .prepare = prepare_unicode_transcode,
                .gradient = kNoGradient});
  registry.add({.name = "UnicodeEncode",
                .inputs = {input(DType::kInt32), input("Tsplits", kIndices)},
                .attrs = {"output_encoding", "errors", "replacement_char"},
                .defaults = error_attrs(ops::UnicodeErrors::kReplace, kReplacementCharacter),
                .infer = infer_unicode_encode,
                .prepare = prepare_unicode_encode,
                .gradient = kNoGradient});
}

namespace ops {

RaggedTensor unicode_decode(const Operand& input, const std::string& input_encoding,
                            const UnicodeDecodeOptions& options, Location where) {
  const Operation node = add_unicode_decode("UnicodeDecode", input, input_encoding, options, where);
  return {node.output(1), {node.output(0)}};
}

CodePointsWithOffsets unicode_decode_with_offsets(const Operand& input,
                                                  const std::string& input_encoding,
                                                  const UnicodeDecodeOptions& options,
                                                  Location where) {
  const Operation node =
      add_unicode_decode("UnicodeDecodeWithOffsets", input, input_encoding, options, where);
  return {{node.output(1), {node.output(0)}}, {node.output(2), {node.output(0)}}};
}

Output unicode_transcode(const Operand& input, const std::string& input_encoding,
                         const std::string& output_encoding, const UnicodeDecodeOptions& options,
                         Location where) {
  Attrs attrs = decoding_attrs(options);
  attrs.set("input_encoding", input_encoding).set("output_encoding", output_encoding);
  return add_tensor("UnicodeTranscode", {input}, attrs, options.name, where);
}

Output unicode_encode(const RaggedTensor& input, const std::string& output_encoding,
                      const UnicodeEncodeOptions& options, Location where) {
  check_call("unicode_encode", where, [&] {
    require(input.nested_row_splits.size() == 1, "the input must have one ragged dimension");
  });
  return add_tensor(
      "UnicodeEncode", {input.flat_values, input.nested_row_splits[0]},
      error_attrs(options.errors, options.replacement_char).set("output_encoding", output_encoding),
      options.name, where);
}

}  // namespace ops
}  // namespace kiln
