// Lays text out for a terminal: wrapped lists and aligned columns. All text must be printable.
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

// Lines of up to 100 columns. A word or an item is never broken, so that a name can be copied or
// searched for; one that is too long overhangs.
class TextPage {
 public:
  void add_line(std::size_t indent, std::string_view line);
  // Wraps at spaces, and indents the later lines further.
  void add_paragraph(std::size_t indent, std::string_view words);
  // "lead a, b, c", with the later lines at `later_indent`. What does not fit in `max_lines` is
  // replaced by "and 7 more".
  void add_list(std::size_t indent, std::string_view lead, std::size_t later_indent,
                const std::vector<std::string>& items,
                std::size_t max_lines = std::numeric_limits<std::size_t>::max());

  const std::string& text() const { return text_; }

 private:
  void begin_line(std::size_t indent);
  void append(std::string_view text);
  bool fits(std::string_view word) const;
  // Appends a space and `word`, or if they do not fit, begins a line at `indent` with `word`.
  void append_or_wrap(std::string_view word, std::size_t indent);

  std::string text_;
  std::size_t column_ = 0;
};

// Columns that are as wide as their cells. Measure every row, then format each.
class TextTable {
 public:
  using Row = std::vector<std::string>;
  struct Column {
    bool align_right = false;
    std::size_t width = 0;
  };

  explicit TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {}

  // A very wide cell does not widen its column, and shifts only the rest of its own row.
  void measure(const Row& row);
  std::string format(const Row& row) const;
  std::size_t width(std::size_t column) const { return columns_[column].width; }

 private:
  std::vector<Column> columns_;
};

}  // namespace kiln
