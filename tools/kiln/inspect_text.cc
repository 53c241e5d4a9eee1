// What `kiln inspect` finds, as text.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>

#include "tools/kiln/inspect.h"

namespace kiln::cli {
namespace {

using Row = std::vector<std::string>;
using RowOf = Row (*)(const Json&);

constexpr std::size_t kFew = 10;
constexpr std::size_t kAll = -1;

std::string text(const Json& value) { return printable(value.get<std::string>()); }
std::string bytes_text(const Json& item) {
  return format_bytes(std::max<std::int64_t>(item["bytes"].get<std::int64_t>(), 0));
}

std::string counted(const Json& count, std::string_view thing) {
  return cat(count.get<std::int64_t>(), " ", thing, count == 1 ? "" : "s");
}

void print_rows(std::ostream& out, const std::vector<Row>& rows) {
  constexpr std::size_t kWidest = 60;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(row[i].size(), widths[i], kWidest);
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += cat("  ", row[i], std::string(widths[i] - std::min(row[i].size(), widths[i]), ' '));
    }
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  }
}

void print_section(std::ostream& out, std::string_view title, const Json& items, RowOf row_of,
                   std::size_t most) {
  if (items.empty()) return;
  std::vector<Row> rows;
  for (std::size_t i = 0; i < std::min(items.size(), most); ++i) rows.push_back(row_of(items[i]));
  out << '\n' << title << '\n';
  print_rows(out, rows);
  if (items.size() > most) out << "  and " << items.size() - most << " more; --json lists all\n";
}

Row tensor_row(const Json& tensor) {
  const Json& sizes = tensor["shape"];
  Shape shape = sizes.is_null() ? Shape::unknown() : Shape();
  for (const Json& size : sizes) shape.push_back(size);
  return {text(tensor["name"]), text(tensor["dtype"]), shape.to_string(),
          tensor.contains("bytes") ? bytes_text(tensor) : text(tensor["op"])};
}

Row size_row(const Json& item) {
  return {text(item["name"]), counted(item["nodes"], "node"), bytes_text(item)};
}

Row unsupported_row(const Json& item) {
  return {cat(text(item["op"]), " ", text(item["reason"])), counted(item["nodes"], "node"),
          "such as " + text(item["example"])};
}

Row family_row(const Json& family) {
  return {cat(text(family["first"]), " to ", text(family["last"])),
          cat(counted(family["members"], "time"), ", ", family["unused"].get<std::int64_t>(),
              " unused"),
          counted(family["nodes"], "node"), bytes_text(family),
          family["likely_leak"] ? "likely a leak" : ""};
}

void print_head(std::ostream& out, const Json& head) {
  out << text(head["model"]) << ": " << text(head["kind"]) << ", " << counted(head["nodes"], "node")
      << ", " << bytes_text(head) << " in memory\n";
}

void print_signatures(std::ostream& out, const Json& signatures) {
  for (const auto& [name, signature] : signatures.items()) {
    out << "\nSignature " << printable(name) << '\n';
    if (signature.contains("error")) out << "  " << text(signature["error"]) << '\n';
    std::vector<Row> rows;
    for (const std::string side : {"input", "output"}) {
      for (const auto& [key, tensor] : signature[side + "s"].items()) {
        const Row row = tensor_row(tensor);
        rows.push_back({side, printable(key), row[1], row[2], row[0]});
      }
    }
    print_rows(out, rows);
  }
}

std::string with_total(std::string_view title, const Json& items) {
  std::size_t bytes = 0;
  for (const Json& item : items) bytes += item["bytes"].get<std::size_t>();
  return cat(title, ": ", items.size(), ", ", format_bytes(bytes));
}

void print_bloat(std::ostream& out, const Json& summary) {
  const Json& families = summary["families"];
  print_section(out, "Repeated names", families, family_row, kFew);
  if (!families.empty() && families[0]["likely_leak"]) {
    out << "  A leak is an expression built inside a loop. Call finalize() on the graph before "
           "the\n"
           "  loop, in TensorFlow or in Kiln, and the error names the line.\n";
  }
  if (summary["copies"] > 1) {
    out << "\nThe graph seems to hold " << summary["copies"] << " copies of one model, about "
        << format_bytes(summary["bytes"].get<std::size_t>() / summary["copies"].get<std::size_t>())
        << " each. Import or build it once.\n";
  }
  if (summary["savers"].size() > 1) {
    print_section(out, with_total("Savers, of which one is usually enough", summary["savers"]),
                  summary["savers"], size_row, 3);
  }
}

}  // namespace

void print_summary(std::ostream& out, const Json& summary) {
  print_head(out, summary);
  if (!summary["checkpoint"].is_null())
    out << "checkpoint: " << text(summary["checkpoint"]) << '\n';
  print_section(out, "Inputs", summary["inputs"], tensor_row, 2 * kFew);
  print_section(out, "Placeholders that no output below needs", summary["unused_inputs"],
                tensor_row, kFew);
  print_section(out, "Likely outputs", summary["outputs"], tensor_row, kFew);
  print_signatures(out, summary["signatures"]);
  print_section(out, with_total("Variables", summary["variables"]), summary["variables"],
                tensor_row, kFew);
  print_section(out, "Largest constants", summary["largest_constants"], tensor_row, kFew / 2);
  print_section(out, "Ops", summary["ops"], size_row, kFew);
  print_section(out, "Ops that Kiln cannot run; only a run that needs one fails",
                summary["unsupported"], unsupported_row, kAll);
  if (summary["unsupported"].empty()) out << "\nKiln can run every op.\n";
  print_bloat(out, summary);
}

void print_growth(std::ostream& out, const Json& growth) {
  print_head(out, growth["before"]);
  print_head(out, growth["after"]);
  if (growth["names"].empty()) out << "\nThe second has no nodes that the first lacks.\n";
  print_section(out, "Added, by name without suffixes", growth["names"], size_row, kFew);
  print_section(out, "Added, by op", growth["ops"], size_row, kFew);
}

}  // namespace kiln::cli
