#include "io/model/model_file.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_join.h>

#include <set>

#include "io/checkpoint/paths.h"
#include "io/files/compression.h"
#include "io/files/file_kind.h"
#include "io/files/proto_file.h"

namespace kiln::io {
namespace {

Path meta_of_checkpoint(const Path& prefix) {
  Path meta = meta_path(prefix);
  if (is_file(meta)) return meta;
  throw NotFoundError(cat(printable(prefix.string()), ": this checkpoint holds only values, and ",
                          printable(meta.filename().string()), ", with its graph, is missing"));
}

Path model_in_folder(const Path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (is_file(folder / name)) return folder / name;
  }
  const std::optional<Path> latest = latest_checkpoint(folder);
  if (latest && is_file(meta_path(*latest))) return meta_path(*latest);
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
    return is_folder(only) ? only / "saved_model.pb" : only;
  }
  if (candidates.empty() && latest) return meta_of_checkpoint(*latest);
  throw NotFoundError(cat(printable(folder.string()), ": the folder has no saved_model.pb, and ",
                          candidates.empty() ? "no other model"
                                             : "several models; name one of " +
                                                   printable(absl::StrJoin(candidates, ", "))));
}

Path find_model(const Path& path) {
  if (is_folder(path)) return model_in_folder(path);
  if (path.filename() == "checkpoint" && is_file(path)) return model_in_folder(folder_of(path));
  const Path prefix = strip_checkpoint_suffix(path);
  if (path == meta_path(prefix)) return path;
  const bool names_checkpoint =
      is_file(current_index(prefix)) && (path != prefix || !is_file(path));
  if (names_checkpoint) return meta_of_checkpoint(prefix);
  return !is_file(path) && is_file(meta_path(prefix)) ? meta_path(prefix) : path;
}

void take_tagged_graph(tf::SavedModel& model, const std::vector<std::string>& tags,
                       tf::MetaGraphDef& meta) {
  using Tags = std::set<std::string>;
  const Tags wanted = tags.empty() ? Tags{"serve"} : Tags(tags.begin(), tags.end());
  std::string available;
  for (tf::MetaGraphDef& graph : *model.mutable_meta_graphs()) {
    const Tags own(graph.meta_info_def().tags().begin(), graph.meta_info_def().tags().end());
    if (own == wanted || (tags.empty() && model.meta_graphs_size() == 1)) {
      meta.Swap(&graph);
      return;
    }
    available += cat(available.empty() ? "" : ", ", quote(absl::StrJoin(own, ",")));
  }
  require_intact(!available.empty(), "the SavedModel has no graph");
  throw NotFoundError(cat("the SavedModel has no graph with the tags ",
                          quote(absl::StrJoin(wanted, ",")), ", only ", available));
}

}  // namespace

ModelFile parse_model(std::string bytes, const std::vector<std::string>& tags) {
  if (kind_of(bytes) == FileKind::kGzip) bytes = gunzip(bytes);
  normalize_text(bytes);
  const auto parse = is_text(bytes) ? parse_text : parse_binary;
  ModelFile file;
  file.fingerprint = absl::HashOf(bytes, tags);
  switch (kind_of(bytes)) {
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
      take_tagged_graph(model, tags, file.meta);
      break;
    }
    default:
      throw_wrong_kind(bytes, "a TensorFlow model");
  }
  // An empty graph still has its versions.
  const tf::GraphDef& graph = file.meta.graph_def();
  require_intact(!graph.node().empty() || graph.has_versions(), "it has no nodes");
  return file;
}

ModelFile read_model(const Path& path, const std::vector<std::string>& tags) {
  Path found = find_model(path);
  std::string bytes = about_file(found, [&] { return read_file(found); });
  if (kind_of(bytes) == FileKind::kCheckpointTable) {  // A V1 checkpoint has no suffix to tell by.
    found = meta_of_checkpoint(found);
    bytes = about_file(found, [&] { return read_file(found); });
  }
  ModelFile file = about_file(found, [&] { return parse_model(std::move(bytes), tags); });
  file.path = found;
  if (file.kind == ModelKind::kMetaGraph) file.checkpoint = checkpoint_beside(found);
  const Path variables = folder_of(found) / "variables" / "variables";
  if (file.kind == ModelKind::kSavedModel && checkpoint_exists(variables))
    file.checkpoint = variables;
  return file;
}

}  // namespace kiln::io
