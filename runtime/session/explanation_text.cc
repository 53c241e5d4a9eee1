// Prints an Explanation. For tanh(matmul(relu(matmul(x, w) + b), v)):
//
//   Nodes  12 in the graph, 9 needed, run as 2 kernels
//   Arena  16.0 KiB for 1 tensor; reuse saves nothing here
//   Peak   17.2 KiB for the arena and the buffers outside it
//   Cost   about 6.5M arithmetic operations
//
//   #  op            output                 size  place        cost
//   0  _TiledMatMul  float32 [32, 128]  16.0 KiB  arena at 0   6.4M
//        from MatMul, Add, Relu at net.cc:12
//   1  _TiledMatMul  float32 [32, 10]    1.2 KiB  result      81.9k
//        from MatMul_1, Tanh at net.cc:13
//
//   Fused: 5 nodes into 2 kernels
//     1  MatMul + Add + Relu: kernel 0
//     1  MatMul + Tanh: kernel 1
//
// Every kernel is listed with all its nodes. The lists after the kernels are grouped by op and cut.
#include <algorithm>
#include <array>
#include <cstddef>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/explanation.h"
#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/stack.h"
#include "runtime/session/explanation_wording.h"
#include "runtime/session/text_page.h"

namespace kiln {
namespace {

constexpr std::size_t kGroupsListed = 10;
constexpr std::size_t kLinesPerGroup = 2;
constexpr std::size_t kOpsPerGroupTitle = 6;
constexpr std::size_t kNameInTable = 16;  // The characters of a name in the "place" column.

// "640", "81.9k", "6.4M".
std::string cost_in_words(double cost) {
  static constexpr std::array kPrefixes = {"k", "M", "G", "T", "P", "E"};
  if (cost < 999.5) {
    const std::string text = with_one_decimal(cost);
    return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
  }
  std::size_t prefix = 0;
  for (cost /= 1000; cost >= 999.95 && prefix + 1 < kPrefixes.size(); cost /= 1000) ++prefix;
  return with_one_decimal(cost) + kPrefixes[prefix];
}

std::string place_in_words(const Explanation& plan, const ExplainedTensor& tensor, bool is_result) {
  using Place = ExplainedTensor::Place;
  if (tensor.sharing == ExplainedTensor::Sharing::kView) {
    const std::string& base = explained_tensor(plan, tensor.shares_with).name;
    return base.empty() ? "view" : "view of " + abbreviated_name(base, kNameInTable);
  }
  const bool in_place = tensor.sharing == ExplainedTensor::Sharing::kInPlace;
  const std::string_view suffix = in_place ? ", in place" : "";
  switch (tensor.place) {
    case Place::kArena:
      return cat(in_place ? "in place at " : "arena at ", tensor.offset);
    case Place::kOwnBuffer:
      return cat(is_result ? "result" : "own buffer", suffix);
    case Place::kFeed:
      return cat("feed", suffix);
    case Place::kVariable:
      return cat("variable", suffix);
    case Place::kConstant:
      return "constant";
    case Place::kPacked:
      return "packed";
  }
  fail("the explanation has a tensor in the unknown place ", static_cast<int>(tensor.place));
}

// "Conv2D + BiasAdd + Relu".
std::string ops_in_words(const std::vector<ExplainedNode>& nodes) {
  std::string text;
  for (std::size_t i = 0; i < std::min(nodes.size(), kOpsPerGroupTitle); ++i) {
    text += cat(i > 0 ? " + " : "", printable(nodes[i].op));
  }
  if (nodes.size() > kOpsPerGroupTitle)
    text += cat(" + ", nodes.size() - kOpsPerGroupTitle, " more");
  return text;
}

// Says where nodes came from. An imported node's line is that of the import, which says little,
// so the files are listed once and the nodes refer to that list.
class NodeOrigins {
 public:
  explicit NodeOrigins(const Explanation& plan) { collect(plan); }

  void print_files(TextPage& page) const {
    for (std::size_t i = 0; i < imports_.size(); ++i) {
      const std::string number = needs_numbers() ? cat(i + 1, " is ") : "";
      page.add_line(0, cat("File   ", number, imports_[i]));
    }
  }

  // " at train.cc:41", " in file 2", or nothing if there is nothing to tell apart.
  std::string suffix(const ExplainedNode& node) const {
    if (node.file.empty()) return line_suffix(node);
    return needs_numbers() ? cat(" in file ", numbers_.at(import_of(node))) : "";
  }

 private:
  static std::string line_suffix(const ExplainedNode& node) {
    return node.location.line > 0 ? " at " + printable(node.location.to_string()) : "";
  }
  static std::string import_of(const ExplainedNode& node) {
    return cat(printable(node.file), node.location.line > 0 ? ", imported" : "", line_suffix(node));
  }
  bool needs_numbers() const { return imports_.size() > 1 || has_built_nodes_; }

  void collect(const std::vector<ExplainedNode>& nodes) {
    for (const ExplainedNode& node : nodes) {
      if (node.file.empty()) {
        has_built_nodes_ = true;
      } else if (const auto [entry, is_new] =
                     numbers_.emplace(import_of(node), imports_.size() + 1);
                 is_new) {
        imports_.push_back(entry->first);
      }
    }
  }
  void collect(const Explanation& plan) {
    require_stack("print an explanation");
    for (const ExplainedKernel& kernel : plan.kernels) {
      collect(kernel.nodes);
      for (const ExplainedRegion& region : kernel.regions) collect(region.plan);
    }
    collect(plan.folded);
    collect(plan.merged);
    collect(plan.assigned);
    collect(plan.removed);
    for (const ExplainedPacking& packing : plan.packed) collect(packing.nodes);
  }

  std::vector<std::string> imports_;
  HashMap<std::string, std::size_t> numbers_;
  bool has_built_nodes_ = false;
};

// Items under titles, such as nodes under their op.
class TitledGroups {
 public:
  void add(const std::string& title, std::string item) {
    const auto [entry, is_new] = indices_.emplace(title, groups_.size());
    if (is_new) groups_.push_back({title, {}});
    groups_[entry->second].items.push_back(std::move(item));
  }

  // Prints the largest groups, each with its count and first items. `noun` precedes the items.
  void print(TextPage& page, std::size_t indent, std::string_view noun = "") && {
    std::stable_sort(groups_.begin(), groups_.end(), [](const Group& a, const Group& b) {
      return a.items.size() > b.items.size();
    });
    // One more group takes no more room than the line that would say it was left out.
    const std::size_t listed = groups_.size() > kGroupsListed + 1 ? kGroupsListed : groups_.size();
    std::size_t unlisted = 0;
    for (std::size_t i = listed; i < groups_.size(); ++i) unlisted += groups_[i].items.size();
    const std::size_t digits = cat(std::max(unlisted, groups_.front().items.size())).size();
    const auto count = [&](std::size_t number) {
      return cat(std::string(digits - cat(number).size(), ' '), number, "  ");
    };
    for (std::size_t i = 0; i < listed; ++i) {
      const auto& [title, items] = groups_[i];
      std::string lead = cat(count(items.size()), title, ":");
      if (!noun.empty()) lead += cat(" ", noun, items.size() > 1 ? "s" : "");
      page.add_list(indent, lead, indent + digits + 4, items, kLinesPerGroup);
    }
    if (unlisted > 0) {
      page.add_line(indent, cat(count(unlisted), "more, of ",
                                count_with_noun(groups_.size() - listed, "other kind")));
    }
  }

 private:
  struct Group {
    std::string title;
    std::vector<std::string> items;
  };

  std::vector<Group> groups_;
  HashMap<std::string, std::size_t> indices_;
};

// Prints one plan: a step's, or further indented, a region's.
class PlanPrinter {
 public:
  PlanPrinter(const Explanation& plan, const NodeOrigins& origins, TextPage& page,
              std::size_t indent)
      : plan_(plan),
        origins_(origins),
        page_(page),
        indent_(indent),
        results_(plan.results.begin(), plan.results.end()) {}

  void print_step() {
    page_.add_line(0, cat("Nodes  ", plan_.nodes_in_graph, " in the graph, ", needed_in_words()));
    page_.add_line(0, "Arena  " + arena_in_words(plan_));
    page_.add_line(
        0, cat("Peak   ", peak_in_words(plan_), " for the arena and the buffers outside it"));
    if (!plan_.kernels.empty()) page_.add_line(0, "Cost   " + total_cost_in_words());
    origins_.print_files(page_);
    print_details();
  }

 private:
  std::string needed_in_words() const {
    return cat(plan_.nodes_needed, " needed, ",
               plan_.kernels.empty() ? "no kernel to run"
                                     : "run as " + count_with_noun(plan_.kernels.size(), "kernel"));
  }

  std::string total_cost_in_words() const {
    double total = 0;
    bool is_partial = false;
    for (const ExplainedKernel& kernel : plan_.kernels) {
      is_partial = is_partial || kernel.planned_in_run || !kernel.regions.empty();
      total += kernel.cost;
    }
    return cat("about ", cost_in_words(total), " arithmetic operations",
               is_partial ? ", outside branches, loops and ops planned in the run" : "");
  }

  void print_details() {
    require_stack("print an explanation");
    print_kernels();
    print_nodes("Folded", plan_.folded, "computed once, from constants and shapes");
    print_nodes("Merged", plan_.merged, "replaced by an equal, earlier node");
    print_nodes("Assigned", plan_.assigned, "whose input becomes a variable's value");
    print_nodes("Removed", plan_.removed, "passing a tensor on, ordering others, or not read");
    print_fused();
    print_packed();
    print_recomputed();
    print_passes();
  }

  // A region has no blank lines, so that it reads as a part of its kernel.
  void begin_section() {
    if (indent_ == 0) page_.add_line(0, "");
  }

  // A row for each output, and one for the scratch memory.
  std::vector<TextTable::Row> rows_of(std::size_t index) const {
    const ExplainedKernel& kernel = plan_.kernels[index];
    std::vector<TextTable::Row> rows;
    for (const int output : kernel.outputs) {
      const ExplainedTensor& tensor = explained_tensor(plan_, output);
      rows.push_back({"", "", dtype_and_shape(tensor), size_in_words(tensor),
                      place_in_words(plan_, tensor, results_.contains(output)), ""});
    }
    if (rows.empty()) rows.push_back({"", "", "none", "", "", ""});
    if (kernel.scratch_bytes > 0) {
      rows.push_back({"", "", "scratch", format_bytes(kernel.scratch_bytes),
                      cat("arena at ", kernel.scratch_offset), ""});
    }
    TextTable::Row& first = rows.front();
    first[0] = cat(index);
    first[1] = printable(kernel.op);
    // The cost of a branch or a loop is in its regions' kernels.
    if (kernel.regions.empty())
      first.back() = kernel.planned_in_run ? "?" : cost_in_words(kernel.cost);
    return rows;
  }

  void print_kernels() {
    if (plan_.kernels.empty()) return;
    const TextTable::Row header = {"#", "op", "output", "size", "place", "cost"};
    TextTable table(
        {{.align_right = true}, {}, {}, {.align_right = true}, {}, {.align_right = true}});
    table.measure(header);
    std::vector<std::vector<TextTable::Row>> rows;
    for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
      for (const TextTable::Row& row : rows.emplace_back(rows_of(i))) table.measure(row);
    }
    begin_section();
    page_.add_line(indent_, table.format(header));
    const std::size_t inner = indent_ + table.width(0) + 4;
    for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
      const ExplainedKernel& kernel = plan_.kernels[i];
      for (const TextTable::Row& row : rows[i]) page_.add_line(indent_, table.format(row));
      const std::string lead = kernel.recomputes ? "again, from" : "from";
      if (!kernel.nodes.empty()) page_.add_list(inner, lead, inner + 5, nodes_of(kernel));
      if (kernel.lane >= 0) page_.add_line(inner, cat("side by side, in lane ", kernel.lane));
      if (kernel.planned_in_run)
        page_.add_line(inner, "planned during the run, from its inputs' shapes");
      for (const ExplainedRegion& region : kernel.regions) print_region(region, inner);
    }
  }

  // A node's op is given only where neither its name nor the kernel shows it, and its line only
  // where the next node has another.
  std::vector<std::string> nodes_of(const ExplainedKernel& kernel) const {
    std::vector<std::string> items;
    for (std::size_t i = 0; i < kernel.nodes.size(); ++i) {
      const ExplainedNode& node = kernel.nodes[i];
      std::string& item = items.emplace_back(printable(node.name));
      if (node.op != kernel.op && node.name.find(node.op) == std::string::npos) {
        item += cat(" (", printable(node.op), ")");
      }
      const std::string origin = origins_.suffix(node);
      if (i + 1 == kernel.nodes.size() || origin != origins_.suffix(kernel.nodes[i + 1])) {
        item += origin;
      }
    }
    return items;
  }

  void print_region(const ExplainedRegion& region, std::size_t indent) {
    const std::string name = printable(region.name);
    if (!region.error.empty()) {
      page_.add_paragraph(indent, cat(name, ": cannot be planned: ", printable(region.error)));
      return;
    }
    PlanPrinter inner(region.plan, origins_, page_, indent + 2);
    page_.add_line(indent, cat(name, ": ", count_with_noun(region.plan.nodes_in_graph, "node"),
                               ", ", inner.needed_in_words()));
    if (region.plan.arena_bytes > 0)
      page_.add_line(indent + 2, "Arena: " + arena_in_words(region.plan));
    inner.print_details();
  }

  void print_nodes(std::string_view title, const std::vector<ExplainedNode>& nodes,
                   std::string_view meaning) {
    if (nodes.empty()) return;
    TitledGroups groups;
    for (const ExplainedNode& node : nodes) {
      groups.add(printable(node.op), printable(node.name) + origins_.suffix(node));
    }
    begin_section();
    page_.add_line(indent_, cat(title, ": ", count_with_noun(nodes.size(), "node"), " ", meaning));
    std::move(groups).print(page_, indent_ + 2);
  }

  void print_fused() {
    TitledGroups groups;
    HashSet<std::string_view> nodes;
    std::size_t kernels = 0;
    for (std::size_t i = 0; i < plan_.kernels.size(); ++i) {
      const ExplainedKernel& kernel = plan_.kernels[i];
      if (kernel.nodes.size() < 2 || kernel.recomputes) continue;
      groups.add(ops_in_words(kernel.nodes), cat(i));
      for (const ExplainedNode& node : kernel.nodes) nodes.insert(node.name);
      ++kernels;
    }
    if (kernels == 0) return;
    begin_section();
    page_.add_line(
        indent_, cat("Fused: ", nodes.size(), " nodes into ", count_with_noun(kernels, "kernel")));
    std::move(groups).print(page_, indent_ + 2, "kernel");
  }

  void print_packed() {
    if (plan_.packed.empty()) return;
    TitledGroups groups;
    std::size_t bytes = 0;
    for (const auto& [nodes, index] : plan_.packed) {
      const ExplainedTensor& tensor = explained_tensor(plan_, index);
      bytes += tensor.bytes;
      const std::string weights = nodes.empty()
                                      ? printable(tensor.name)
                                      : printable(nodes[0].name) + origins_.suffix(nodes[0]);
      groups.add(nodes.empty() ? "Weights" : ops_in_words(nodes),
                 cat(weights, weights.empty() ? "(" : " (", size_in_words(tensor), ")"));
    }
    begin_section();
    page_.add_line(indent_,
                   cat("Packed: ", count_with_noun(plan_.packed.size(), "tensor"), " of weights, ",
                       format_bytes(bytes), ", kept in a kernel's layout"));
    std::move(groups).print(page_, indent_ + 2);
  }

  void print_recomputed() {
    std::ostringstream text;
    text << plan_.recomputed;
    if (text.view().empty()) return;
    begin_section();
    print_lines(indent_, text.view());
  }

  void print_lines(std::size_t indent, std::string_view text) {
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      page_.add_line(indent, printable(line));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
    }
  }

  void print_passes() {
    const std::string* previous = nullptr;
    for (const ExplainedPass& pass : plan_.passes) {
      if (previous != nullptr && pass.program == *previous) {
        page_.add_line(indent_, cat("After ", printable(pass.name), ": the same"));
        continue;
      }
      previous = &pass.program;
      begin_section();
      page_.add_line(indent_, cat("After ", printable(pass.name), ":"));
      print_lines(indent_ + 2, pass.program);
    }
  }

  const Explanation& plan_;
  const NodeOrigins& origins_;
  TextPage& page_;
  std::size_t indent_;
  HashSet<int> results_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  const FloatMode mode;
  const NodeOrigins origins(explanation);
  TextPage page;
  PlanPrinter(explanation, origins, page, 0).print_step();
  return out.write(page.text().data(), static_cast<std::streamsize>(page.text().size()));
}

}  // namespace kiln
