#include "ops/extended/text/string_kernels.h"

#include <limits>

namespace kiln {

std::string_view StringWriter::build(RunContext& run, FunctionRef<void(StringWriter&)> write) {
  StringWriter writer;
  write(writer);
  if (writer.size_ == 0) return {};
  writer.target_ = run.keep_bytes(writer.size_).data();
  writer.size_ = 0;
  write(writer);
  return {writer.target_, writer.size_};
}

void StringWriter::repeat(std::string_view first, std::string_view second, std::int64_t count) {
  const auto each = static_cast<std::int64_t>(first.size() + second.size());
  if (target_ == nullptr || each == 0) {
    size_ += static_cast<std::size_t>(multiply_dims(each, count));
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    add(first);
    add(second);
  }
}

void check_text_splits(IndexView splits, std::int64_t count, std::int64_t values) {
  require(splits[0] == 0, "First split value must be 0, got ", splits[0]);
  for (std::int64_t i = 1; i < count; ++i) {
    require(splits[i] >= splits[i - 1] && splits[i] <= values, "Invalid split value ", splits[i],
            ", must be in [", splits[i - 1], ", ", values, "]");
  }
  require(splits[count - 1] == values, "Last split value must be data size. Expected ", values,
          ", got ", splits[count - 1]);
}

void set_text_split(RunContext& run, int output, DType dtype, std::int64_t index,
                    std::int64_t value) {
  require(dtype == DType::kInt64 || value <= std::numeric_limits<std::int32_t>::max(),
          "int32 row splits cannot count ", value, " values");
  MutableIndexView(dtype, run.output(output)).set(index, value);
}

std::string excerpt_of(std::string_view text) {
  constexpr std::size_t kLongest = 100;
  return printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace kiln
