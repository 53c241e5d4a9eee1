#include "io/model/event_log.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "io/files/wire_format.h"

namespace kiln::io {
namespace {

constexpr std::string_view kHowToLogAGraph =
    "pass the graph to tf.summary.FileWriter, or use the checkpoint or SavedModel that the run "
    "saved";

std::optional<LoggedGraph> graph_in_event(std::string_view event) {
  constexpr int kGraphDefField = 4;
  constexpr int kMetaGraphDefField = 9;
  while (!event.empty()) {
    const std::optional<WireField> field = take_field(event);
    if (!field || !field->is_whole()) throw_damaged("a record is not an event");
    if (field->value.empty() || field->type != WireType::kDelimited) continue;
    if (field->number == kGraphDefField) {
      return LoggedGraph{FileKind::kGraphDef, std::string(field->value)};
    }
    if (field->number == kMetaGraphDefField) {
      return LoggedGraph{FileKind::kMetaGraph, std::string(field->value)};
    }
  }
  return std::nullopt;
}

bool logs_a_graph(const Path& path) {
  return about_file(path, [&] {
    const InputFile file(path);
    RecordReader events(file);
    while (const std::optional<std::string> event = events.next()) {
      if (graph_in_event(*event)) return true;
    }
    return false;
  });
}

std::optional<FoundLog> newest_with_graph(const std::vector<Path>& files) {
  const auto found = std::ranges::find_if(files, logs_a_graph);
  if (found == files.end()) return std::nullopt;
  if (files.size() == 1) return FoundLog{*found};
  return FoundLog{*found,
                  cat("Of ", files.size(), " event files, Kiln took the newest with a graph, ",
                      printable(found->string()), ".")};
}

}  // namespace

std::vector<Path> event_files_in(const Path& folder) {
  std::vector<Path> files = list_folder(folder);
  std::erase_if(files, [](const Path& file) {
    return file.filename().string().find("tfevents") == std::string::npos || !is_file(file);
  });
  std::ranges::sort(files, std::greater());
  return files;
}

LoggedGraph last_logged_graph(RecordReader events) {
  std::optional<LoggedGraph> last;
  while (const std::optional<std::string> event = events.next()) {
    if (auto graph = graph_in_event(*event)) last = std::move(graph);
  }
  if (!last) {
    throw NotFoundError(cat("this TensorBoard event file has no graph",
                            events.is_cut_short() ? " before it is cut short; " : "; ",
                            kHowToLogAGraph));
  }
  last->log_is_cut_short = events.is_cut_short();
  return std::move(*last);
}

bool holds_events(const InputFile& file) {
  constexpr std::uint64_t kThroughVersion = 64;
  std::string start(std::min(file.size(), kThroughVersion), '\0');
  file.read(0, start.size(), start.data());
  return kind_of(start) == FileKind::kEvents;
}

std::optional<FoundLog> find_event_log(const Path& folder) {
  const std::vector<Path> own = event_files_in(folder);
  if (auto found = newest_with_graph(own)) return found;
  bool has_events = !own.empty();
  std::optional<FoundLog> found;
  std::vector<std::string> runs;
  for (const Path& run : list_folder(folder)) {
    const std::vector<Path> files = event_files_in(run);
    has_events = has_events || !files.empty();
    if (auto log = newest_with_graph(files)) {
      found = std::move(log);
      runs.push_back(run.filename());
    }
  }
  if (runs.size() == 1 || !has_events) return found;
  std::ranges::sort(runs);
  throw NotFoundError(cat(printable(folder.string()), ": ",
                          runs.empty()
                              ? cat("its TensorBoard event files have no graph; ", kHowToLogAGraph)
                              : "the folder has the logs of several runs; name one of " +
                                    printable(absl::StrJoin(runs, ", "))));
}

}  // namespace kiln::io
