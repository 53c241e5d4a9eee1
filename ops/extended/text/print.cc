// StringFormat, Print and PrintV2: tensors as text, in TensorFlow's two styles.
//
// Told to show two elements of 0..5, StringFormat gives "[0 1 ... 4 5]", and Print "[0 1...]".
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <vector>

#include "kiln/ops/strings.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/text/any_element.h"
#include "ops/extended/text/string_kernels.h"

namespace kiln {
namespace {

// The text is built on the heap, where the session's memory limit does not see it.
constexpr std::size_t kLongestPrint = std::size_t{1} << 28;

// A float gets few digits if they read back as the same number, and else as many as it has.
struct ElementText {
  std::string operator()(bool value) const { return value ? "1" : "0"; }
  std::string operator()(std::int64_t value) const { return std::to_string(value); }
  std::string operator()(std::uint64_t value) const { return std::to_string(value); }
  std::string operator()(float value) const {
    const std::string text = absl::StrFormat("%.6g", value);
    float read = 0;
    return absl::SimpleAtof(text, &read) && read == value ? text : absl::StrFormat("%.9g", value);
  }
  std::string operator()(double value) const {
    const std::string text = absl::StrFormat("%.15g", value);
    double read = 0;
    return absl::SimpleAtod(text, &read) && read == value ? text : absl::StrFormat("%.17g", value);
  }
  std::string operator()(std::complex<double> /*value*/) const { return "?"; }  // As TensorFlow.
  std::string operator()(std::string_view value) const {
    return quote + absl::Utf8SafeCEscape({value.data(), value.size()}) + quote;
  }

  const char* quote;
};

// Appends one input of a kernel to `text`. The recursion is as deep as the rank.
class TensorPrinter {
 public:
  TensorPrinter(const TensorInfo& info, const std::byte* elements, std::string& text)
      : dtype_(info.dtype), shape_(info.shape), elements_(elements), text_(text) {}

  // Shows `edge` items at both ends of each axis, or all if it is negative.
  void print_edges(std::int64_t edge, int axis = 0, std::int64_t first = 0) {
    if (axis == shape_.rank()) return add_element(first, "\"");
    const std::int64_t size = shape_[axis];
    const int inner_axes = shape_.rank() - axis - 1;
    const std::string gap =
        inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
    const std::int64_t count = shape_.num_elements();
    const std::int64_t shown = edge < 0 ? count : std::min(edge, count);
    add("[");
    for (std::int64_t i = 0; i < size; ++i) {
      if (i == shown && size - shown > shown) {
        add(gap + "...");
        i = size - shown - 1;
        continue;
      }
      if (i > 0) add(gap);
      print_edges(edge, axis + 1, (first * size) + i);
    }
    add("]");
  }

  // Shows the first `most` elements, or all if it is negative.
  void print_first(std::int64_t most) {
    const std::int64_t count = shape_.num_elements();
    limit_ = most < 0 ? count : std::min(most, count);
    if (shape_.rank() > 0) {
      print_rows(0);
    } else if (limit_ > 0) {
      add_element(0, "");
    }
    if (limit_ < count) add("...");
  }

 private:
  void print_rows(int axis) {
    const bool is_innermost = axis + 1 == shape_.rank();
    for (std::int64_t i = 0; i < shape_[axis]; ++i) {
      if (next_ == limit_) return add(is_innermost && axis > 0 ? "..." : "");
      if (is_innermost) {
        if (i > 0) add(" ");
        add_element(next_++, "");
      } else {
        add("[");
        print_rows(axis + 1);
        add("]");
      }
    }
  }

  void add_element(std::int64_t index, const char* quote) {
    add(std::visit(ElementText{quote}, any_element(dtype_, elements_, index)));
  }
  void add(std::string_view part) {
    if (text_.size() + part.size() > kLongestPrint) {
      throw ResourceExhaustedError(cat("the text would be longer than ", kLongestPrint, " bytes"));
    }
    text_ += part;
  }

  DType dtype_;
  Shape shape_;
  const std::byte* elements_;
  std::string& text_;
  std::int64_t next_ = 0;
  std::int64_t limit_ = 0;
};

std::vector<TensorInfo> printed_inputs(const OpContext& context) {
  std::vector<TensorInfo> inputs(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    inputs[i] = {.dtype = context.dtype(i), .shape = context.shape(i)};
  }
  return inputs;
}

// The text before, between and after the placeholders. An empty one is found between all bytes.
std::vector<std::string> template_parts(const Attrs& attrs) {
  const std::string& text = attrs.get_string("template");
  const std::string& placeholder = attrs.get_string("placeholder");
  std::vector<std::string> parts;
  for (std::size_t begin = 0;;) {
    const std::size_t end = placeholder.empty() ? begin + 1 : text.find(placeholder, begin);
    parts.push_back(text.substr(begin, end - begin));
    if (end >= text.size()) return parts;
    begin = end + placeholder.size();
  }
}

void infer_string_format(InferContext& context) {
  const std::int64_t placeholders = std::ssize(template_parts(context.attrs())) - 1;
  require(placeholders == context.input_count(),
          "num placeholders in template and num inputs must match: ", placeholders, " vs. ",
          context.input_count());
  context.add_output(DType::kString, {});
}

Kernel prepare_string_format(PrepareContext& context) {
  return [parts = template_parts(context.attrs()), inputs = printed_inputs(context),
          edge = context.attrs().get_int("summarize")](RunContext& run) {
    std::string text = parts[0];
    for (int i = 0; i < std::ssize(inputs); ++i) {
      TensorPrinter(inputs[i], run.input(i), text).print_edges(edge);
      text += parts[i + 1];
    }
    *run.output<std::string_view>(0) = run.keep(text);
  };
}

// One call of fwrite, so that lines from several threads do not mix.
void write_to_stream(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

Kernel prepare_print(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  return [inputs = printed_inputs(context), bytes = byte_size(context.dtype(0), context.shape(0)),
          message = attrs.get_string("message"), most = attrs.get_int("summarize"),
          times = attrs.get_int("first_n"),
          calls = std::make_shared<std::atomic<std::int64_t>>(0)](RunContext& run) {
    std::memcpy(run.output(0), run.input(0), bytes);
    if (times >= 0 && calls->fetch_add(1) >= times) return;
    std::string text = message;
    for (int i = 1; i < std::ssize(inputs); ++i) {
      text += '[';
      TensorPrinter(inputs[i], run.input(i), text).print_first(most);
      text += ']';
    }
    write_to_stream(stderr, text + '\n');
  };
}

// TensorFlow also takes "file://" and a path, but a model must not be able to write a file.
std::FILE* stream_of(const Attrs& attrs) {
  const std::string& name = choice_attr(
      attrs, "output_stream", {"stdout", "stderr", "log(info)", "log(warning)", "log(error)"});
  return name == "stdout" ? stdout : stderr;
}

void infer_print_v2(InferContext& context) {
  stream_of(context.attrs());
  with_rank(context.shape(0), 0, "the input");
}

Kernel prepare_print_v2(PrepareContext& context) {
  return [stream = stream_of(context.attrs()),
          end = context.attrs().get_string("end")](RunContext& run) {
    write_to_stream(stream, std::string(*run.input<std::string_view>(0)) + end);
  };
}

}  // namespace

void register_print_ops(OpRegistry& registry) {
  registry.add({.name = "StringFormat",
                .inputs = {mixed_list("T", kStorable)},
                .attrs = {"template", "placeholder", "summarize"},
                .defaults = {{"template", "%s"}, {"placeholder", "%s"}, {"summarize", 3}},
                .infer = infer_string_format,
                .prepare = prepare_string_format,
                .gradient = kNoGradient});
  registry.add({.name = "Print",
                .inputs = {input("T", kByteCopyable), mixed_list("U", kStorable)},
                .attrs = {"message", "first_n", "summarize"},
                .defaults = {{"message", ""}, {"first_n", -1}, {"summarize", 3}},
                .traits = {.stateful = true, .acts_outside = true},
                .infer = [](InferContext& c) { c.add_output(c.dtype(0), c.shape(0)); },
                .prepare = prepare_print,
                .gradient = kPassGradientThrough});
  registry.add({.name = "PrintV2",
                .inputs = {kStringInput},
                .attrs = {"output_stream", "end"},
                .defaults = {{"output_stream", "stderr"}, {"end", "\n"}},
                .traits = {.stateful = true, .acts_outside = true},
                .infer = infer_print_v2,
                .prepare = prepare_print_v2,
                .gradient = kNoGradient});
}

namespace ops {

Output string_format(const std::string& format, const OperandList& inputs,
                     const StringFormatOptions& options, Location where) {
  return add_tensor("StringFormat", inputs,
                    {{"template", format},
                     {"placeholder", options.placeholder},
                     {"summarize", options.summarize}},
                    options.name, where);
}

Operation print(const Operand& text, const PrintOptions& options, Location where) {
  return add_op("PrintV2", {text}, {{"output_stream", options.output_stream}, {"end", options.end}},
                options.name, where);
}

}  // namespace ops
}  // namespace kiln
