// The blow-up suite's cases. run.py starts this program once for each, so that every measurement of
// memory has a process to itself.
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "bench/blowup/suite.h"

namespace kiln::bench {
namespace {

void print_usage() {
  std::cout << "usage: blowup patterns      list the patterns: name, forms and title\n"
               "       blowup PATTERN FORM [ITERATIONS [SECONDS [MIB]]]\n"
               "                            run one loop, until it reaches one of these caps\n"
               "       blowup               run the targets, unrolled graphs and memory limits\n"
               "Google Benchmark's options apply, such as --benchmark_filter=REGEX.\n";
}

void print_patterns() {
  for (const Pattern& pattern : patterns()) {
    std::cout << pattern.name << '\t';
    for (const Form form : pattern.forms) std::cout << name_of(form) << ' ';
    std::cout << '\t' << pattern.title << '\n';
  }
}

Form find_form(const Pattern& pattern, const std::string& name) {
  for (const Form form : pattern.forms) {
    if (name_of(form) == name) return form;
  }
  throw NotFoundError("'" + name + "' is not a form of " + std::string(pattern.name) + ".");
}

double parse_cap(const std::string& word) {
  char* end = nullptr;
  const double cap = std::strtod(word.c_str(), &end);
  if (*end == '\0' && cap > 0 && cap < 1e12) return cap;
  throw InvalidArgumentError("A cap must be a positive number below 1e12, not '" + word + "'.");
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "patterns") {
    print_patterns();
    return 0;
  }
  if (words.size() == 1 || words.size() > 5) {
    print_usage();
    return 2;
  }
  if (words.empty()) {
    register_targets();
    register_unrolled();
    register_limits();
  } else {
    Caps caps;
    if (words.size() > 2) caps.iterations = static_cast<std::int64_t>(parse_cap(words[2]));
    if (words.size() > 3) caps.seconds = parse_cap(words[3]);
    if (words.size() > 4) caps.mebibytes = parse_cap(words[4]);
    const Pattern& pattern = find_pattern(words[0]);
    register_series(pattern, find_form(pattern, words[1]), caps);
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv, kiln::bench::print_usage);
  try {
    return kiln::bench::run({argv + 1, argv + argc});
  } catch (const kiln::Error& error) {
    std::cerr << "blowup: " << error.what() << '\n';
    return 1;
  }
}
