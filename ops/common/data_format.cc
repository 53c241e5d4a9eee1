#include "ops/common/data_format.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "ops/common/attr_choice.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

DataFormat data_format_of(const Attrs& attrs) {
  if (!attrs.has("data_format")) return DataFormat::kNHWC;
  const std::string& name = choice_attr(attrs, "data_format", {"NHWC", "NCHW"});
  return name == "NHWC" ? DataFormat::kNHWC : DataFormat::kNCHW;
}

const char* data_format_name(DataFormat format) {
  return format == DataFormat::kNHWC ? "NHWC" : "NCHW";
}

Shape to_nhwc(const Shape& shape, DataFormat format, std::string_view what) {
  const Shape image = with_rank(shape, 4, what);
  return format == DataFormat::kNHWC ? image : Shape{image[0], image[2], image[3], image[1]};
}

Shape from_nhwc(const Shape& shape, DataFormat format) {
  return format == DataFormat::kNHWC ? shape : Shape{shape[0], shape[3], shape[1], shape[2]};
}

std::vector<std::int64_t> to_nhwc(const std::vector<std::int64_t>& values, DataFormat format,
                                  std::string_view what) {
  require(values.size() == 4 || values.size() == 8, what, " must cover 4 dimensions, but is ",
          values);
  std::vector<std::int64_t> result = values;
  if (format == DataFormat::kNCHW) {
    const auto each = static_cast<std::ptrdiff_t>(values.size() / 4);
    std::rotate(result.begin() + each, result.begin() + (2 * each), result.end());
  }
  return result;
}

}  // namespace kiln
