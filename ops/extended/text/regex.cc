// Matching and replacing regular expressions, with RE2. The Static ops have the pattern as an
// attribute, and the others as an input.
#include <re2/re2.h>

#include <memory>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

// RE2 builds a replacement on the heap, where the session's memory limit does not see it. Its size
// is at most about the text's length times the rewrite's, so that product is bounded.
constexpr std::int64_t kLargestReplacement = std::int64_t{1} << 30;

using Regex = std::shared_ptr<const RE2>;

re2::StringPiece piece_of(std::string_view text) {
  return {text.empty() ? "" : text.data(), text.size()};
}

Regex compile_regex(std::string_view pattern) {
  auto regex = std::make_shared<const RE2>(piece_of(pattern), RE2::Quiet);
  if (!regex->ok()) {
    fail("Invalid pattern: ", excerpt_of(pattern), ", error: ", excerpt_of(regex->error()));
  }
  return regex;
}

bool has_static_pattern(const OpContext& context) { return context.input_count() == 1; }

// Null if the pattern is known only during the run.
Regex planned_regex(const PrepareContext& context) {
  if (has_static_pattern(context)) return compile_regex(context.attrs().get_string("pattern"));
  const Tensor* pattern = context.value(1);
  return pattern != nullptr ? compile_regex(pattern->item<std::string>()) : nullptr;
}

Regex regex_for_run(const Regex& planned, const RunContext& run) {
  return planned ? planned : compile_regex(*run.input<std::string_view>(1));
}

template <DType kResult>
void infer_regex(InferContext& context) {
  for (int i = 1; i < context.input_count(); ++i) {
    with_rank(context.shape(i), 0, i == 1 ? "the pattern" : "the rewrite");
  }
  context.add_output(kResult, context.shape(0));
}

Kernel prepare_full_match(PrepareContext& context) {
  return [planned = planned_regex(context),
          count = context.shape(0).num_elements()](RunContext& run) {
    const Regex regex = regex_for_run(planned, run);
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<bool>(0)[i] = RE2::FullMatch(piece_of(run.input<std::string_view>(0)[i]), *regex);
    }
  };
}

Kernel prepare_regex_replace(PrepareContext& context) {
  std::optional<std::string> static_rewrite;
  if (has_static_pattern(context)) static_rewrite = context.attrs().get_string("rewrite");
  return [planned = planned_regex(context), static_rewrite, count = context.shape(0).num_elements(),
          is_global = context.attrs().get_bool("replace_global")](RunContext& run) {
    const Regex regex = regex_for_run(planned, run);
    const std::string_view rewrite =
        static_rewrite ? std::string_view(*static_rewrite) : *run.input<std::string_view>(2);
    std::string text;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::string_view original = run.input<std::string_view>(0)[i];
      if (multiply_dims(std::ssize(original), std::ssize(rewrite)) > kLargestReplacement) {
        throw ResourceExhaustedError(cat("a rewrite of ", rewrite.size(), " bytes in a string of ",
                                         original.size(), " could make too long a result"));
      }
      text = original;
      const bool changed = is_global ? RE2::GlobalReplace(&text, *regex, piece_of(rewrite)) > 0
                                     : RE2::Replace(&text, *regex, piece_of(rewrite));
      run.output<std::string_view>(0)[i] = changed ? run.keep(text) : original;
    }
  };
}

// The operand's string, if it is a constant scalar.
std::optional<std::string> constant_text(const Operand& operand) {
  const std::optional<Tensor> value = constant_value(operand);
  if (!value || value->dtype() != DType::kString || value->shape().rank() != 0) return std::nullopt;
  return value->item<std::string>();
}

}  // namespace

void register_regex_ops(OpRegistry& registry) {
  OpDef match = {.name = "RegexFullMatch",
                 .inputs = {kStringInput, kStringInput},
                 .infer = infer_regex<DType::kBool>,
                 .prepare = prepare_full_match,
                 .gradient = kNoGradient};
  registry.add(match);
  match.name = "StaticRegexFullMatch";
  match.inputs = {kStringInput};
  match.attrs = {"pattern"};
  registry.add(match);

  OpDef replace = {.name = "RegexReplace",
                   .inputs = {kStringInput, kStringInput, kStringInput},
                   .attrs = {"replace_global"},
                   .defaults = {{"replace_global", true}},
                   .infer = infer_regex<DType::kString>,
                   .prepare = prepare_regex_replace,
                   .gradient = kNoGradient};
  registry.add(replace);
  replace.name = "StaticRegexReplace";
  replace.inputs = {kStringInput};
  replace.attrs = {"pattern", "rewrite", "replace_global"};
  registry.add(replace);
}

namespace ops {

Output regex_full_match(const Operand& input, const Operand& pattern, const OpOptions& options,
                        Location where) {
  if (const std::optional<std::string> text = constant_text(pattern)) {
    return add_tensor("StaticRegexFullMatch", {input}, {{"pattern", *text}}, options.name, where);
  }
  return add_tensor("RegexFullMatch", {input, pattern}, {}, options.name, where);
}

Output regex_replace(const Operand& input, const Operand& pattern, const Operand& rewrite,
                     const RegexReplaceOptions& options, Location where) {
  Attrs attrs = {{"replace_global", options.replace_global}};
  const std::optional<std::string> pattern_text = constant_text(pattern);
  const std::optional<std::string> rewrite_text = constant_text(rewrite);
  if (pattern_text && rewrite_text) {
    attrs.set("pattern", *pattern_text).set("rewrite", *rewrite_text);
    return add_tensor("StaticRegexReplace", {input}, attrs, options.name, where);
  }
  return add_tensor("RegexReplace", {input, pattern, rewrite}, attrs, options.name, where);
}

}  // namespace ops
}  // namespace kiln
