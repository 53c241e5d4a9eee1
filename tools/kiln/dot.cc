#include "dot.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <ostream>
#include <tuple>
#include <vector>

#include "kiln/text.h"

namespace kiln::cli {
namespace {

// For a quoted label, in which Graphviz would otherwise read escapes and HTML entities.
std::string escaped(std::string_view name) {
  std::string text;
  for (const char character : printable(name)) {
    if (character == '"' || character == '\\') text += '\\';
    text += character == '&' ? std::string("&amp;") : std::string(1, character);
  }
  return text;
}

std::string_view box_name(std::string_view name, int depth) {
  std::size_t end = 0;
  for (int level = 0; level < depth && end != std::string_view::npos; ++level) {
    end = name.find('/', end + 1);
  }
  return depth == 0 ? name : name.substr(0, end);
}

// The nodes of one scope.
struct Box {
  std::string_view name{};
  std::size_t id = 0;
  const Node* first = nullptr;
  int nodes = 0;
  bool runnable = true;
};

struct Arrow {
  std::size_t from = 0;
  std::size_t to = 0;
  bool is_control = false;
};

void print_box(std::ostream& out, const Box& box) {
  out << "  n" << box.id << " [label=\"" << escaped(box.name) << "\\n";
  if (box.nodes == 1) {
    out << escaped(box.first->op) << '"';
  } else {
    out << box.nodes << R"( nodes", style="rounded,filled", fillcolor=gray92)";
  }
  out << (box.runnable ? "" : ", color=red") << "];\n";
}

// One for each pair of boxes, dashed if only control edges join them.
void print_arrows(std::ostream& out, std::vector<Arrow> arrows) {
  std::ranges::sort(arrows, {}, [](const Arrow& arrow) {
    return std::tuple(arrow.from, arrow.to, arrow.is_control);
  });
  for (std::size_t i = 0; i < arrows.size(); ++i) {
    const auto [from, to, is_control] = arrows[i];
    if (i > 0 && arrows[i - 1].from == from && arrows[i - 1].to == to) continue;
    out << "  n" << from << " -> n" << to << (is_control ? " [style=dashed]" : "") << ";\n";
  }
}

}  // namespace

void print_dot(std::ostream& out, const InspectedModel& inspected, int depth) {
  std::vector<Box> boxes;
  absl::flat_hash_map<std::string_view, std::size_t> ids;
  for (const Node* node : inspected.nodes) {
    const std::string_view name = box_name(node->name, depth);
    const auto [id, is_new] = ids.try_emplace(name, boxes.size());
    if (is_new) boxes.push_back({.name = name, .id = id->second, .first = node});
    Box& box = boxes[id->second];
    ++box.nodes;
    box.runnable = box.runnable && node->runnable;
  }

  std::vector<Arrow> arrows;
  for (const Node* node : inspected.nodes) {
    const std::size_t to = ids.at(box_name(node->name, depth));
    const auto connect = [&](std::size_t producer, bool is_control) {
      const auto from = ids.find(box_name(inspected.table[producer].name, depth));
      if (from != ids.end() && from->second != to) arrows.push_back({from->second, to, is_control});
    };
    for (const Input& input : node->inputs) connect(input.producer, input.index == Input::kControl);
    for (const Output& input : back_edges(node->operation)) connect(input.op().position(), false);
  }

  out << "digraph model {\n  node [shape=box, fontname=\"Helvetica\"];\n";
  std::ranges::sort(boxes, {}, &Box::name);
  for (const Box& box : boxes) print_box(out, box);
  print_arrows(out, std::move(arrows));
  out << "}\n";
}

}  // namespace kiln::cli
