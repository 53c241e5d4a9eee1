// Which files make up a checkpoint.
//
// A V2 checkpoint is PREFIX.index and its data files. A V1 checkpoint is the one file PREFIX, or
// shards such as "model-00000-of-00002", whose prefix is the pattern "model-?????-of-00002".
// A series is the checkpoints whose names differ only in their step: "model-100", "model-200".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"

namespace kiln::io {

inline Path index_path(const Path& prefix) { return with_suffix(prefix, ".index"); }
Path meta_path(const Path& prefix);
Path data_path(const Path& prefix, int shard, int shards);
// The shards that are there, of any count.
std::vector<Path> existing_data_paths(const Path& prefix);

// Two files cannot be replaced atomically. So a save writes both under these pending names, and
// then renames the data, and last the index. Renaming the data commits the save. After a crash:
//
//   pending data exists          the old checkpoint is whole, and the pending files do not count
//   only a pending index exists  it describes the data in place, and the old index does not count
inline Path pending(const Path& file) { return with_suffix(file, ".pending"); }
// The index that goes with the data in place.
Path current_index(const Path& prefix);

// The files of the V1 checkpoint at `prefix`, if there is one.
std::vector<Path> v1_files(const Path& prefix);
// The prefix of the checkpoint at `path`, which is a prefix, a V1 shard or a pattern of them.
std::optional<Path> checkpoint_at(const Path& path);
// The prefix of the sharded V1 checkpoint that was saved as `path`, if there is one.
std::optional<Path> v1_shards_of(const Path& path);
// The prefix, if `path` is named as a checkpoint's .index, .meta, data file or shard; else `path`.
Path strip_checkpoint_suffix(const Path& path);

// A name such as "model-100", taken apart. This is only a guess: the number may not be a global
// step.
struct SteppedName {
  std::string series;
  std::int64_t step = -1;  // If the name does not end in one.
};
SteppedName split_step(const Path& prefix);

// Deletes a V2 checkpoint and its .meta.
void remove_checkpoint(const Path& prefix);

}  // namespace kiln::io
