#include "runtime/graph/growth.h"

#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>
#include <tuple>

#include "runtime/base/hash_table.h"

namespace kiln {
namespace {

constexpr std::size_t kOpsNamed = 3;
constexpr std::size_t kSitesPrinted = 20;

struct Tally {
  std::size_t nodes = 0;
  std::size_t bytes = 0;
  HashMap<std::string_view, std::size_t> ops;
};

std::string most_frequent_ops(const Tally& tally) {
  std::vector<std::pair<std::string_view, std::size_t>> ops(tally.ops.begin(), tally.ops.end());
  std::sort(ops.begin(), ops.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  std::string text;
  for (std::size_t i = 0; i < std::min(ops.size(), kOpsNamed); ++i) {
    text += cat(i > 0 ? ", " : "", printable(ops[i].first));
  }
  return ops.size() > kOpsNamed ? text + ", ..." : text;
}

std::string line_of(const GrowthSite& site) {
  return Location{site.file.c_str(), site.line}.to_string();
}

std::string count_nodes(std::size_t count) { return cat(count, count == 1 ? " node" : " nodes"); }

}  // namespace

GrowthReport report_on(const std::vector<const Node*>& nodes) {
  HashMap<std::pair<std::string_view, int>, Tally> tallies;
  GrowthReport report;
  for (const Node* node : nodes) {
    Tally& tally = tallies[{node->location().file, node->location().line}];
    ++tally.nodes;
    tally.bytes += node->bytes;
    ++tally.ops[node->op->name];
    ++report.nodes;
    report.bytes += node->bytes;
  }
  for (const auto& [line, tally] : tallies) {
    report.sites.push_back(
        {std::string(line.first), line.second, tally.nodes, tally.bytes, most_frequent_ops(tally)});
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
  for (std::size_t i = 0; i < std::min(report.sites.size(), kSitesPrinted); ++i) {
    const GrowthSite& site = report.sites[i];
    out << '\n'
        << std::setw(12) << format_bytes(site.bytes) << std::setw(15) << count_nodes(site.nodes)
        << "  " << line_of(site) << "  " << site.ops;
  }
  if (report.sites.size() > kSitesPrinted) {
    out << "\n  and " << report.sites.size() - kSitesPrinted << " more lines";
  }
  return out.str();
}

std::ostream& operator<<(std::ostream& out, const GrowthReport& report) {
  return out << to_string(report) << '\n';
}

std::vector<std::string> GrowthWatch::note_run(const std::vector<const Node*>& added,
                                               bool in_scratch) {
  std::vector<std::string> warnings;
  if (added.empty()) return warnings;
  nodes_seen_ += added.size();
  for (const GrowthSite& site : report_on(added).sites) {
    History& history = lines_[{site.file, site.line}];
    history.nodes += site.nodes;
    history.bytes += site.bytes;
    if (++history.growths != kGrowthsBeforeWarning) continue;
    warnings.push_back(cat(
        "The ", in_scratch ? "Scratch" : "graph", " keeps growing between runs.\n  ", line_of(site),
        " adds ", count_nodes(history.nodes / history.growths), " (", site.ops, "; ",
        format_bytes(history.bytes / history.growths), ") each time, ", history.growths,
        " times so far\n  ",
        in_scratch ? "Make the Scratch inside the loop, so that it ends with each iteration."
                   : "Build the expression once, before the loop, and run its Output in the loop; "
                     "or build it in a kiln::Scratch.\n  Graph::finalize() makes this an error."));
  }
  return warnings;
}

}  // namespace kiln
