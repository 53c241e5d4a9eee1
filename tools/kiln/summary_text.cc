// What `kiln inspect` finds, as text.
#include <algorithm>
#include <ostream>

#include "kiln/text.h"
#include "summary.h"

namespace kiln::cli {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kFew = 10;

// A group that gained nodes may have lost bytes, which shows as none.
std::string bytes_text(const Size& size) {
  return format_bytes(static_cast<std::size_t>(std::max<std::int64_t>(size.bytes, 0)));
}

std::string counted(std::int64_t count, const std::string& thing) {
  return std::to_string(count) + " " + thing + (count == 1 ? "" : "s");
}

void print_rows(std::ostream& out, const std::vector<Row>& rows) {
  constexpr std::size_t kWidest = 60;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(row[i].size(), widths[i], kWidest);
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += "  " + row[i] + std::string(widths[i] - std::min(row[i].size(), widths[i]), ' ');
    }
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

Row row_of(const Output& tensor) {
  return {printable(tensor.name()), to_string(tensor.element_dtype()),
          tensor.element_shape().to_string(), printable(tensor.op().type())};
}

Row row_of(const StoredTensor& stored) {
  Row row = row_of(stored.node->operation.output(0));
  row.back() = format_bytes(stored.bytes);
  return row;
}

Row row_of(const NamedSize& item) {
  return {printable(item.name), counted(item.size.nodes, "node"), bytes_text(item.size)};
}

Row row_of(const MissingOp& missing) {
  return {printable(missing.op) + " " + printable(missing.reason),
          counted(std::ssize(missing.nodes), "node"),
          "such as " + printable(missing.nodes.front().name())};
}

Row row_of(const Family& family) {
  return {printable(family.first) + " to " + printable(family.last),
          counted(family.members, "time") + ", " + std::to_string(family.unused) + " unused",
          counted(family.size.nodes, "node"), bytes_text(family.size),
          family.likely_leak() ? "likely a leak" : ""};
}

template <class Item>
void print_section(std::ostream& out, std::string_view title, const std::vector<Item>& items,
                   std::size_t most = kFew) {
  if (items.empty()) return;
  std::vector<Row> rows;
  for (std::size_t i = 0; i < std::min(items.size(), most); ++i) rows.push_back(row_of(items[i]));
  out << '\n' << title << '\n';
  print_rows(out, rows);
  if (items.size() > most) out << "  and " << items.size() - most << " more; --json lists all\n";
}

void print_heading(std::ostream& out, const Heading& heading) {
  out << printable(heading.path) << ": " << heading.kind << ", "
      << counted(heading.size.nodes, "node") << ", " << bytes_text(heading.size) << " in memory\n";
}

void print_signature(std::ostream& out, const NamedSignature& named) {
  out << "\nSignature " << printable(named.name) << '\n';
  if (named.error) out << "  " << printable(*named.error) << '\n';
  std::vector<Row> rows;
  const auto add_rows = [&](const char* side, const std::map<std::string, Output>& tensors) {
    for (const auto& [key, tensor] : tensors) {
      const Row row = row_of(tensor);
      rows.push_back({side, printable(key), row[1], row[2], row[0]});
    }
  };
  add_rows("input", named.signature.inputs);
  add_rows("output", named.signature.outputs);
  print_rows(out, rows);
}

std::string with_total(const std::string& title, std::size_t count, std::size_t bytes) {
  return title + ": " + std::to_string(count) + ", " + format_bytes(bytes);
}

void print_variables(std::ostream& out, const std::vector<StoredTensor>& variables) {
  std::size_t bytes = 0;
  for (const StoredTensor& variable : variables) bytes += variable.bytes;
  print_section(out, with_total("Variables", variables.size(), bytes), variables);
}

void print_bloat(std::ostream& out, const Summary& summary) {
  print_section(out, "Repeated names", summary.families);
  if (summary.copies > 1) {
    out << "\nThe graph seems to hold " << summary.copies << " copies of one model.\n";
  }
  if (summary.savers.size() > 1) {
    std::size_t bytes = 0;
    for (const NamedSize& saver : summary.savers)
      bytes += static_cast<std::size_t>(saver.size.bytes);
    print_section(
        out, with_total("Savers, of which one is usually enough", summary.savers.size(), bytes),
        summary.savers, 3);
  }
}

void print_leak(std::ostream& out, const Leak& leak) {
  constexpr std::size_t kMostOps = 5;
  const PatternText text = text_of(leak.pattern);
  out << "  " << text.word << ": " << text.cause << "\n    " << counted(leak.repeats, "time")
      << ", " << counted(leak.size.nodes, "node") << ", " << bytes_text(leak.size) << ", such as "
      << printable(leak.example->name) << "\n    ";
  for (std::size_t i = 0; i < std::min(leak.ops.size(), kMostOps); ++i) {
    out << (i > 0 ? ", " : "") << leak.ops[i].size.nodes << ' ' << printable(leak.ops[i].name);
  }
  out << (leak.ops.size() > kMostOps ? ", ..." : "") << "\n    " << text.cure << '\n';
}

void print_leaks(std::ostream& out, const std::vector<Leak>& leaks) {
  if (leaks.empty()) {
    out << "\nLeaks: none found.\n";
    return;
  }
  std::size_t bytes = 0;
  for (const Leak& leak : leaks) bytes += static_cast<std::size_t>(leak.size.bytes);
  out << '\n' << with_total("Leaks", leaks.size(), bytes) << '\n';
  for (std::size_t i = 0; i < std::min(leaks.size(), kFew); ++i) print_leak(out, leaks[i]);
  if (leaks.size() > kFew) out << "  and " << leaks.size() - kFew << " more; --json lists all\n";
  out << "  Call finalize() on the graph before the loop, in TensorFlow or in Kiln, and the error\n"
         "  names the line.\n";
}

}  // namespace

void print_text(std::ostream& out, const Summary& summary) {
  print_heading(out, summary.heading);
  if (summary.checkpoint) out << "checkpoint: " << printable(*summary.checkpoint) << '\n';
  print_section(out, "Inputs", summary.endpoints.inputs, 2 * kFew);
  print_section(out, "Placeholders that no output below needs", summary.endpoints.unused_inputs);
  print_section(out, "Likely outputs", summary.endpoints.outputs);
  for (const NamedSignature& signature : summary.signatures) print_signature(out, signature);
  print_variables(out, summary.variables);
  print_section(out, "Largest constants", summary.largest_constants, kFew / 2);
  print_section(out, "Ops", summary.ops);
  print_section(out, "Ops that Kiln cannot run; only a run that needs one fails",
                summary.missing_ops, summary.missing_ops.size());
  if (summary.missing_ops.empty()) out << "\nKiln can run every op.\n";
  print_bloat(out, summary);
  print_leaks(out, summary.leaks);
}

void print_text(std::ostream& out, const Comparison& comparison) {
  print_heading(out, comparison.before);
  print_heading(out, comparison.after);
  if (comparison.names.empty()) out << "\nThe second has no nodes that the first lacks.\n";
  print_section(out, "Added, by name without suffixes", comparison.names);
  print_section(out, "Added, by op", comparison.ops);
}

}  // namespace kiln::cli
