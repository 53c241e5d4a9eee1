#include "io/checkpoint/paths.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <tuple>

#include "io/files/file_kind.h"
#include "io/files/proto_file.h"
#include "io/proto/model.pb.h"
#include "kiln/io/saver.h"

namespace kiln::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStateFile = "checkpoint";
constexpr std::string_view kDataSuffix = ".data-#####-of-#####";

std::string five_digits(int number) {
  const std::string digits = std::to_string(number);
  return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
}

bool has_data_suffix(std::string_view name) {
  return name.size() >= kDataSuffix.size() &&
         std::ranges::equal(name.substr(name.size() - kDataSuffix.size()), kDataSuffix,
                            [](char actual, char wanted) {
                              return wanted == '#' ? actual >= '0' && actual <= '9'
                                                   : actual == wanted;
                            });
}

struct SteppedName {
  std::string_view series;
  std::int64_t step = -1;  // If the name does not end in one.
};

SteppedName split_step(std::string_view name) {
  const std::size_t dash = name.rfind('-');
  if (dash == std::string_view::npos) return {.series = name};
  std::int64_t step = 0;
  const auto [end, error] =
      std::from_chars(name.data() + dash + 1, name.data() + name.size(), step);
  if (error != std::errc() || end != name.data() + name.size()) return {.series = name};
  return {.series = name.substr(0, dash), .step = step};
}

bool in_series(std::string_view name, const Path& series) {
  const SteppedName parts = split_step(name);
  return parts.step >= 0 && parts.series == series.filename().native();
}

// A `checkpoint` file has paths from wherever it was written. Only their last part is used, so a
// moved folder works, and the file cannot point outside its folder.
std::string local_name(const std::string& path) {
  std::string name = path.substr(path.find_last_of("/\\") + 1);
  return name == "." || name == ".." || name.find('\0') != std::string::npos ? "" : name;
}

// Empty if the file is missing or unreadable, since the checkpoints may be there all the same.
tf::CheckpointState read_state(const Path& folder) {
  tf::CheckpointState state;
  if (!is_file(folder / kStateFile)) return state;
  try {
    std::string text = read_file(folder / kStateFile);
    normalize_text(text);
    // A path from Windows that was typed by hand has bare backslashes, which are not escapes.
    if (text.find("\\\\") == std::string::npos && text.find(":\\") != std::string::npos) {
      std::ranges::replace(text, '\\', '/');
    }
    parse_text(text, state);
  } catch (const Error&) {
    state.Clear();
  }
  return state;
}

std::optional<Path> highest_step(const Path& folder) {
  std::optional<Path> best;
  std::tuple<std::int64_t, fs::file_time_type, std::string> best_rank;
  for (const Path& file : list_folder(folder)) {
    const Path prefix = strip_checkpoint_suffix(file);
    if (prefix == file || !checkpoint_exists(prefix)) continue;
    std::error_code error;
    const std::string name = prefix.filename();
    const std::tuple rank(split_step(name).step, fs::last_write_time(file, error), name);
    if (!best || rank > best_rank) {
      best = prefix;
      best_rank = rank;
    }
  }
  return best;
}

void remove_checkpoint(const Path& prefix) {
  remove_file(index_path(prefix));
  remove_file(pending(index_path(prefix)));
  remove_file(meta_path(prefix));
  for (const Path& shard : existing_data_paths(prefix)) remove_file(shard);
}

}  // namespace

Path data_path(const Path& prefix, int shard, int shards) {
  return with_suffix(prefix, cat(".data-", five_digits(shard), "-of-", five_digits(shards)));
}

std::vector<Path> existing_data_paths(const Path& prefix) {
  std::vector<Path> files = list_folder(folder_of(prefix));
  std::erase_if(files, [&](const Path& file) {
    return !has_data_suffix(file.native()) ||
           strip_checkpoint_suffix(file).filename() != prefix.filename();
  });
  return files;
}

Path current_index(const Path& prefix) {
  const Path index = index_path(prefix);
  const bool interrupted = is_file(pending(index)) && !is_file(pending(data_path(prefix, 0, 1)));
  return interrupted ? pending(index) : index;
}

bool checkpoint_exists(const Path& prefix) {
  return is_file(current_index(prefix)) || is_file(prefix);
}

Path strip_checkpoint_suffix(const Path& path) {
  const std::string& name = path.native();
  if (has_data_suffix(name)) return name.substr(0, name.size() - kDataSuffix.size());
  for (const std::string_view suffix : {".index", ".meta"}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return path;
}

Path find_checkpoint(const Path& path) {
  if (is_file(current_index(path))) return path;
  if (is_folder(path) || (path.filename() == kStateFile && is_file(path))) {
    const Path folder = is_folder(path) ? path : folder_of(path);
    for (const Path& place : {folder, folder / "variables"}) {
      if (auto latest = latest_checkpoint(place)) return *latest;
    }
    throw NotFoundError(cat(printable(folder.string()), ": the folder has no checkpoint"));
  }
  Path prefix = strip_checkpoint_suffix(path);
  if (checkpoint_exists(prefix)) return prefix;
  std::string message = cat(printable(path.string()), ": there is no such checkpoint: ",
                            printable(index_path(prefix).filename().string()), " is missing");
  if (const auto latest = latest_checkpoint(folder_of(prefix))) {
    message += cat("; the latest in its folder is ", printable(latest->filename().string()));
  }
  throw NotFoundError(message);
}

std::optional<Path> checkpoint_beside(const Path& meta) {
  Path prefix = strip_checkpoint_suffix(meta);
  if (prefix == meta) return std::nullopt;
  if (checkpoint_exists(prefix)) return prefix;
  std::optional<Path> latest = latest_checkpoint(folder_of(meta));
  if (latest && !in_series(latest->filename().native(), prefix)) latest.reset();
  return latest;
}

void record_checkpoint(const Path& prefix, const Path& series, std::size_t max_to_keep) {
  const Path folder = folder_of(prefix);
  const std::string newest = prefix.filename();
  const tf::CheckpointState before = read_state(folder);
  std::vector<std::string> names;
  for (const std::string& path : before.all_model_checkpoint_paths()) {
    const std::string name = local_name(path);
    const bool listed = name == newest || std::ranges::find(names, name) != names.end();
    if (!listed && checkpoint_exists(folder / name)) names.push_back(name);
  }
  names.push_back(newest);

  const auto counts = [&](const std::string& name) {
    return prefix != series && in_series(name, series);
  };
  auto count = static_cast<std::size_t>(std::ranges::count_if(names, counts));
  tf::CheckpointState after;
  after.set_model_checkpoint_path(newest);
  std::vector<std::string> expired;
  for (const std::string& name : names) {
    if (max_to_keep != 0 && count > max_to_keep && counts(name)) {
      expired.push_back(name);
      --count;
    } else {
      after.add_all_model_checkpoint_paths(name);
    }
  }
  write_message_file(folder / kStateFile, after, /*as_text=*/true);
  for (const std::string& name : expired) remove_checkpoint(folder / name);
}

}  // namespace kiln::io

namespace kiln {

std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder) {
  const std::string name = io::local_name(io::read_state(folder).model_checkpoint_path());
  std::filesystem::path prefix = io::strip_checkpoint_suffix(folder / name);
  if (!name.empty() && io::checkpoint_exists(prefix)) return prefix;
  return io::highest_step(folder);
}

}  // namespace kiln
