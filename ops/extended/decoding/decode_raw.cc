// DecodeRaw and DecodePaddedRaw: the bytes of strings, taken as numbers.
#include <algorithm>
#include <bit>
#include <string_view>

#include "kiln/ops/decoding.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// How the bytes of strings become elements.
struct RawLayout {
  DType dtype = DType::kInvalid;
  std::int64_t reversed_bytes = 1;  // Each run of this many bytes is reversed.
  std::int64_t strings = 0;
};

DType raw_dtype(const OpContext& context) {
  const DType dtype = context.attrs().get_dtype("out_type");
  require_dtype(dtype, kByteCopyable.without(DType::kString));
  context.attrs().get_bool("little_endian");  // Throws if it is not a bool.
  return dtype;
}

RawLayout raw_layout(const OpContext& context) {
  RawLayout layout{.dtype = raw_dtype(context), .strings = context.shape(0).num_elements()};
  if (context.attrs().get_bool("little_endian") != (std::endian::native == std::endian::little)) {
    const int parts = kComplexes.contains(layout.dtype) ? 2 : 1;
    layout.reversed_bytes = static_cast<std::int64_t>(size_of(layout.dtype)) / parts;
  }
  return layout;
}

std::int64_t elements_in(std::int64_t bytes, DType dtype, std::string_view what) {
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  require(bytes % size == 0, what, bytes, " that is not a multiple of ", size, ", the size of ",
          dtype);
  return bytes / size;
}

// Cuts each string to `length` bytes, or pads it with zeros.
void copy_raw(const RawLayout& layout, std::int64_t length, RunContext& run) {
  char* const begin = run.output<char>(0);
  char* end = begin;
  for (std::int64_t i = 0; i < layout.strings; ++i, end += length) {
    const std::size_t copied = run.input<std::string_view>(0)[i].copy(end, length);
    std::fill(end + copied, end + length, '\0');
  }
  if (layout.reversed_bytes > 1) {
    for (char* number = begin; number != end; number += layout.reversed_bytes) {
      std::reverse(number, number + layout.reversed_bytes);
    }
  }
  // Any byte but 0 means true, and a C++ bool may only hold 1.
  if (layout.dtype == DType::kBool)
    std::replace_if(begin, end, [](char byte) { return byte != 0; }, 1);
}

void infer_decode_raw(InferContext& context) {
  context.add_output(raw_dtype(context), concat_shapes(context.shape(0), {kAny}));
}

Kernel prepare_decode_raw(PrepareContext& context) {
  return [layout = raw_layout(context), shape = context.shape(0)](RunContext& run) {
    const auto* strings = run.input<std::string_view>(0);
    const std::int64_t length = layout.strings > 0 ? std::ssize(strings[0]) : 0;
    for (std::int64_t i = 0; i < layout.strings; ++i) {
      require(std::ssize(strings[i]) == length,
              "DecodeRaw requires input strings to all be the same size, but element ", i,
              " has size ", strings[i].size(), " != ", length);
    }
    const std::int64_t width = elements_in(length, layout.dtype, "Input to DecodeRaw has length ");
    run.allocate_output(0, concat_shapes(shape, {width}));
    copy_raw(layout, length, run);
  };
}

void infer_decode_padded_raw(InferContext& context) {
  const DType dtype = raw_dtype(context);
  with_rank(context.shape(1), 0, "fixed_length");
  std::int64_t width = kAny;
  if (const std::optional<std::int64_t> length = context.int_scalar(1)) {
    require(*length > 0, "fixed_length (", *length, ") must be greater than zero");
    width = elements_in(*length, dtype, "fixed_length has a value ");
  }
  context.add_output(dtype, concat_shapes(context.shape(0), {width}));
}

Kernel prepare_decode_padded_raw(PrepareContext& context) {
  return [layout = raw_layout(context), length = *context.int_scalar(1)](RunContext& run) {
    copy_raw(layout, length, run);
  };
}

}  // namespace

void register_decode_raw_ops(OpRegistry& registry) {
  registry.add({.name = "DecodeRaw",
                .inputs = {input(DType::kString)},
                .attrs = {"out_type", "little_endian"},
                .defaults = {{"little_endian", true}},
                .infer = infer_decode_raw,
                .prepare = prepare_decode_raw,
                .gradient = kNoGradient});
  registry.add({.name = "DecodePaddedRaw",
                .inputs = {input(DType::kString), input(DType::kInt32).at_plan_time()},
                .attrs = {"out_type", "little_endian"},
                .defaults = {{"little_endian", true}},
                .infer = infer_decode_padded_raw,
                .prepare = prepare_decode_padded_raw,
                .gradient = kNoGradient});
}

namespace ops {

Output decode_raw(const Operand& input_bytes, DType out_type, const DecodeRawOptions& options,
                  Location where) {
  const Attrs attrs = {{"out_type", out_type}, {"little_endian", options.little_endian}};
  if (!options.fixed_length.has_value()) {
    return add_tensor("DecodeRaw", {input_bytes}, attrs, options.name, where);
  }
  return add_tensor("DecodePaddedRaw", {input_bytes, options.fixed_length}, attrs, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
