#include "io/tensorflow/checkpoint/state_file.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "io/files/text_encoding.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/table.h"
#include "io/tensorflow/format/proto_file.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

// Whether a string starts as "C:\runs" does. Such a path was typed by hand, and its backslashes
// are not escapes. After a drive, TensorFlow writes two of them.
bool has_bare_windows_path(std::string_view text) {
  const std::size_t colon = text.find(":\\");
  return colon != std::string_view::npos && colon >= 2 &&
         (text[colon - 2] == '"' || text[colon - 2] == '\'') &&
         text.find("\\\\") == std::string_view::npos;
}

bool stays_inside(const Path& relative) {
  return !relative.empty() && relative.is_relative() && *relative.begin() != "..";
}

// Where TensorFlow looks for `listed`, relative to `folder`; nothing if that is outside it.
std::optional<Path> relative_place(const Path& folder, const Path& listed) {
  Path place = listed.lexically_normal();
  if (stays_inside(place)) return place;
  std::error_code error;
  const Path home = std::filesystem::canonical(folder / ".", error);
  if (error) return std::nullopt;
  const Path parent = std::filesystem::weakly_canonical((home / place).parent_path(), error);
  place = (parent.lexically_relative(home) / place.filename()).lexically_normal();
  return !error && stays_inside(place) ? std::optional(place) : std::nullopt;
}

// Where `listed` may be if its folder has moved, the likeliest first: what follows the folder's
// own name, and then each run of the path's last parts, from the longest.
std::vector<Path> places_after_a_move(const Path& folder, const std::string& listed) {
  constexpr std::size_t kDeepest = 8;
  const std::vector<std::string> parts =
      absl::StrSplit(listed, absl::ByAnyChar("/\\"), absl::SkipEmpty());
  std::error_code error;
  const Path own_name = std::filesystem::canonical(folder / ".", error).filename();
  std::vector<Path> places;
  std::optional<Path> after_own_name;
  Path tail;
  for (auto part = parts.rbegin(); part != parts.rend() && places.size() < kDeepest; ++part) {
    if (*part == ".." || *part == ".") break;
    if (!tail.empty() && !after_own_name && *part == own_name.native()) after_own_name = tail;
    tail = tail.empty() ? Path(*part) : *part / tail;
    places.push_back(strip_checkpoint_suffix(tail));
  }
  if (after_own_name) places.push_back(strip_checkpoint_suffix(*after_own_name));
  std::ranges::reverse(places);
  return places;
}

std::optional<Path> checkpoint_inside(const Path& folder, const Path& place) {
  // With a suffix added, "." or ".." would name an ordinary file, but no checkpoint has such a
  // prefix.
  if (!place.has_filename() || place.filename() == "." || place.filename() == "..") return {};
  const std::optional<Path> prefix = checkpoint_at(folder / place);
  if (!prefix) return std::nullopt;
  return place.parent_path() / prefix->filename();
}

struct ListEntry {
  std::string path;
  double timestamp = 0;
};

// The entries that are still of use, other than `newest`. Those in the folder become relative.
std::vector<ListEntry> earlier_entries(const Path& folder, const tf::CheckpointState& state,
                                       const std::string& newest) {
  const auto& timestamps = state.all_model_checkpoint_timestamps();
  HashSet<std::string> seen = {newest};
  std::vector<ListEntry> entries;
  for (int i = 0; i < state.all_model_checkpoint_paths_size(); ++i) {
    const std::string& listed = state.all_model_checkpoint_paths(i);
    const ListedCheckpoint found = find_listed(folder, listed);
    if (!found.prefix && !found.leads_outside) continue;
    const std::string path = found.prefix ? found.prefix->native() : listed;
    if (seen.insert(path).second) {
      entries.push_back({path, i < timestamps.size() ? timestamps[i] : 0});
    }
  }
  return entries;
}

std::optional<tf::StepRecord> read_step_record(const Path& prefix) {
  tf::BundleHeaderProto header;
  try {
    parse_binary(Table(current_index(prefix)).find("").value_or(""), header);
  } catch (const Error&) {
    return std::nullopt;  // What cannot be read is not known to be ours, so it is kept.
  }
  return header.has_kiln_step() ? std::optional(header.kiln_step()) : std::nullopt;
}

// Whether the save that `newest` describes may delete the checkpoint `name`. That one must have
// been saved under this name, with a step, by a save that did not ask to keep more.
bool may_expire(const Path& folder, const std::string& name, const tf::StepRecord& newest) {
  if (!name.starts_with(newest.series() + "-") || Path(name).has_parent_path()) return false;
  const std::optional<tf::StepRecord> own = read_step_record(folder / name);
  return own && own->series() == newest.series() && name == cat(own->series(), "-", own->step()) &&
         own->max_to_keep() != 0 && own->max_to_keep() <= newest.max_to_keep();
}

// Takes out the oldest entry of the series, if one more checkpoint would be too many.
std::optional<std::string> take_expired(const Path& folder, std::vector<ListEntry>& entries,
                                        const tf::StepRecord& newest) {
  if (newest.max_to_keep() == 0 || entries.size() < newest.max_to_keep()) return std::nullopt;
  std::vector<std::ptrdiff_t> series;
  for (std::ptrdiff_t i = 0; i < std::ssize(entries); ++i) {
    if (may_expire(folder, entries[i].path, newest)) series.push_back(i);
  }
  if (series.size() < newest.max_to_keep()) return std::nullopt;
  std::string oldest = entries[series.front()].path;
  entries.erase(entries.begin() + series.front());
  return oldest;
}

double seconds_since_epoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

StateFile read_state_file(const Path& folder) {
  const Path path = folder / kStateFileName;
  StateFile file;
  if (!is_file(path)) return file;
  try {
    about_file(path, [&] {
      std::string text = read_file(path);
      normalize_text(text);
      if (has_bare_windows_path(text)) std::ranges::replace(text, '\\', '/');
      parse_text(text, file.state);
    });
  } catch (const Error& error) {
    return {.error = error.what()};
  }
  return file;
}

ListedCheckpoint find_listed(const Path& folder, const std::string& listed) {
  if (listed.empty() || listed.find('\0') != std::string::npos) return {};
  const std::optional<Path> place = relative_place(folder, listed);
  if (place) {
    // A listed "model.index" is a mistake for "model", which the search below corrects.
    const Path stripped = strip_checkpoint_suffix(*place);
    const bool names_a_file = stripped != *place && checkpoint_inside(folder, stripped) &&
                              !is_file(index_path(folder / *place));
    const auto prefix = names_a_file ? std::nullopt : checkpoint_inside(folder, *place);
    if (prefix) return {.prefix = prefix, .is_exact = true};
  }
  ListedCheckpoint found{.leads_outside = !place};
  for (const Path& moved : places_after_a_move(folder, listed)) {
    found.prefix = checkpoint_inside(folder, moved);
    if (found.prefix) break;
  }
  return found;
}

std::string record_checkpoint(const Path& prefix, const std::optional<tf::StepRecord>& step) {
  const Path folder = folder_of(prefix);
  const std::string newest = prefix.filename();
  const StateFile before = read_state_file(folder);
  std::vector<ListEntry> entries = earlier_entries(folder, before.state, newest);
  const std::optional<std::string> expired =
      step ? take_expired(folder, entries, *step) : std::nullopt;
  entries.push_back({newest, seconds_since_epoch()});

  // A CheckpointManager decides from the timestamps what it may delete. It needs one for each
  // path, or none at all.
  const bool has_timestamps = !before.state.all_model_checkpoint_timestamps().empty();
  tf::CheckpointState after;
  after.add_model_checkpoint_path(newest);
  for (const auto& [path, timestamp] : entries) {
    after.add_all_model_checkpoint_paths(path);
    if (has_timestamps) after.add_all_model_checkpoint_timestamps(timestamp);
  }
  *after.mutable_last_preserved_timestamp() = before.state.last_preserved_timestamp();
  write_message_file(folder / kStateFileName, after, /*as_text=*/true);
  if (expired) remove_checkpoint(folder / *expired);
  if (before.error.empty()) return {};
  return cat(before.error, ". It now lists only ", quote(newest), "; no checkpoint was deleted.");
}

}  // namespace kiln::io
