// Writes the few SVG elements that Kiln's pictures need. Coordinates are pixels from the top left.
// A `style` is SVG attributes, written as they are. All other text is escaped, whatever its bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct SvgBox {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  double right() const { return x + width; }
  double bottom() const { return y + height; }
  double center_x() const { return x + width / 2; }
  double center_y() const { return y + height / 2; }
};

class SvgCanvas {
 public:
  static constexpr double kFontSize = 12;  // Unless a style sets another.
  static constexpr double kLineHeight = 16;
  // Centred text that lets the pointer through to the tooltip of the rectangle beneath it.
  static constexpr std::string_view kLabelStyle = R"(text-anchor="middle" pointer-events="none")";

  // An estimate, since the viewer picks the font. `text` must be printable.
  static double text_width(std::string_view text);
  // `printable(name)`, shortened to fit in `width`: "net/conv1/Conv2D" becomes ".../conv1/Conv2D",
  // "Conv2D", and at last "Conv...". Empty if not even that fits.
  static std::string fitted_name(std::string_view name, double width);
  // An attribute to append to a style, which turns the element clockwise about a point.
  static std::string rotation(int degrees, double x, double y);

  // The lines of `tooltip` are separated by '\n'.
  void rect(const SvgBox& box, std::string_view style, std::string_view tooltip = "");
  void line(double x1, double y1, double x2, double y2, std::string_view style);
  void path(std::string_view outline, std::string_view style);
  // `y` is the middle of the line's height.
  void text(double x, double y, std::string_view words, std::string_view style = "");
  // Centres `name` in `box`, above as many of `details` as fit. In a tall, narrow box the name is
  // turned on its side. A box that is too small gets no label.
  void label(const SvgBox& box, std::string_view name, const std::vector<std::string>& details);
  // Writes `name` along the bottom of `box`, unless that would cover an earlier label or footnote.
  void footnote(const SvgBox& box, std::string_view name, std::string_view style);
  // One shape that covers all `boxes`, to within a few pixels. They lie in `area` and are at least
  // a pixel each way. The shape's size in the file depends on `area`, not on their number.
  void silhouette(const SvgBox& area, const std::vector<SvgBox>& boxes, std::string_view style);

  // The whole file. Its background is opaque, so it looks the same on a white and a dark page.
  std::string document(double width, double height, std::string_view title) const;

 private:
  std::string elements_;
  std::vector<SvgBox> labels_;  // Where labels and footnotes are.
};

}  // namespace kiln
