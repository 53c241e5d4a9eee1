// AsString and StringToNumber: numbers to text and back. Neither depends on the locale.
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "kiln/ops/strings.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/text/any_element.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

constexpr std::int64_t kWidestNumber = 1'000'000;
constexpr DTypeSet kParsedNumbers = DTypeSet::of({DType::kFloat32, DType::kFloat64, DType::kInt32,
                                                  DType::kInt64, DType::kUInt32, DType::kUInt64});

// AsString's attributes, as a conversion of printf: "%08.3f".
std::string printf_conversion(const Attrs& attrs, DType dtype) {
  const std::int64_t width = attrs.get_int("width");
  const std::int64_t precision = attrs.get_int("precision");
  const bool scientific = attrs.get_bool("scientific");
  const bool shortest = attrs.get_bool("shortest");
  const std::string& flag = choice_attr(attrs, "fill", {"", " ", "+", "-", "0", "#"});
  require(!scientific || !shortest, "Cannot select both scientific and shortest notation");
  require(std::max(width, precision) <= kWidestNumber, "width and precision must be at most ",
          kWidestNumber, ", but are ", width, " and ", precision);
  const char* letter = "f";
  if (scientific) letter = "e";
  if (shortest) letter = "g";
  if (dtype == DType::kString) {
    if (width <= 0) return "%s";
    letter = "s";
  } else if (!is_floating(dtype) && !is_complex(dtype)) {
    require(!scientific && !shortest, "scientific and shortest format not supported for datatype ",
            dtype);
    require(precision < 0, "precision not supported for datatype ", dtype);
    letter = dtypes_in(DTypeCategory::kUnsigned).contains(dtype) ? "u" : "d";
  }
  return cat("%", flag, width > 0 ? cat(width) : "", precision >= 0 ? cat(".", precision) : "",
             letter);
}

struct ElementFormatter {
  void append(absl::FormatArg value) const {
    if (!absl::FormatUntyped(&text, absl::UntypedFormatSpec(conversion), {value})) {
      throw InternalError(cat("cannot format with ", conversion));
    }
  }
  void operator()(bool value) const { text += value ? "true" : "false"; }
  void operator()(std::complex<double> value) const {
    text += '(';
    (*this)(value.real());
    text += ',';
    (*this)(value.imag());
    text += ')';
  }
  void operator()(std::string_view value) const {
    append(absl::FormatArg(absl::string_view(value.data(), value.size())));
  }
  template <class Number>
  void operator()(Number value) const {
    append(absl::FormatArg(value));
  }

  const std::string& conversion;
  std::string& text;
};

void infer_as_string(InferContext& context) {
  printf_conversion(context.attrs(), context.dtype(0));
  context.add_output(DType::kString, context.shape(0));
}

Kernel prepare_as_string(PrepareContext& context) {
  return [conversion = printf_conversion(context.attrs(), context.dtype(0)),
          dtype = context.dtype(0), count = context.shape(0).num_elements()](RunContext& run) {
    std::string text;
    for (std::int64_t i = 0; i < count; ++i) {
      text.clear();
      std::visit(ElementFormatter{conversion, text}, any_element(dtype, run.input(0), i));
      run.output<std::string_view>(0)[i] = run.keep(text);
    }
  };
}

Attrs as_string_attrs(const ops::AsStringOptions& options) {
  return {{"precision", options.precision},
          {"scientific", options.scientific},
          {"shortest", options.shortest},
          {"width", options.width},
          {"fill", options.fill}};
}

template <class T>
T parse_number(std::string_view text) {
  const absl::string_view digits(text.data(), text.size());
  T number = 0;
  bool is_number = false;
  if constexpr (std::is_integral_v<T>) {
    is_number = absl::SimpleAtoi(digits, &number);
  } else if constexpr (std::is_same_v<T, float>) {
    is_number = absl::SimpleAtof(digits, &number);
  } else {
    is_number = absl::SimpleAtod(digits, &number);
  }
  if (!is_number) fail("StringToNumberOp could not correctly convert string: ", excerpt_of(text));
  return number;
}

void infer_string_to_number(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("out_type");
  require_dtype(dtype, kParsedNumbers);
  context.add_output(dtype, context.shape(0));
}

Kernel prepare_string_to_number(PrepareContext& context) {
  return dispatch<kParsedNumbers>(context.output_dtype(0), [&]<class T>() {
    return map_strings(
        context, [](RunContext& /*run*/, std::string_view text) { return parse_number<T>(text); });
  });
}

}  // namespace

void register_number_text_ops(OpRegistry& registry) {
  registry.add({.name = "AsString",
                .inputs = {input("T", kAllNumbers | kBools | kComplexes | kStrings)},
                .attrs = {"precision", "scientific", "shortest", "width", "fill"},
                .defaults = as_string_attrs({}),
                .infer = infer_as_string,
                .prepare = prepare_as_string,
                .gradient = kNoGradient});
  registry.add({.name = "StringToNumber",
                .inputs = {kStringInput},
                .attrs = {"out_type"},
                .defaults = {{"out_type", DType::kFloat32}},
                .infer = infer_string_to_number,
                .prepare = prepare_string_to_number,
                .gradient = kNoGradient});
}

namespace ops {

Output as_string(const Operand& input, const AsStringOptions& options, Location where) {
  return add_tensor("AsString", {input}, as_string_attrs(options), options.name, where);
}

Output string_to_number(const Operand& input, const StringToNumberOptions& options,
                        Location where) {
  return add_tensor("StringToNumber", {input}, {{"out_type", options.out_type}}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
