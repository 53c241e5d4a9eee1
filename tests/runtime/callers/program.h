// A user's program, which is compiled in several ways. Each function notes the line of its call.
#pragma once

#include "kiln/kiln.h"

namespace user {

struct Lines {
  int gram = 0;     // The line that adds nodes.
  int style = 0;    // Calls gram().
  int set_up = 0;   // Calls gram() once.
  int loop = 0;     // Calls style() before each run.
  int wrapper = 0;  // Calls a function that passes its Location on.
  int body = 0;     // Calls gram() in the body of a while_loop.
};

struct Program {
  void set_up();
  void leak(int iterations);
  // Calls gram() from ten lines, with a run after each.
  void build_in_stages();
  // The same leak, with each iteration one call deeper.
  void leak_by_recursion(int iterations);
  void call_wrapper();
  void build_loop();

  kiln::Graph graph;
  kiln::Output x = kiln::ops::ones(graph, {4, 4});
  kiln::Session session{graph, {.threads = 1}};
  Lines lines{};
};

}  // namespace user
