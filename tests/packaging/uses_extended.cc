// Reaches an op outside the core, and a library that only it needs, without kiln::io.
#include <kiln/extended.h>

#include <iostream>

namespace ops = kiln::ops;

int main() {
  const kiln::Graph graph;
  const kiln::Output fired = ops::regex_replace(ops::constant(graph, "wet clay"), "w.t", "hard");
  if (kiln::Session(graph).run(fired) == kiln::Tensor::scalar("hard clay")) return 0;
  std::cerr << "The replacement is wrong.\n";
  return 1;
}
