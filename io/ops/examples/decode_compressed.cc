// DecodeCompressed: expands strings that zlib or gzip compressed.
#include "io/files/gzip.h"
#include "kiln/io/parse.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_decode_compressed(InferContext& context) {
  choice_attr(context.attrs(), "compression_type", {"", "ZLIB", "GZIP"});
  context.add_output(DType::kString, context.shape(0));
}

Kernel prepare_decode_compressed(PrepareContext& context) {
  const std::string& type = context.attrs().get_string("compression_type");
  // TensorFlow gives what there is of a stream that is cut short.
  const io::Compressed form{.is_gzip = type == "GZIP", .may_end_early = true};
  return [form, is_plain = type.empty(), count = context.shape(0).num_elements()](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      std::string_view bytes = run.input<std::string_view>(0)[i];
      if (!is_plain) {
        const std::span<char> expanded = run.keep_bytes(io::expanded_size(bytes, form));
        io::expand(bytes, form, expanded.data());
        bytes = {expanded.data(), expanded.size()};
      }
      run.output<std::string_view>(0)[i] = bytes;
    }
  };
}

}  // namespace

void register_decode_compressed_op(OpRegistry& registry) {
  registry.add({.name = "DecodeCompressed",
                .inputs = {input(DType::kString)},
                .attrs = {"compression_type"},
                .defaults = {{"compression_type", ""}},
                .infer = infer_decode_compressed,
                .prepare = prepare_decode_compressed,
                .gradient = kNoGradient});
}

namespace ops {

Output decode_compressed(const Operand& bytes, Compression compression, const OpOptions& options,
                         Location where) {
  const char* type = "";
  if (compression == Compression::kZlib) type = "ZLIB";
  if (compression == Compression::kGzip) type = "GZIP";
  return add_tensor("DecodeCompressed", {bytes}, {{"compression_type", type}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
