// Graphs, their nodes and their growth.
#include <algorithm>
#include <map>
#include <sstream>

#include "boundary.h"
#include "handles.h"
#include "kiln/needs.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct kiln_mark_t {
  kiln::Graph::Mark mark;
};

struct kiln_growth_t {
  kiln::GrowthReport report;
  std::vector<kiln_growth_site_t> sites;  // Their strings are the report's.
  std::string text;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::c_api {
namespace {

const Graph& graph_of(const kiln_graph_t* graph) {
  return required(graph, "graph").shared->graph();
}

}  // namespace

Location SharedGraph::location(const char* file, int line) {
  if (file == nullptr) return {};
  const std::lock_guard lock(mutex_);
  const auto known = paths_.find(file);
  return {(known != paths_.end() ? known : paths_.emplace(file).first)->c_str(), line};
}

Variable variable_named(const Graph& graph, const char* name) {
  return Variable(graph.get_tensor_by_name(text_of(name, "a variable's name")));
}

extern "C" {

kiln_graph_t* kiln_graph_create(kiln_error_t** error) {
  return result_of(error, [] { return new kiln_graph_t{std::make_shared<SharedGraph>()}; });
}

void kiln_graph_destroy(kiln_graph_t* graph) { delete graph; }

kiln_code_t kiln_graph_finalize(kiln_graph_t* graph, const char* file, int line,
                                kiln_error_t** error) {
  return code_of(error, [&] { graph_of(graph).finalize(graph->shared->location(file, line)); });
}

int kiln_graph_is_finalized(const kiln_graph_t* graph) {
  return graph != nullptr && graph_of(graph).finalized();
}

size_t kiln_graph_node_count(const kiln_graph_t* graph) {
  return graph != nullptr ? graph_of(graph).node_count() : 0;
}

kiln_code_t kiln_graph_set_warning_handler(kiln_graph_t* graph,
                                           void (*handler)(void* context, const char* message),
                                           void* context, kiln_error_t** error) {
  return code_of(error, [&] {
    graph_of(graph).set_warning_handler([handler, context](const std::string& message) {
      if (handler != nullptr) handler(context, message.c_str());
    });
  });
}

kiln_code_t kiln_graph_extend(kiln_graph_t* graph, const void* graph_def, size_t bytes,
                              const kiln_node_line_t* lines, size_t line_count, const char* file,
                              int line, kiln_error_t** error) {
  return code_of(error, [&] {
    const Graph& target = graph_of(graph);
    std::map<std::string, Location> locations;
    for (const kiln_node_line_t& made : array_of(lines, line_count, "lines")) {
      locations[text_of(made.node, "a line's node")] = {text_of(made.file, "a line's file"),
                                                        made.line};
    }
    extend_graph(target, bytes_at(graph_def, bytes), locations,
                 graph->shared->location(file, line));
  });
}

kiln_names_t* kiln_graph_node_names(const kiln_graph_t* graph, kiln_error_t** error) {
  return result_of(error, [&] {
    std::vector<std::string> names;
    for (const Operation& node : graph_of(graph).get_operations()) names.emplace_back(node.name());
    return new kiln_names_t{std::move(names)};
  });
}

kiln_names_t* kiln_graph_variable_names(const kiln_graph_t* graph, kiln_error_t** error) {
  return result_of(error, [&] {
    std::vector<std::string> names;
    for (const Variable& variable : graph_of(graph).global_variables()) {
      names.emplace_back(variable.op().name());
    }
    return new kiln_names_t{std::move(names)};
  });
}

kiln_names_t* kiln_graph_missing_ops(const kiln_graph_t* graph, kiln_error_t** error) {
  return result_of(error, [&] {
    std::vector<Operation> nodes = graph_of(graph).get_operations();
    std::erase_if(nodes, is_file_op);
    std::vector<std::string> entries;
    for (const MissingOp& missing : missing_ops(nodes)) {
      entries.push_back(missing.reason.empty() ? missing.op : missing.op + " " + missing.reason);
    }
    std::ranges::sort(entries);
    return new kiln_names_t{std::move(entries)};
  });
}

char* kiln_graph_node_op(const kiln_graph_t* graph, const char* node, kiln_error_t** error) {
  return result_of(error, [&] {
    return new_text(graph_of(graph).get_operation_by_name(text_of(node, "node")).type());
  });
}

kiln_code_t kiln_graph_tensor_info(const kiln_graph_t* graph, const char* tensor,
                                   kiln_dtype_t* dtype, kiln_shape_t* shape, kiln_error_t** error) {
  return code_of(error, [&] {
    const Output found = graph_of(graph).get_tensor_by_name(text_of(tensor, "tensor"));
    if (dtype != nullptr) *dtype = static_cast<kiln_dtype_t>(found.dtype());
    if (shape != nullptr) *shape = to_c(found.shape());
  });
}

kiln_code_t kiln_graph_set_budget(kiln_graph_t* graph, size_t nodes, size_t bytes,
                                  kiln_error_t** error) {
  return code_of(error, [&] { graph_of(graph).set_budget({.nodes = nodes, .bytes = bytes}); });
}

kiln_mark_t* kiln_graph_mark(const kiln_graph_t* graph, kiln_error_t** error) {
  return result_of(error, [&] { return new kiln_mark_t{graph_of(graph).mark()}; });
}

void kiln_mark_destroy(kiln_mark_t* mark) { delete mark; }

kiln_growth_t* kiln_graph_growth_since(const kiln_graph_t* graph, const kiln_mark_t* mark,
                                       kiln_error_t** error) {
  return result_of(error, [&] {
    auto growth = std::make_unique<kiln_growth_t>();
    growth->report = graph_of(graph).growth_since(mark != nullptr ? mark->mark : Graph::Mark());
    for (const GrowthSite& site : growth->report.sites) {
      growth->sites.push_back(
          {site.file.c_str(), site.line, site.nodes, site.bytes, site.ops.c_str()});
    }
    growth->text = (std::ostringstream() << growth->report).str();
    return growth.release();
  });
}

const kiln_growth_site_t* kiln_growth_site(const kiln_growth_t* growth, size_t index) {
  return growth != nullptr && index < growth->sites.size() ? &growth->sites[index] : nullptr;
}

const char* kiln_growth_text(const kiln_growth_t* growth) {
  return growth != nullptr ? growth->text.c_str() : "";
}

void kiln_growth_destroy(kiln_growth_t* growth) { delete growth; }

}  // extern "C"
}  // namespace kiln::c_api
