// Which files make up a checkpoint, and finding one from what a user passes.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "io/files/file.h"

namespace kiln::io {

inline Path index_path(const Path& prefix) { return with_suffix(prefix, ".index"); }
inline Path meta_path(const Path& prefix) { return with_suffix(prefix, ".meta"); }
Path data_path(const Path& prefix, int shard, int shards);
// The shards that are there, of any count.
std::vector<Path> existing_data_paths(const Path& prefix);

// No one step can replace two files. So a save writes both under pending names, the data first, and
// then renames them, the data first. That rename is the moment of change: a pending index without
// pending data belongs to the data in place, and counts before the index in place.
inline Path pending(const Path& file) { return with_suffix(file, ".pending"); }
// The index that goes with the data in place.
Path current_index(const Path& prefix);

// Whether a V2 or V1 checkpoint has this prefix.
bool checkpoint_exists(const Path& prefix);
// The prefix, if `path` is named as a checkpoint's .index, .meta or data file is; else `path`.
Path strip_checkpoint_suffix(const Path& path);
// The prefix that a prefix, a file or a folder stands for. Throws NotFoundError.
Path find_checkpoint(const Path& path);
// The checkpoint of a .meta file: the one with its name, or else the latest if that adds a step.
std::optional<Path> checkpoint_beside(const Path& meta);

// Makes `prefix` the latest in its folder's `checkpoint` file, and deletes the oldest of those that
// are `series` with a step, beyond `max_to_keep`.
void record_checkpoint(const Path& prefix, const Path& series, std::size_t max_to_keep);

}  // namespace kiln::io
