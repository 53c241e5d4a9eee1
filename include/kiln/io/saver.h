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

namespace kiln {

/// The options of a Saver.
struct SaverOptions {
  /// The variables to save and restore under their own names. If this and `keyed_variables` are
  /// both empty, the graph's global variables.
  std::vector<Variable> variables{};
  /// Variables to save and restore under other keys.
  std::map<std::string, Variable> keyed_variables{};
};

/// The options of Saver::save().
struct SaveOptions {
  std::optional<std::int64_t> global_step{};  ///< If set, "-STEP" is appended to the prefix.
  /// How many checkpoints to keep, among those that the folder's `checkpoint` file lists under this
  /// prefix and any step. The oldest are deleted. 0 keeps all.
  std::size_t max_to_keep = 5;
  bool write_meta_graph = true;  ///< Whether to write PREFIX.meta.
  /// Whether to update the folder's `checkpoint` file. If false, nothing is deleted either.
  bool write_state = true;
};

/// Saves a session's variables and random streams, and restores them. It adds no node, so it works
/// on a finalized graph. A Saver is a cheap, immutable value that any thread may use; like other
/// handles, it does not keep its graph alive.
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
  /// or a crash, the prefix restores as either the old checkpoint or the new one, whole.
  std::filesystem::path save(const Session& session, const std::filesystem::path& prefix,
                             const SaveOptions& options = {}) const;

  /// Sets every variable, or none if it throws. `checkpoint` is a prefix, any one of its files, or
  /// a folder, which means latest_checkpoint(). It may be V2 or V1, and may hold other keys too.
  void restore(Session& session, const std::filesystem::path& checkpoint) const;

  /// The variables that are saved and restored.
  std::vector<Variable> variables() const;

 private:
  friend struct SaverAccess;
  struct Impl;
  explicit Saver(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

/// The prefix of the checkpoint that the folder's `checkpoint` file names, even if the folder was
/// moved since; failing that, of the one with the highest step. Nothing if there is none.
std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder);

/// The tensors of a checkpoint by key, without a graph. `checkpoint` is as for Saver::restore().
/// Random streams, and dtypes that tensors cannot hold, are left out.
NamedTensors read_checkpoint(const std::filesystem::path& checkpoint);

}  // namespace kiln
