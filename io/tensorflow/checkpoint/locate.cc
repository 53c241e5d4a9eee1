#include "io/tensorflow/checkpoint/locate.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/state_file.h"

namespace kiln::io {
namespace {

// The prefixes that the suffixes of the folder's files reveal. A V1 checkpoint of one file has no
// suffix, so it is found only if it has a .meta.
std::set<Path> checkpoints_in(const Path& folder) {
  std::set<Path> named;
  for (const Path& file : list_folder(folder)) {
    Path prefix = strip_checkpoint_suffix(file);
    if (prefix != file) named.insert(std::move(prefix));
  }
  std::erase_if(named, [](const Path& prefix) { return !checkpoint_at(prefix); });
  return named;
}

// `problem` says why the state file is of no use; it is empty if there is no such file.
FoundCheckpoint take_highest_step(const Path& folder, std::string problem) {
  const std::set<Path> prefixes = checkpoints_in(folder);
  if (prefixes.empty()) return {.warning = problem};
  const auto rank = [](const Path& prefix) {
    std::error_code error;
    const Path file = is_file(prefix) ? prefix : index_path(prefix);
    return std::tuple(split_step(prefix).step, std::filesystem::last_write_time(file, error),
                      prefix);
  };
  const Path best = *std::ranges::max_element(prefixes, {}, rank);
  if (problem.empty()) {
    if (prefixes.size() == 1) return {.prefix = best};
    problem = cat(printable(folder.string()), ": there is no 'checkpoint' file to name the latest");
  }
  return {.prefix = best,
          .warning = cat(problem, ". Kiln took ", printable(best.string()), ", which ",
                         prefixes.size() == 1 ? "is the folder's only checkpoint."
                                              : "has the folder's highest step.")};
}

std::optional<Path> saved_as(const Path& prefix) {
  const std::optional<Path> found = checkpoint_at(prefix);
  return found ? found : v1_shards_of(prefix);
}

FoundCheckpoint find_in_folder(const Path& folder) {
  FoundCheckpoint latest = find_latest(folder);
  if (latest.prefix) return latest;
  FoundCheckpoint variables = find_latest(folder / "variables");
  if (variables.prefix) return variables;
  throw NotFoundError(cat(printable(folder.string()), ": the folder has no checkpoint",
                          latest.warning.empty() ? "" : "; ", latest.warning));
}

}  // namespace

FoundCheckpoint find_latest(const Path& folder) {
  const Path path = folder / kStateFileName;
  if (!is_file(path)) return take_highest_step(folder, "");
  const StateFile file = read_state_file(folder);
  if (!file.error.empty()) return take_highest_step(folder, file.error);
  const std::string where = printable(path.string());
  if (file.state.model_checkpoint_path().empty()) {
    return take_highest_step(folder, where + ": it has no model_checkpoint_path");
  }
  const std::string& listed = *file.state.model_checkpoint_path().rbegin();
  const ListedCheckpoint found = find_listed(folder, listed);
  if (found.is_exact) return {.prefix = folder / *found.prefix};
  const std::string problem =
      cat(where, ": it names ", quote(listed),
          found.leads_outside ? ", which is outside its folder" : ", which is no checkpoint there");
  if (!found.prefix) return take_highest_step(folder, problem);
  const Path prefix = folder / *found.prefix;
  return {.prefix = prefix,
          .warning = cat(problem, ". Kiln took ", printable(prefix.string()), " in its place.")};
}

FoundCheckpoint find_checkpoint(const Path& path) {
  if (is_file(current_index(path))) return {.prefix = path};
  if (is_folder(path)) return find_in_folder(path);
  if (path.filename() == kStateFileName && is_file(path)) return find_in_folder(folder_of(path));
  const Path prefix = strip_checkpoint_suffix(path);
  if (const auto found = saved_as(prefix)) return {.prefix = found};
  std::string message = cat(printable(path.string()), ": there is no such checkpoint: ",
                            printable(index_path(prefix).filename().string()), " is missing");
  const Path folder = folder_of(prefix);
  if (const auto latest = find_latest(folder).prefix) {
    message += cat("; the latest in its folder is ",
                   printable(latest->lexically_relative(folder).string()));
  }
  throw NotFoundError(message);
}

FoundCheckpoint checkpoint_beside(const Path& meta) {
  const Path prefix = strip_checkpoint_suffix(meta);
  if (prefix == meta) return {};
  if (const auto own = saved_as(prefix)) return {.prefix = own};
  FoundCheckpoint latest = find_latest(folder_of(meta));
  if (!latest.prefix) return {};
  const SteppedName name = split_step(*latest.prefix);
  return name.step >= 0 && name.series == prefix.filename().native() ? latest : FoundCheckpoint();
}

}  // namespace kiln::io
