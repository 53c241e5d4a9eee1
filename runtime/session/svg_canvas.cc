#include "runtime/session/svg_canvas.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/session/explanation_wording.h"

namespace kiln {
namespace {

constexpr double kLabelPadding = 6;

std::string xml_text(std::string_view text) {
  // U+FFFE and U+FFFF are valid UTF-8, but XML forbids them.
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kEscapes = {{
      {"&", "&amp;"},
      {"<", "&lt;"},
      {">", "&gt;"},
      {"\xef\xbf\xbe", R"(\xef\xbf\xbe)"},
      {"\xef\xbf\xbf", R"(\xef\xbf\xbf)"},
  }};
  const std::string valid = printable(text);
  std::string result;
  for (std::string_view rest = valid; !rest.empty();) {
    const auto escape = std::find_if(kEscapes.begin(), kEscapes.end(), [&](const auto& entry) {
      return rest.starts_with(entry.first);
    });
    const bool is_plain = escape == kEscapes.end();
    result += is_plain ? rest.substr(0, 1) : escape->second;
    rest.remove_prefix(is_plain ? 1 : escape->first.size());
  }
  return result;
}

std::string svg_attribute(std::string_view name, double value) {
  return cat(" ", name, "=\"", with_one_decimal(value), "\"");
}

}  // namespace

double SvgCanvas::text_width(std::string_view text) {
  constexpr std::string_view kNarrow = " ,.:;/[]()'fijlrtI";
  constexpr std::string_view kWide = "mwMW";
  double ems = 0;
  for (const char byte : text) {
    if (kNarrow.find(byte) != std::string_view::npos) {
      ems += 0.37;
    } else if (kWide.find(byte) != std::string_view::npos) {
      ems += 0.95;
    } else if (static_cast<unsigned char>(byte) >= 0x80) {
      ems += 0.35;  // An accented letter has two bytes, and a full-width character three.
    } else {
      ems += byte >= 'A' && byte <= 'Z' ? 0.72 : 0.62;
    }
  }
  return ems * kFontSize;
}

std::string SvgCanvas::fitted_name(std::string_view name, double width) {
  constexpr std::size_t kMostCharacters = 100;
  constexpr std::size_t kFewestCharacters = 4;
  std::string text = abbreviated_name(name, kMostCharacters);
  if (text_width(text) <= width) return text;
  for (std::size_t slash = 0; (slash = text.find('/')) != std::string::npos;) {
    text.erase(0, slash + 1);
    if (text_width(".../" + text) <= width) return ".../" + text;
  }
  if (text_width(text) <= width) return text;
  while (count_characters(text) > kFewestCharacters) {
    // One character at a time, however many bytes it has.
    const std::size_t characters = count_characters(text);
    while (count_characters(text) == characters) text.pop_back();
    if (text_width(text + "...") <= width) return text + "...";
  }
  return "";
}

std::string SvgCanvas::rotation(int degrees, double x, double y) {
  return cat(" transform=\"rotate(", degrees, " ", with_one_decimal(x), " ", with_one_decimal(y),
             ")\"");
}

void SvgCanvas::rect(const SvgBox& box, std::string_view style, std::string_view tooltip) {
  elements_ += cat("<rect ", style, svg_attribute("x", box.x), svg_attribute("y", box.y),
                   svg_attribute("width", box.width), svg_attribute("height", box.height));
  if (tooltip.empty()) {
    elements_ += "/>\n";
    return;
  }
  elements_ += "><title>";
  for (std::size_t end = 0; (end = tooltip.find('\n')) != std::string_view::npos;) {
    elements_ += xml_text(tooltip.substr(0, end)) + '\n';
    tooltip.remove_prefix(end + 1);
  }
  elements_ += xml_text(tooltip) + "</title></rect>\n";
}

void SvgCanvas::line(double x1, double y1, double x2, double y2, std::string_view style) {
  elements_ += cat("<line ", style, svg_attribute("x1", x1), svg_attribute("y1", y1),
                   svg_attribute("x2", x2), svg_attribute("y2", y2), "/>\n");
}

void SvgCanvas::path(std::string_view outline, std::string_view style) {
  elements_ += cat("<path ", style, " d=\"", outline, "\"/>\n");
}

void SvgCanvas::text(double x, double y, std::string_view words, std::string_view style) {
  if (words.empty()) return;
  // Not every viewer knows dominant-baseline, so the baseline is set by hand.
  elements_ += cat("<text", style.empty() ? "" : " ", style, svg_attribute("x", x),
                   svg_attribute("y", y + 0.35 * kFontSize), ">", xml_text(words), "</text>\n");
}

void SvgCanvas::label(const SvgBox& box, std::string_view name,
                      const std::vector<std::string>& details) {
  constexpr std::size_t kEnoughOfAName = 14;  // With this much, level text is the easier to read.
  if (std::min(box.width, box.height) < kFontSize + 1) return;
  const std::string across = fitted_name(name, box.width - kLabelPadding);
  const std::string upwards = fitted_name(name, box.height - kLabelPadding);
  if (upwards.size() > across.size() && across.size() < kEnoughOfAName) {
    text(box.center_x(), box.center_y(), upwards,
         cat(kLabelStyle, rotation(-90, box.center_x(), box.center_y())));
    labels_.push_back(box);
    return;
  }
  if (across.empty() && !name.empty()) return;
  std::vector<std::string_view> lines;
  if (!across.empty()) lines.emplace_back(across);
  for (const std::string& detail : details) {
    if (static_cast<double>(lines.size() + 1) * kLineHeight <= box.height &&
        text_width(detail) <= box.width - kLabelPadding) {
      lines.emplace_back(detail);
    }
  }
  double y = box.center_y() - (static_cast<double>(lines.size()) - 1) * kLineHeight / 2;
  for (const std::string_view words : lines) {
    text(box.center_x(), y, words, kLabelStyle);
    labels_.push_back({box.x, y - kLineHeight / 2, box.width, kLineHeight});
    y += kLineHeight;
  }
}

void SvgCanvas::footnote(const SvgBox& box, std::string_view name, std::string_view style) {
  const SvgBox place = {box.x, box.bottom() - kLineHeight, box.width, kLineHeight};
  const auto overlaps = [&](const SvgBox& other) {
    return other.x < place.right() && place.x < other.right() && other.y < place.bottom() &&
           place.y < other.bottom();
  };
  if (box.height < kLineHeight || std::any_of(labels_.begin(), labels_.end(), overlaps)) return;
  text(place.center_x(), place.center_y(), fitted_name(name, box.width - kLabelPadding),
       cat(kLabelStyle, " ", style));
  labels_.push_back(place);
}

// Marks the cells of a coarse grid that any box touches, and outlines each row's runs of them.
void SvgCanvas::silhouette(const SvgBox& area, const std::vector<SvgBox>& boxes,
                           std::string_view style) {
  constexpr std::size_t kCell = 4;
  const auto cell = [](double pixels) {
    return static_cast<std::size_t>(std::max(pixels, 0.0)) / kCell;
  };
  const std::size_t width = cell(area.width);
  // For each row and column, the end of the longest run that begins there.
  std::vector<std::vector<std::size_t>> ends(cell(area.height), std::vector<std::size_t>(width));
  for (const SvgBox& box : boxes) {
    const std::size_t left = std::min(cell(box.x - area.x), width - 1);
    const std::size_t right = std::clamp(cell(box.right() - area.x - 1) + 1, left + 1, width);
    const std::size_t top = cell(box.y - area.y);
    const std::size_t bottom = std::max(cell(box.bottom() - area.y - 1), top) + 1;
    for (std::size_t row = top; row < std::min(bottom, ends.size()); ++row) {
      ends[row][left] = std::max(ends[row][left], right);
    }
  }
  std::string outline;
  for (std::size_t row = 0; row < ends.size(); ++row) {
    for (std::size_t begin = 0; begin < width; ++begin) {
      std::size_t end = ends[row][begin];
      if (end == 0) continue;
      for (std::size_t x = begin; x <= end && x < width; ++x) end = std::max(end, ends[row][x]);
      const std::size_t length = (end - begin) * kCell;
      outline +=
          cat("M", begin * kCell, " ", row * kCell, "h", length, "v", kCell, "h-", length, "z");
      begin = end;
    }
  }
  path(outline, cat(style, " transform=\"translate(", with_one_decimal(area.x), " ",
                    with_one_decimal(area.y), ")\""));
}

std::string SvgCanvas::document(double width, double height, std::string_view title) const {
  return cat(R"(<svg xmlns="http://www.w3.org/2000/svg" role="img")", svg_attribute("width", width),
             svg_attribute("height", height), R"( viewBox="0 0 )", with_one_decimal(width), " ",
             with_one_decimal(height), R"(" font-family="Helvetica, Arial, sans-serif")",
             svg_attribute("font-size", kFontSize), R"( fill="#1f2933">)", "\n<title>",
             xml_text(title), "</title>\n",
             R"(<rect width="100%" height="100%" rx="8" fill="#ffffff"/>)", "\n", elements_,
             "</svg>\n");
}

}  // namespace kiln
