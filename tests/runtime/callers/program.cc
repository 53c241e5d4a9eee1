#include "tests/runtime/callers/program.h"

namespace user {
namespace {

namespace ops = kiln::ops;
using kiln::Output;

[[gnu::always_inline]] inline Output gram(const Output& x, Lines& lines) {
  lines.gram = __LINE__ + 1;
  return ops::matmul(x, x, {.transpose_a = true}) / 4;
}

[[gnu::noinline]] Output style(const Output& x, Lines& lines) {
  lines.style = __LINE__ + 1;
  return gram(x, lines);
}

Output doubled(const Output& x, kiln::Location where = kiln::Location::here()) {
  return ops::add(x, x, {}, where);
}

}  // namespace

void Program::set_up() {
  lines.set_up = __LINE__ + 1;
  session.run(gram(x, lines));
}

void Program::leak(int iterations) {
  lines.loop = __LINE__ + 2;
  for (int i = 0; i < iterations; ++i) {
    session.run(style(x, lines));
  }
}

void Program::build_in_stages() {
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
  session.run(style(x, lines));
}

void Program::leak_by_recursion(int iterations) {
  const Output result = style(x, lines);
  session.run(result);
  if (iterations > 1) leak_by_recursion(iterations - 1);
}

void Program::call_wrapper() {
  lines.wrapper = __LINE__ + 1;
  doubled(x);
}

void Program::build_loop() {
  const auto body = [&](const ops::LoopValues& values) {
    lines.body = __LINE__ + 1;
    const Output next = gram(values[1], lines);
    return ops::LoopValues{values[0] + 1, next};
  };
  ops::while_loop([](const ops::LoopValues& values) { return values[0] < 2; }, body, {0, x});
}

}  // namespace user
