// Each result is compared with the bytes of TensorFlow's message.
#include <cmath>
#include <string>

#include "kiln/io/import.h"
#include "kiln/io/summaries.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

Tensor text(std::string_view value) { return Tensor::scalar(value); }

Output scalars(In x) { return ops::scalar_summary(x[0], x[1]); }
Output histogram(In x) { return ops::histogram_summary(x[0], x[1]); }
Output whole_tensor(In x) { return ops::tensor_summary(x[0], x[1], x[2]); }
Output merged(In x) { return ops::merge_summary(x.all()); }

Builder images(const ops::ImageSummaryOptions& options = {}) {
  return [=](In x) { return ops::image_summary(x[0], x[1], options); };
}
Builder audio(const ops::AudioSummaryOptions& options = {}) {
  return [=](In x) { return ops::audio_summary(x[0], x[1], x[2], options); };
}

// A Summary with the scalar 0 under a tag of one letter.
std::string scalar_message(char tag) {
  return std::string("\n\b\n\1") + tag + "\x15" + std::string(4, '\0');
}

}  // namespace

KILN_OP_CASES(cases) {
  cases.add("scalar", {text("loss"), f32({})}, &scalars).allocates();
  cases.add("scalars", {strings({"a", "b"}), ints({0, -7})}, &scalars).allocates();
  cases.add("too_many_scalars", {text("a"), f32({2})}, &scalars).fails("not the same shape");

  cases.add("histogram", {text("w"), f32({3, 5})}, &histogram).allocates();
  cases.add("histogram_with_ties", {text("w"), ints({0, 1, 1, -3})}, &histogram).allocates();
  cases.add("empty_histogram", {text("w"), f32({0})}, &histogram).allocates();
  cases.add("histogram_of_extremes", {text("w"), floats({-1e30F, 1e-13F, 1e30F})}, &histogram)
      .allocates();
  cases.add("histogram_of_nan", {text("w"), floats({1, NAN})}, &histogram).fails("Nan in summary");
  cases.add("histogram_of_infinity", {text("w"), floats({INFINITY})}, &histogram).fails("Infinity");

  cases.add("images", {text("x"), u8({4, 2, 3, 3})}, images()).allocates();
  cases.add("one_image", {text("x"), f32({2, 3, 2, 1})}, images({.max_images = 1})).allocates();
  cases.add("positive_image", {text("x"), f64({1, 2, 2, 4}, 0, 9)}, images()).allocates();
  cases.add("half_image", {text("x"), uniform(DType::kFloat16, {1, 4, 4, 3}, -3, 3)}, images())
      .allocates();
  cases
      .add("bad_pixel", {text("x"), Tensor::of<float>({1, 1, 2, 3}, {1, 2, 3, -9, NAN, 9})},
           images({.bad_color = {1, 2, 3}}))
      .allocates();
  cases.add("bad_color_too_short", {text("x"), f32({1, 1, 1, 3})}, images({.bad_color = {1}}))
      .fails("bad_color");
  cases.add("two_channels", {text("x"), f32({1, 2, 2, 2})}, images()).fails("1, 3, or 4");

  const Tensor rate = Tensor::scalar(8000.5F);
  cases.add("audio", {text("a"), f32({2, 5, 2}), rate}, audio()).allocates();
  cases.add("one_clip", {text("a"), f32({2, 5}), rate}, audio({.max_outputs = 1})).allocates();
  cases.add("no_rate", {text("a"), f32({1, 5}), Tensor::scalar(0.0F)}, audio())
      .fails("sample_rate");
  cases
      .add("first_audio", {text("a"), f32({3, 4})},
           [](In x) {
             return add_tensor("AudioSummary", x.all(),
                               {{"sample_rate", 44100.0F}, {"max_outputs", 2}});
           })
      .same_as([](In x) { return ops::audio_summary(x[0], x[1], 44100.0F, {.max_outputs = 2}); })
      .allocates();

  cases.add("tensor", {text("t"), i32({2, 2}), text("")}, &whole_tensor).allocates();
  cases.add("text", {text("t"), strings({"one", ""}), text("\n\6\n\4text")}, &whole_tensor)
      .allocates();
  cases.add("bad_metadata", {text("t"), f32({}), text("junk")}, &whole_tensor).fails("metadata");
  // Only a file has this op, since its result holds the node's name.
  cases
      .add("first_tensor", {f32({2})},
           [](In x) {
             const Output value = ops::identity(x[0], {.name = "value"});
             x.end_setup();
             const std::string_view piece =
                 "node { name: 'old' op: 'TensorSummary' input: 'value' }";
             extend_graph(value.graph(), std::as_bytes(std::span(piece)));
             return value.graph().get_tensor_by_name("old:0");
           })
      .allocates();

  const std::string a = scalar_message('a');
  const std::string b = scalar_message('b');
  const std::string c = scalar_message('c');
  cases.add("merge", {text(b), strings({c, "", a})}, &merged).allocates();
  cases.add("merge_twice", {text(a), strings({b, a})}, &merged).fails("Duplicate tag a");
  cases.add("merge_junk", {text("junk")}, &merged).fails("Could not parse");
}

}  // namespace kiln::test
