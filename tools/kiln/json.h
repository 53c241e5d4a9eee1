// What --json prints: one object on one line. docs/command-line.md lists the keys.
//
// Only json.cc includes the JSON library, which is slow to compile.
#pragma once

#include <iosfwd>

#include "bench.h"
#include "kiln/explanation.h"
#include "summary.h"

namespace kiln::cli {

void print_json(std::ostream& out, const BenchReport& report);
void print_json(std::ostream& out, const Explanation& explanation);
void print_json(std::ostream& out, const Summary& summary);
void print_json(std::ostream& out, const Comparison& comparison);

}  // namespace kiln::cli
