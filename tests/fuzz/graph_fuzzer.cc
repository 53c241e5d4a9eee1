// An input is a model file of any kind. It is imported, differentiated, planned, run and exported.
#include <algorithm>
#include <stdexcept>
#include <unordered_set>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/fuzz/fuzzer.h"

namespace kiln::fuzzing {
namespace {

// What a careful program would set before it loads a stranger's model.
constexpr GraphBudget kBudget = {.nodes = 5000, .bytes = 4 << 20};
constexpr std::size_t kMemoryLimit = 2 << 20;
constexpr RunOptions kDeadline = {.timeout_in_ms = 100};
constexpr std::size_t kMostFetches = 3;

Tensor small_value_for(const Output& placeholder) {
  Shape shape;
  for (const std::int64_t size :
       placeholder.shape().has_rank() ? placeholder.shape() : Shape{2, 3}) {
    shape.push_back(size == kAny ? 2 : size);
  }
  if (shape.num_elements() > 10'000) throw ResourceExhaustedError("too large to feed");
  return Tensor::full(shape, 1).converted(placeholder.dtype());
}

struct Job {
  Feeds feeds;
  std::vector<Output> constants;
  std::vector<Operation> ends;  // The nodes that no other uses.
};

Job job_for(const Graph& graph) {
  Job job{.feeds = {}, .constants = {}, .ends = graph.get_operations()};
  std::unordered_set<Operation> used;
  for (const Operation& node : job.ends) {
    for (const Output& input : node.inputs()) used.insert(input.op());
    for (const Operation& control : node.control_inputs()) used.insert(control);
    if (node.type() == "Placeholder") {
      attempt([&] { job.feeds.push_back({node.output(0), small_value_for(node.output(0))}); });
    } else if (node.type() == "Const" && !node.outputs().empty()) {
      job.constants.push_back(node.output(0));
    }
  }
  std::erase_if(job.ends, [&](const Operation& node) {
    return used.contains(node) || node.name().starts_with("save");
  });
  return job;
}

void run(const Graph& graph, Job job, std::size_t choice) {
  const bool optimized = choice % 4 != 0;
  Session session(graph, {.threads = 1,
                          .memory_limit = kMemoryLimit,
                          .optimizations = optimized ? Optimizations() : Optimizations::none()});
  attempt([&] { session.initialize(job.feeds, kDeadline); });
  // Fed constants are not folded, so they reach the fused kernels and the shapes known only late.
  for (std::size_t i = 0; i < std::min<std::size_t>(job.constants.size(), 4); ++i) {
    if ((choice >> (2 + i) & 1) == 0) continue;
    attempt([&] { job.feeds.push_back({job.constants[i], session.run(job.constants[i])}); });
  }
  for (std::size_t i = 0; i < std::min(job.ends.size(), kMostFetches); ++i) {
    const Operation& end = job.ends[(choice + i) % job.ends.size()];
    if (!attempt([&] { session.run(end.outputs(), job.feeds, {end}, kDeadline); })) {
      attempt([&] { session.run(end, job.feeds, kDeadline); });
    }
  }
}

void exercise(std::string_view bytes) {
  const Graph graph;
  graph.set_budget(kBudget);
  graph.set_warning_handler({});
  if (!attempt([&] { import_model_from_bytes(graph, std::as_bytes(std::span(bytes))); })) {
    if (graph.node_count() != 0) throw std::logic_error("a failed import left nodes behind");
    return;
  }
  const std::size_t choice = std::hash<std::string_view>()(bytes);
  const Job forward = job_for(graph);
  if ((choice >> 8 & 1) != 0 && !forward.ends.empty() && !forward.constants.empty()) {
    const Output& source = forward.constants[(choice >> 9 & 1) % forward.constants.size()];
    attempt([&] { gradients(forward.ends.back().output(0), {source}); });
  }
  graph.finalize();
  run(graph, job_for(graph), choice);
  if ((choice >> 10 & 3) == 0) attempt([&] { export_meta_graph(graph, "/dev/null"); });
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) { kiln::fuzzing::exercise(bytes); }
