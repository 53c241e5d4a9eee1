#include "runtime/session/text_page.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/session/explanation_wording.h"

namespace kiln {
namespace {

constexpr std::size_t kPageColumns = 100;
constexpr std::size_t kWidestTableColumn = 28;
constexpr std::size_t kTableGap = 2;

}  // namespace

void TextPage::begin_line(std::size_t indent) {
  text_.append(indent, ' ');
  column_ = indent;
}

void TextPage::append(std::string_view text) {
  text_ += text;
  column_ += count_characters(text);
}

bool TextPage::fits(std::string_view word) const {
  return column_ + 1 + count_characters(word) <= kPageColumns;
}

void TextPage::append_or_wrap(std::string_view word, std::size_t indent) {
  // A new line is no use if it would begin no further left.
  if (fits(word) || column_ < indent) {
    append(" ");
  } else {
    text_ += '\n';
    begin_line(indent);
  }
  append(word);
}

void TextPage::add_line(std::size_t indent, std::string_view line) {
  if (!line.empty()) text_.append(indent, ' ').append(line);
  text_ += '\n';
}

void TextPage::add_paragraph(std::size_t indent, std::string_view words) {
  begin_line(indent);
  for (bool is_first = true; !words.empty(); is_first = false) {
    const std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(word.size() + 1, words.size()));
    if (is_first) {
      append(word);
    } else {
      append_or_wrap(word, indent + 2);
    }
  }
  text_ += '\n';
}

void TextPage::add_list(std::size_t indent, std::string_view lead, std::size_t later_indent,
                        const std::vector<std::string>& items, std::size_t max_lines) {
  begin_line(indent);
  append(lead);
  std::size_t lines = 1;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::size_t after = items.size() - i - 1;
    const std::string item = cat(items[i], after > 0 ? "," : "");
    // The last line keeps room to say how many items it leaves out.
    if (lines == max_lines && !fits(after > 0 ? cat(item, " and ", after, " more") : item)) {
      append_or_wrap(cat("and ", after + 1, " more"), later_indent);
      break;
    }
    if (!fits(item)) ++lines;
    append_or_wrap(item, later_indent);
  }
  text_ += '\n';
}

void TextTable::measure(const Row& row) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::size_t width = count_characters(row[i]);
    if (width <= kWidestTableColumn) columns_[i].width = std::max(columns_[i].width, width);
  }
}

std::string TextTable::format(const Row& row) const {
  std::string line;
  std::size_t used = 0;          // The columns of `line`.
  std::size_t column_begin = 0;  // Where the cell's column begins, unless the row has shifted.
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const auto [align_right, width] = columns_[i];
    if (const std::size_t length = count_characters(row[i]); length > 0) {
      const std::size_t aligned =
          column_begin + (align_right ? width - std::min(width, length) : 0);
      const std::size_t begin = std::max(aligned, used > 0 ? used + kTableGap : 0);
      line.append(begin - used, ' ').append(row[i]);
      used = begin + length;
    }
    column_begin += width + kTableGap;
  }
  return line;
}

}  // namespace kiln
