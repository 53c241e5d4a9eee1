#include <map>
#include <ostream>

#include "io/tensorflow/format/back_edges.h"
#include "tools/kiln/inspect.h"

namespace kiln::cli {
namespace {

// A name stays text, whatever it holds.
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
  for (int level = 0; level < depth && end != std::string_view::npos; ++level)
    end = name.find('/', end + 1);
  return depth == 0 ? name : name.substr(0, end);
}

struct Box {
  std::size_t id = 0;
  const Node* first = nullptr;
  int nodes = 0;
  bool runnable = true;
};

void print_box(std::ostream& out, std::string_view name, const Box& box) {
  out << "  n" << box.id << " [label=\"" << escaped(name) << "\\n";
  if (box.nodes == 1) {
    out << escaped(box.first->op->name) << '"';
  } else {
    out << box.nodes << R"( nodes", style="rounded,filled", fillcolor=gray92)";
  }
  out << (box.runnable ? "" : ", color=red") << "];\n";
}

}  // namespace

void print_dot(std::ostream& out, const Nodes& nodes, int depth) {
  std::map<std::string_view, Box> boxes;
  for (const Node* node : nodes) {
    Box& box =
        boxes.try_emplace(box_name(node->name, depth), Box{.id = boxes.size(), .first = node})
            .first->second;
    ++box.nodes;
    box.runnable = box.runnable && node->runnable();
  }
  std::map<std::pair<std::size_t, std::size_t>, bool> carries_data;
  for (const Node* node : nodes) {
    const std::size_t to = boxes.at(box_name(node->name, depth)).id;
    const auto connect = [&](const Node* producer, bool is_data) {
      const auto from = boxes.find(box_name(producer->name, depth));
      if (from != boxes.end() && from->second.id != to)
        carries_data[{from->second.id, to}] |= is_data;
    };
    for (const Edge& input : io::inputs_with_back_edges(*node)) connect(input.node, true);
    for (const Node* control : node->controls) connect(control, false);
  }
  out << "digraph model {\n  node [shape=box, fontname=\"Helvetica\"];\n";
  for (const auto& [name, box] : boxes) print_box(out, name, box);
  for (const auto& [ends, is_data] : carries_data) {
    out << "  n" << ends.first << " -> n" << ends.second << (is_data ? "" : " [style=dashed]")
        << ";\n";
  }
  out << "}\n";
}

}  // namespace kiln::cli
