#include "io/model/model_file.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/gzip.h"
#include "io/files/text_encoding.h"
#include "io/model/event_log.h"
#include "io/model/stored_weights.h"
#include "io/tensorflow/checkpoint/locate.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/state_file.h"
#include "io/tensorflow/format/proto_file.h"

namespace kiln::io {
namespace {

Path meta_of_checkpoint(const Path& prefix) {
  Path meta = meta_path(prefix);
  if (is_file(meta)) return meta;
  throw NotFoundError(cat(printable(prefix.string()), ": this checkpoint holds only values, and ",
                          printable(meta.filename().string()), ", with its graph, is missing"));
}

struct FoundModel {
  Path file;
  FoundCheckpoint latest{};  // Of the folder, if the user named one.
  std::string warning{};
};

// Training scripts often write the .meta only with their first save. So a checkpoint without one
// takes the last .meta of its series, from its own folder or else from `folder`.
std::optional<FoundModel> meta_for_latest(const FoundCheckpoint& latest, const Path& folder) {
  const Path own = meta_path(*latest.prefix);
  if (is_file(own)) return FoundModel{own, latest};
  const std::string series = split_step(*latest.prefix).series;
  const auto name_of = [](const Path& meta) { return split_step(meta.stem()); };
  for (const Path& place : {folder_of(own), folder}) {
    std::vector<Path> metas = list_folder(place);
    std::erase_if(metas, [&](const Path& file) {
      return file.extension() != ".meta" ||
             (name_of(file).series != series && file.stem() != series);
    });
    if (metas.empty()) continue;
    const Path last =
        *std::ranges::max_element(metas, {}, [&](const Path& meta) { return name_of(meta).step; });
    if (metas.size() == 1) return FoundModel{last, latest};
    return FoundModel{last, latest,
                      cat(printable(own.string()), " is missing. Kiln took the graph from ",
                          printable(last.string()), ", the last of its series.")};
  }
  return std::nullopt;
}

FoundModel model_in_folder(const Path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (is_file(folder / name)) return {folder / name};
  }
  const FoundCheckpoint latest = find_latest(folder);
  if (latest.prefix) {
    if (const auto found = meta_for_latest(latest, folder)) return *found;
  }
  std::vector<std::string> candidates;
  for (const Path& entry : list_folder(folder)) {
    const Path extension = entry.extension();
    if (extension == ".meta" || extension == ".pb" || extension == ".pbtxt" ||
        is_file(entry / "saved_model.pb")) {
      candidates.push_back(entry.filename());
    }
  }
  if (candidates.size() == 1) {
    const Path only = folder / candidates.front();
    return {is_folder(only) ? only / "saved_model.pb" : only, latest};
  }
  if (candidates.empty() && latest.prefix) return {meta_of_checkpoint(*latest.prefix), latest};
  if (const auto log = candidates.empty() ? find_event_log(folder) : std::nullopt) {
    return {.file = log->file, .warning = log->warning};
  }
  throw NotFoundError(cat(printable(folder.string()), ": the folder has no saved_model.pb, and ",
                          candidates.empty() ? "no other model"
                                             : "several models; name one of " +
                                                   printable(absl::StrJoin(candidates, ", "))));
}

FoundModel find_model(const Path& path) {
  if (is_folder(path)) return model_in_folder(path);
  if (path.filename() == kStateFileName && is_file(path)) return model_in_folder(folder_of(path));
  const Path prefix = strip_checkpoint_suffix(path);
  if (path == meta_path(prefix)) return {path};
  const bool names_checkpoint =
      is_file(current_index(prefix)) && (path != prefix || !is_file(path));
  if (names_checkpoint) return {meta_of_checkpoint(prefix)};
  if (is_file(path)) return {path};
  const Path meta = meta_path(checkpoint_at(prefix).value_or(prefix));
  return {is_file(meta) ? meta : path};
}

using Tags = std::set<std::string>;

// An empty tag stands for no tag, so that a caller can ask for the empty set.
template <class Strings>
Tags tag_set(const Strings& tags) {
  Tags set(tags.begin(), tags.end());
  set.erase("");
  return set;
}

int find_tagged_graph(const tf::SavedModel& model, const std::vector<std::string>& tags) {
  require_intact(!model.meta_graphs().empty(), "the SavedModel has no graph");
  std::vector<Tags> own;
  for (const auto& graph : model.meta_graphs()) {
    own.push_back(tag_set(graph.meta_info_def().tags()));
  }
  const Tags wanted = tags.empty() ? Tags{"serve"} : tag_set(tags);
  auto found = std::ranges::find(own, wanted);
  if (found == own.end() && tags.empty()) {
    // A Hub module's graph for inference has no tags.
    found = own.size() == 1 ? own.begin() : std::ranges::find(own, Tags());
  }
  if (found != own.end()) return static_cast<int>(found - own.begin());
  std::string available;
  for (const Tags& set : own) {
    available += cat(available.empty() ? "" : ", ", quote(absl::StrJoin(set, ",")));
  }
  throw NotFoundError(cat("the SavedModel has no graph with the tags ",
                          quote(absl::StrJoin(wanted, ",")), ", only ", available));
}

FoundCheckpoint checkpoint_of(ModelKind kind, const FoundModel& found) {
  if (kind == ModelKind::kGraphDef) return {};
  if (kind == ModelKind::kMetaGraph) {
    return found.latest.prefix ? found.latest : checkpoint_beside(found.file);
  }
  const Path variables = folder_of(found.file) / "variables" / "variables";
  const std::optional<Path> prefix = checkpoint_at(variables);
  return {.prefix = prefix ? prefix : v1_shards_of(variables)};
}

// Fills `file`, and returns which of the message's graphs it took.
int parse_graph(std::string_view bytes, FileKind kind, const std::vector<std::string>& tags,
                ModelFile& file) {
  const auto parse = is_text(bytes) ? parse_text : parse_binary;
  int taken = 0;
  file.fingerprint = absl::HashOf(bytes, tags);
  switch (kind) {
    case FileKind::kGraphDef:
      parse(bytes, *file.meta.mutable_graph_def());
      break;
    case FileKind::kMetaGraph:
      file.kind = ModelKind::kMetaGraph;
      parse(bytes, file.meta);
      break;
    case FileKind::kSavedModel: {
      file.kind = ModelKind::kSavedModel;
      tf::SavedModel model;
      parse(bytes, model);
      taken = find_tagged_graph(model, tags);
      file.meta.Swap(model.mutable_meta_graphs(taken));
      break;
    }
    default:
      throw_wrong_kind(bytes, "a TensorFlow model");
  }
  // An empty graph still has its versions.
  const tf::GraphDef& graph = file.meta.graph_def();
  require_intact(!graph.node().empty() || graph.has_versions(), "it has no nodes");
  return taken;
}

ModelFile parse_events(RecordReader events) {
  const LoggedGraph graph = last_logged_graph(std::move(events));
  ModelFile file;
  parse_graph(graph.bytes, graph.kind, {}, file);
  if (graph.log_is_cut_short) {
    file.warnings.emplace_back(
        "The event file ends in the middle of an event: it is still being written, or was cut "
        "short. Kiln took the last whole graph.");
  }
  return file;
}

// Nothing for a file that has to be read whole.
std::optional<ModelFile> read_in_parts(const Path& path, const std::vector<std::string>& tags) {
  if (!is_file(path)) return std::nullopt;
  const InputFile input(path);
  if (holds_events(input)) return parse_events(RecordReader(input));
  const std::optional<ModelOutline> outline = read_outline(input);
  if (!outline) return std::nullopt;
  ModelFile file;
  const int graph = parse_graph(outline->bytes, kind_of(outline->bytes), tags, file);
  for (const StoredWeight& weight : outline->weights) {
    if (weight.graph != graph) continue;
    const Tensor& value = file.weights[weight.node] = weight.read(input);
    // The start of each weight tells one training of a model from another.
    constexpr std::size_t kSampleBytes = 4096;
    file.fingerprint = absl::HashOf(file.fingerprint, bytes_of(value).substr(0, kSampleBytes));
  }
  return file;
}

// Changes `path` if it is a V1 checkpoint, which has no suffix to tell by.
ModelFile read_model_file(Path& path, const std::vector<std::string>& tags) {
  std::optional<ModelFile> file = about_file(path, [&] { return read_in_parts(path, tags); });
  if (file) return std::move(*file);
  const auto read = [&] { return about_file(path, [&] { return read_file(path); }); };
  std::string bytes = read();
  if (kind_of(bytes) == FileKind::kCheckpointTable) {
    path = meta_of_checkpoint(checkpoint_at(path).value_or(path));
    bytes = read();
  }
  return about_file(path, [&] { return parse_model(std::move(bytes), tags); });
}

}  // namespace

ModelFile parse_model(std::string bytes, const std::vector<std::string>& tags) {
  if (kind_of(bytes) == FileKind::kGzip) bytes = gunzip(bytes);
  if (kind_of(bytes) == FileKind::kEvents) return parse_events(RecordReader(bytes));
  normalize_text(bytes);
  ModelFile file;
  parse_graph(bytes, kind_of(bytes), tags, file);
  return file;
}

ModelFile read_model(const Path& path, const std::vector<std::string>& tags) {
  FoundModel found = find_model(path);
  ModelFile file = read_model_file(found.file, tags);
  file.path = found.file;
  file.is_on_disk = true;
  const FoundCheckpoint checkpoint = checkpoint_of(file.kind, found);
  file.checkpoint = checkpoint.prefix;
  for (std::string& warning : file.warnings)
    warning = cat(printable(file.path.string()), ": ", warning);
  file.warnings.insert(file.warnings.end(), {checkpoint.warning, found.warning});
  std::erase(file.warnings, "");
  return file;
}

}  // namespace kiln::io
