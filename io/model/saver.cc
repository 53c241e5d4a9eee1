
#include "io/checkpoint/paths.h"
#include "io/checkpoint/reader.h"
#include "io/checkpoint/writer.h"
#include "io/files/proto_file.h"
#include "io/model/meta_graph_writer.h"
#include "io/model/saver_impl.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/session_access.h"
#include "runtime/tensor/hash_table.h"

namespace kiln::io {
namespace {

constexpr std::int64_t kStreamFields = 3;

SaverSpec spec_for(const Graph& graph, const SaverOptions& options) {
  SaverSpec spec;
  HashSet<std::string> keys;
  const auto add = [&](const Variable& variable, const std::string& key) {
    join_stores(HandleAccess::store(graph), HandleAccess::resolve(variable));
    if (key.empty() || key.front() == '\0' || key.starts_with(kStreamKeyPrefix)) {
      fail(quote(key), " cannot be a key in a checkpoint");
    }
    if (keys.insert(key).second) spec.variables.push_back({.variable = variable, .key = key});
  };
  const bool takes_all = options.variables.empty() && options.keyed_variables.empty();
  for (const Variable& variable : takes_all ? graph.global_variables() : options.variables) {
    add(variable, variable.op().name());
  }
  for (const auto& [key, variable] : options.keyed_variables) {
    if (keys.contains(key)) fail("two variables have the key ", quote(key));
    add(variable, key);
  }
  return spec;
}

std::vector<TensorToSave> tensors_to_save(const SaverSpec& spec, const SavedState& state) {
  std::vector<TensorToSave> tensors;
  for (std::size_t i = 0; i < spec.variables.size(); ++i) {
    const SavedVariable& saved = spec.variables[i];
    TensorToSave tensor{.key = saved.key, .value = state.values[i]};
    if (!saved.slice.empty()) {
      tensor.slice = Slice::parse(saved.slice);
      if (tensor.slice->shape() != tensor.value.shape()) {
        fail("variable ", quote(saved.variable.op().name()), " does not fit its slice ",
             quote(saved.slice));
      }
    }
    tensors.push_back(std::move(tensor));
  }
  for (const SavedStream& stream : state.streams) {
    if (!stream.node.starts_with(spec.scope)) continue;
    const auto field = [](std::uint64_t value) { return static_cast<std::int64_t>(value); };
    tensors.push_back(
        {.key = cat(kStreamKeyPrefix, stream.node.substr(spec.scope.size())),
         .value = Tensor::of<std::int64_t>(
             {kStreamFields}, {field(stream.seed), field(stream.seed2), field(stream.position)})});
  }
  return tensors;
}

// "'a', 'b' and 7 more".
std::string list_some(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 5;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    text += cat(i == 0 ? "" : ", ", quote(names[i]));
  }
  if (names.size() > kMostShown) text += cat(" and ", names.size() - kMostShown, " more");
  return text;
}

void check_keys(const SaverSpec& spec, const CheckpointReader& reader) {
  std::vector<std::string> missing;
  HashSet<std::string> wanted;
  for (const SavedVariable& saved : spec.variables) {
    if (wanted.insert(saved.key).second && !reader.tensors().contains(saved.key)) {
      missing.push_back(saved.key);
    }
  }
  if (missing.empty()) return;
  std::string message = cat("Key ", printable(missing.front()), " not found in checkpoint.");
  if (missing.size() > 1) message += cat(" It lacks ", list_some(missing), ".");
  std::vector<std::string> unused;
  for (const auto& [key, stored] : reader.tensors()) {
    if (!wanted.contains(key) && !key.starts_with(kStreamKeyPrefix)) unused.push_back(key);
  }
  if (!unused.empty()) message += cat(" No variable takes its ", list_some(unused), ".");
  throw NotFoundError(message);
}

void check_fit(const SavedVariable& saved, const StoredTensor& stored) {
  const Variable& variable = saved.variable;
  const Shape wanted = saved.slice.empty() ? variable.shape() : Slice::parse(saved.slice).whole();
  if (stored.dtype == variable.dtype() && wanted.is_compatible_with(stored.shape)) return;
  fail("the checkpoint has ", quote(saved.key), " as ", stored.dtype, " ", stored.shape,
       ", but variable ", quote(variable.op().name()), " needs ", variable.dtype(), " ", wanted);
}

SavedState read_state(const SaverSpec& spec, const Path& prefix) {
  const auto reader = CheckpointReader::open(prefix);
  about_file(prefix, [&] {
    check_keys(spec, *reader);
    for (const SavedVariable& saved : spec.variables)
      check_fit(saved, reader->tensors().at(saved.key));
  });
  SavedState state;
  std::string key;
  Tensor whole;  // Kept, since a partitioned variable's parts come one after another.
  for (const SavedVariable& saved : spec.variables) {
    if (!whole.has_value() || saved.key != key) whole = reader->read(key = saved.key);
    state.values.push_back(saved.slice.empty() ? whole : Slice::parse(saved.slice).cut_from(whole));
  }
  for (const auto& [name, stored] : reader->tensors()) {
    if (!name.starts_with(kStreamKeyPrefix) || stored.dtype != DType::kInt64 ||
        stored.shape != Shape({kStreamFields})) {
      continue;
    }
    const auto fields = reader->read(name).values<std::int64_t>();
    state.streams.push_back({.node = spec.scope + name.substr(kStreamKeyPrefix.size()),
                             .seed = static_cast<std::uint64_t>(fields[0]),
                             .seed2 = static_cast<std::uint64_t>(fields[1]),
                             .position = static_cast<std::uint64_t>(fields[2])});
  }
  return state;
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

Saver::Saver(const Graph& graph, const SaverOptions& options)
    : Saver(SaverAccess::make(io::spec_for(graph, options))) {}

Saver::Saver(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

std::vector<Variable> Saver::variables() const {
  std::vector<Variable> variables;
  variables.reserve(impl_->variables.size());
  for (const io::SavedVariable& saved : impl_->variables) variables.push_back(saved.variable);
  return variables;
}

std::filesystem::path Saver::save(const Session& session, const std::filesystem::path& prefix,
                                  const SaveOptions& options) const {
  io::Path stepped =
      options.global_step ? io::with_suffix(prefix, cat("-", *options.global_step)) : prefix;
  const io::Path name = prefix.filename();
  require(!name.empty() && name != "." && name != "..", printable(prefix.string()),
          ": a checkpoint's prefix needs a name after its folder, such as 'model'");
  const auto tensors = io::tensors_to_save(*impl_, SessionAccess::snapshot(session, variables()));
  const io::Path folder = io::folder_of(stepped);
  io::about_file(folder, [&] { io::make_folders(folder); });
  const io::FolderLock lock(folder, io::FolderLock::Mode::kWrite);

  // The graph is written first, where a failure changes nothing, and put in place last.
  const io::Path meta_path = io::meta_path(stepped);
  std::optional<io::AtomicFile> meta;
  if (options.write_meta_graph) {
    io::about_file(meta_path, [&] {
      meta.emplace(meta_path);
      io::write_message(meta->out(), io::meta_graph_of(session.graph(), *impl_), /*as_text=*/false);
      meta->out().finish();
    });
  }
  io::write_checkpoint(stepped, tensors);
  if (meta) io::about_file(meta_path, [&] { meta->commit(); });
  if (options.write_state) io::record_checkpoint(stepped, prefix, options.max_to_keep);
  return stepped;
}

void Saver::restore(Session& session, const std::filesystem::path& checkpoint) const {
  const io::Path prefix = io::find_checkpoint(checkpoint);
  const SavedState state = io::read_state(*impl_, prefix);
  io::about_file(prefix, [&] { SessionAccess::restore(session, variables(), state); });
}

}  // namespace kiln
