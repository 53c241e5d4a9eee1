// Reaches the kernels and the threads, and catches an exception from across the library's edge.
#include <kiln/kiln.h>

#include <algorithm>
#include <iostream>

namespace ops = kiln::ops;

int main() {
  const kiln::Graph graph;
  const kiln::Variable w = ops::variable(ops::ones(graph, {256, 256}));
  const kiln::Output product = ops::matmul(w, w);
  graph.finalize();

  kiln::Session session(graph, {.threads = 2});
  session.initialize();
  const kiln::Tensor result = session.run(product);
  if (std::ranges::count(result.values<float>(), 256.0F) != 65'536) {
    std::cerr << "The product is wrong.\n";
    return 1;
  }

  try {
    session.run(product + w);
  } catch (const kiln::GraphFinalizedError&) {
    return 0;
  }
  std::cerr << "The finalized graph took a node.\n";
  return 1;
}
