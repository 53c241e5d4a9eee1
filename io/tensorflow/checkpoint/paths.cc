#include "io/tensorflow/checkpoint/paths.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace kiln::io {
namespace {

// In these, '#' stands for any digit.
constexpr std::string_view kDataSuffix = ".data-#####-of-#####";
constexpr std::string_view kShardSuffix = "-#####-of-#####";
constexpr std::string_view kPatternSuffix = "-\?\?\?\?\?-of-#####";
constexpr std::size_t kShardDigits = 5;

std::string five_digits(int number) {
  const std::string digits = std::to_string(number);
  return std::string(kShardDigits - std::min(digits.size(), kShardDigits), '0') + digits;
}

bool has_suffix(std::string_view name, std::string_view suffix) {
  return name.size() >= suffix.size() &&
         std::ranges::equal(
             name.substr(name.size() - suffix.size()), suffix, [](char actual, char wanted) {
               return wanted == '#' ? actual >= '0' && actual <= '9' : actual == wanted;
             });
}

bool is_v1_shard(const Path& file) {
  return has_suffix(file.native(), kShardSuffix) && !has_suffix(file.native(), kDataSuffix);
}

Path pattern_of_shard(const Path& shard) {
  std::string name = shard;
  return name.replace(name.size() - kShardSuffix.size() + 1, kShardDigits, kShardDigits, '?');
}

std::string without_pattern(const Path& prefix) {
  const std::string& name = prefix.native();
  return name.substr(0,
                     name.size() - (has_suffix(name, kPatternSuffix) ? kPatternSuffix.size() : 0));
}

// The prefix of the one sharded V1 checkpoint beside `path` that has a shard which `matches`.
template <class Matches>
std::optional<Path> only_sharded_v1(const Path& path, const Matches& matches) {
  std::set<Path> patterns;
  for (const Path& file : list_folder(folder_of(path))) {
    const Path name = file.filename();
    if (is_v1_shard(name) && matches(name)) patterns.insert(pattern_of_shard(name));
  }
  if (patterns.size() != 1) return std::nullopt;
  return path.parent_path() / *patterns.begin();
}

}  // namespace

Path meta_path(const Path& prefix) { return with_suffix(without_pattern(prefix), ".meta"); }

Path data_path(const Path& prefix, int shard, int shards) {
  return with_suffix(prefix, cat(".data-", five_digits(shard), "-of-", five_digits(shards)));
}

std::vector<Path> existing_data_paths(const Path& prefix) {
  std::vector<Path> files = list_folder(folder_of(prefix));
  std::erase_if(files, [&](const Path& file) {
    return !has_suffix(file.native(), kDataSuffix) ||
           strip_checkpoint_suffix(file).filename() != prefix.filename();
  });
  return files;
}

Path current_index(const Path& prefix) {
  const Path index = index_path(prefix);
  const bool interrupted = is_file(pending(index)) && !is_file(pending(data_path(prefix, 0, 1)));
  return interrupted ? pending(index) : index;
}

std::vector<Path> v1_files(const Path& prefix) {
  if (is_file(prefix)) return {prefix};
  if (!has_suffix(prefix.native(), kPatternSuffix)) return {};
  std::vector<Path> files = list_folder(folder_of(prefix));
  std::erase_if(files, [&](const Path& file) {
    return !is_v1_shard(file) || pattern_of_shard(file.filename()) != prefix.filename();
  });
  return files;
}

std::optional<Path> checkpoint_at(const Path& path) {
  if (is_file(current_index(path))) return path;
  if (is_file(path)) return is_v1_shard(path) ? pattern_of_shard(path) : path;
  const Path pattern = path.filename();
  if (pattern.native().find_first_of("?*[") == std::string::npos) return std::nullopt;
  return only_sharded_v1(path, [&](const Path& shard) {
    // The first test is for a name with brackets of its own.
    return pattern_of_shard(shard) == pattern || ::fnmatch(pattern.c_str(), shard.c_str(), 0) == 0;
  });
}

std::optional<Path> v1_shards_of(const Path& path) {
  return only_sharded_v1(path, [&](const Path& shard) {
    return without_pattern(pattern_of_shard(shard)) == path.filename().native();
  });
}

Path strip_checkpoint_suffix(const Path& path) {
  const std::string& name = path.native();
  if (has_suffix(name, kDataSuffix)) return name.substr(0, name.size() - kDataSuffix.size());
  for (const std::string_view suffix : {".index", ".meta"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return is_v1_shard(path) ? pattern_of_shard(path) : path;
}

SteppedName split_step(const Path& prefix) {
  const std::string name = without_pattern(prefix.filename());
  const std::size_t dash = name.rfind('-');
  if (dash == std::string::npos) return {.series = name};
  std::int64_t step = 0;
  const auto [end, error] =
      std::from_chars(name.data() + dash + 1, name.data() + name.size(), step);
  if (error != std::errc() || end != name.data() + name.size()) return {.series = name};
  return {.series = name.substr(0, dash), .step = step};
}

void remove_checkpoint(const Path& prefix) {
  remove_file(index_path(prefix));
  remove_file(pending(index_path(prefix)));
  remove_file(meta_path(prefix));
  for (const Path& shard : existing_data_paths(prefix)) remove_file(shard);
}

}  // namespace kiln::io
