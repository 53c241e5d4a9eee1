/// \file
/// Checkpoints, in TensorFlow's formats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/io/npy.h"
#include "kiln/session.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of a Saver.
struct SaverOptions {
  /// The variables to save and restore under their own names. If this and `keyed_variables` are
  /// both empty, the graph's global variables; of those, the ones from a TensorFlow 2 SavedModel
  /// and the parts of a partitioned variable keep the keys that TensorFlow gives them. Only then
  /// does the saver also take the graph's mutable look-up tables.
  std::vector<Variable> variables{};
  /// Variables to save and restore under other keys.
  std::map<std::string, Variable> keyed_variables{};
};

/// The options of Saver::save().
struct SaveOptions {
  std::optional<std::int64_t> global_step{};  ///< If set, "-STEP" is appended to the prefix.
  /// How many checkpoints to keep, among those that Kiln saved under this prefix with a global
  /// step. 0 keeps all. A save deletes at most one, the oldest, and never one that was saved with
  /// 0 or with a higher number than its own.
  std::size_t max_to_keep = 5;
  bool write_meta_graph = true;  ///< Whether to write PREFIX.meta.
  /// Whether to update the folder's `checkpoint` file. If false, nothing is deleted either.
  bool write_state = true;
};

/// Saves a session's variables, mutable tables and random streams, and restores them. It adds no
/// node, so it works on a finalized graph. A Saver is a cheap, immutable value that any thread may
/// use; like other handles, it does not keep its graph alive.
class Saver {
 public:
  /// A saver of variables that `graph` has now.
  explicit Saver(const Graph& graph, const SaverOptions& options = {});
  /// The same saver. Moving copies too, so a Saver is never empty.
  Saver(const Saver& other) = default;
  /// Refers to the same saver as `other`.
  Saver& operator=(const Saver& other) = default;
  ~Saver() = default;

  /// Writes PREFIX.index, PREFIX.data-00000-of-00001 and PREFIX.meta, making the folder if need be,
  /// and returns the prefix with its step. The values are those between two runs. After a failure
  /// or a crash, the prefix restores as either the old checkpoint or the new one, whole. A saver of
  /// no variables warns, and deletes nothing.
  std::filesystem::path save(const Session& session, const std::filesystem::path& prefix,
                             const SaveOptions& options = {}) const;

  /// Sets every variable, or none if it throws. `checkpoint` is a prefix, any one of its files, or
  /// a folder, which means latest_checkpoint(). It may be V2 or V1, and may hold other keys too.
  /// If it lacks a key and is object-based, the variables are found by their names in its object
  /// graph. Each fallback is reported to the graph's warning handler.
  void restore(Session& session, const std::filesystem::path& checkpoint) const;

  /// The variables that are saved and restored.
  std::vector<Variable> variables() const;

 private:
  friend struct SaverAccess;
  struct Impl;
  explicit Saver(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

/// The prefix of the checkpoint that the folder's `checkpoint` file names, in the folder or below
/// it. If that is not there, as when the folder has moved, it takes the folder's checkpoint of the
/// same name, or else the one with the highest global step, and says which on standard error.
/// Nothing if the folder has no checkpoint.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder);
/// The same, but `on_warning` receives the warning. An empty handler drops it.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder,
                                                       const WarningHandler& on_warning);

/// The tensors of a checkpoint by key, without a graph. `checkpoint` is as for Saver::restore().
/// It reads float32, float64, int32, int64, uint8 and bool, and leaves out random streams. For a
/// folder it warns as latest_checkpoint() does.
NamedTensors read_checkpoint(const std::filesystem::path& checkpoint);
/// The same, but `on_warning` receives the warning. An empty handler drops it.
NamedTensors read_checkpoint(const std::filesystem::path& checkpoint,
                             const WarningHandler& on_warning);

/// Like read_checkpoint(), but with the tensors of every dtype, such as strings and float16.
NamedTensors read_whole_checkpoint(const std::filesystem::path& checkpoint);
/// The same, but `on_warning` receives the warning. An empty handler drops it.
NamedTensors read_whole_checkpoint(const std::filesystem::path& checkpoint,
                                   const WarningHandler& on_warning);

}  // namespace kiln

#pragma GCC visibility pop
