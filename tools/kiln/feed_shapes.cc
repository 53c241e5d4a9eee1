#include "feed_shapes.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <cstdint>
#include <iostream>
#include <vector>

#include "kiln/error.h"
#include "kiln/needs.h"
#include "kiln/text.h"

namespace kiln::cli {
namespace {

Shape with_batch_of_one(Shape shape) {
  if (shape.rank() > 0 && shape[0] == kAny) shape.set(0, 1);
  return shape;
}

// "--shape x:0=N,N,N,3", with an N for each size that the user must choose.
std::string shape_flag(const Output& tensor, const Shape& shape) {
  std::string sizes = shape.has_rank() ? "" : "N,N,...";
  for (const std::int64_t size : shape) {
    sizes += (sizes.empty() ? "" : ",") + (size == kAny ? "N" : std::to_string(size));
  }
  return "--shape " + printable(tensor.name()) + "=" + sizes;
}

std::string describe_input(const Output& tensor) {
  return "'" + printable(tensor.name()) + "' has the shape " + tensor.shape().to_string();
}

}  // namespace

std::optional<Shape> parse_shape(const std::string& text) {
  Shape shape;
  if (text.empty()) return shape;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    std::int64_t size = 0;
    if (!absl::SimpleAtoi(part, &size) || size < 0 || shape.rank() == kMaxRank) return std::nullopt;
    shape.push_back(size);
  }
  return shape;
}

void feed_shape(StepSpec& spec, const Output& tensor, const Shape& shape) {
  if (!tensor.shape().is_compatible_with(shape)) {
    throw InvalidArgumentError(shape_flag(tensor, shape) +
                               " does not fit: " + describe_input(tensor));
  }
  spec.feeds.push_back(tensor);
  spec.feed_shapes.push_back(shape);
}

std::vector<Output> find_unfed_inputs(StepSpec spec) {
  std::vector<Output> inputs = feeds_past_missing_ops(spec);
  spec.feeds.insert(spec.feeds.end(), inputs.begin(), inputs.end());
  for (const Operation& node : needed_operations(spec)) {
    const bool is_placeholder = node.type() == "Placeholder" || node.type() == "PlaceholderV2";
    if (is_placeholder && node.runnable() && node.depth() == 0) inputs.push_back(node.output(0));
  }
  return inputs;
}

void feed_remaining_inputs(StepSpec& spec) {
  std::string notes;
  std::string errors;
  for (const Output& input : find_unfed_inputs(spec)) {
    const Shape shape = with_batch_of_one(input.shape());
    if (!shape.is_fully_defined()) {
      errors += "\n  " + describe_input(input) + ": give " + shape_flag(input, input.shape());
    } else if (shape != input.shape()) {
      notes += "kiln: " + describe_input(input) + "; planning for a batch of 1, as with " +
               shape_flag(input, shape) + "\n";
    }
    feed_shape(spec, input, shape);
  }
  if (!errors.empty()) {
    throw InvalidArgumentError("a plan needs every size of its inputs." + errors);
  }
  std::cerr << notes;
}

}  // namespace kiln::cli
