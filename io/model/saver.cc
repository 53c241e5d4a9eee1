// Making a Saver, and saving. restore.cc has the other direction.
#include <algorithm>

#include "io/model/imported_keys.h"
#include "io/model/meta_graph_writer.h"
#include "io/model/random_streams.h"
#include "io/model/saved_tables.h"
#include "io/model/saver_impl.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/state_file.h"
#include "io/tensorflow/checkpoint/writer.h"
#include "io/tensorflow/format/proto_file.h"
#include "ops/extended/lookup/table_type.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/session_access.h"

namespace kiln::io {
namespace {

// A saver of all variables stores imported ones as TensorFlow does. A saver of some stores them
// under their names, since half an object graph, or half the slices, would not restore. Each reads
// what the other writes.
void use_imported_keys(const ImportedKeys& imported, bool takes_all, SaverSpec& spec) {
  for (SavedVariable& saved : spec.variables) {
    const StoredAs* stored = imported.find(HandleAccess::resolve(saved.variable).edge.node);
    if (stored == nullptr) continue;
    saved.fallback = *stored;
    if (takes_all) std::swap(saved.stored, *saved.fallback);
  }
  if (!takes_all) return;
  const std::vector<const KeysOfImport*> models = imported.object_models();
  if (models.size() > 1) {
    spec.save_warning =
        "the graph holds several TensorFlow 2 models, so their variables are saved by name, "
        "without an object graph. For checkpoints that TensorFlow restores, use each "
        "Model::saver().";
  } else if (!models.empty() && std::ranges::any_of(spec.variables, [](const SavedVariable& saved) {
               return is_object_key(saved.stored.key);
             })) {
    spec.object_graph = models.front()->object_graph;
    spec.carried = models.front()->carried;
  }
}

// The mutable tables that were built here, and those that an imported file's saver saves.
std::vector<SavedTable> all_saved_tables(const std::shared_ptr<GraphStore>& store) {
  const auto imported = imported_keys(*store);
  std::vector<SavedTable> tables;
  HashSet<std::string> keys;
  for (const Node* node : store->nodes()) {
    if (!is_table(*node) || type_of_table(*node).kind == TableKind::kStatic) continue;
    const TableStoredAs* stored = imported->find_table(node);
    if (stored == nullptr && node->source() != nullptr) continue;
    const bool keeps_keys = stored != nullptr && keys.insert(stored->keys).second;
    tables.push_back({Variable(HandleAccess::output(store, {node, 0})),
                      keeps_keys ? *stored : stored_by_name(node->name)});
  }
  return tables;
}

SaverSpec spec_for(const Graph& graph, const SaverOptions& options) {
  SaverSpec spec;
  HashSet<std::string> keys;
  const auto add = [&](const Variable& variable, const std::string& key) {
    join_stores(HandleAccess::store(graph), HandleAccess::resolve(variable));
    require(variable.dtype() != DType::kResource, quote(variable.op().name()),
            " is a look-up table, not a variable");
    if (key.empty() || key.front() == '\0' || key.starts_with(kStreamKeyPrefix)) {
      fail(quote(key), " cannot be a key in a checkpoint");
    }
    if (keys.insert(key).second) spec.variables.push_back({variable, {.key = key}});
  };
  const bool takes_all = options.variables.empty() && options.keyed_variables.empty();
  for (const Variable& variable : takes_all ? graph.global_variables() : options.variables) {
    add(variable, variable.op().name());
  }
  use_imported_keys(*imported_keys(*HandleAccess::store(graph)), takes_all, spec);
  if (takes_all) spec.tables = all_saved_tables(HandleAccess::store(graph));
  for (const auto& [key, variable] : options.keyed_variables) {
    if (keys.contains(key)) fail("two variables have the key ", quote(key));
    add(variable, key);
  }
  return spec;
}

std::vector<TensorToSave> tensors_to_save(const SaverSpec& spec, const Session& session) {
  std::vector<Variable> held;
  for (const SavedVariable& saved : spec.variables) held.push_back(saved.variable);
  for (const SavedTable& saved : spec.tables) held.push_back(saved.table);
  const SavedState state = SessionAccess::snapshot(session, held);
  std::vector<TensorToSave> tensors;
  for (std::size_t i = 0; i < spec.variables.size(); ++i) {
    const StoredAs& stored = spec.variables[i].stored;
    TensorToSave tensor{.key = stored.key, .value = state.values[i]};
    if (!stored.slice.empty()) {
      tensor.slice = Slice::parse(stored.slice);
      if (tensor.slice->shape() != tensor.value.shape()) {
        fail("variable ", quote(spec.variables[i].variable.op().name()), " does not fit its slice ",
             quote(stored.slice));
      }
    }
    tensors.push_back(tensor);
    for (const std::string& alias : stored.aliases) {
      tensor.key = alias;
      tensors.push_back(tensor);
    }
  }
  for (std::size_t i = 0; i < spec.tables.size(); ++i) {
    add_table_tensors(spec.tables[i], state.values[spec.variables.size() + i], tensors);
  }
  add_streams(state.streams, spec.scope, tensors);
  return tensors;
}

// Adds what TensorFlow needs beside the variables. Returns a warning if some of that is not known.
std::string add_raw_entries(const SaverSpec& spec, CheckpointContents& contents) {
  CarriedTensors::Contents carried;
  if (spec.carried) carried = spec.carried->contents();
  contents.raw = std::move(carried.entries);
  for (const TensorToSave& tensor : contents.tensors) contents.raw.erase(tensor.key);
  if (spec.object_graph) {
    contents.raw[std::string(kObjectGraphKey)] =
        std::make_shared<const RawEntry>(string_entry(*spec.object_graph));
  }
  if (carried.missing.empty()) return {};
  return cat("the checkpoint lacks ", list_some(carried.missing),
             ", which the model's own saver needs in TensorFlow. Kiln cannot hold such values, and "
             "only copies them from a V2 checkpoint that it has restored.");
}

tf::StepRecord step_record(const Path& series, std::int64_t step, std::size_t max_to_keep) {
  tf::StepRecord record;
  record.set_series(series.filename().native());
  record.set_step(step);
  record.set_max_to_keep(max_to_keep);
  return record;
}

// Returns a warning, or nothing.
std::string write_files(const Graph& graph, const SaverSpec& spec, const Path& prefix,
                        const CheckpointContents& contents, const SaveOptions& options) {
  const Path folder = folder_of(prefix);
  about_file(folder, [&] { make_folders(folder); });
  const FolderLock lock(folder, FolderLock::Mode::kWrite);

  // The graph is written first, where a failure changes nothing, and put in place last.
  const Path meta_file = meta_path(prefix);
  std::optional<AtomicFile> meta;
  if (options.write_meta_graph) {
    about_file(meta_file, [&] {
      meta.emplace(meta_file);
      write_message(meta->out(), meta_graph_of(graph, spec), /*as_text=*/false);
      meta->out().finish();
    });
  }
  write_checkpoint(prefix, contents);
  if (meta) about_file(meta_file, [&] { meta->commit(); });
  return options.write_state ? record_checkpoint(prefix, contents.step) : "";
}

}  // namespace

std::string list_some(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 5;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    text += cat(i == 0 ? "" : ", ", quote(names[i]));
  }
  if (names.size() > kMostShown) text += cat(" and ", names.size() - kMostShown, " more");
  return text;
}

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
  io::CheckpointContents contents{.tensors = io::tensors_to_save(*impl_, session)};
  std::vector<std::string> warnings = {impl_->save_warning, io::add_raw_entries(*impl_, contents)};
  if (impl_->variables.empty() && impl_->tables.empty()) {
    // It gets no record of its step, so that it does not push out a checkpoint with weights.
    warnings.emplace_back(
        "the saver has no variables, so the checkpoint holds no weights. Saver(graph) takes the "
        "global variables that the graph has by then; for an imported GraphDef, use "
        "Model::saver().");
  } else if (options.global_step) {
    contents.step = io::step_record(prefix, *options.global_step, options.max_to_keep);
  }
  const Graph graph = session.graph();
  const std::string state_warning = io::write_files(graph, *impl_, stepped, contents, options);
  // The warnings come after the save, so that a handler which throws loses no training.
  const GraphStore& store = *HandleAccess::store(graph);
  for (const std::string& warning : warnings) {
    if (!warning.empty()) store.warn(cat(printable(stepped.string()), ": ", warning));
  }
  if (!state_warning.empty()) store.warn(state_warning);
  return stepped;
}

}  // namespace kiln
