#include "runtime/graph/growth.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <ostream>
#include <sstream>
#include <tuple>

#include "runtime/graph/callers.h"

namespace kiln {
namespace {

constexpr std::size_t kOpsNamed = 3;
constexpr std::size_t kSitesPrinted = 20;
constexpr std::size_t kPathsPrinted = 5;
constexpr int kBytesWidth = 12;
constexpr int kNodesWidth = 15;

struct LineTally {
  GrowthTally total;
  std::map<std::string, CallPath> paths;  // By key_of().
};

GrowthSite site_of(std::string_view file, int line, const LineTally& tally) {
  GrowthSite site{std::string(file), line, tally.total.nodes, tally.total.bytes,
                  tally.total.most_frequent_ops()};
  for (const auto& [key, path] : tally.paths) site.paths.push_back(path);
  std::ranges::stable_sort(site.paths, std::greater(), &CallPath::bytes);
  return site;
}

void begin_row(std::ostream& out, std::size_t bytes, std::size_t nodes) {
  out << '\n'
      << std::setw(kBytesWidth) << format_bytes(bytes) << std::setw(kNodesWidth)
      << count_nodes(nodes) << "  ";
}

// A line's only path needs no figures of its own.
void print_paths(std::ostream& out, const std::vector<CallPath>& paths) {
  const std::string indent(kBytesWidth + kNodesWidth + 4, ' ');
  for (std::size_t i = 0; i < std::min(paths.size(), kPathsPrinted); ++i) {
    const std::string callers = describe_callers(paths[i], indent);
    if (paths.size() > 1) {
      begin_row(out, paths[i].bytes, paths[i].nodes);
      out << "  " << (callers.empty() ? "with no caller known" : callers);
    } else if (!callers.empty()) {
      out << '\n' << indent << callers;
    }
  }
  if (paths.size() > kPathsPrinted) {
    out << '\n' << indent << "and from " << paths.size() - kPathsPrinted << " more";
  }
}

}  // namespace

void GrowthTally::add(const Node& node) {
  ++nodes;
  bytes += node.bytes;
  ++ops[node.op->name];
}

void GrowthTally::add(const GrowthTally& other) {
  nodes += other.nodes;
  bytes += other.bytes;
  for (const auto& [op, count] : other.ops) ops[op] += count;
}

std::string GrowthTally::most_frequent_ops() const {
  std::vector<std::pair<std::string_view, std::size_t>> sorted(ops.begin(), ops.end());
  std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(sorted.size(), kOpsNamed); ++i) {
    text += cat(i > 0 ? ", " : "", printable(sorted[i].first));
  }
  return sorted.size() > kOpsNamed ? text + ", ..." : text;
}

std::string count_nodes(std::size_t count) { return cat(count, count == 1 ? " node" : " nodes"); }

GrowthReport report_on(const std::vector<const Node*>& nodes) {
  std::vector<const Origin*> origins;
  HashMap<const Origin*, GrowthTally> by_origin;
  for (const Node* node : nodes) {
    const auto [entry, is_new] = by_origin.try_emplace(node->origin);
    if (is_new) origins.push_back(node->origin);
    entry->second.add(*node);
  }
  const std::vector<CallPath> paths = paths_of(origins);
  HashMap<std::pair<std::string_view, int>, LineTally> by_line;
  GrowthReport report;
  for (std::size_t i = 0; i < origins.size(); ++i) {
    const GrowthTally& tally = by_origin[origins[i]];
    LineTally& line = by_line[{origins[i]->location.file, origins[i]->location.line}];
    line.total.add(tally);
    CallPath& path = line.paths.try_emplace(key_of(paths[i]), paths[i]).first->second;
    path.nodes += tally.nodes;
    path.bytes += tally.bytes;
    report.nodes += tally.nodes;
    report.bytes += tally.bytes;
  }
  for (const auto& [line, tally] : by_line) {
    report.sites.push_back(site_of(line.first, line.second, tally));
  }
  std::sort(report.sites.begin(), report.sites.end(), [](const GrowthSite& a, const GrowthSite& b) {
    return std::tie(b.bytes, a.file, a.line) < std::tie(a.bytes, b.file, b.line);
  });
  return report;
}

std::string to_string(const GrowthReport& report) {
  std::ostringstream out;
  out << "The graph grew by " << count_nodes(report.nodes) << " (" << format_bytes(report.bytes)
      << ")";
  std::string remedy;
  for (std::size_t i = 0; i < std::min(report.sites.size(), kSitesPrinted); ++i) {
    const GrowthSite& site = report.sites[i];
    begin_row(out, site.bytes, site.nodes);
    out << Location{site.file.c_str(), site.line} << "  " << site.ops;
    print_paths(out, site.paths);
    if (remedy.empty() && !site.paths.empty()) remedy = how_to_get_lines(site.paths.front());
  }
  if (report.sites.size() > kSitesPrinted) {
    out << "\n  and " << report.sites.size() - kSitesPrinted << " more lines";
  }
  if (!remedy.empty()) out << "\n  " << remedy;
  return out.str();
}

std::ostream& operator<<(std::ostream& out, const GrowthReport& report) {
  return out << to_string(report) << '\n';
}

}  // namespace kiln
