// The graph in a TensorBoard log.
//
// An event file is a file of records, each an Event message. Most events are summaries; a few hold
// a GraphDef or a MetaGraphDef. A program that logs its graph again logs all of it, so the last one
// counts. A log folder has an event file for each time that the program was started, or a folder
// of them for each run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "io/files/file_kind.h"
#include "io/files/records.h"

namespace kiln::io {

struct LoggedGraph {
  FileKind kind = FileKind::kGraphDef;  // Or kMetaGraph.
  std::string bytes{};
  bool log_is_cut_short = false;  // If so, the lost event may have held a later graph.
};

// Throws NotFoundError if the events have no graph, and DataLossError if one is damaged.
LoggedGraph last_logged_graph(RecordReader events);

bool holds_events(const InputFile& file);

// The newest first. TensorBoard knows them by their names too, which hold the time of their start.
std::vector<Path> event_files_in(const Path& folder);

struct FoundLog {
  Path file;
  std::string warning{};
};

// The newest event file with a graph in `folder`, or else in the only folder under it that has one.
// Nothing if there is no event file; NotFoundError if none has a graph, or several runs do.
std::optional<FoundLog> find_event_log(const Path& folder);

}  // namespace kiln::io
