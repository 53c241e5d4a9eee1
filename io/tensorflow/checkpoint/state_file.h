// A folder's state file, named "checkpoint": the list of its checkpoints, and which is the latest.
//
// It often names paths on the machine that wrote it. If it says "/home/ann/run/model-200" and the
// folder has moved, the last parts of that path are tried in the folder: "run/model-200",
// "model-200". The file is untrusted, so nothing here leads out of the folder.
#pragma once

#include <optional>
#include <string>

#include "io/files/file.h"
#include "io/tensorflow/format/model.pb.h"

namespace kiln::io {

inline constexpr std::string_view kStateFileName = "checkpoint";

struct StateFile {
  tf::CheckpointState state{};  // Empty if the file is missing or unreadable.
  std::string error{};          // Why it is unreadable, after its path.
};

StateFile read_state_file(const Path& folder);

struct ListedCheckpoint {
  std::optional<Path> prefix{};  // Relative to the folder.
  bool is_exact = false;         // Whether TensorFlow would take the same one.
  bool leads_outside = false;    // Whether the listed path does.
};

// The checkpoint in `folder` that a path from its state file stands for. If the path names none,
// the folder may have moved, so the path's last parts are tried.
ListedCheckpoint find_listed(const Path& folder, const std::string& listed);

// Makes `prefix` the latest in its folder, and deletes the oldest checkpoint of its series if that
// has become too long. The caller holds the folder's lock. Returns a warning, or nothing.
std::string record_checkpoint(const Path& prefix, const std::optional<tf::StepRecord>& step);

}  // namespace kiln::io
