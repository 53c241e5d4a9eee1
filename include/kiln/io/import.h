/// \file
/// Loading TensorFlow's graphs.
///
/// An import is atomic: if it throws, the graph is as before. A node that Kiln cannot run still
/// loads, and only a run that needs it fails; feed its output to get past it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/graph.h"
#include "kiln/io/saver.h"

#pragma GCC visibility push(default)

namespace kiln {

/// The options of an import.
struct ImportOptions {
  /// A name scope for the new nodes. Without one they keep the file's names; a name that the graph
  /// has already gets a suffix.
  std::string prefix{};
  /// Tensors of the graph to use in place of the file's: `{{"input:0", images}}`. A name that no
  /// node has may be that of a signature's input.
  std::map<std::string, Output> input_map{};
  /// The tags of the graph to take from a SavedModel. By default its only one, or else "serve",
  /// or else the one without tags, as in a Hub module. `{""}` asks for the one without tags.
  std::vector<std::string> tags{};
  /// The folder that has the files which the model reads, such as vocabularies. Nothing outside it
  /// is read. By default it is the model's own folder, and a model in memory has none.
  std::filesystem::path assets_folder{};
  /// Adds the signature "training", for Python's `model(x, training=True)`, if a TensorFlow 2
  /// SavedModel has that function and no such signature. In it dropout drops, and batch norm uses
  /// the batch's statistics and updates its own.
  bool add_training_signature = false;
};

/// The kinds of model file.
enum class ModelKind : std::uint8_t {
  kGraphDef,    ///< Nodes only, such as a frozen graph.
  kMetaGraph,   ///< A .meta file: nodes, collections and a saver.
  kSavedModel,  ///< A folder with a graph, its variables and its signatures.
};

/// One way to call a SavedModel.
struct Signature {
  std::map<std::string, Output> inputs;   ///< The tensors to feed, by the signature's names.
  std::map<std::string, Output> outputs;  ///< The tensors to fetch, by the signature's names.

  /// One of `inputs`. Throws NotFoundError, which suggests the nearest names.
  Output input(std::string_view name) const;
  /// One of `outputs`. Throws NotFoundError, which suggests the nearest names.
  Output output(std::string_view name) const;
};

/// The options of Model::call().
struct CallOptions {
  /// The signature whose names are used. By default "serving_default", or else the one that has
  /// them.
  std::string signature{};
  std::string name{};  ///< A name scope for the new nodes; by default "call".
};

/// What one import added. It is a cheap, immutable value that does not keep its graph alive.
class Model {
 public:
  /// The same model. Moving copies too, so a Model is never empty.
  Model(const Model& other) = default;
  /// Refers to the same model as `other`.
  Model& operator=(const Model& other) = default;
  ~Model() = default;

  /// The kind of file that it came from.
  ModelKind kind() const;

  /// The tensor that the file calls `name`, whatever prefix or suffix it got. Throws NotFoundError.
  Output tensor(std::string_view name) const;
  /// The node that the file calls `name`. Throws NotFoundError.
  Operation operation(std::string_view name) const;

  /// The names of the signatures, sorted. A TensorFlow 2 SavedModel that has none gets "__call__",
  /// for what Python's `model(x)` runs; or else one for each function of its root object.
  std::vector<std::string> signature_names() const;
  /// A signature. Throws NotFoundError, which lists those that there are. "__call__" stands in for
  /// a missing "serving_default". A sparse tensor "x" is "x/indices", "x/values" and
  /// "x/dense_shape", and the parts of a ragged one are "x/0", "x/1" and so on.
  Signature signature(std::string_view name = "serving_default") const;

  /// Applies the model to other tensors: adds its nodes from `inputs` to `outputs` once more, and
  /// returns the new outputs. Every call shares the model's variables, constants and tables, and
  /// gradients go through it.
  ///
  /// A name is one of the signature's, or else a tensor's, as for tensor(). A placeholder that is
  /// left out stays the model's own, and feeding it serves every call. Throws NotFoundError, which
  /// suggests the nearest names, and InvalidArgumentError if an input does not fit.
  std::vector<Output> call(const std::map<std::string, Output>& inputs,
                           const std::vector<std::string>& outputs, const CallOptions& options = {},
                           Location where = Location::here()) const;

  /// A saver with the variables and keys of the file's own. If the file has none, it takes each of
  /// the file's global variables under the name that it has there.
  Saver saver() const;
  /// The prefix of a SavedModel's variables, of the checkpoint beside a .meta, or of the latest in
  /// the folder that was imported; if there is one.
  std::optional<std::filesystem::path> checkpoint() const;
  /// Makes the model ready to run: restores checkpoint(), and then calls run_init_op(). Throws
  /// NotFoundError for a model that has variables and no checkpoint.
  void restore(Session& session) const;
  /// Runs a SavedModel's init op or main op, or another file's table initializers, which fill the
  /// look-up tables. Call it after restoring another checkpoint with saver(). A part that Kiln
  /// cannot run, or whose asset is missing, is left out with a warning.
  void run_init_op(Session& session) const;

 private:
  friend struct ModelAccess;
  struct Impl;
  explicit Model(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

/// Adds a model of any kind to `graph`: a GraphDef, a .meta or a SavedModel, binary or text. `path`
/// may also be a checkpoint's prefix, file or folder, which stands for its .meta; or a TensorBoard
/// event file or log folder, which stands for the last graph in it.
Model import_model(const Graph& graph, const std::filesystem::path& path,
                   const ImportOptions& options = {}, Location where = Location::here());

/// As import_model(), for the bytes of a file, such as one embedded in the program.
Model import_model_from_bytes(const Graph& graph, std::span<const std::byte> bytes,
                              const ImportOptions& options = {}, Location where = Location::here());

/// As import_model(), but adds only nodes: the graph's collections stay as they are. So the model
/// is frozen: by default no optimizer trains its variables, and Saver(graph) leaves them out.
Model import_graph_def(const Graph& graph, const std::filesystem::path& path,
                       const ImportOptions& options = {}, Location where = Location::here());

/// As import_model(), and returns the model's saver.
Saver import_meta_graph(const Graph& graph, const std::filesystem::path& path,
                        const ImportOptions& options = {}, Location where = Location::here());

/// Adds the nodes of a GraphDef that may take inputs from the nodes which the graph has, by name.
/// It is for a program that builds its graph in another language, and passes on what is new. The
/// GraphDef must hold the functions that its nodes call, and whole branches and loops.
///
/// Each node keeps its name; one that is taken throws AlreadyExistsError. Variables join the
/// graph's global ones. Nodes with one container and shared_name are one variable or table, also if
/// they come in different calls. `lines` gives, by name, the line that made a node, which errors
/// and growth reports then show. The paths are copied.
void extend_graph(const Graph& graph, std::span<const std::byte> graph_def,
                  const std::map<std::string, Location>& lines = {},
                  Location where = Location::here());

/// Gives `to` the state of `from`, a session on another graph: for a program that has to build its
/// graph again. Each variable and look-up table that has a value, and each random stream, goes to
/// the node of the same name. The sessions share the values' memory until one of them writes.
///
/// It sets all or nothing. It throws NotFoundError if the other graph lacks such a variable or
/// table, and InvalidArgumentError if it has another type there. A stream without a node is
/// dropped.
void copy_state(const Session& from, Session& to);

/// The inputs that close a TensorFlow 1 loop at a Merge node, where the import could not turn that
/// loop into a While. A graph has no cycles, so Operation::inputs() leaves these out.
std::vector<Output> back_edges(const Operation& operation);

}  // namespace kiln

#pragma GCC visibility pop
