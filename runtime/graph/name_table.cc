#include "runtime/graph/name_table.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <numeric>

#include "runtime/base/flat_table.h"

namespace kiln {
namespace {

constexpr std::size_t kMostSuggestions = 3;
constexpr std::size_t kLongestCompared = 256;

// Levenshtein's distance, ignoring case; anything above `most` may be reported as `most + 1`.
std::size_t edit_distance(std::string_view a, std::string_view b, std::size_t most) {
  if (std::max(a.size(), b.size()) - std::min(a.size(), b.size()) > most) return most + 1;
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const bool differ = absl::ascii_tolower(letter) != absl::ascii_tolower(b[j - 1]);
      const std::size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (differ ? 1 : 0)});
      diagonal = std::exchange(row[j], best);
    }
    if (*std::min_element(row.begin(), row.end()) > most) return most + 1;
  }
  return row.back();
}

bool is_under_a_scope(std::string_view whole, std::string_view tail) {
  return whole.size() > tail.size() && whole.ends_with(tail) &&
         whole[whole.size() - tail.size() - 1] == '/';
}

// 32 bits are enough: Abseil picks the slot with 25 of them, which is three times kMostNodes.
std::uint32_t short_hash(std::string_view name) {
  return static_cast<std::uint32_t>(absl::HashOf(name));
}

}  // namespace

const Node* NameTable::find(std::string_view name) const {
  const auto found = entries_.find(Wanted{name, short_hash(name), &nodes_});
  return found != entries_.end() ? &nodes_[found->id] : nullptr;
}

void NameTable::insert(const Node* node) {
  make_room_for_one(entries_);
  entries_.insert({node->id, short_hash(node->name)});
}

void NameTable::erase(const Node* node) { entries_.erase(Entry{node->id, short_hash(node->name)}); }

void check_name(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_.-/>").find(c) != std::string_view::npos;
  };
  if (name.empty() || !(absl::ascii_isalnum(name[0]) || name[0] == '.') ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    fail("'", printable(name),
         "' is not a valid name: use letters, digits and _ . - /, and begin with a letter, a "
         "digit or a dot");
  }
}

std::string suggest_names(std::string_view name, const std::vector<const Node*>& nodes,
                          std::string_view suffix) {
  std::vector<std::string_view> names;
  names.reserve(nodes.size());
  for (const Node* node : nodes) names.emplace_back(node->name);
  return suggest_names(name, names, suffix);
}

std::string suggest_names(std::string_view name, const std::vector<std::string_view>& names,
                          std::string_view suffix) {
  if (name.size() > kLongestCompared) return "";
  const std::size_t most = std::max<std::size_t>(2, name.size() / 3);
  std::vector<std::pair<std::size_t, std::string_view>> near;
  for (const std::string_view other : names) {
    // A forgotten or extra scope, such as "import/", is the most common slip.
    const bool scoped = is_under_a_scope(other, name) || is_under_a_scope(name, other);
    const std::size_t distance = scoped ? 1 : edit_distance(name, other, most);
    if (distance <= most) near.emplace_back(distance, other);
  }
  std::sort(near.begin(), near.end());
  near.resize(std::min(near.size(), kMostSuggestions));
  std::string text;
  for (std::size_t i = 0; i < near.size(); ++i) {
    text += i == 0 ? " Did you mean " : i + 1 == near.size() ? " or " : ", ";
    text += cat("'", printable(near[i].second), suffix, "'");
  }
  return text.empty() ? text : text + "?";
}

}  // namespace kiln
