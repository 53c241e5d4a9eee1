// EncodeBase64 and DecodeBase64, in the web-safe alphabet, which has "-" and "_" for "+" and "/".
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <algorithm>

#include "kiln/ops/strings.h"
#include "ops/common/builder.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

Kernel prepare_encode_base64(PrepareContext& context) {
  const bool pads = context.attrs().get_bool("pad");
  return map_strings(context, [pads](RunContext& run, std::string_view bytes) {
    std::string text = absl::WebSafeBase64Escape({bytes.data(), bytes.size()});
    while (pads && text.size() % 4 != 0) text += '=';
    return run.keep(text);
  });
}

// Abseil would also accept whitespace, and dots for padding, which TensorFlow refuses.
std::string_view decode_web_safe(RunContext& run, std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  require(text.size() % 4 != 1, "Base64 string length cannot be 1 modulo 4.");
  const auto is_digit = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  std::string bytes;
  require(std::ranges::all_of(text, is_digit) &&
              absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes),
          "Invalid character found in base64.");
  return run.keep(bytes);
}

}  // namespace

void register_base64_ops(OpRegistry& registry) {
  registry.add({.name = "EncodeBase64",
                .inputs = {kStringInput},
                .attrs = {"pad"},
                .defaults = {{"pad", false}},
                .infer = infer_each_string<DType::kString>,
                .prepare = prepare_encode_base64,
                .gradient = kNoGradient});
  registry.add(
      {.name = "DecodeBase64",
       .inputs = {kStringInput},
       .infer = infer_each_string<DType::kString>,
       .prepare = [](PrepareContext& context) { return map_strings(context, decode_web_safe); },
       .gradient = kNoGradient});
}

namespace ops {

Output encode_base64(const Operand& input, const EncodeBase64Options& options, Location where) {
  return add_tensor("EncodeBase64", {input}, {{"pad", options.pad}}, options.name, where);
}

Output decode_base64(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("DecodeBase64", {input}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
