// Lesson 1: an expression in the run loop.
//
// `a + b` looks like arithmetic, but it computes nothing: it adds a node to the graph, and the node
// stays for as long as the graph does. Write it inside a loop, and the program leaks.
#include <kiln/kiln.h>

#include <iostream>

#include "lesson.h"
#include "meter.h"

namespace {

namespace ops = kiln::ops;

constexpr int kIterations = 50'000;
constexpr int kRowEvery = 10'000;

// Each part starts afresh from two matrices of random numbers.
struct Model {
  kiln::Graph graph;
  kiln::Variable a = ops::variable(ops::truncated_normal(graph, {100, 1000}), {.name = "a"});
  kiln::Variable b = ops::variable(ops::truncated_normal(graph, {100, 1000}), {.name = "b"});
};

void the_mistake() {
  lessons::begin_part("1. The mistake: session.run(a + b) inside the loop");
  const auto [graph, a, b] = Model();
  kiln::Session session(graph);
  session.initialize();

  const kiln::Graph::Mark before = graph.mark();
  lessons::Meter meter(graph, kRowEvery);
  for (int i = 0; i < kIterations; ++i) {
    session.run(a + b);  // One more node, every time. The session soon warns of it.
    meter.tick();
  }

  // The graph knows which line made each node.
  const kiln::GrowthSite worst = graph.growth_since(before).sites.front();
  std::cout << "\n"
            << worst.nodes << " nodes came from " << kiln::Location{worst.file.c_str(), worst.line}
            << ".\n";
}

void caught_by_finalize() {
  lessons::begin_part("2. The same loop, after graph.finalize()");
  const auto [graph, a, b] = Model();
  graph.finalize();  // From here on, any change to the graph throws.
  kiln::Session session(graph);
  session.initialize();

  int iteration = 1;
  try {
    for (; iteration <= kIterations; ++iteration) session.run(a + b);
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n\nStopped at iteration " << iteration << ", with "
              << graph.node_count() << " nodes.\n";
  }
}

void the_fix() {
  lessons::begin_part("3. The fix: build the sum once, finalize, and run it in the loop");
  const auto [graph, a, b] = Model();
  const kiln::Output sum = a + b;
  graph.finalize();
  kiln::Session session(graph);
  session.initialize();

  const kiln::Graph::Mark before = graph.mark();
  lessons::Meter meter(graph, kRowEvery);
  for (int i = 0; i < kIterations; ++i) {
    session.run(sum);
    meter.tick();
  }
  std::cout << "\n" << graph.growth_since(before).nodes << " nodes were added.\n";
}

// finalize() is no cleaning-up call: it frees nothing, and only forbids what comes after it.
void finalize_inside_the_loop() {
  lessons::begin_part("4. A false fix: finalize() inside the loop");
  const auto [graph, a, b] = Model();
  kiln::Session session(graph);
  session.initialize();

  int iteration = 1;
  try {
    for (; iteration <= kIterations; ++iteration) {
      session.run(a + b);
      graph.finalize();
    }
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n\nStopped at iteration " << iteration
              << ", because the first one ran before finalize().\n";
  }
}

// Every function in kiln::ops adds nodes, however harmless it looks.
void concat_after_finalize() {
  lessons::begin_part("5. A late idea: concat after finalize()");
  const auto [graph, a, b] = Model();
  graph.finalize();
  kiln::Session session(graph);
  session.initialize();

  try {
    session.run(ops::concat({a, b}, 0));
  } catch (const kiln::GraphFinalizedError& error) {
    std::cout << error.what() << "\n\n";
  }

  // If you cannot build it up front, build it in a scratch graph, whose nodes go when it does.
  const kiln::Scratch scratch(graph);
  const kiln::Tensor joined = session.run(ops::concat({scratch(a), b}, 0));
  std::cout << "Joined: " << joined.shape() << ", in a Scratch. The graph still has "
            << graph.node_count() << " nodes.\n";
}

}  // namespace

int main() {
  the_mistake();
  caught_by_finalize();
  the_fix();
  finalize_inside_the_loop();
  concat_after_finalize();
  lessons::set_exercises(
      "In the_mistake(), run a + 1 instead. How many nodes does an iteration add now, and why?",
      "Make the_fix() compute a + (i * b) in iteration i, without adding a node.");
}
